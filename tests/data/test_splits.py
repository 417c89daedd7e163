from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sedjax.data.splits import (
    FEWEST_SOURCES,
    HELD_OUT,
    MOST_OF_A_CLASS,
    split_backgrounds,
    split_clips,
    split_segments,
)
from sedjax.events import Event, Segment

RATE = 10


def numbered(count, length=1):
    return [np.full(length, number + 1.0) for number in range(count)]


def numbers(sounds):
    return [int(sound[0]) for sound in sounds]


def test_each_clip_is_on_one_side_and_a_small_class_keeps_all():
    clips = {"one": numbered(1), "three": numbered(3), "four": numbered(4), "many": numbered(100)}
    training, held = split_clips(clips, seed=0)
    assert [len(sounds) for sounds in held.values()] == [0, 0, 1, round(100 * HELD_OUT)]
    for label, sounds in clips.items():
        assert sorted(numbers(training[label] + held[label])) == numbers(sounds)
    assert numbers(split_clips(clips, seed=0)[1]["many"]) == numbers(held["many"])
    assert numbers(split_clips(clips, seed=1)[1]["many"]) != numbers(held["many"])


def test_enough_backgrounds_are_held_out_whole():
    kept, held = split_backgrounds(numbered(FEWEST_SOURCES, 900), RATE, seed=0)
    assert sorted(numbers(kept + held)) == numbers(numbered(FEWEST_SOURCES))
    assert [len(sound) for sound in held] == [900]


def test_of_few_backgrounds_the_end_is_held_out_unless_a_part_would_be_short_or_silent():
    ramp, end = np.arange(1000.0), round(1000 * HELD_OUT)
    np.testing.assert_equal(split_backgrounds([ramp], RATE, 0), ([ramp[:-end]], [ramp[-end:]]))
    for whole in ramp[:50], ramp * (ramp > 990), ramp * (ramp < 10):
        np.testing.assert_equal(split_backgrounds([whole], RATE, seed=0), ([whole], []))


def segments_of(recordings):
    """A recording is a list of texts, whose letters are a segment's events."""
    return [
        Segment(None, [Event(0, 1, label) for label in labels], str(source), start)
        for source, recording in enumerate(recordings)
        for start, labels in enumerate(recording)
    ]


def counts(segments):
    return Counter(event.label for segment in segments for event in segment.events)


@pytest.mark.parametrize("seed", range(10))
def test_a_recording_lies_on_one_side_and_the_only_one_of_a_class_is_trained_on(seed):
    kept, held = split_segments(segments_of([["ab", "", "a"]] * 9 + [["c", "ac"], [""]]), seed)
    assert not {segment.source for segment in kept} & {segment.source for segment in held}
    assert counts(held) == {"a": 4, "b": 2}


@given(st.lists(st.lists(st.text("abc", max_size=3), max_size=6), max_size=8), st.integers(0, 9))
def test_no_segment_is_lost_and_every_class_keeps_most_of_its_events(recordings, seed):
    segments = segments_of([*recordings, ["a"] * 3])
    kept, held = split_segments(segments, seed)
    assert sorted(p[2:] for p in kept + held) == [p[2:] for p in segments]
    assert counts(held)
    assert all(n <= MOST_OF_A_CLASS * counts(segments)[c] for c, n in counts(held).items())


def test_with_too_few_events_both_sides_get_all_and_it_is_said(caplog):
    segments = segments_of([["a", "b"]])
    assert split_segments(segments, seed=0) == (segments, segments)
    assert "too few labelled events" in caplog.text
