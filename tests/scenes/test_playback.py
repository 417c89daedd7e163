import jax
import numpy as np
import pytest
import soxr
from numpy.testing import assert_allclose
from scipy import signal

from sedjax.scenes.playback import BLOCK, advance_at, play
from tests.tiny import noise

BLOCKS, FIRST, FASTEST = 40, 500, 3.0
WHITE = noise(10_000)


@jax.jit
def played(samples, speed):
    advance = advance_at(speed)
    return play(samples, FIRST + advance * np.arange(BLOCKS), advance, FASTEST).ravel()


def test_at_its_own_speed_a_clip_is_unchanged():
    assert_allclose(played(WHITE, 1.0), WHITE[FIRST:][: BLOCKS * BLOCK], atol=1e-5)


@pytest.mark.parametrize("speed", [0.375, 0.75, 1.0625, 1.25, 2.0, FASTEST])
def test_what_lies_well_inside_the_band_is_resampled_as_soxr_does(speed):
    low = signal.lfilter(signal.firwin(101, 0.4 / max(speed, 1)), 1, WHITE).astype(np.float32)
    expected = soxr.resample(low[FIRST:], speed * BLOCK, BLOCK)[: BLOCKS * BLOCK]
    error = (played(low, speed) - expected)[200:]  # soxr takes silence to come before
    assert np.linalg.norm(error) < 0.03 * np.linalg.norm(expected)


def test_a_tone_that_is_sped_past_the_band_does_not_alias():
    high = np.sin(0.9 * np.pi * np.arange(len(WHITE)), dtype=np.float32)
    assert np.std(played(high, 2.0)) < 0.01
