import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sedjax.scenes.augmentation import Draws, equalise, narrowing
from tests.tiny import noise


def test_equalising_scales_each_bin_and_keeps_the_power():
    spectrum, colour = noise(20, 81) + 1j * noise(20, 81, seed=1), jax.jit(equalise)
    key = jax.random.key(0)
    coloured = np.asarray(colour(key, spectrum, 6.0))
    gains = np.abs(coloured[0] / spectrum[0])
    assert_allclose(coloured, gains * spectrum, rtol=1e-4)
    assert np.linalg.norm(coloured) == pytest.approx(np.linalg.norm(spectrum), rel=1e-4)
    assert gains.max() > 1.5 * gains.min()
    assert_allclose(colour(key, spectrum, 0.0), spectrum, rtol=1e-5)
    assert_array_equal(colour(key, 0 * spectrum, 6.0), 0)


def test_narrowing_empties_the_top_as_often_as_asked_and_often_as_half_the_rate_would():
    one = jax.vmap(lambda key: narrowing(Draws(key), jax.numpy.ones((1, 241), complex), 0.5, 0.5))
    gains = np.asarray(jax.jit(one)(jax.random.split(jax.random.key(0), 400)), int)
    assert set(np.unique(gains)) == {0, 1} and (np.diff(gains) <= 0).all()
    cutoffs = 100 * gains.sum(axis=1)[gains[:, -1] == 0]
    assert len(cutoffs) == pytest.approx(200, abs=30)
    assert np.mean(cutoffs <= 12_100) > 0.3 and 8000 < cutoffs.min() < 9000 < 20_000 < cutoffs.max()


def test_narrowing_never_removes_the_events():
    call = jax.numpy.zeros((1, 241), complex).at[0, 150].set(1)
    one = jax.vmap(lambda key: narrowing(Draws(key), call, 0.5, 1.0))
    passes = jax.jit(one)(jax.random.split(jax.random.key(0), 100))
    assert passes[:, 150].all() and not passes[:, 200].all()
