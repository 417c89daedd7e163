import numpy as np
import pytest
from scipy import signal

from sedjax.scenes.noises import coloured_noises, distractions, excerpts
from sedjax.scenes.scale import Scale
from tests.tiny import RATE, noise


def test_coloured_noises_range_from_white_to_brown():
    slopes = []
    for sound in coloured_noises(Scale.everyday(RATE), seed=0):
        hertz, power = signal.welch(sound, RATE)
        slopes.append(np.polyfit(np.log2(hertz[10:-1]), 10 * np.log10(power[10:-1]), 1)[0])
    assert [max(slopes), min(slopes)] == pytest.approx([0, -6], abs=0.2)


@pytest.mark.parametrize(
    "scale", [Scale.everyday(4000), Scale.of((10, 50), 100, 4), Scale.of((8, 62), 1000, 64)]
)
def test_made_up_sounds_are_finite_and_audible_at_any_scale(scale):
    singles, babbles = distractions(scale, seed=0)
    levels = [sound.std() for sound in singles + babbles]
    assert 1e-3 < np.min(levels) <= np.max(levels) < 1


@pytest.mark.parametrize("length", [1, RATE // 4, 5 * RATE])
def test_excerpts_of_short_or_mostly_silent_backgrounds_can_all_be_scaled(length):
    sounds = excerpts(
        [np.pad(noise(length), (0, 3 * length)), noise(RATE)], Scale.everyday(RATE), 0, count=600
    )
    assert all(0 < np.mean(np.float32(sound) ** 2) < np.inf for sound in sounds) and sounds
