"""What a comparison counted, and the metrics that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sedjax.metrics.arrays import Floats, Integers, sums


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
    def from_table(cls, table: Floats, labels: Sequence[str]) -> "Summary":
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
