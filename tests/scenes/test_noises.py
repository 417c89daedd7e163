import numpy as np
import pytest
from scipy import signal

from sedjax.scenes.noises import coloured_noises, distractions, excerpts
from tests.tiny import RATE, noise


def test_coloured_noises_range_from_white_to_brown():
    slopes = []
    for sound in coloured_noises(RATE, seed=0):
        hertz, power = signal.welch(sound, RATE)
        slopes.append(np.polyfit(np.log2(hertz[10:-1]), 10 * np.log10(power[10:-1]), 1)[0])
    assert [max(slopes), min(slopes)] == pytest.approx([0, -6], abs=0.2)


def test_made_up_sounds_are_finite_and_audible_at_the_lowest_rate():
    singles, babbles = distractions(4000, seed=0)
    levels = [sound.std() for sound in singles + babbles]
    assert 1e-3 < np.min(levels) <= np.max(levels) < 1


@pytest.mark.parametrize("length", [1, RATE // 4, 5 * RATE])
def test_excerpts_of_short_or_mostly_silent_backgrounds_can_all_be_scaled(length):
    sounds = excerpts([np.pad(noise(length), (0, 3 * length)), noise(RATE)], RATE, seed=0)
    assert all(0 < np.mean(np.float32(sound) ** 2) < np.inf for sound in sounds) and sounds
