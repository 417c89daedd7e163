import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from sedjax.features import BandEdges, Pcen, PowerLaw
from sedjax.features.bands import linear_bands

RANDOM = np.random.default_rng(0)
VALUES = np.float32(RANDOM.random((2, 30, 4)))

matrix = jax.jit(BandEdges.matrix, static_argnums=1)


def test_band_edges_start_as_the_linear_bands():
    expected = jax.jit(linear_bands, static_argnums=1)(np.eye(33, dtype=np.complex64), 8)
    assert_allclose(matrix(BandEdges.start(8), 33), expected, atol=1e-6)


def test_a_bin_counts_by_its_share_inside_the_edges():
    edges = BandEdges(np.float32([0.375, 0]), np.log(np.float32([1, 0.25])))
    expected = [[0, 0.125, 0.25, 0.25, 0.25, 0.125, 0, 0], [0, 0, 0, 0, 0, 0.5, 0.5, 0]]
    assert_allclose(matrix(edges, 8).T, expected, atol=1e-6)


def test_a_band_pushed_off_the_spectrum_or_shut_is_still_a_mean():
    edges = BandEdges(np.float32([-50, 50]), np.float32([-50, 9]))
    assert_allclose(matrix(edges, 8).sum(axis=0), 1, atol=1e-6)


def test_each_band_has_its_own_exponent():
    law = PowerLaw(np.log(np.float32([1, 2, 0.5, 1])))
    assert_allclose(
        jax.jit(PowerLaw.compress)(law, VALUES), VALUES ** [0.5, 1, 0.25, 0.5], rtol=1e-5
    )


def test_pcen_follows_its_equation():
    means = lfilter([0.04], [1, -0.96], VALUES, axis=1)
    expected = (VALUES / (1e-3 + means) ** 0.8 + 2) ** 0.5 - 2**0.5
    assert_allclose(jax.jit(Pcen.compress)(Pcen.start(4), VALUES), expected, rtol=1e-4)


@pytest.mark.parametrize("kind", [PowerLaw, Pcen])
def test_compression_has_the_right_gradients_and_finite_ones_on_silence(kind):
    total = jax.jit(jax.value_and_grad(lambda rows, x: kind(*rows).compress(x).mean(), (0, 1)))
    start = np.array(kind.start(4))
    gradient = total(start, VALUES)[1][0]
    for step in 0.02 * np.eye(start.size, dtype=np.float32).reshape(-1, *start.shape):
        rise = total(start + step, VALUES)[0] - total(start - step, VALUES)[0]
        assert rise == pytest.approx(2 * np.vdot(gradient, step), rel=0.02)
    value, gradients = total(start, 0 * VALUES)
    assert value == 0 and all(np.isfinite(each).all() for each in gradients)
