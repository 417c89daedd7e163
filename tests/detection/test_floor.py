import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sedjax.detection.floor import excess_energy, noise_floor
from sedjax.events import QUIETEST

BLOCK, REACH, DEPTH = 4, 3, 0.01
IMAGE = np.random.default_rng(0).lognormal(0, 2, (63, 5)).astype(np.float32)
GAPPED = IMAGE * (np.arange(63) // 10 % 2 == 0)[:, None]


def floor_of(image, length):
    return np.asarray(noise_floor(image, np.int32(length), BLOCK, REACH, DEPTH))


@pytest.mark.parametrize("image", [IMAGE, GAPPED, 0 * IMAGE], ids=["noise", "gaps", "silence"])
@pytest.mark.parametrize("length", [4, 30, 63])
def test_the_floor_is_the_lowest_block_mean_in_reach(image, length):
    means = [image[at : at + BLOCK].mean(axis=0) for at in range(0, length - BLOCK + 1, BLOCK)]
    found = floor_of(image, length)
    assert found.shape == (16, 5)
    for block in range(-(-length // BLOCK)):
        near = np.array(means[max(0, block - REACH) : block + REACH + 1])
        expected = np.maximum(near.min(axis=0), max(DEPTH * near.max(), QUIETEST))
        assert_allclose(found[block], expected, rtol=1e-5)


def test_the_floor_ignores_padding():
    padded = IMAGE.copy()
    padded[30:] = 1e6
    assert_array_equal(floor_of(padded, 30), floor_of(IMAGE, 30))


def test_less_than_one_block_holds_no_energy():
    assert_array_equal(excess_energy(IMAGE, floor_of(IMAGE, BLOCK - 1), BLOCK, 2.0), 0)


@pytest.mark.parametrize("gain", [1, 10, 0.1])
def test_excess_energy_is_counted_in_floors_whatever_the_gain(gain):
    ratio = IMAGE / np.repeat(floor_of(IMAGE, 63), BLOCK, axis=0)[:63]
    found = excess_energy(gain * IMAGE, floor_of(gain * IMAGE, 63), BLOCK, 2.0)
    assert_allclose(found, np.clip(ratio - 2, 0, None).mean(axis=1), rtol=1e-4, atol=1e-5)
