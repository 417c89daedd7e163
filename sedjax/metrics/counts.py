"""What a comparison counted, the metrics that follow from it, and their intervals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sedjax.errors import SedjaxError, UsageError
from sedjax.metrics.arrays import Floats, Integers, sums

MAX_RESAMPLES = 100_000


class Metrics(NamedTuple):
    """Recall and error rate are NaN without references. Precision is 0 without estimates."""

    f1: float
    precision: float
    recall: float
    error_rate: float


class Summary(NamedTuple):
    """Metrics of the pooled counts, their mean over the reference's classes, and each class's."""

    micro: Metrics
    macro: Metrics
    classes: dict[str, Metrics]

    @classmethod
    def from_table(cls, table: Floats, labels: Sequence[str]) -> Summary:
        micro, macro, *classes = (Metrics(*row) for row in table.tolist())
        return cls(micro, macro, dict(zip(labels, classes, strict=True)))


class Tally(NamedTuple):
    """Numbers of events, or of active segments."""

    hits: int
    estimates: int
    references: int


@dataclass(frozen=True, eq=False, repr=False)
class Counts:
    """Counts by file and class. Most such cells are empty, so only the others are kept."""

    files: tuple[str, ...]
    labels: tuple[str, ...]
    cell_file: Integers  # [cells]
    cell_label: Integers  # [cells]
    cell_tally: Floats  # [3, cells], in the order of `Tally`
    substitutions: Floats  # [files]; the right time, and the wrong class

    @property
    def micro(self) -> Metrics:
        return self.summary.micro

    @property
    def macro(self) -> Metrics:
        return self.summary.macro

    @property
    def classes(self) -> dict[str, Metrics]:
        return self.summary.classes

    @cached_property
    def summary(self) -> Summary:
        return Summary.from_table(self.table(np.ones(len(self.files))), self.labels)

    @property
    def total(self) -> Tally:
        return Tally(*map(int, self.cell_tally.sum(axis=1)))

    @property
    def tallies(self) -> dict[str, Tally]:
        """The counts of each class."""
        columns = self._by_class(np.ones(len(self.files))).T
        return {label: Tally(*map(int, columns[i])) for i, label in enumerate(self.labels)}

    def table(self, weights: Floats) -> Floats:
        """Rows of `Metrics` for micro, macro and each class, each file counted `weights` times."""
        by_class = self._by_class(weights)
        classes = _metrics(by_class, substitutions=0.0)
        micro = _metrics(by_class.sum(axis=1), float(weights @ self.substitutions))
        in_reference = classes[by_class[2] > 0]
        macro = in_reference.mean(axis=0) if in_reference.size else np.full(4, np.nan)
        return np.vstack([micro, macro, classes])

    def _by_class(self, weights: Floats) -> Floats:
        weighted = self.cell_tally * weights[self.cell_file]
        return np.stack([sums(self.cell_label, row, len(self.labels)) for row in weighted])

    def __repr__(self) -> str:
        return f"Counts({self.total}, micro={self.micro}, macro={self.macro})"


def _metrics(tally: Floats, substitutions: float) -> Floats:
    hits, estimates, references = tally
    # A substitution is one error where a miss and a false alarm would be two.
    errors = references + estimates - 2 * hits - substitutions
    numerators = np.stack([2 * hits, hits, hits, errors], axis=-1)
    denominators = np.stack(
        [estimates + references, np.maximum(estimates, 1), references, references], axis=-1
    )
    return numerators / np.where(denominators > 0, denominators, np.nan)


class Interval(NamedTuple):
    """The metrics on all files, and the bounds of each. Classes are those of the reference."""

    value: Summary
    low: Summary
    high: Summary


def bootstrap(
    counts: Counts, *, confidence: float = 0.95, resamples: int = 1000, seed: int = 0
) -> Interval:
    """A percentile interval for every metric, from drawing the files with replacement."""
    labels, table = _reference_table(counts)
    return _interval(table, len(counts.files), labels, confidence, resamples, seed)


def compare(
    counts: Counts, other: Counts, *, confidence: float = 0.95, resamples: int = 1000, seed: int = 0
) -> Interval:
    """An interval for `counts` minus `other`, from drawing the same files for both."""
    (labels, ours), (other_labels, theirs) = _reference_table(counts), _reference_table(other)
    if (counts.files, labels) != (other.files, other_labels):
        raise UsageError("two systems can be compared only on the same reference")

    def difference(weights: Floats) -> Floats:
        return ours(weights) - theirs(weights)

    return _interval(difference, len(counts.files), labels, confidence, resamples, seed)


def _reference_table(counts: Counts) -> tuple[list[str], Callable[[Floats], Floats]]:
    """`Counts.table` for the reference's classes alone, which any two systems share."""
    known = [tally.references > 0 for tally in counts.tallies.values()]
    labels = [label for label, keep in zip(counts.labels, known, strict=True) if keep]
    rows = np.flatnonzero([True, True, *known])
    return labels, lambda weights: counts.table(weights)[rows]


def _interval(
    table: Callable[[Floats], Floats],
    files: int,
    labels: Sequence[str],
    confidence: float,
    resamples: int,
    seed: int,
) -> Interval:
    if not 0 < confidence < 1:
        raise UsageError(f"the confidence must lie between 0 and 1, not {confidence}")
    if not 2 <= resamples <= MAX_RESAMPLES:
        raise UsageError(f"resamples must be from 2 to {MAX_RESAMPLES:,}, not {resamples}")
    if seed < 0:
        raise UsageError(f"the seed must be 0 or more, not {seed}")
    if files < 2:
        raise SedjaxError("intervals come from resampling files, and the reference has only one")
    random = np.random.default_rng(seed)
    draws = (random.integers(files, size=files) for _ in range(resamples))
    tables = np.stack([table(np.bincount(draw, minlength=files).astype(float)) for draw in draws])
    # A draw that leaves a metric undefined says nothing about it; some are undefined in all.
    defined = ~np.isnan(tables).all(axis=0)
    bounds = np.full((2, *defined.shape), np.nan)
    tail = (1 - confidence) / 2
    bounds[:, defined] = np.nanquantile(tables[:, defined], [tail, 1 - tail], axis=0)
    return Interval(*(Summary.from_table(t, labels) for t in (table(np.ones(files)), *bounds)))
