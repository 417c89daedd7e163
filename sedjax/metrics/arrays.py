"""Events as flat arrays, so that a whole data set is scored without a loop over its files."""

from collections.abc import Mapping, Sequence
from itertools import chain
from operator import itemgetter
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sedjax.errors import SedjaxError
from sedjax.events import Event

Integers: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.float64]
Flags: TypeAlias = NDArray[np.bool_]
EventsByFile: TypeAlias = Mapping[str, Sequence[Event]]

MAX_CLASSES = 2**24  # track numbers stay exact as float64 for 500 million files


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

    def take(self, selection: Integers | Flags) -> "EventArrays":
        return EventArrays(
            self.file[selection],
            self.label[selection],
            self.onset[selection],
            self.offset[selection],
        )


def labels_in(annotations: EventsByFile) -> set[str]:
    return set(map(itemgetter(2), chain.from_iterable(annotations.values())))


def flatten(annotations: EventsByFile, files: Sequence[str], labels: Sequence[str]) -> EventArrays:
    """The events of `files` in their own order. A class that `labels` lacks is left out."""
    lists = [annotations.get(name, ()) for name in files]
    events = list(chain.from_iterable(lists))
    numbers = {label: number for number, label in enumerate(labels)}
    arrays = EventArrays(
        np.repeat(np.arange(len(files)), np.fromiter(map(len, lists), np.int64)),
        np.array([numbers.get(event[2], -1) for event in events], np.int64),
        np.fromiter(map(itemgetter(0), events), np.float64),
        np.fromiter(map(itemgetter(1), events), np.float64),
    )
    valid = (arrays.onset >= 0) & (arrays.onset <= arrays.offset) & np.isfinite(arrays.offset)
    if not valid.all():
        first = int(valid.argmin())
        onset, offset, label = events[first][:3]
        raise SedjaxError(
            f"{files[arrays.file[first]]}: {label} runs from {onset} to {offset} s; "
            "times must be finite, with 0 <= onset <= offset"
        )
    return arrays.take(arrays.label >= 0)


def keys(group: Integers, time: Floats) -> NDArray[np.complex128]:
    """Values that sort by group, then by time.

    NumPy orders complex numbers that way. Shifting each group along one axis would round the times.
    """
    combined = np.empty(group.shape, np.complex128)
    combined.real, combined.imag = group, time
    return combined


def expand(start: Integers, stop: Integers) -> tuple[Integers, Integers]:
    """Every pair `(i, j)` with `start[i] <= j < stop[i]`, in order."""
    sizes = stop - start
    rows = np.repeat(np.arange(sizes.size), sizes)
    return rows, np.arange(rows.size) + (stop - sizes.cumsum())[rows]


def sums(index: Integers, values: NDArray, size: int) -> Floats:
    """The sum of the values at each index below `size`."""
    return np.bincount(index, values, minlength=size).astype(np.float64, copy=False)
