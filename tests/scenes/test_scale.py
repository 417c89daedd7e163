import numpy as np
import pytest
from scipy import signal

from sedjax.features.mel import band_means
from sedjax.scenes.noises import distractions
from sedjax.scenes.scale import Scale
from tests import tiny


def test_what_lies_outside_the_band_goes_and_the_rest_stays_in_its_place():
    inside, hum, hiss = (tiny.tone(hertz, 8, 1000) for hertz in (25, 2, 300))
    kept = Scale.of((10, 60), 1000).in_band(inside + 10 * hum + hiss)
    np.testing.assert_allclose(kept[500:-500], inside[500:-500], atol=0.003)
    assert Scale.everyday(1000).in_band(hum) is hum


@pytest.mark.parametrize("length", [0, 1, 2, 30])
def test_the_shortest_sounds_keep_their_lengths(length):
    assert len(Scale.of((10, 60), 1000).in_band(tiny.noise(length))) == length


def test_an_everyday_model_has_the_everyday_scale():
    assert (
        Scale.of((0, 8000), 16_000, 512)
        == Scale.of((0, 8000), 16_000, 256)
        == Scale.everyday(16_000)
    )


def test_made_up_sounds_lie_in_the_band_and_last_some_steps():
    singles, _ = distractions(Scale.of((8, 62.5), 1000, 64), seed=0)
    spectra = (signal.periodogram(sound, 1000) for sound in singles)
    assert np.mean([hertz[power.argmax()] < 62.5 for hertz, power in spectra]) > 0.95
    assert 5 < np.median([len(sound) / 64 for sound in singles]) < 100


@pytest.mark.parametrize(("low", "high"), [(0, 256), (2, 16), (7.3, 8.1), (100, 110), (0, 0.5)])
def test_every_band_hears_something_near_the_band_and_none_a_dc_offset(low, high):
    weights = band_means(low, high, bins=257, bands=64)
    np.testing.assert_allclose(weights.sum(axis=0), 1, rtol=1e-5)
    (heard,) = np.nonzero(weights.any(axis=1))
    assert max(low - 1, 2) <= heard[0] <= max(low + 1, 2) and abs(heard[-1] - max(high, 2)) <= 1
