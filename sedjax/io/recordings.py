"""Labelled recordings: their segments, the clips in those, and the background between."""

import itertools
import logging
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sedjax.errors import SedjaxError, UsageError
from sedjax.events import Event, Segment, samples_to_seconds, seconds_to_samples
from sedjax.io.audio import Source, find_audio, open_audio
from sedjax.io.datasets import SILENCE, Collector, Examples, PathLike
from sedjax.io.labels import read_recording_labels

logger = logging.getLogger(__name__)

# Everyday seconds. Each stands for `second` samples; see `scenes.scale`.
SEGMENT_SECONDS = 2, 10  # the least and the most, unless an event is in the way
EMPTY_SECONDS = 7200  # of segments without an event, spread over all there are
GUARD_SECONDS = 0.1  # between an event and what counts as background
SHORTEST_BACKGROUND = 1.0
CELL_SECONDS = 0.05  # in which a sound's level is followed until it has died away
CROWDED = 0.25
TOGETHER = 0.1  # of an event's length
FEWEST_SEGMENTS = 7  # so that one can be held out


class Labelled(NamedTuple):
    source: Source
    events: list[Event]
    ignored: Sequence[Event] = ()  # as in a `Segment`


def check_label_options(
    labels: PathLike | None, label_column: str | None, ignore: Collection[str]
) -> None:
    if labels is None and (label_column or ignore):
        raise UsageError("--label-column and --ignore go with --labels")


def open_labelled(
    folders: Sequence[Examples],
    labels: PathLike,
    label_column: str | None = None,
    ignore: Collection[str] = (),
) -> list[list[Labelled]]:
    """For each folder, those of its recordings that the labels mention."""
    roots = [Path(folder) for folder in folders if not isinstance(folder, Mapping)]
    if len(roots) < len(folders):
        raise UsageError("labels go with a folder of recordings, not with clips by class")
    files = find_audio(roots)
    sources = {file.name: open_audio(file.path) for file in files}
    durations = {name: _duration(source) for name, source in sources.items()}
    marked = read_recording_labels(
        Path(labels), durations, label_column=label_column, ignore=ignore
    )
    sets: list[list[Labelled]] = [[] for _ in roots]
    for file in files:
        # One folder may lie inside another; the deeper one owns the file.
        owners = [root for root in roots if file.path.is_relative_to(root)]
        if file.name in marked.events:
            events, ignored = (sorted(set(each[file.name])) for each in marked)
            owner = roots.index(max(owners, key=lambda root: len(root.parts)))
            sets[owner].append(Labelled(sources[file.name], events, ignored))
    for root, recordings in zip(roots, sets, strict=True):
        if not any(recording.events for recording in recordings):
            raise SedjaxError(f"{labels}: marks no event in {root}")
    return sets


def _duration(source: Source) -> float:
    if not source.duration:  # the header has none, so it takes a reading
        for _ in source.blocks(source.sample_rate):
            pass
    return source.duration


def onset_gaps(recordings: Iterable[Labelled], by_class: bool = True) -> np.ndarray:
    """The seconds from each onset to the next of its class, or else of any.

    Labels of a class that start together, as on a call's harmonics, are taken for one sound.
    """
    groups = defaultdict(list)
    for number, recording in enumerate(recordings):
        for event in recording.events:
            groups[number, by_class and event.label].append(event)
    pairs = (pair for events in groups.values() for pair in itertools.pairwise(events))
    together = TOGETHER if by_class else 0
    return np.array(
        [
            gap
            for first, second in pairs
            if (gap := second.onset - first.onset) >= together * (first.offset - first.onset)
        ]
    )


def warn_if_crowded(recordings: Sequence[Labelled], separation: float) -> None:
    crowded = np.count_nonzero(onset_gaps(recordings, by_class=False) < separation)
    if crowded > CROWDED * (total := sum(len(recording.events) for recording in recordings)):
        logger.warning(
            "%d of %d events start under %.2g s after another, and this detector will merge or "
            "miss most of those; causal would not",
            *(crowded, total, separation),
        )


def read_segments(recordings: Sequence[Labelled], sample_rate: int, second: int) -> list[Segment]:
    """Cut between events, and leave out the silent ones.

    Of a long archive, only a sample of the empty segments is kept.
    """
    recordings = [part for recording in recordings for part in _recorded(recording)]
    unit, total = second / sample_rate, sum(each.source.duration for each in recordings)
    seconds = unit * float(np.clip(total / unit / 30, *SEGMENT_SECONDS))
    seconds = min(seconds, max(total / FEWEST_SEGMENTS, SEGMENT_SECONDS[0]))
    plans = [_plan(recording, seconds, unit) for recording in recordings]
    empty = sum(stop - start for plan in plans for start, stop, events in plan if not events)
    turns = itertools.cycle(range(max(1, math.ceil(empty / unit / EMPTY_SECONDS))))
    plans = [[part for part in plan if part[2] or not next(turns)] for plan in plans]
    collector, segments = Collector(sample_rate), []
    for (source, *_), plan in zip(recordings, plans, strict=True):
        collector.reserve(source.name, sum(stop - start for start, stop, _ in plan))
    for (source, _, ignored), plan in zip(recordings, plans, strict=True):
        for (start, stop, events), audio in zip(plan, cut(source, plan, sample_rate), strict=True):
            if len(audio):
                own, unknown = (_within(marks, start, stop) for marks in (events, ignored))
                segments.append(Segment(audio, own, source.name, start, unknown))
    segments = [_without_silent_events(segment, collector) for segment in segments]
    classes: dict[str, list] = {event.label: [] for each in recordings for event in each.events}
    collector.finish(classes | clips_in(segments, sample_rate))
    return segments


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
    starts, stops = np.round(seconds * sample_rate).astype(np.int64).T
    parts, position = [[np.zeros(0, np.float32)] for _ in spans], 0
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
