"""Events as flat arrays, so that a whole data set is scored without a loop over its files.

Ignored time counts neither for nor against, as nobody knows what it holds.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, count
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedjax.errors import SedjaxError
from sedjax.events import Event

type Integers = NDArray[np.int64]
type Floats = NDArray[np.float64]
type Flags = NDArray[np.bool_]
type EventsByFile = Mapping[str, Sequence[Event]]

MAX_CLASSES = 2**24  # track numbers stay exact as float64 for 500 million files
MAX_PAIRS, MAX_PAIRS_PER_EVENT = 5_000_000, 50

_INSTANT = 1e-6  # the seconds that a point event is taken to last
_DECIMALS = 9  # running sums leave rounding errors below this


class EventArrays(NamedTuple):
    """One entry per event. `file` and `label` are positions in lists that the caller keeps."""

    file: Integers
    label: Integers
    onset: Floats
    offset: Floats

    @property
    def size(self) -> int:
        return self.file.size

    @property
    def length(self) -> Floats:
        return self.offset - self.onset

    @property
    def track(self) -> Integers:
        """One number for each pair of file and class, ordered by file."""
        return self.file * MAX_CLASSES + self.label

    def take(self, selection: Integers | Flags) -> EventArrays:
        at = np.flatnonzero(selection) if selection.dtype == bool else selection
        return EventArrays(self.file[at], self.label[at], self.onset[at], self.offset[at])


def joined(*parts: EventArrays) -> EventArrays:
    return EventArrays(*map(np.concatenate, zip(*parts, strict=True)))


def labels_in(annotations: EventsByFile) -> set[str]:
    return set(map(itemgetter(2), chain.from_iterable(annotations.values())))


def numbering(labels: Iterable[str]) -> defaultdict[str, int]:
    """The position of each label. One that turns up later gets the next number."""
    numbers = count()
    return defaultdict(numbers.__next__, zip(labels, numbers, strict=False))


def flatten(annotations: EventsByFile, files: Integers, labels: Mapping[str, int]) -> EventArrays:
    """The events in their own order. `files` holds a number for each entry of `annotations`.

    Visiting the Python objects is most of the time that scoring takes, so each is visited once.
    """
    events = list(chain.from_iterable(annotations.values()))
    sizes = np.fromiter(map(len, annotations.values()), np.int64, len(annotations))
    onset, offset = (np.fromiter(map(itemgetter(i), events), float, len(events)) for i in (0, 1))
    valid = (onset >= 0) & (onset <= offset) & np.isfinite(offset)
    if not valid.all():
        first = int(valid.argmin())
        name = list(annotations)[sizes.cumsum().searchsorted(first, "right")]
        raise SedjaxError(
            f"{name}: {events[first][2]} runs from {onset[first]} to {offset[first]} s; "
            "times must be finite, with 0 <= onset <= offset"
        )
    label = np.fromiter(map(labels.__getitem__, map(itemgetter(2), events)), np.int64, len(events))
    return EventArrays(files.repeat(sizes), label, onset, offset)


def keys(group: Integers, time: Floats) -> NDArray[np.complex128]:
    """Values that sort by group, then by time.

    NumPy orders complex numbers that way. Shifting each group along one axis would round the times.
    """
    combined = np.empty(group.shape, np.complex128)
    combined.real, combined.imag = group, time
    return combined


def disjoint(events: EventArrays) -> EventArrays:
    """Sort by track and time, join events that overlap, and drop those without a length."""
    events = events.take(events.track.argsort(kind="stable"))
    apart = (np.diff(events.track) > 0) | (events.onset[1:] >= events.offset[:-1])
    if apart.all() and events.length.all():  # as detectors write them
        return events
    events = events.take(events.length > 0)
    events = events.take(keys(events.track, events.onset).argsort(kind="stable"))
    reach = np.maximum.accumulate(keys(events.track, events.offset))
    is_first = np.ones(events.size, np.bool_)
    is_first[1:] = keys(events.track, events.onset)[1:] >= reach[:-1]
    return events.take(is_first)._replace(offset=reach.imag[np.roll(is_first, -1)])


def most_pairs(one: EventArrays, other: EventArrays) -> int:
    """To `expand`. Only repeated rows, or a collar far wider than the gaps, come near it."""
    return max(MAX_PAIRS, MAX_PAIRS_PER_EVENT * (one.size + other.size))


def expand(start: Integers, stop: Integers) -> tuple[Integers, Integers]:
    """Every pair `(i, j)` with `start[i] <= j < stop[i]`, in order."""
    sizes = stop - start
    rows = np.repeat(np.arange(sizes.size), sizes)
    return rows, np.arange(rows.size) + (stop - sizes.cumsum())[rows]


def sums(index: Integers, values: NDArray, size: int) -> Floats:
    """The sum of the values at each index below `size`."""
    return np.bincount(index, values, minlength=size).astype(np.float64, copy=False)


def ignored_spans(
    ignored: EventsByFile, files: Integers, labels: Mapping[str, int], tracks: Integers
) -> EventArrays:
    """A copy of each span for each of the sorted `tracks` that it concerns.

    A span's label is the class that is unknown there, or "" for every class. `files` holds a
    number for each entry of `ignored`, or -1.
    """
    every_class, other_class = -1, len(labels)
    numbers = {label: labels.get(label, other_class) for label in labels_in(ignored)}
    spans = flatten(ignored, files, numbers | {"": every_class})
    is_general = spans.label == every_class
    first = spans.track + is_general
    stop = first + np.where(is_general, MAX_CLASSES, 1)
    rows, ranks = expand(tracks.searchsorted(first), tracks.searchsorted(stop))
    return spans.take(rows)._replace(label=tracks[ranks] % MAX_CLASSES)


def counted_time(ignored: EventArrays, track: Integers, time: Floats) -> Floats:
    """Each time on a clock that stands still during its track's ignored spans."""
    spans = disjoint(ignored)
    if not spans.size:
        return time
    total = np.append(0.0, spans.length.cumsum())
    first = spans.track.searchsorted(track)
    begun = keys(spans.track, spans.onset).searchsorted(keys(track, time), "right")
    ahead = np.where(begun > first, np.maximum(spans.offset[begun - 1] - time, 0), 0)
    return (time - (total[begun] - total[first] - ahead)).round(_DECIMALS)


def without_ignored(events: EventArrays, ignored: EventArrays) -> EventArrays:
    """The events on that clock: each is shorter by the ignored time in it."""
    if not ignored.size:
        return events
    onset, offset = (counted_time(ignored, events.track, t) for t in (events.onset, events.offset))
    return events._replace(onset=onset, offset=np.maximum(onset, offset))


def mostly_ignored(events: EventArrays, ignored: EventArrays) -> Flags:
    """Which events have more than half of their length in ignored time."""
    events = events._replace(offset=np.maximum(events.offset, events.onset + _INSTANT))
    return without_ignored(events, ignored).length < events.length / 2 - 10.0**-_DECIMALS
