import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal
from sedjax.scenes.augment import Variety, draw_mixture, equalise, gather_ingredients

from sedjax.scenes.noises import coloured_noises, distractions
from tests.tiny import PITCHES, RATE, noise, tone

SAMPLES = 2 * RATE
TIME = np.arange(SAMPLES)


@pytest.fixture(scope="module")
def drawn():
    """Of padded clips, over a short background that is mostly silent."""
    clips = {label: [np.pad(tone(hertz, 0.5), RATE)] for label, hertz in PITCHES.items()}
    sounds = gather_ingredients(clips, [np.pad(0.1 * noise(300), 1500)], RATE)
    variety = Variety(
        event_chance=0.4,
        distractor_chance=0.0,
        layer_chance=1.0,
        quiet_chance=0.0,
        ebr=(3.0, 3.0),
        speed=1.25,
    )
    draw = jax.vmap(lambda key, sounds: draw_mixture(key, sounds, variety, SAMPLES), (0, None))
    return jax.device_get(jax.jit(draw)(jax.random.split(jax.random.key(0), 200), sounds))


def test_events_sound_where_they_are_placed_and_as_often_as_asked(drawn):
    clean, background, placed = drawn
    inside = (placed.onsets[..., None] <= TIME) & (placed.offsets[..., None] > TIME)
    assert not clean[~inside.any(axis=1)].any()
    assert np.mean(clean[inside.any(axis=1)] != 0) > 0.99
    assert inside.any(axis=2).mean() == pytest.approx(0.4, abs=0.07)
    assert np.isfinite([clean, background]).all()


def lone_events(drawn, label):
    """The clean audio, the background under it, and the speed that its length implies."""
    for clean, background, onsets, offsets, labels in zip(*drawn[:2], *drawn[2], strict=True):
        slots = np.flatnonzero(offsets > onsets)
        if labels[slots].tolist() == [list(PITCHES).index(label)]:
            onset, offset = onsets[slots[0]], offsets[slots[0]]
            under = background[(onset <= TIME) & (offset > TIME)]
            yield clean, under, 0.5 * RATE / (offset - onset)


@pytest.mark.parametrize("label", PITCHES)
def test_one_speed_changes_an_events_pitch_and_its_length(drawn, label):
    cleans, _, speeds = zip(*lone_events(drawn, label), strict=True)
    pitches = np.abs(np.fft.rfft(cleans)).argmax(axis=1) * RATE / SAMPLES
    assert_allclose(pitches, PITCHES[label] * np.array(speeds), rtol=0.01)
    assert_allclose([min(speeds), max(speeds)], [0.8, 1.25], atol=0.06)


@pytest.mark.parametrize("label", PITCHES)
def test_an_event_has_its_ebr_whatever_its_pitch(drawn, label):
    ratios = [np.linalg.norm(a) / np.linalg.norm(b) for a, b, _ in lone_events(drawn, label)]
    assert_allclose(20 * np.log10([min(ratios), max(ratios)]), 3, atol=1)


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


def test_coloured_noises_range_from_white_to_brown():
    slopes = []
    for sound in coloured_noises(RATE, seed=0):
        hertz, power = signal.welch(sound, RATE)
        slopes.append(np.polyfit(np.log2(hertz[10:-1]), 10 * np.log10(power[10:-1]), 1)[0])
    assert [max(slopes), min(slopes)] == pytest.approx([0, -6], abs=0.2)


def test_made_up_sounds_are_finite_and_audible_at_the_lowest_rate():
    singles, crowds = distractions(4000, seed=0)
    levels = [sound.std() for sound in singles + crowds]
    assert 1e-3 < np.min(levels) <= np.max(levels) < 1
