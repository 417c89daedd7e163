import itertools
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sedjax.data.splits import (
    FEWEST_BACKGROUNDS,
    HELD_OUT,
    MOST_OF_A_CLASS,
    split_backgrounds,
    split_clips,
    split_segments,
)
from sedjax.events import Event, Segment
from sedjax.io.datasets import Named

RATE = 10


def numbered(count, length=1):
    return [np.full(length, number + 1.0) for number in range(count)]


def numbers(sounds):
    return [int(sound[0]) for sound in sounds]


def named(names):
    return [Named(name, sound) for name, sound in zip(names, numbered(len(names)), strict=True)]


def test_a_stray_file_does_not_stand_for_all_the_validation():
    names = ["extra.wav", *(f"night{night}_{n}.wav" for night in range(2) for n in range(50))]
    assert len(split_clips({"a": named(names)})[1]["a"]) == round(HELD_OUT * len(names))


def test_a_recordings_number_needs_no_separator():
    names = [f"night{night}clip{n}.wav" for night in range(7) for n in range(10)]
    held = numbers(split_clips({"a": named(names)})[1]["a"])
    assert sorted(Counter((number - 1) // 10 for number in held).values()) == [10]


def test_each_clip_is_on_one_side_and_a_small_class_keeps_all():
    sizes = {"one": 1, "three": 3, "four": 4, "many": 100}
    training, held = split_clips({label: named(["audio"] * n) for label, n in sizes.items()})
    assert [len(sounds) for sounds in held.values()] == [0, 0, 1, round(100 * HELD_OUT)]
    for label, size in sizes.items():
        assert sorted(numbers(training[label] + held[label])) == numbers(numbered(size))


@pytest.mark.parametrize(
    "pattern",
    [
        "{label}/rec{recording}_{clip:03}.wav",
        "{label}/1-2115{recording}-{clip}.ogg",
        "{label}/site {recording}/{clip}.wav",
        "{label}/{label}_2024050{recording}_050000_{clip}.5s_{clip}.9s.flac",
    ],
)
@pytest.mark.parametrize("recordings", [3, 9])
def test_clips_that_are_named_after_one_recording_lie_on_one_side(pattern, recordings):
    places = list(itertools.product(range(recordings), range(6)))
    clips = {
        label: named([pattern.format(label=label, recording=r, clip=c) for r, c in places])
        for label in ("cat", "dog")
    }
    kept, held = (
        {places[number - 1][0] for sounds in side.values() for number in numbers(sounds)}
        for side in split_clips(clips)
    )
    assert held and not held & kept and len(kept) >= 2 * len(held)


def test_a_class_from_one_recording_is_still_validated_and_divides_no_other():
    one, many = ([f"{r}_{c}.wav" for r in each for c in range(10)] for each in ("z", "abcdefg"))
    _, held = split_clips({"one": named(one), "many": named(many)})
    assert len(held["one"]) == 2
    assert len(held["many"]) == 10 and np.ptp(numbers(held["many"])) == 9


def test_enough_backgrounds_are_held_out_whole():
    kept, held = split_backgrounds(numbered(FEWEST_BACKGROUNDS, 900), RATE)
    assert sorted(numbers(kept + held)) == numbers(numbered(FEWEST_BACKGROUNDS))
    assert [len(sound) for sound in held] == [900]


def test_of_few_backgrounds_the_end_is_held_out_unless_a_part_would_be_short_or_silent():
    ramp, end = np.arange(1000.0), round(1000 * HELD_OUT)
    np.testing.assert_equal(split_backgrounds([ramp], RATE), ([ramp[:-end]], [ramp[-end:]]))
    for whole in ramp[:50], ramp * (ramp > 990), ramp * (ramp < 10):
        np.testing.assert_equal(split_backgrounds([whole], RATE), ([whole], []))


def segments_of(recordings):
    """A recording is a list of texts, whose letters are a segment's events."""
    return [
        Segment(None, [Event(0, 1, label) for label in labels], str(source), start)
        for source, recording in enumerate(recordings)
        for start, labels in enumerate(recording)
    ]


def counts(segments):
    return Counter(event.label for segment in segments for event in segment.events)


def test_a_recording_lies_on_one_side_and_the_only_one_of_a_class_is_trained_on():
    kept, held = split_segments(segments_of([["ab", "", "a"]] * 9 + [["c", "ac"], [""]]))
    assert not {segment.source for segment in kept} & {segment.source for segment in held}
    assert counts(held) == {"a": 4, "b": 2}


@given(st.lists(st.lists(st.text("abc", max_size=3), max_size=6), max_size=8))
def test_no_segment_is_lost_and_every_class_keeps_most_of_its_events(recordings):
    segments = segments_of([*recordings, ["a"] * 4])
    kept, held = split_segments(segments)
    assert sorted(p[2:] for p in kept + held) == [p[2:] for p in segments]
    assert counts(held)
    assert all(n <= MOST_OF_A_CLASS[1] * counts(segments)[c] for c, n in counts(held).items())


def test_with_too_few_events_both_sides_get_all():
    segments = segments_of([["a", "b"]])
    assert split_segments(segments) == (segments, segments)
