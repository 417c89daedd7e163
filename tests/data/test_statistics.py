import numpy as np
import pytest
from numpy.testing import assert_allclose

from sedjax import Event, open_audio
from sedjax.data.statistics import (
    LONGEST,
    clip_statistics,
    recording_statistics,
    with_point_lengths,
)
from sedjax.io.recordings import Labelled
from tests import tiny


def call(hertz, seconds, rate):
    tone = tiny.tone(hertz, seconds, rate)
    return tone * np.minimum(1, 10 * np.hanning(len(tone)))


def scene(rate, events, hertz, seconds, noise=0.01):
    audio = noise * tiny.noise(round(seconds * rate))
    for onset, offset, label, _ in events:
        sound = call(hertz[label], offset - onset, rate)
        audio[round(onset * rate) :][: len(sound)] += sound
    return audio


def holds(band, hertz, octaves):
    return hertz / 2**octaves < band[0] < hertz < band[1] < hertz * 2**octaves


@pytest.mark.parametrize(
    ("rate", "hertz", "seconds"),
    [(100, 12, 8), (2000, 20, 2), (8000, 3000, 0.05), (44_100, 1000, 1), (500_000, 110_000, 0.003)],
)
def test_clips_are_measured_at_their_own_rates_without_their_quiet_ends(rate, hertz, seconds):
    sound = call(hertz, seconds, rate)
    found = clip_statistics({"call": [open_audio(np.pad(sound, len(sound)), rate)] * 30})
    assert found.sample_rate == rate and holds(found.band, hertz, octaves=2.5)
    assert found.seconds == pytest.approx([seconds], rel=0.15)


@pytest.mark.parametrize("hum_db", [-4, 30])
def test_the_band_is_where_a_call_stands_out_and_not_where_the_energy_is(hum_db):
    rate, events = 192_000, [Event(at, at + 0.02, "call") for at in np.arange(0.1, 1, 0.2)]
    audio = scene(rate, events, {"call": 40_000}, 1.2, noise=0.001)
    audio += 10 ** (hum_db / 20) * tiny.tone(2000, 1.2, rate)
    labelled = recording_statistics([Labelled(open_audio(audio, rate), events)])
    clips = clip_statistics({"call": [open_audio(part, rate) for part in np.split(audio, 6)[:5]]})
    for found in labelled, clips:
        assert holds(found.band, 40_000, octaves=1)
        assert found.seconds == pytest.approx([0.02], rel=0.2)
    assert labelled.gap == pytest.approx(0.2)


def test_a_steady_clip_has_no_background_and_is_known_by_its_level():
    audio = tiny.tone(40_000, 0.3, 192_000) + 0.63 * tiny.tone(2000, 0.3, 192_000)
    found = clip_statistics({"whistle": [open_audio(audio, 192_000)]})
    assert found.band[0] < 2000 and found.core[1] > 30_000


@pytest.mark.parametrize(("seconds", "clip_seconds"), [(0.2, 0.2), (0.005, 1)])
def test_calls_of_varying_pitch_are_heard_over_a_hum_in_tight_clips_and_in_long_ones(
    seconds, clip_seconds
):
    def clip(hertz, rate=192_000):
        first = (clip_seconds - seconds) / 2
        audio = scene(rate, [Event(first, first + seconds, "a")], {"a": hertz}, clip_seconds)
        return open_audio(audio + 0.63 * tiny.tone(1000, clip_seconds, rate), rate)

    found = clip_statistics({"a": list(map(clip, np.linspace(34_000, 46_000, 6)))})
    assert found.band[1] > 44_000 and found.core[1] > 30_000


@pytest.mark.parametrize("within", [(0, np.inf), (10, 30)])
def test_a_clip_of_ten_cycles_is_measured_with_longer_windows(within):
    found = clip_statistics({"a": [open_audio(call(20, 0.5, 44_100), 44_100)]}, within)
    assert holds(found.band, 20, octaves=1.5)


def test_labels_that_start_together_make_no_gap():
    events = [Event(at + late, at + 2, "a") for at in range(1, 20, 4) for late in (0, 0.003)]
    source = open_audio(scene(8000, events[::2], {"a": 900}, 22), 8000)
    assert recording_statistics([Labelled(source, events)]).gap == pytest.approx(4, rel=0.01)


def test_a_given_band_keeps_the_measuring_to_itself():
    audio = np.pad(call(200, 2, 8000), 8000)
    audio[12_000:12_800] += 0.1 * call(3000, 0.1, 8000)
    found = clip_statistics({"a": [open_audio(audio, 8000)]}, within=(2000, 4000))
    assert holds(found.band, 3000, octaves=0.6) and found.seconds == pytest.approx([0.1], rel=0.2)


def test_a_sound_of_minutes_counts_as_long_and_silence_as_nothing():
    long, silent = open_audio(call(1000, 300, 8000), 8000), open_audio(np.zeros(900), 1000)
    found = clip_statistics({"long": [silent, long], "silent": [silent], "none": []})
    assert found.seconds == pytest.approx([LONGEST / 8000], rel=0.05)
    assert clip_statistics({"silent": [silent]}) is None


def test_every_recording_of_a_class_has_a_say_in_its_band():
    events = [Event(at, at + 0.1, "a") for at in np.arange(0.5, 20, 0.5)]
    sources = (open_audio(scene(8000, events, {"a": hertz}, 21), 8000) for hertz in (300, 3000))
    found = recording_statistics([Labelled(source, events) for source in sources])
    assert found.band[0] < 300 and found.band[1] > 3000


@pytest.mark.parametrize("rate", [500, 32_000])
def test_a_point_lasts_about_as_long_as_its_sound_or_until_its_class_comes_again(rate):
    unit = 4000 / rate
    sounds = [Event(unit * at, unit * (at + 0.04), "short") for at in (*range(1, 20, 2), 19.02)]
    sounds += [Event(unit * at, unit * (at + 0.5), "long") for at in range(2, 20, 4)]
    audio = scene(rate, sounds, {"short": 900 / unit, "long": 400 / unit}, 21 * unit)
    points = sorted(event._replace(offset=event.onset) for event in sounds)
    (found,) = with_point_lengths([Labelled(open_audio(audio, rate), points)])
    assert [event.onset for event in found.events] == [event.onset for event in points]
    short, long, *_, early, _ = (np.diff(event[:2]).item() / unit for event in found.events)
    assert 0.02 < short < 0.3 < long < 2.1
    assert_allclose(early, 0.02)
