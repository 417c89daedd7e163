"""The score tables of many files, laid end to end."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedjax.errors import SedjaxError
from sedjax.metrics.arrays import MAX_CLASSES, EventArrays, Floats, Integers, counted_time, keys


class ScoreTable(NamedTuple):
    """One file's scores. Frame `i` lasts from `edges[i]` to `edges[i + 1]` seconds."""

    edges: Floats  # [frames + 1]
    scores: NDArray[np.floating]  # [frames, classes]; any scale on which higher means likelier
    classes: Sequence[str]


class Coverage(NamedTuple):
    """At each edge: one class's events that have ended and begun, and their seconds so far."""

    ended: Integers
    begun: Integers
    seconds: Floats


class Timeline:
    """Slot `i` is the frame that starts at `times[i]`.

    The first slot and each file's last edge start no frame. They score `-inf`, so that no
    detection runs from one file into the next.
    """

    def __init__(self, tables: Mapping[str, ScoreTable]) -> None:
        self.labels = tuple(next(iter(tables.values())).classes)
        self._tables = [_checked(name, table, self.labels) for name, table in tables.items()]
        edges = [np.zeros(1), *(table.edges for table in self._tables)]
        self.times: Floats = np.concatenate(edges)
        self._files = np.repeat(np.arange(-1, len(tables)), [part.size for part in edges])
        self._keys = keys(self._files, self.times)

    @property
    def ends(self) -> Floats:
        return np.array([table.edges[-1] for table in self._tables])

    def without(self, ignored: EventArrays) -> "Timeline":
        """The same frames on a clock that skips one class's ignored time."""
        if not ignored.size:
            return self
        counted = copy(self)
        tracks = self._files * MAX_CLASSES + ignored.label[0]
        counted.times = counted_time(ignored, tracks, self.times)
        counted._keys = keys(self._files, counted.times)
        return counted

    def scores(self, label: str) -> Floats:
        row = np.full(self.times.size, -np.inf)
        if label in self.labels:
            column = self.labels.index(label)
            is_frame = np.diff(self._files, append=len(self._tables)) == 0
            row[is_frame] = np.concatenate([table.scores[:, column] for table in self._tables])
        return row

    def coverage(self, events: EventArrays) -> Coverage:
        """`events` are disjoint and in order."""
        ended = self._reached(self._keys.searchsorted(keys(events.file, events.offset), "left"))
        begun = self._reached(self._keys.searchsorted(keys(events.file, events.onset), "right"))
        seconds = np.append(0.0, events.length.cumsum())[ended]
        inside = np.flatnonzero(begun > ended)
        seconds[inside] += self.times[inside] - events.onset[ended[inside]]
        return Coverage(ended, begun, seconds)

    def _reached(self, slots: Integers) -> Integers:
        """How many of `slots` lie at or before each slot."""
        return np.bincount(slots, minlength=self.times.size + 1)[:-1].cumsum()


def _checked(name: str, table: ScoreTable, labels: tuple[str, ...]) -> ScoreTable:
    """The table as NumPy arrays, with its columns in the order of `labels`."""
    edges, scores = np.asarray(table.edges, np.float64), np.asarray(table.scores)
    classes = tuple(table.classes)
    if edges.ndim != 1 or scores.shape != (edges.size - 1, len(classes)):
        raise SedjaxError(
            f"{name}: scores of shape {scores.shape} do not fit "
            f"{edges.size} edges and {len(classes)} classes"
        )
    if not (np.isfinite(scores).all() and np.isfinite(edges).all()):
        raise SedjaxError(f"{name}: a score or a time is not a finite number")
    if (edges[1:] <= edges[:-1]).any():
        raise SedjaxError(f"{name}: the times of the frames must rise")
    if len(set(classes)) < len(classes):
        raise SedjaxError(f"{name}: two columns have the same class")
    if classes != labels:
        if odd := set(classes).symmetric_difference(labels):
            raise SedjaxError(f"{name}: only some of the score tables have the class {min(odd)}")
        scores = scores[:, [classes.index(label) for label in labels]]
    return ScoreTable(edges, scores, labels)
