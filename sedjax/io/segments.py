"""Segments of recordings: plan them from the labels, read them, and cut clips and backgrounds."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sedjax.events import Event, Segment, samples_to_seconds, seconds_to_samples
from sedjax.io.audio import Source, open_audio
from sedjax.io.datasets import SILENCE, Collector
from sedjax.io.recordings import Labelled

# Everyday seconds. Each stands for `second` samples; see `scenes.scale`.
SEGMENT_SECONDS = 2, 10  # the least and the most, unless an event is in the way
EMPTY_SECONDS = 7200  # of segments without an event, spread over all there are
GUARD_SECONDS = 0.1  # between an event and what counts as background
SHORTEST_BACKGROUND = 1.0
CELL_SECONDS = 0.05  # in which a sound's level is followed until it has died away
FEWEST_SEGMENTS = 7  # so that one can be held out

SKIPPED_SAMPLES = 2**18  # a longer gap between two spans is sought past, not decoded
LEAD_SAMPLES = 2**13  # around a span, in which the resampler settles


class Unread(NamedTuple):
    """A `Segment`'s audio while it is on disk."""

    source: Source
    stop: float  # seconds into it


def plan_segments(recordings: Sequence[Labelled], sample_rate: int, second: int) -> list[Segment]:
    """Unread ones, cut between the events. Those of which nothing is known are left out."""
    recordings = [part for recording in recordings for part in _recorded(recording)]
    unit, total = second / sample_rate, sum(each.known_seconds for each in recordings)
    seconds = unit * float(np.clip(total / unit / 30, *SEGMENT_SECONDS))
    seconds = min(seconds, max(total / FEWEST_SEGMENTS, SEGMENT_SECONDS[0]))
    segments = []
    for recording in recordings:
        source, _, ignored = recording
        for start, stop, events in _plan(recording, seconds, unit):
            own, unknown = (_within(marks, start, stop) for marks in (events, ignored))
            segments.append(Segment(Unread(source, stop), own, source.name, start, unknown))
    return segments


def in_pieces(source: Source, span: Event, seconds: float) -> list[Segment]:
    """Equal, unread segments of at most so many `seconds`. A label on the `span` fills each."""
    pieces = []
    for first, part in source.recorded():
        for own in _within([span], first, first + part.duration):
            count = max(math.ceil((own.offset - own.onset) / seconds), 1)
            for start, stop in itertools.pairwise(np.linspace(*own[:2], count + 1).tolist()):
                events = _within([own] if own.label else [], start, stop)
                pieces.append(Segment(Unread(part, stop), events, source.name, start))
    return pieces


def unread_seconds(segments: Sequence[Segment]) -> float:
    return sum(each.audio.stop - each.start for each in segments if isinstance(each.audio, Unread))


def thinned(segments: Sequence[Segment], sample_rate: int, second: int) -> list[Segment]:
    """Of a long archive's unread segments without an event, only a sample."""
    empty = unread_seconds([segment for segment in segments if not segment.events])
    turns = itertools.cycle(range(max(1, math.ceil(empty * sample_rate / second / EMPTY_SECONDS))))
    return [segment for segment in segments if segment.events or not next(turns)]


def by_source(segments: Sequence[Segment]) -> Iterator[list[Segment]]:
    """The runs of unread segments that one pass over a file gives."""
    return (list(run) for _, run in itertools.groupby(segments, lambda s: id(s.audio.source)))


def read_segments(segments: Sequence[Segment], collector: Collector) -> list[Segment]:
    """With their audio, and without the events in which that is silent."""
    runs, read = list(by_source(segments)), list[Segment]()
    for run in runs:
        collector.reserve(run[0].source, unread_seconds(run))
    for run in runs:
        spans = [(segment.start, segment.audio.stop) for segment in run]
        sounds = cut(run[0].audio.source, spans, collector.sample_rate)
        read += [each._replace(audio=s) for each, s in zip(run, sounds, strict=True) if len(s)]
    return [_without_silent_events(segment, collector) for segment in read]


def _recorded(recording: Labelled) -> list[Labelled]:
    """A triggered recording's stretches, as detection hears them; usually the whole."""
    if not recording.source.stretches:
        return [recording]
    return [
        Labelled(part, *(_within(marks, start, start + part.duration) for marks in recording[1:]))
        for start, part in recording.source.recorded()
    ]


def _within(marks: Sequence[Event], start: float, stop: float) -> list[Event]:
    """Their parts between two times, counted from the first."""
    return [
        Event(max(onset, start) - start, min(offset, stop) - start, label)
        for onset, offset, label, _ in marks
        if onset <= stop and offset > start
    ]


def _plan(
    recording: Labelled, seconds: float, tail: float
) -> list[tuple[float, float, list[Event]]]:
    """The start, the stop and the events of each segment that is not all ignored.

    A segment lasts about so many `seconds`, and keeps up to `tail` more after its last event.
    """
    plan: list[tuple[float, float, list[Event]]] = []
    inside: list[Event] = []
    start, busy, duration = 0.0, 0.0, recording.source.duration
    for event in [*recording.events, Event(duration, duration, "")]:
        while busy <= event.onset and start + seconds < min(event.onset, duration - seconds / 2):
            stop = max(start + seconds, min((busy + event.onset) / 2, busy + tail))
            plan.append((start, stop, inside))
            start, inside = stop, []
        inside.append(event)
        busy = max(busy, event.offset)
    plan.append((start, duration, inside[:-1]))
    unknown = [span for span in recording.ignored if not span.label]
    return [
        (start, stop, events)
        for start, stop, events in plan
        if events or not any(span.onset <= start and stop <= span.offset for span in unknown)
    ]


def cut(source: Source, spans: Sequence[Sequence], sample_rate: int) -> list[np.ndarray]:
    """The samples between each span's first two values, in one pass of constant memory."""
    seconds = np.reshape([span[:2] for span in spans], (-1, 2))
    if not len(seconds):
        return []
    own_rate, order = source.sample_rate, np.argsort(seconds[:, 0], kind="stable")
    starts, reached = seconds[order, 0] * own_rate, np.maximum.accumulate(seconds[order, 1])
    leaps = np.flatnonzero(starts[1:] - reached[:-1] * own_rate > SKIPPED_SAMPLES) + 1
    grid = own_rate // math.gcd(own_rate, sample_rate)  # where samples of both rates coincide
    sounds: dict[int, np.ndarray] = {}
    for near in np.split(order, leaps if source.decode_between else []):
        start, stop = seconds[near, 0].min(), seconds[near, 1].max()
        first = max(int(start * own_rate - LEAD_SAMPLES) // grid * grid, 0)
        is_whole = not first and stop >= source.duration
        part = source if is_whole else source.between(first, int(stop * own_rate) + LEAD_SAMPLES)
        found = _cut_in_order(part, seconds[near] - first / own_rate, sample_rate)
        sounds |= zip(near.tolist(), found, strict=True)
    return [sounds[number] for number in range(len(seconds))]


def _cut_in_order(source: Source, seconds: np.ndarray, sample_rate: int) -> list[np.ndarray]:
    starts, stops = np.round(seconds * sample_rate).astype(np.int64).T
    parts, position = [[np.zeros(0, np.float32)] for _ in seconds], 0
    for block in source.blocks(sample_rate):
        for i in np.flatnonzero((starts < position + len(block)) & (stops > position)):
            parts[i].append(block[max(starts[i] - position, 0) : stops[i] - position].copy())
        position += len(block)
        if position > stops.max(initial=0):
            break
    return [np.concatenate(pieces) for pieces in parts]


def _sound(segment: Segment, event: Event, sample_rate: int) -> np.ndarray:
    return segment.audio[slice(*(seconds_to_samples(time, sample_rate) for time in event[:2]))]


def _without_silent_events(segment: Segment, collector: Collector) -> Segment:
    """Else a detector would learn to find them in silence, and be validated on them."""

    def is_audible(event: Event) -> bool:
        name = f"{segment.source} at {segment.start + event.onset:g} s"
        return collector.is_audible(name, _sound(segment, event, collector.sample_rate))

    return segment._replace(events=list(filter(is_audible, segment.events)))


def rejoined(segments: Sequence[Segment], sample_rate: int) -> list[Labelled]:
    """As recordings, with neighbours in one, so that each is heard after what came before it."""
    runs: list[list[Segment]] = []
    end = "", math.nan
    for segment in segments:
        if (segment.source, seconds_to_samples(segment.start, sample_rate)) != end:
            runs.append([])
        runs[-1].append(segment)
        end = segment.source, seconds_to_samples(segment.start, sample_rate) + len(segment.audio)

    def joined(run: list[Segment]) -> Labelled:
        events, ignored = list[Event](), list[Event]()
        for segment in run:
            later = segment.start - run[0].start
            for marks, own in (events, segment.events), (ignored, segment.ignored):
                marks += [Event(e.onset + later, e.offset + later, e.label) for e in own]
        audio = np.concatenate([segment.audio for segment in run])
        return Labelled(open_audio(audio, sample_rate), events, ignored)

    return list(map(joined, runs))


def clips_in(segments: Sequence[Segment], sample_rate: int) -> dict[str, list[np.ndarray]]:
    """The labelled events by class, sorted by class."""
    clips: dict[str, list[np.ndarray]] = {}
    for segment in segments:
        for event in segment.events:
            clips.setdefault(event.label, []).append(_sound(segment, event, sample_rate))
    return dict(sorted(clips.items()))


def backgrounds_in(segments: Sequence[Segment], sample_rate: int, second: int) -> list[np.ndarray]:
    """The unlabelled stretches of a second or more, from where the sound before has died away.

    A sound often outlasts its label, and always if that is a point.
    """
    sounds, shortest = [], seconds_to_samples(SHORTEST_BACKGROUND, second)
    cell, guard = seconds_to_samples(CELL_SECONDS, second), GUARD_SECONDS * second / sample_rate
    for audio, events, *_, ignored in (each for each in segments if len(each.audio) >= shortest):
        quiet = 2 * np.percentile(_levels(audio, cell), 10)
        start, end = 0.0, samples_to_seconds(len(audio), sample_rate) + guard
        for event in [*sorted([*events, *ignored]), Event(end, end, "")]:
            span = start, max(event.onset - guard, 0)
            sound = audio[slice(*(seconds_to_samples(time, sample_rate) for time in span))]
            sounds.append(sound[cell * np.append(_levels(sound, cell) <= quiet, True).argmax() :])
            start = max(start, event.offset + guard)
    return [sound for sound in sounds if len(sound) >= shortest and np.abs(sound).max() > SILENCE]


def _levels(sound: np.ndarray, cell: int) -> np.ndarray:
    return sound[: len(sound) // cell * cell].reshape(-1, cell).std(axis=1)
