"""Try a grid of thresholds on recordings whose events are known, and choose each class's."""

import itertools
import operator
from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int

from sedjax.detection.decoding import Chunk, Events
from sedjax.errors import SedjaxError
from sedjax.events import Event, seconds_to_samples
from sedjax.inference import chunks
from sedjax.inference.batching import Result, run_windows
from sedjax.inference.model import Model
from sedjax.io.recordings import Labelled
from sedjax.metrics import Counts, score_events
from sedjax.metrics.arrays import EventsByFile, joined
from sedjax.metrics.matching import overlapping
from sedjax.metrics.pairing import pair_up

GRID = np.round([*np.arange(0.1, 0.96, 0.025), 0.96, 0.97, 0.98, 0.99, 0.995, 0.999], 3)
LOG_ODDS = np.log(GRID / (1 - GRID))
TIES = 0.005
CAUTION = 2.0  # the sounds' worth of evidence that moves a threshold by one in log odds


class Detections(NamedTuple):
    """For each recording, the true events, and what is found at each threshold of `GRID`."""

    truth: list[list[Event]]
    found: list[list[list[Event]]]
    hours: float
    ignored: list[Sequence[Event]]

    def __or__(self, other: Detections) -> Detections:
        return Detections(*map(operator.add, self, other, strict=True))

    def by_recording(self) -> Detections:
        """For weak labels: all that is found of a class in a recording counts as one event."""

        def tags(events: list[Event]) -> list[Event]:
            return [Event(0, 1, label) for label in sorted({event.label for event in events})]

        found = [list(map(tags, each)) for each in self.found]
        return self._replace(truth=list(map(tags, self.truth)), found=found)

    def at(self, places: dict[str, int]) -> list[list[Event]]:
        """The events when each class has the threshold at its place in the grid."""
        used = set(places.values())
        return [
            [event for place in used for event in found[place] if places[event.label] == place]
            for found in self.found
        ]

    def counts(self, found: Iterable[list[Event]], collar: float) -> Counts:
        """Score each recording's `found` events by their onsets."""
        truth, estimate, ignored = map(_numbered, (self.truth, found, self.ignored))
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
        for row, found in zip(counts, zip(*self.found, strict=True), strict=False):
            pairing = pair_up(*map(_numbered, (self.truth, found, self.ignored)))
            expected = overlapping(joined(pairing.reference, pairing.ignored), pairing.estimate)
            raised = Counter(pairing.labels[label] for label in pairing.estimate.label[~expected])
            row[:] = [raised[label] for label in classes]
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


def _numbered(recordings: Iterable[Sequence[Event]]) -> EventsByFile:
    return {str(number): events for number, events in enumerate(recordings)}


def detect_at_every_threshold(model: Model, recordings: Iterable[Labelled]) -> Detections:
    """The network hears each recording once."""
    truth, ignored, seconds = [], [], []
    starts: deque[tuple[int, float]] = deque()  # of the stretches under way, with their recording
    found: list[list[list[Event]]] = []

    def audio() -> Iterator[Iterable[np.ndarray]]:
        for recording in recordings:
            source, events, unknown = recording
            truth.append(events)
            ignored.append(unknown)
            found.append([[] for _ in GRID])
            for start, part in source.recorded():
                starts.append((len(found) - 1, start))
                yield part.blocks(model.sample_rate)
            seconds.append(recording.known_seconds)  # exact, now that it is read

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
    return Detections(truth, found, sum(seconds) / 3600, ignored)


def _at_every_threshold(
    model: Model, state: Any, result: Result, start: float
) -> tuple[Any, list[list[Event]]]:
    window = result.window
    named = partial(
        model.named, origin=window.origin + seconds_to_samples(start, model.sample_rate)
    )
    if model.detector.decoder.thresholds_filter:
        events = named(result.events)
        return None, [[event for event in events if event.confidence > t] for t in GRID.tolist()]
    if state is None:
        fresh = model.detector.decoder.start(len(model.classes))
        state = jax.tree.map(lambda leaf: np.broadcast_to(leaf, (len(GRID), *leaf.shape)), fresh)
    grid = np.repeat(GRID[:, None], len(model.classes), axis=1).astype(np.float32)
    chunk = np.int32(window.advance), np.bool(window.last)
    state, decoded = _decode_each(model.detector.decoder, state, result.scores, grid, chunk)
    rows = itertools.starmap(Events, zip(*jax.device_get(decoded), strict=True))
    return state, [named(Events(*(field[row.valid] for field in row))) for row in rows]


@partial(jax.jit, static_argnames="decoder")
def _decode_each(decoder: Any, state: Any, scores: Any, grid: Any, chunk: Any) -> Any:
    return jax.vmap(decoder.decode, (0, None, 0, None))(state, scores, grid, Chunk(*chunk))


def for_best_f1(
    grid: Float[np.ndarray, " grid"],
    tallies: Int[np.ndarray, "3 grid classes"],
    uses: float,
    cost: float = 1.0,
    ties: float = TIES,
) -> Int[np.ndarray, " classes"]:
    """A class leaves the best common threshold only as far as its own counts justify.

    `uses` is how often each sound was played: a clip in many scenes is still one clip. A wrong
    detection counts `cost` times. F1s that differ by less than `ties` may do so by chance.
    """
    hits, detections, references = tallies
    detections = hits + cost * (detections - hits)
    f1 = 2 * hits.sum(axis=1) / np.maximum((detections + references).sum(axis=1), 1)
    # The best one jumps from seed to seed, but the middle of all that are nearly as good stays.
    middle = np.average(grid, weights=np.exp((f1 - f1.max()) / ties) * np.gradient(grid))
    common = np.argmin(np.where(f1 >= f1.max() - ties, np.abs(grid - middle), np.inf))
    odds = np.log(grid / (1 - grid))
    # To first order, this is what each class adds to the pooled F1.
    gain = hits - f1[common] / 2 * detections
    return np.argmax(gain - CAUTION * uses * np.abs(odds - odds[common])[:, None], axis=0)


def for_other_recordings(
    places: Int[np.ndarray, " classes"], recordings: int
) -> Int[np.ndarray, " classes"]:
    """Nearer to a half, which counts as one more of the `recordings` that they were chosen on.

    A recording's errors share their causes, such as an echo, so its events are no fair sample.
    """
    drawn = (recordings * GRID[places] + 0.5) / (recordings + 1)
    return np.abs(GRID[:, None] - drawn).argmin(axis=0)


def for_false_alarms(
    places: Int[np.ndarray, " classes"],
    hits: Int[np.ndarray, "grid classes"],
    false_alarms: Int[np.ndarray, "grid classes"],
    allowed: float,
) -> Int[np.ndarray, " classes"] | None:
    """Move all `places` alike, to the most hits within the `allowed` false alarms, if any is."""
    size, classes = hits.shape
    moved = np.clip(places + np.arange(-size, size + 1)[:, None], 0, size - 1)
    found, raised = (
        counts[moved, np.arange(classes)].sum(axis=1) for counts in (hits, false_alarms)
    )
    # Lower thresholds can merge false alarms, so every higher place must keep to the rate too.
    (fitting,) = np.nonzero(np.maximum.accumulate(raised[::-1])[::-1] <= allowed)
    if not len(fitting):
        return None
    best = fitting[found[fitting] == found[fitting].max()]
    return moved[best[np.argmin(np.abs(best - size))]]
