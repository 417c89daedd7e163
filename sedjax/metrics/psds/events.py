"""PSDS from detected events: at a number of operating points, or exactly from confidences."""

import logging
from collections.abc import Iterable, Iterator
from itertools import chain, compress
from typing import NamedTuple

import numpy as np

from sedjax.errors import SedjaxError
from sedjax.metrics.arrays import (
    EventArrays,
    EventsByFile,
    Flags,
    Floats,
    Integers,
    disjoint,
    expand,
    flatten,
    keys,
    most_pairs,
    numbering,
    sums,
    without_ignored,
)
from sedjax.metrics.pairing import file_numbers, report_strays
from sedjax.metrics.psds.curve import SCENARIO_1, Psds, PsdsSettings, psds_from_points
from sedjax.metrics.psds.truth import (
    Durations,
    Truth,
    are_excused,
    check_within_audio,
    prepare_truth,
)

logger = logging.getLogger(__name__)


def psds_from_events(
    reference: EventsByFile,
    operating_points: Iterable[EventsByFile],
    durations: Durations,
    settings: PsdsSettings = SCENARIO_1,
    *,
    ignored: EventsByFile | None = None,
) -> Psds:
    """Each operating point is the detections at one threshold; they are read one at a time.

    `durations` gives the seconds of every file that is scored. `ignored` is as for `score`.
    """
    truth = prepare_truth(reference, durations, ignored)
    tables = scored_detections(operating_points, truth, join=True)
    counts = [_count(detections, truth, settings) for detections, _ in tables]
    if not counts:
        raise SedjaxError("PSDS needs at least one operating point")
    found, false, crossed = np.stack(counts, axis=-1)
    points = {
        label: truth.points(i, found[i], false[i], crossed[i], settings)
        for i, label in enumerate(truth.labels)
    }
    return psds_from_points(points, settings)


def _count(detections: EventArrays, truth: Truth, settings: PsdsSettings) -> Floats:
    """Events found, false positives and the cost of cross-triggers: [3, classes]."""
    is_false, crossed, covers = judge(detections, truth, settings)
    found = [
        are_found(events, cover.parts, settings).sum()
        for events, cover in zip(truth.counted, covers, strict=True)
    ]
    return np.stack([found, *(sums(detections.label, x, len(found)) for x in (is_false, crossed))])


def psds_from_confidences(
    reference: EventsByFile,
    estimate: EventsByFile,
    durations: Durations,
    settings: PsdsSettings = SCENARIO_1,
    *,
    ignored: EventsByFile | None = None,
) -> Psds:
    """At each threshold, the detections are the events whose confidence reaches it.

    This equals `psds_from_events` with an operating point for every distinct confidence,
    except that events of a class that overlap are not joined: each has its own confidence.
    """
    truth = prepare_truth(reference, durations, ignored)
    [(detections, is_scored)] = scored_detections([estimate], truth, join=False)
    listed = chain.from_iterable(estimate.values())
    confidence = np.fromiter((event[3] for event in listed), float)[is_scored]
    if not np.isfinite(confidence).all():
        raise SedjaxError("a confidence is not a finite number")
    is_false, crossed, covers = judge(detections, truth, settings)
    points = {}
    for label, (events, cover) in enumerate(zip(truth.counted, covers, strict=True)):
        # Step `k` is the threshold that lets in the `k + 1` highest distinct confidences.
        own = np.flatnonzero(detections.label == label)
        levels, step = np.unique(-confidence[own], return_inverse=True)
        part_step = levels.searchsorted(-confidence[cover.detection])
        first = _first_found(events, cover.parts, part_step, levels.size, settings)
        found = np.bincount(first, minlength=levels.size + 1)[:-1].cumsum().astype(float)
        false, cost = (sums(step, each[own], levels.size).cumsum() for each in (is_false, crossed))
        points[truth.labels[label]] = truth.points(label, found, false, cost, settings)
    return psds_from_points(points, settings)


def _first_found(
    events: EventArrays, parts: EventArrays, step: Integers, steps: int, settings: PsdsSettings
) -> Integers:
    """The step at which each event is found, or `steps`. It stays found, so all bisect at once."""
    order = keys(parts.file, parts.onset).argsort(kind="stable")  # saves sorting in each round
    parts, step = parts.take(order), step[order]
    low, high = np.zeros(events.size, np.int64), np.full(events.size, steps)
    for _ in range(steps.bit_length()):
        middle = (low + high) // 2
        covered = disjoint(parts.take(step <= middle[parts.file]))  # time counts once
        found = are_found(events, covered, settings)
        low, high = (
            np.where(found, low, np.minimum(middle + 1, high)),
            np.where(found, middle, high),
        )
    return high


class Cover(NamedTuple):
    """The parts of detections that lie on a class's events."""

    detection: Integers
    parts: EventArrays  # with the event's number in place of a file's


class Judgement(NamedTuple):
    is_false: Flags  # [detections]
    crossed: Floats  # [detections]; the cost of its cross-triggers
    covers: list[Cover]  # of each class, by the detections that may find events


def scored_detections(
    tables: Iterable[EventsByFile], truth: Truth, *, join: bool
) -> Iterator[tuple[EventArrays, Flags]]:
    """The detections of each table that are scored, and which of its events went into them.

    With `join`, those of a class that overlap become one, and all are in order.
    A high threshold may detect next to nothing, so names and times are judged over all the tables.
    """
    files, labels = numbering(truth.files), numbering(truth.labels)
    matched, strays = False, set[str]()
    total = late = points = overlapping = 0
    for table in tables:
        numbers = file_numbers(table, files)
        matched |= bool((numbers >= 0).any())
        strays.update(compress(table, (numbers < 0).tolist()))
        listed = flatten(table, numbers, labels)
        is_known = (listed.file >= 0) & (listed.label < len(truth.labels))
        is_scored = is_known & (listed.length > 0)
        detections = listed if is_scored.all() else listed.take(is_scored)
        joined = disjoint(detections)
        total += detections.size
        late += int((detections.onset > truth.durations[detections.file]).sum())
        points += int(is_known.sum()) - detections.size
        overlapping += detections.size - joined.size
        yield joined if join else detections, is_scored
    report_strays(sorted(strays), truth.files, any_matched=matched)
    truth.report_unknown(labels)
    check_within_audio(late, total, "detections")
    if points:
        logger.warning("left out %d detections that have no length", points)
    if overlapping:
        outcome = "they are joined" if join else "each counts"
        logger.warning("%d detections overlap another of their class; %s", overlapping, outcome)


def judge(detections: EventArrays, truth: Truth, settings: PsdsSettings) -> Judgement:
    """What PSDS makes of each detection. None of it depends on the other detections."""
    is_false, covers = np.zeros(detections.size, np.bool_), []
    for label, (events, ignored) in enumerate(zip(truth.counted, truth.ignored, strict=True)):
        own = np.flatnonzero(detections.label == label)
        whole = detections.take(own)
        counted = without_ignored(whole, ignored)
        rows, parts = _overlaps(counted, events)
        relevant = _covered(counted, rows, parts.length, settings.detection_tolerance)
        is_false[own] = ~relevant
        if ignored.size:
            right = sums(rows, parts.length, own.size)
            is_false[own] &= ~are_excused(whole.length, counted.length, right, settings)
        kept = np.flatnonzero(relevant[rows])
        covers.append(Cover(own[rows[kept]], parts.take(kept)))
    crossed = np.zeros(detections.size)
    if settings.alpha_ct:
        crossed[is_false] = _cross_triggers(detections.take(is_false), truth, settings)
    in_audio = detections.onset < truth.durations[detections.file]
    return Judgement(is_false & in_audio, crossed, covers)


def are_found(events: EventArrays, parts: EventArrays, settings: PsdsSettings) -> Flags:
    """Which events the parts cover well enough. The parts are disjoint and in order."""
    return _covered(events, parts.file, parts.length, settings.ground_truth_tolerance)


def _cross_triggers(false: EventArrays, truth: Truth, settings: PsdsSettings) -> Floats:
    cost = np.zeros(false.size)
    for label, events in enumerate(truth.events):
        rows, parts = _overlaps(false, events)
        triggers = _covered(false, rows, parts.length, settings.cross_trigger_tolerance)
        cost[triggers & (false.label != label)] += truth.cross_trigger_cost(label)
    return cost


def _overlaps(spans: EventArrays, events: EventArrays) -> Cover:
    """Where the spans lie on the events, which are disjoint and in order."""
    has_class = np.zeros(max(events.file[-1], spans.file.max(initial=0)) + 1, np.bool_)
    has_class[events.file] = True
    near = np.flatnonzero(has_class[spans.file] & (spans.length > 0))  # most files lack a class
    file = spans.file[near]
    start = keys(events.file, events.offset).searchsorted(keys(file, spans.onset[near]), "right")
    stop = keys(events.file, events.onset).searchsorted(keys(file, spans.offset[near]), "left")
    if (pairs := (stop - start).sum()) > most_pairs(spans, events):
        raise SedjaxError(
            f"detections overlap events {pairs:,} times, too many; remove repeated rows"
        )
    rows, columns = expand(start, stop)
    rows = near[rows]
    onset = np.maximum(spans.onset[rows], events.onset[columns])
    offset = np.minimum(spans.offset[rows], events.offset[columns])
    return Cover(rows, EventArrays(columns, np.zeros_like(columns), onset, offset))


def _covered(spans: EventArrays, which: Integers, seconds: Floats, tolerance: float) -> Flags:
    """Which spans have enough of their length overlapped. `which` is in rising order.

    Rounding decides a share right at the tolerance. To decide as psds_eval does, divide first and
    then add with compensation, which matters from three terms on.
    """
    parts = seconds / spans.length[which]
    share = sums(which, parts, spans.size)
    terms = np.bincount(which, minlength=spans.size)
    for span in np.flatnonzero((terms > 2) & (np.abs(share - tolerance) < 1e-9)):
        start = which.searchsorted(span)
        share[span] = _kahan_sum(parts[start : start + terms[span]].tolist())
    return (share > 0) & (share >= tolerance)


def _kahan_sum(values: list[float]) -> float:
    total = excess = 0.0
    for value in values:
        term = value - excess
        previous, total = total, total + term
        excess = total - previous - term
    return total
