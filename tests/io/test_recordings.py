from dataclasses import replace

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sedjax.errors import SedjaxError
from sedjax.events import Event, Segment
from sedjax.io.audio import open_audio, write_audio
from sedjax.io.datasets import Collector, read_backgrounds
from sedjax.io.recordings import Labelled, open_labelled, warn_if_crowded
from sedjax.io.segments import (
    GUARD_SECONDS,
    SEGMENT_SECONDS,
    backgrounds_in,
    clips_in,
    cut,
    plan_segments,
    read_segments,
    rejoined,
    thinned,
)
from tests.tones import RATE, tone, write_folders

LOW, HIGH = tone("low", 1), tone("high", 1)
NOISE = np.random.default_rng(0).uniform(-0.5, 0.5, 100 * RATE).astype(np.float32)
NOISE += np.copysign(0.1, NOISE)  # so that an event of one sample is never silent


def segments_of(recordings, rate, second):
    planned = thinned(plan_segments(recordings, rate, second), rate, second)
    return read_segments(planned, Collector(rate))


def labelled_clips(folders, labels):
    return [
        clips_in(segments_of(each, RATE, RATE), RATE) for each in open_labelled(folders, labels)
    ]


def write_labels(path, rows):
    lines = ["filename onset offset event_label", *rows]
    path.write_text("".join(line.replace(" ", "\t") + "\n" for line in lines))
    return path


def test_labelled_events_are_cut_out_of_their_recordings(tmp_path, caplog):
    audio = np.random.default_rng(0).uniform(-0.5, 0.5, 200 * RATE).astype(np.float32)
    write_folders(tmp_path, {"audio": [audio, LOW, LOW]})
    rows = [
        "0.wav 1.5 150.25 long",
        "0.wav 0 2 a",
        "0.wav 199.5 200.05 a",
        "1.wav",
    ]
    labels = write_labels(tmp_path / "labels.tsv", rows)
    (clips,) = labelled_clips([tmp_path / "audio"], labels)
    whole = read_backgrounds(tmp_path / "audio", RATE)[0]
    expected = {"a": [whole[:2000], whole[199_500:]], "long": [whole[1500:150_250]]}
    np.testing.assert_equal(clips, expected)
    assert "2.wav" in caplog.text


@pytest.mark.parametrize("validation", ["held", "train/held"])
def test_one_label_file_serves_training_and_validation(tmp_path, validation):
    write_folders(tmp_path, {"train": [LOW], validation: [HIGH]})
    rows = ["train/0.wav 0 0.5 low", f"{validation}/0.wav 0 0.5 high"]
    labels = write_labels(tmp_path / "labels.tsv", rows)
    sets = labelled_clips([tmp_path / "train", tmp_path / validation], labels)
    assert [list(clips) for clips in sets] == [["low"], ["high"]]


def test_labels_without_an_event_are_refused(tmp_path):
    write_folders(tmp_path, {"audio": [LOW]})
    with pytest.raises(SedjaxError, match=r"labels\.tsv.*no event"):
        open_labelled([tmp_path / "audio"], write_labels(tmp_path / "labels.tsv", ["0.wav"]))


@pytest.mark.parametrize(("separation", "warns"), [(0.4, False), (0.6, True)])
def test_events_too_close_for_the_detector_are_warned_of(tmp_path, caplog, separation, warns):
    write_audio(tmp_path / "audio" / "a.wav", np.sin(np.arange(3.0 * RATE)), RATE)
    (tmp_path / "a.txt").write_text("".join(f"{at}\t{at + 0.1}\tx\n" for at in (0, 0.5, 1)))
    warn_if_crowded(open_labelled([tmp_path / "audio"], tmp_path / "a.txt")[0], separation)
    assert ("2 of 3 events" in caplog.text) == warns


def test_events_of_two_classes_that_start_together_are_too_close(caplog):
    events = [Event(at, at + 1, label) for at in (0, 5) for label in "ab"]
    warn_if_crowded([Labelled(open_audio(NOISE, RATE), events)], 0.5)
    assert "2 of 4 events" in caplog.text


@given(
    st.integers(100, len(NOISE)),
    st.lists(st.tuples(st.floats(0, 1), st.sampled_from([1, 50, 900, 30_000])), max_size=30),
)
def test_segments_make_up_the_recording_and_each_event_lies_whole_in_one(samples, places):
    firsts = [(round(place * (samples - 1)), length) for place, length in places]
    events = sorted(Event(at / RATE, min(at + n, samples) / RATE, str(n)) for at, n in firsts)
    source = open_audio(NOISE[:samples], RATE)
    segments = segments_of([Labelled(source, events)], RATE, RATE)
    assert_array_equal(np.concatenate([p.audio for p in segments]), source.read(RATE))
    found = [(p, event) for p in segments for event in p.events]
    assert [event.label for _, event in found] == [event.label for event in events]
    assert_allclose([np.add(e[:2], p.start) for p, e in found], [e[:2] for e in events], atol=1e-9)
    assert all(e.onset >= 0 and e.offset * RATE <= len(p.audio) + 1 for p, e in found)
    empty = [len(p.audio) / RATE for p in segments if not p.events]
    assert max(empty, default=0) <= 1.5 * SEGMENT_SECONDS[1]


def test_silent_events_are_left_out(caplog):
    source, events = (
        open_audio(np.pad(LOW, (0, RATE)), RATE),
        [Event(0, 1, "a"), Event(1.5, 2, "a")],
    )
    collector = Collector(RATE)
    (segment,) = read_segments(plan_segments([Labelled(source, events)], RATE, RATE), collector)
    collector.finish({})
    assert segment.events == events[:1] and "at 1.5 s" in caplog.text


def test_a_long_archive_keeps_every_event_and_a_spread_of_its_empty_time(monkeypatch):
    monkeypatch.setattr("sedjax.io.segments.EMPTY_SECONDS", 50)
    source = open_audio(NOISE, RATE)
    sets = [Labelled(source, [Event(at, at + 1, "a") for at in range(5, 100, 40)])] * 4
    segments = segments_of([*sets, Labelled(open_audio(NOISE[:RATE], RATE), [])], RATE, RATE)
    assert sum(len(segment.events) for segment in segments) == 12
    empty = [segment for segment in segments if not segment.events]
    assert 30 <= sum(len(segment.audio) for segment in empty) / RATE <= 60
    assert np.ptp([segment.start for segment in empty]) > 50


def test_background_is_the_long_stretches_that_no_event_is_near():
    events = [Event(2, 6, "long"), Event(3, 4, "inside"), Event(6.5, 7, "soon after")]
    audio, guard = NOISE[: 10 * RATE], round(GUARD_SECONDS * RATE)
    found = backgrounds_in(
        [Segment(audio, events, "a", 0), Segment(0 * audio, [], "b", 0)], RATE, RATE
    )
    np.testing.assert_equal(found, [audio[: 2 * RATE - guard], audio[7 * RATE + guard :]])


def test_neighbouring_segments_are_joined_again_and_others_are_not():
    events = [Event(at, at + 0.5, "a") for at in range(1, 20, 2)]
    source = open_audio(NOISE[: 20 * RATE], RATE)
    segments = segments_of([Labelled(source, events)], RATE, RATE)
    (whole,) = rejoined(segments, RATE)
    assert len(segments) > 4 and whole.source.duration == 20
    assert_allclose([event[:2] for event in whole.events], [event[:2] for event in events])
    assert len(rejoined(segments[:2] + segments[3:], RATE)) == 2


def test_segments_and_backgrounds_follow_the_scale():
    def read(slower):
        events = [Event(at * slower, (at + 0.5) * slower, "a") for at in range(1, 100, 7)]
        rate = RATE // slower
        segments = segments_of([Labelled(open_audio(NOISE, rate), events)], rate, RATE)
        return [len(each.audio) for each in segments], len(backgrounds_in(segments, rate, RATE))

    assert read(slower=8) == read(slower=1)


def test_ignored_time_is_no_class_and_no_background(tmp_path):
    write_audio(tmp_path / "audio" / "a.wav", NOISE[: 12 * RATE], RATE)
    (tmp_path / "a.txt").write_text("0\t1\tx\n1\t10.5\tunsure\n")
    [recordings] = open_labelled([tmp_path / "audio"], tmp_path / "a.txt", ignore=["unsure"])
    segments = segments_of(recordings, RATE, RATE)
    assert list(clips_in(segments, RATE)) == ["x"]
    spans = [np.add(span[:2], each.start) for each in segments for span in each.ignored]
    assert_allclose(spans, [(1, 2), (10, 10.5)])  # the segments between hold nothing to learn
    (background,) = backgrounds_in(segments, RATE, RATE)
    assert_array_equal(background, segments[-1].audio[-round((1.5 - GUARD_SECONDS) * RATE) :])


def test_a_sound_that_outlasts_its_label_is_no_background():
    audio = 0.01 * NOISE[: 10 * RATE]
    audio[2 * RATE : 4 * RATE] += tone("low", 2)
    found = backgrounds_in([Segment(audio, [Event(2, 2.2, "point")], "a", 0)], RATE, RATE)
    np.testing.assert_equal(found, [audio[: round((2 - GUARD_SECONDS) * RATE)], audio[4 * RATE :]])


@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg", "mp3"])
def test_seeking_gives_the_samples_that_reading_through_does(tmp_path, suffix):
    rate, time = 22_050, np.arange(40 * 22_050) / 22_050
    sweep = 0.3 * np.sin(2 * np.pi * (200 + 20 * time) * time)
    with soundfile.SoundFile(tmp_path / f"a.{suffix}", "w", rate, 1) as file:
        for block in np.array_split(sweep, 100):
            file.write(block)
    source, spans = open_audio(tmp_path / f"a.{suffix}"), [(38.3, 40), (3, 4), (19.01, 20)]
    whole = source.read(16_000)
    if suffix != "mp3":
        source = replace(source, decode=lambda: pytest.fail("it was read from its start"))
    for (start, stop), sound in zip(spans, cut(source, spans, 16_000), strict=True):
        assert_allclose(sound, whole[round(start * 16_000) : round(stop * 16_000)], atol=2e-3)
