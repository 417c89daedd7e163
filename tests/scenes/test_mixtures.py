import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sedjax.errors import UsageError
from sedjax.scenes import SceneSettings, mix
from tests.tiny import RATE, noise

SETTINGS = SceneSettings(scenes=24, duration=2.0, events=1, seed=3)
PIECES = np.split(np.random.default_rng(0).uniform(0.1, 0.3, 3000).astype(np.float32), [600, 1600])
PAUSE = np.zeros(RATE, np.float32)
CLIPS = {
    "twice": [np.concatenate([PAUSE, PIECES[0], PAUSE, PIECES[1], PAUSE])],
    "once": [PIECES[2]],
}
SWELLING = np.geomspace(1e-3, 0.05, 3 * RATE, dtype=np.float32) * noise(3 * RATE)


def mixtures(background=SWELLING, ebrs=(-6.0, 0.0, 6.0), **changes):
    return list(mix(CLIPS, [background], RATE, dataclasses.replace(SETTINGS, **changes), ebrs))


def span(event):
    return slice(round(event.onset * RATE), round(event.offset * RATE))


def measured_ebr(made):
    clean, rest = (part[span(made.events[0])] for part in (made.clean, made.audio - made.clean))
    return 10 * np.log10(np.mean(clean**2) / np.mean(rest**2))


@pytest.mark.parametrize("gain", [1, 100])
def test_the_ebr_is_over_the_background_under_the_event_and_nothing_clips(gain):
    made = mixtures(gain * SWELLING)
    assert [measured_ebr(each) for each in made] == pytest.approx(
        [each.ebrs[0] for each in made], abs=0.01
    )
    assert {each.ebrs[0] for each in made} == {-6, 0, 6}
    assert max(np.abs(each.audio).max() for each in made) <= 1


def test_the_clean_audio_is_each_listed_piece_at_its_time_and_ebr():
    seen = set()
    for made in mixtures(events=3):
        expected, background = np.zeros(2 * RATE), made.audio - made.clean
        for event, ebr, number in zip(made.events, made.ebrs, made.pieces, strict=True):
            piece, under = PIECES[number], background[span(event)]
            gain = 10 ** (ebr / 20) * np.linalg.norm(under) / np.linalg.norm(piece)
            expected[span(event)] += gain * piece
            seen.add((number, event.label))
        assert_allclose(made.clean, expected, atol=1e-6)
        assert [event.onset for event in made.events] == sorted(e.onset for e in made.events)
    assert seen == {(0, "twice"), (1, "twice"), (2, "once")}


def test_a_mixture_follows_from_its_seed_and_number_alone():
    first, second = mixtures(scenes=2)
    assert_array_equal(mixtures(scenes=5)[1].audio, second.audio)
    assert first.events != second.events
    assert first.events != mixtures(scenes=1, seed=4)[0].events


def test_a_short_background_is_looped():
    for made in mixtures(0.01 * noise(500), scenes=3):
        background = made.audio - made.clean
        assert_allclose(background[500:], background[:-500], atol=1e-7)
        assert measured_ebr(made) == pytest.approx(made.ebrs[0], abs=0.01)


def test_over_silence_the_events_still_sound():
    for made in mixtures(0 * SWELLING, scenes=3):
        assert_array_equal(made.audio, made.clean)
        assert made.audio[span(made.events[0])].min() > 1e-5
        assert made.audio.max() < 1


def test_a_piece_longer_than_the_scene_is_cut_and_its_ebr_is_that_of_the_rest():
    fading = np.linspace(0.5, 0.05, 5 * RATE, dtype=np.float32)
    made = next(mix({"long": [fading]}, [SWELLING], RATE, SETTINGS, [3.0]))
    assert made.events[0][:3] == (0, 2, "long")
    assert measured_ebr(made) == pytest.approx(3, abs=0.01)


@pytest.mark.parametrize("ebrs", [[], [0.0, float("nan")], [500.0]])
def test_senseless_ebrs_are_refused(ebrs):
    with pytest.raises(UsageError, match="EBR"):
        mixtures(ebrs=ebrs)
