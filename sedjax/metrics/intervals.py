"""Percentile bootstrap over files: how much a score depends on which recordings were drawn."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from sedjax.errors import SedjaxError, UsageError
from sedjax.metrics.arrays import Floats
from sedjax.metrics.counts import Counts, Summary

MAX_RESAMPLES = 100_000


class Interval(NamedTuple):
    """The metrics on all files, and the bounds of each. Classes are those of the reference."""

    value: Summary
    low: Summary
    high: Summary


def bootstrap(
    counts: Counts, *, confidence: float = 0.95, resamples: int = 1000, seed: int = 0
) -> Interval:
    """An interval for every metric, from drawing the files with replacement."""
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
    _check(files, confidence, resamples, seed)
    random = np.random.default_rng(seed)
    draws = (random.integers(files, size=files) for _ in range(resamples))
    tables = np.stack([table(np.bincount(draw, minlength=files).astype(float)) for draw in draws])
    # A draw that leaves a metric undefined says nothing about it; some are undefined in all.
    defined = ~np.isnan(tables).all(axis=0)
    bounds = np.full((2, *defined.shape), np.nan)
    tail = (1 - confidence) / 2
    bounds[:, defined] = np.nanquantile(tables[:, defined], [tail, 1 - tail], axis=0)
    return Interval(*(Summary.from_table(t, labels) for t in (table(np.ones(files)), *bounds)))


def _check(files: int, confidence: float, resamples: int, seed: int) -> None:
    if not 0 < confidence < 1:
        raise UsageError(f"the confidence must lie between 0 and 1, not {confidence}")
    if not 2 <= resamples <= MAX_RESAMPLES:
        raise UsageError(f"resamples must be from 2 to {MAX_RESAMPLES:,}, not {resamples}")
    if seed < 0:
        raise UsageError(f"the seed must be 0 or more, not {seed}")
    if files < 2:
        raise SedjaxError("intervals come from resampling files, and the reference has only one")
