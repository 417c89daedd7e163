"""A sweep's counts, and the figures that follow from them."""

import csv
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from sedjax.config import check_range
from sedjax.errors import UsageError
from sedjax.scenes.recipes import SceneSettings, check_condition

MAX_CONDITIONS = 256
MAX_THRESHOLDS = 1000
LONGEST_DELAY_MS = 20_000  # that is told apart from longer ones


@dataclass(frozen=True)
class Conditions:
    """Every pair of a kept fraction and an SNR in dB (`None` is clean). Defaults are paper A's."""

    keeps: tuple[float, ...] = (1.0, 0.5, 0.25, 0.125)
    snrs: tuple[float | None, ...] = (None, 20.0, 10.0, 0.0)
    thresholds: tuple[float, ...] = tuple(round(0.01 + 0.05 * step, 2) for step in range(20))

    def __post_init__(self) -> None:
        for name in ("keeps", "snrs", "thresholds"):
            object.__setattr__(self, name, tuple(dict.fromkeys(getattr(self, name))))
        if not 0 < len(self.keeps) * len(self.snrs) <= MAX_CONDITIONS:
            raise UsageError(f"a sweep takes 1 to {MAX_CONDITIONS} pairs of keep and snr")
        check_range("the number of thresholds", len(self.thresholds), 1, MAX_THRESHOLDS)
        for keep in self.keeps:
            for snr in self.snrs:
                check_condition(keep, snr)
        for threshold in self.thresholds:
            check_range("a threshold", threshold, 0, 1)


class Cell(NamedTuple):
    """The counts at one condition and threshold; `None` stands for the model's own thresholds."""

    front_end: str
    keep: float
    snr: float | None
    threshold: float | None
    hits: int
    detections: int
    references: int

    @property
    def precision(self) -> float:
        return self.hits / max(self.detections, 1)

    @property
    def recall(self) -> float:
        return self.hits / self.references

    @property
    def f1(self) -> float:
        return 2 * self.hits / (self.detections + self.references)


@dataclass(frozen=True)
class SweepResult:
    """Counts summed over the scenes. The last threshold is the model's own."""

    front_ends: tuple[str, ...]
    conditions: Conditions
    scenes: SceneSettings
    hits: Int[np.ndarray, "keeps snrs front_ends thresholds"]
    detections: Int[np.ndarray, "keeps snrs front_ends thresholds"]
    delays: Int[np.ndarray, "keeps snrs front_ends milliseconds"]  # hits at the model's own

    def _at(self, front_end: str, keep: float, snr: float | None) -> tuple[int, int, int]:
        keeps, snrs = self.conditions.keeps, self.conditions.snrs
        return keeps.index(keep), snrs.index(snr), self.front_ends.index(front_end)

    def _cells(self, front_end: str, keep: float, snr: float | None) -> list[Cell]:
        conditions, references = self.conditions, self.scenes.scenes * self.scenes.events
        at = self._at(front_end, keep, snr)
        counts = zip(
            (*conditions.thresholds, None),
            self.hits[at].tolist(),
            self.detections[at].tolist(),
            strict=True,
        )
        return [Cell(front_end, keep, snr, *row, references) for row in counts]

    def curve(self, front_end: str, keep: float, snr: float | None) -> list[Cell]:
        """One cell for each threshold of the sweep."""
        return self._cells(front_end, keep, snr)[:-1]

    def best(self, front_end: str, keep: float, snr: float | None) -> Cell:
        """The highest F1, with the threshold chosen on these very scenes as in the paper."""
        return max(self.curve(front_end, keep, snr), key=lambda cell: cell.f1)

    def own(self, front_end: str, keep: float, snr: float | None) -> Cell:
        """At the thresholds that the model chose on its validation clips."""
        return self._cells(front_end, keep, snr)[-1]

    def f1_by_delay(self, front_end: str, keep: float, snr: float | None) -> np.ndarray:
        """The F1 of `own` if a label may come 0, 1, 2, ... ms after its sound is audible."""
        cell = self.own(front_end, keep, snr)
        in_time = np.cumsum(self.delays[self._at(front_end, keep, snr)])
        return 2 * in_time / (cell.detections + cell.references)

    def median_delay(self, front_end: str, keep: float, snr: float | None) -> float:
        """Seconds from an audible onset to the right label, a miss counting as infinite."""
        in_time = np.cumsum(self.delays[self._at(front_end, keep, snr)])
        (enough,) = np.nonzero(2 * in_time > self.own(front_end, keep, snr).references)
        return int(enough[0]) / 1000 if len(enough) else math.inf

    def __iter__(self) -> Iterator[Cell]:
        for front_end in self.front_ends:
            for keep in self.conditions.keeps:
                for snr in self.conditions.snrs:
                    yield from self.curve(front_end, keep, snr)

    def write_csv(self, path: Path) -> None:
        with path.open("w", newline="", encoding="utf-8") as stream:
            table = csv.writer(stream, lineterminator="\n")
            table.writerow([*Cell._fields, "precision", "recall", "f1"])
            for cell in self:
                snr = "clean" if cell.snr is None else f"{cell.snr:g}"
                figures = (f"{value:.6f}" for value in (cell.precision, cell.recall, cell.f1))
                table.writerow([cell.front_end, f"{cell.keep:g}", snr, *cell[3:], *figures])
