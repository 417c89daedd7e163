"""Compare an estimate with a reference, event by event and segment by segment."""

import logging
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sedjax.errors import SedjaxError, UsageError
from sedjax.metrics.arrays import (
    EventArrays,
    Floats,
    Integers,
    expand,
    joined,
    keys,
    most_pairs,
    mostly_ignored,
    sums,
)
from sedjax.metrics.counts import Counts
from sedjax.metrics.matching import first_come_matching, largest_matching
from sedjax.metrics.pairing import Events, Pairing, examples, pair_up

logger = logging.getLogger(__name__)


SHORTEST_SEGMENT = 1e-6

_FAR = 100  # times as late or as long as the other side's events


class Scores(NamedTuple):
    event: Counts
    segment: Counts


def score(
    reference: Events,
    estimate: Events,
    *,
    collar: float = 0.2,
    offset_fraction: float = 0.2,
    onset_only: bool = False,
    segment: float = 1.0,
    ignored: Events | None = None,
) -> Scores:
    """Both `score_events` and `score_segments`, with checks of the classes and the unit of time.

    Each side is `{file name: events}`, or the list of events of a single recording.
    `ignored` is time that counts neither for nor against: a span's label is the class that is
    unknown there, or "" for every class.
    """
    tolerance = Tolerance(collar, offset_fraction, onset_only)
    pairing = pair_up(reference, estimate, ignored)
    scores = Scores(event_counts(pairing, tolerance), segment_counts(pairing, segment))
    check_units(pairing, tolerance, scores.event.total.hits)
    tallies = scores.event.tallies.items()
    if unknown := [label for label, tally in tallies if tally.estimates and not tally.references]:
        logger.warning(
            "classes that the reference lacks count as false alarms, outside the macro average: %s",
            examples(unknown),
        )
    return scores


def score_events(
    reference: Events,
    estimate: Events,
    *,
    collar: float = 0.2,
    offset_fraction: float = 0.2,
    onset_only: bool = False,
    ignored: Events | None = None,
) -> Counts:
    """Hits are the largest one-to-one matching of events of the same file and class.

    Onsets may differ by `collar` seconds. Unless `onset_only`, offsets may differ by the larger of
    `collar` and `offset_fraction` of the reference event's length.

    A reference that lies mostly in `ignored` time is left out. So is an estimate that is no hit,
    if it lies mostly there or would be a hit on an ignored span or on such a reference.
    """
    tolerance = Tolerance(collar, offset_fraction, onset_only)
    return event_counts(pair_up(reference, estimate, ignored), tolerance)


def score_segments(
    reference: Events, estimate: Events, *, segment: float = 1.0, ignored: Events | None = None
) -> Counts:
    """A class is active in each stretch of `segment` seconds that one of its events overlaps.

    A segment that `ignored` time overlaps is left out for that class.
    """
    return segment_counts(pair_up(reference, estimate, ignored), segment)


@dataclass(frozen=True)
class Tolerance:
    """Onsets within `collar` s; offsets within that or `offset_fraction` of the true length."""

    collar: float
    offset_fraction: float
    onset_only: bool

    def __post_init__(self) -> None:
        for name, value in (("collar", self.collar), ("offset fraction", self.offset_fraction)):
            if not 0 <= value < math.inf:
                raise UsageError(f"the {name} must be a number from 0 up, not {value}")


def event_counts(pairing: Pairing, tolerance: Tolerance) -> Counts:
    """An estimate in ignored time may be a hit on an event that counts, but is no false alarm."""
    files, labels, reference, estimate, ignored = pairing
    liable = estimate
    if ignored.size:
        is_hidden = mostly_ignored(reference, ignored)
        unknown, reference = joined(ignored, reference.take(is_hidden)), reference.take(~is_hidden)
        liable = estimate.take(~mostly_ignored(estimate, ignored))
        _, excused = _close_pairs(unknown, liable, unknown.track, liable.track, tolerance)
        liable = _without(liable, excused)
    hit, used = _matching(reference, estimate, tolerance)
    if liable.size < estimate.size:  # some largest matching of all the estimates uses these too
        _, used = _matching(reference, liable, tolerance)
    missed, spare = _without(reference, hit), _without(liable, used)
    confused = first_come_matching(*_close_pairs(missed, spare, missed.file, spare.file, tolerance))

    cell_file, cell_label, cell = Pairing(files, labels, reference, spare, ignored).cells()
    kinds = (cell[hit], cell[reference.size :][: spare.size], cell[: reference.size])
    tally = np.array([np.bincount(cells, minlength=cell_file.size) for cells in kinds], float)
    tally[1] += tally[0]  # the estimates are the false alarms and the hits
    substitutions = sums(missed.file[confused], np.ones(confused.size), len(files))
    return Counts(files, labels, cell_file, cell_label, tally, substitutions)


def _matching(
    reference: EventArrays, estimate: EventArrays, tolerance: Tolerance
) -> tuple[Integers, Integers]:
    return largest_matching(
        *_close_pairs(reference, estimate, reference.track, estimate.track, tolerance)
    )


def _without(events: EventArrays, positions: Integers) -> EventArrays:
    return events.take(np.delete(np.arange(events.size), positions))


def _close_pairs(
    reference: EventArrays,
    estimate: EventArrays,
    reference_group: Integers,
    estimate_group: Integers,
    tolerance: Tolerance,
) -> tuple[Integers, Integers]:
    """Positions of the references and estimates of one group that are within the tolerance."""
    onsets = keys(estimate_group, estimate.onset)
    order = onsets.argsort(kind="stable")
    # `onset + collar` rounds differently from the exact test below, so search a little wider.
    reach = tolerance.collar + 1e-9 * (tolerance.collar + reference.onset)
    start = onsets[order].searchsorted(keys(reference_group, reference.onset - reach), "left")
    stop = onsets[order].searchsorted(keys(reference_group, reference.onset + reach), "right")
    if (pairs := (stop - start).sum()) > most_pairs(reference, estimate):
        raise SedjaxError(
            f"{pairs:,} pairs of events start within {tolerance.collar:g} s of each other, too "
            "many to match; use a smaller collar, or remove repeated rows"
        )
    rows, ranks = expand(start, stop)
    columns = order[ranks]
    close = np.abs(reference.onset[rows] - estimate.onset[columns]) <= tolerance.collar
    if not tolerance.onset_only:
        slack = np.maximum(tolerance.collar, tolerance.offset_fraction * reference.length)
        close &= np.abs(reference.offset[rows] - estimate.offset[columns]) <= slack[rows]
    return rows[close], columns[close]


def segment_counts(pairing: Pairing, segment: float) -> Counts:
    """Follows the events' borders and never lists the segments, so their number costs nothing."""
    if not SHORTEST_SEGMENT <= segment < math.inf:
        raise UsageError(f"a segment must last a microsecond or more, not {segment} s")
    files, labels, reference, estimate, ignored = pairing
    cell_file, cell_label, cell = pairing.cells()
    spans = joined(reference, estimate, ignored)
    first, stop = np.floor(spans.onset / segment), np.ceil(spans.offset / segment)

    # Each span raises its side's level at its first segment and lowers it after its last.
    side = np.repeat([1, 0, 2], [reference.size, estimate.size, ignored.size])
    rise = (side == np.arange(3)[:, None]).astype(np.int64)
    cell, border, width, level = _sweep(
        np.tile(cell, 2), np.concatenate([first, stop]), np.hstack([rise, -rise])
    )
    active = (level[:2] > 0) & (level[2] == 0)
    kinds = (active.all(axis=0), *active)
    tally = np.stack([sums(cell, width * kind, cell_file.size) for kind in kinds])

    # Again by file, where the level is now the number of active classes.
    change = np.diff(np.where(active, 1, 0), prepend=0).astype(np.int64)
    file, _, width, classes = _sweep(cell_file[cell], border, change)
    paired = sums(file, width * classes.min(axis=0), len(files))
    substitutions = paired - sums(cell_file, tally[0], len(files))
    return Counts(files, labels, cell_file, cell_label, tally, substitutions)


def _sweep(
    group: Integers, border: Floats, change: Integers
) -> tuple[Integers, Floats, Floats, Integers]:
    """Groups and borders in order, the distance to the next border, and the levels until there.

    The levels end at zero in each group, so the distance from one group to the next never counts.
    """
    order = keys(group, border).argsort(kind="stable")
    border = border[order]
    return group[order], border, np.diff(border, append=0), change[:, order].cumsum(axis=1)


def check_units(pairing: Pairing, tolerance: Tolerance, hits: int) -> None:
    """Refuse a side that fits far better as milliseconds, as any system would score 0 against it.

    Warn of one that is merely far off.
    """
    reference, estimate = pairing.reference, pairing.estimate
    if not (reference.size and estimate.size):
        return
    for name, side, other in (
        ("estimate", estimate, reference),
        ("reference", reference, estimate),
    ):
        # One stray event can be very late, or the only one can be early, so either sign will do.
        is_late = side.offset.max() > _FAR * other.offset.max()
        is_long = np.median(side.length) > _FAR * np.median(other.length) > 0
        if not (is_late or is_long):
            continue
        scaled = side._replace(onset=side.onset / 1000, offset=side.offset / 1000)
        sides: tuple[EventArrays, ...] = (other, scaled) if side is estimate else (scaled, other)
        fit = event_counts(pairing._replace(reference=sides[0], estimate=sides[1]), tolerance)
        # A late false alarm of an ordinary length can land on an early event by chance.
        could_be = is_long or not (side.length.any() and other.length.any())
        if could_be and fit.total.hits > 2 * hits:
            raise SedjaxError(f"the {name}'s times seem to be milliseconds; give them in seconds")
        if not hits:
            logger.warning(
                "the %s's times are far larger; are they seconds, not milliseconds?", name
            )
