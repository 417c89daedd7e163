import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from sedjax.features.level import BLOCK, local_level, local_mean
from tests.tiny import noise

FRAMES = np.arange(10 * BLOCK)


@pytest.mark.parametrize("reach", [1, 12])
def test_the_local_mean_weighs_the_frames_in_the_mask_by_a_triangle_of_blocks(reach):
    values, mean = noise(len(FRAMES), 3), jax.jit(local_mean, static_argnums=2)
    triangles = np.maximum(0, reach + 1 - np.abs(FRAMES[:, None] // BLOCK - FRAMES // BLOCK))
    for length in (len(FRAMES), 3 * BLOCK + 1, 1, 0):
        found = np.asarray(mean(values, length > FRAMES, reach))
        weights = triangles[:length, :length]
        expected = weights @ values[:length] / weights.sum(axis=1, keepdims=True)
        assert_allclose(found[:length], expected, atol=1e-5)
        assert np.isfinite(found).all()


def test_the_level_follows_the_gain_and_hardly_a_bang():
    magnitudes = np.full((len(FRAMES), 5), 2, np.float32)
    level = jax.jit(local_level, static_argnums=2)
    assert_allclose(level(magnitudes, FRAMES >= 0, 4), 2, rtol=1e-3)
    assert_allclose(level(50 * magnitudes, FRAMES >= 0, 4), 100, rtol=1e-3)
    magnitudes[40] *= 1000
    assert 2.1 < level(magnitudes, FRAMES >= 0, 4).max() < 2.5


@pytest.mark.parametrize("gain", [1e-4, 0.1])
def test_the_level_of_a_faint_sound_follows_the_gain_beside_digital_silence(gain):
    magnitudes = 0.05 * np.float32(FRAMES // 10 == 4)[:, None]
    level = jax.jit(local_level, static_argnums=2)
    assert_allclose(
        level(gain * magnitudes, FRAMES >= 0, 9) / gain,
        level(magnitudes, FRAMES >= 0, 9),
        rtol=1e-3,
    )
