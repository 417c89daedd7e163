"""Run a model over recordings whose events are known, at every threshold of a grid."""

import itertools
import operator
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Int

from sedjax.detection.decoding import Chunk, Events
from sedjax.errors import SedjaxError
from sedjax.events import Event, seconds_to_samples
from sedjax.inference import chunks
from sedjax.inference.batching import Result, run_windows
from sedjax.inference.model import Model
from sedjax.io.recordings import Labelled
from sedjax.metrics import Counts, score_events

GRID = np.round([*np.arange(0.1, 0.96, 0.025), 0.96, 0.97, 0.98, 0.99, 0.995, 0.999], 3)


class Detections(NamedTuple):
    """For each recording, the true events, and what is found at each threshold of `GRID`."""

    truth: list[list[Event]]
    found: list[list[list[Event]]]
    hours: float
    ignored: list[Sequence[Event]]

    def __or__(self, other: "Detections") -> "Detections":
        return Detections(*map(operator.add, self, other))

    def at(self, places: dict[str, int]) -> list[list[Event]]:
        """The events when each class has the threshold at its place in the grid."""
        used = set(places.values())
        return [
            [event for place in used for event in found[place] if places[event.label] == place]
            for found in self.found
        ]

    def counts(self, found: Iterable[list[Event]], collar: float) -> Counts:
        """Score each recording's `found` events by their onsets."""
        truth, estimate, ignored = (
            {str(number): events for number, events in enumerate(recordings)}
            for recordings in (self.truth, found, self.ignored)
        )
        return score_events(truth, estimate, collar=collar, onset_only=True, ignored=ignored)

    def tallies(self, classes: Sequence[str], collar: float) -> Int[np.ndarray, "3 grid classes"]:
        """Hits, detections and references."""

        def tally(place: int) -> list[Any]:
            counts = self.counts((each[place] for each in self.found), collar).tallies
            return [counts.get(label, (0, 0, 0)) for label in classes]

        return np.array([tally(place) for place in range(len(GRID))], int).transpose(2, 0, 1)

    def false_alarms(self, classes: Sequence[str]) -> Int[np.ndarray, "grid classes"]:
        """The detections that overlap no true event of their class, and no ignored time."""
        counts = np.zeros((len(GRID), len(classes)), int)
        columns = {label: column for column, label in enumerate(classes)}
        for known, found, ignored in zip(self.truth, self.found, self.ignored, strict=True):
            truth = [*known, *ignored]
            onsets = _by_class((event.onset, event.label) for event in truth)
            offsets = _by_class((event.offset, event.label) for event in truth)
            for row, events in enumerate(found):
                for start, end, label, _ in events:
                    counts[row, columns[label]] += all(
                        bisect_left(onsets[name], end) == bisect_right(offsets[name], start)
                        for name in (label, "")
                    )
        return counts

    def confusions(self, places: dict[str, int], collar: float) -> Counter[tuple[str, str]]:
        """How often a true class was missed, and another found at its onset."""
        pairs: Counter[tuple[str, str]] = Counter()
        for truth, found in zip(self.truth, self.at(places), strict=True):
            found.sort()
            onsets = [event.onset for event in found]
            for event in truth:
                first, stop = (bisect_left(onsets, event.onset + s) for s in (-collar, collar))
                near = found[first:stop]
                if near and all(other.label != event.label for other in near):
                    pairs[event.label, max(near, key=lambda other: other.confidence).label] += 1
        return pairs


def _by_class(times: Iterable[tuple[float, str]]) -> defaultdict[str, list[float]]:
    """Each class's times, in order."""
    grouped = defaultdict(list)
    for time, label in sorted(times):
        grouped[label].append(time)
    return grouped


def detect_at_every_threshold(model: Model, recordings: Iterable[Labelled]) -> Detections:
    """The network hears each recording once."""
    truth, ignored, durations = [], [], []
    starts: deque[tuple[int, float]] = deque()  # of the stretches under way, with their recording
    found: list[list[list[Event]]] = []

    def audio() -> Iterator[Iterable[np.ndarray]]:
        for source, events, unknown in recordings:
            truth.append(events)
            ignored.append(unknown)
            found.append([[] for _ in GRID])
            for start, part in source.recorded():
                starts.append((len(found) - 1, start))
                yield part.blocks(model.sample_rate)
            durations.append(source.duration)  # exact, now that it is read

    lowest = model.with_thresholds(GRID[0]).thresholds
    state = None
    for result in run_windows(model.detector, model.weights, lowest, audio(), chunks.CHUNK_SAMPLES):
        if isinstance(result, SedjaxError):
            raise result
        if not result.window.origin:
            (number, start), state = starts.popleft(), None
        state, each = _at_every_threshold(model, state, result, start)
        for so_far, events in zip(found[number], each, strict=True):
            so_far += events
    seconds = sum(durations) - sum(map(_ignored_seconds, ignored))
    return Detections(truth, found, max(seconds, 0) / 3600, ignored)


def _ignored_seconds(spans: Sequence[Event]) -> float:
    """The time in which no class counts."""
    total = reached = 0.0
    for onset, offset, _, _ in sorted(span for span in spans if not span.label):
        total, reached = total + max(offset - max(onset, reached), 0), max(reached, offset)
    return total


def _at_every_threshold(
    model: Model, state: Any, result: Result, start: float
) -> tuple[Any, list[list[Event]]]:
    window = result.window
    named = partial(
        model.named, origin=window.origin + seconds_to_samples(start, model.sample_rate)
    )
    if getattr(model.detector, "thresholds_filter", False):
        events = named(result.events)
        return None, [[event for event in events if event.confidence > t] for t in GRID.tolist()]
    if state is None:
        fresh = model.detector.start(len(model.classes))
        state = jax.tree.map(lambda leaf: np.broadcast_to(leaf, (len(GRID), *leaf.shape)), fresh)
    grid = np.repeat(GRID[:, None], len(model.classes), axis=1).astype(np.float32)
    chunk = np.int32(window.advance), np.bool(window.last)
    state, decoded = _decode_each(model.detector, state, result.scores, grid, chunk)
    rows = itertools.starmap(Events, zip(*jax.device_get(decoded), strict=True))
    return state, [named(Events(*(field[row.valid] for field in row))) for row in rows]


@partial(jax.jit, static_argnames="detector")
def _decode_each(detector: Any, state: Any, scores: Any, grid: Any, chunk: Any) -> Any:
    return jax.vmap(detector.decode, (0, None, 0, None))(state, scores, grid, Chunk(*chunk))
