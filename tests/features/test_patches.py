import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sedjax.features.image import denoise_patches, extract_patches
from sedjax.roots import safe_power

RANDOM = np.random.default_rng(0)
IMAGE = RANDOM.uniform(1, 2, (30, 3)).astype(np.float32)
PATCHES = RANDOM.uniform(0, 5, (4, 6, 3)).astype(np.float32)
NOISE = RANDOM.uniform(0, 3, (4, 3)).astype(np.float32)


@pytest.mark.parametrize("width", [5, 8])
@pytest.mark.parametrize("length", [0, 17, 30])
def test_patches_are_centred_and_zero_beyond_the_sound(width, length):
    padded = np.pad(IMAGE[:length], ((width // 2, 40), (0, 0)))
    expected = [padded[centre : centre + width] for centre in range(30)]
    assert_array_equal(extract_patches(IMAGE, np.arange(30), width, length), expected)


@pytest.mark.parametrize("compression", [0.3, 0.5, 1.0])
def test_denoising_subtracts_then_normalises_then_compresses(compression):
    above = [np.clip(patch - noise, 0, None) for patch, noise in zip(PATCHES, NOISE, strict=True)]
    expected = [(patch / patch.max()) ** compression for patch in above]
    for gain in (1, 2.0**-12):
        found = safe_power(denoise_patches(gain * PATCHES, gain * NOISE), compression)
        assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("compression", [0.3, 0.5])
def test_denoising_is_finite_on_silence(compression):
    total = jax.jit(
        jax.value_and_grad(lambda *pair: safe_power(denoise_patches(*pair), compression).sum())
    )
    for patches, noise in [(0 * PATCHES, 0 * NOISE), (PATCHES, NOISE + 5)]:
        value, gradient = total(patches, noise)
        assert value == 0
        assert_array_equal(gradient, 0)
    assert np.isfinite(total(PATCHES, NOISE)[1]).all()
