"""The confidence that decides, over a recording's time, as score tables and plots show it.

A class's events at any threshold are the stretches in which its confidence is above that threshold.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from sedjax.detection.decoding import Events, Scores
from sedjax.events import samples_to_seconds
from sedjax.inference.chunks import Window

ROWS_AT_ONCE = 4096


class Rows(NamedTuple):
    """A stretch of time without gaps. It starts where the stretch before it ended."""

    edges: Float[np.ndarray, " rows+1"]  # seconds
    confidences: Float[np.ndarray, "rows classes"]  # between each edge and the next


class StepConfidences:
    """For a detector whose thresholds apply to its probabilities: zero where no step speaks."""

    def __init__(self, sample_rate: int, best_only: bool) -> None:
        self._rate, self._best_only, self._covered = sample_rate, best_only, 0

    def take(self, window: Window, scores: Scores, events: Events) -> list[Rows]:
        valid, probabilities = np.asarray(scores.valid), np.asarray(scores.probabilities)
        spans = np.stack([scores.starts, scores.ends], axis=1)[valid].astype(np.int64).ravel()
        end = window.length if window.last else 0  # no later step starts before its own window
        edges = np.hstack([self._covered, window.origin + spans, window.origin + end])
        edges = np.maximum.accumulate(edges)
        (kept,) = np.nonzero(np.diff(edges))  # gaps and steps take turns, and most gaps are empty
        spoken = kept % 2 == 1
        rows = np.zeros((len(kept), probabilities.shape[1]), np.float32)
        rows[spoken] = probabilities[np.flatnonzero(valid)[kept[spoken] // 2]]
        if self._best_only:
            rows *= np.arange(rows.shape[1]) == rows.argmax(axis=1, keepdims=True)
        self._covered = edges[-1]
        return [Rows(samples_to_seconds(np.append(edges[kept], edges[-1]), self._rate), rows)]


class EventConfidences:
    """For a detector whose thresholds choose among events: each event's own, and else zero.

    An event may have begun any time before it is known, so all rows come with the last window.
    """

    def __init__(self, sample_rate: int) -> None:
        self._rate = sample_rate
        self._parts: list[tuple[np.ndarray, ...]] = []

    def take(self, window: Window, scores: Scores, events: Events) -> Iterator[Rows]:
        """`events` are those at a threshold of zero."""
        onsets, offsets, labels, confidences, _ = map(np.asarray, events)
        origin = np.int64(window.origin)
        self._parts.append((origin + onsets, origin + offsets, labels, confidences))
        if not window.last:
            return iter(())
        return self._rows(scores.probabilities.shape[1], window.origin + window.length)

    def _rows(self, classes: int, end: int) -> Iterator[Rows]:
        onsets, offsets, labels, confidences = map(np.concatenate, zip(*self._parts, strict=True))
        offsets = _kept_apart(onsets, offsets, labels)
        edges = np.unique(np.hstack([0, onsets, offsets, end]))
        firsts, stops = edges.searchsorted(onsets), edges.searchsorted(offsets)
        for first in range(0, len(edges) - 1, ROWS_AT_ONCE):
            own = edges[first : first + ROWS_AT_ONCE + 1]
            rows = np.zeros((len(own) - 1, classes), np.float32)
            for i in np.flatnonzero((firsts < first + len(rows)) & (stops > first)):
                rows[max(firsts[i] - first, 0) : stops[i] - first, labels[i]] = confidences[i]
            yield Rows(samples_to_seconds(own, self._rate), rows)


def _kept_apart(
    onsets: Int[np.ndarray, " events"],
    offsets: Int[np.ndarray, " events"],
    labels: Int[np.ndarray, " events"],
) -> Int[np.ndarray, " events"]:
    """The offsets, a sample sooner where the next event of the class starts at once."""
    order = np.lexsort((onsets, labels))
    earlier, later = order[:-1], order[1:]
    touches = np.zeros(len(order), bool)
    touches[earlier] = (labels[earlier] == labels[later]) & (offsets[earlier] == onsets[later])
    return offsets - touches
