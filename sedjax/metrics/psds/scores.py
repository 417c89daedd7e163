"""PSDS from frame scores, exactly: over every threshold at which a detection changes.

As the threshold falls, runs of frames above it grow and join. Each run is born when its lowest
frame comes in and ends when a neighbour does, so there are no more runs than frames.
"""

import logging
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sedjax.errors import SedjaxError
from sedjax.metrics.arrays import EventArrays, EventsByFile, Flags, Floats, Integers, sums
from sedjax.metrics.pairing import examples, match_names, report_strays
from sedjax.metrics.psds.curve import SCENARIO_1, Points, Psds, PsdsSettings, psds_from_points
from sedjax.metrics.psds.timeline import Coverage, ScoreTable, Timeline
from sedjax.metrics.psds.truth import (
    TIME_DECIMALS,
    Durations,
    Truth,
    are_excused,
    check_within_audio,
    prepare_truth,
)

logger = logging.getLogger(__name__)

_MOST_PADDING = 100  # a short clip's table may be padded, but not to this many times its length


class Runs(NamedTuple):
    """Frames `start` up to `stop` are a detection at the steps from `birth` up to `death`.

    Step `k` is the threshold that lets in the `k + 1` highest distinct scores.
    """

    start: Integers
    stop: Integers
    birth: Integers
    death: Integers

    def take(self, selection: Integers | Flags) -> "Runs":
        return Runs(*(column[selection] for column in self))

    def total(self, weights: Floats | Integers, steps: int) -> Floats:
        """At each step, the sum of the weights of the runs that exist then."""
        return (sums(self.birth, weights, steps) - sums(self.death, weights, steps)).cumsum()


def psds_from_scores(
    reference: EventsByFile,
    tables: Mapping[str, ScoreTable],
    durations: Durations,
    settings: PsdsSettings = SCENARIO_1,
    *,
    ignored: EventsByFile | None = None,
) -> Psds:
    """A detection is a run of frames above a threshold; smooth the scores first if you wish.

    `durations` gives the seconds of every file that is scored, and each needs a table.
    `ignored` is as for `score`.
    """
    truth = prepare_truth(reference, durations, ignored)
    timeline = Timeline(_tables_in_order(tables, truth))
    late = timeline.ends > _MOST_PADDING * truth.durations
    check_within_audio(int(late.sum()), late.size, "score tables")
    truth.report_unknown(timeline.labels)
    if unscored := [label for label in truth.labels if label not in timeline.labels]:
        logger.warning("never found, as the score tables lack them: %s", examples(unscored))
    covered = [
        timeline.coverage(events).seconds for events in (truth.events if settings.alpha_ct else ())
    ]
    points = {
        label: _class_points(number, timeline, truth, covered, settings)
        for number, label in enumerate(truth.labels)
    }
    return psds_from_points(points, settings)


def _tables_in_order(tables: Mapping[str, ScoreTable], truth: Truth) -> dict[str, ScoreTable]:
    matches = match_names(tables, truth.files)
    strays = [name for name in tables if name not in matches]
    report_strays(strays, truth.files, any_matched=bool(matches))
    names = {file: name for name, file in matches.items()}
    if missing := [file for file in truth.files if file not in names]:
        raise SedjaxError(f"there is no score table for {examples(missing)}")
    return {names[file]: tables[names[file]] for file in truth.files}


def _class_points(
    label: int, timeline: Timeline, truth: Truth, covered: Sequence[Floats], settings: PsdsSettings
) -> Points:
    runs, steps = find_runs(timeline.scores(truth.labels[label]))
    events, ignored = truth.counted[label], truth.ignored[label]
    counted = timeline.without(ignored)
    coverage = counted.coverage(events)
    length, right = _gain(counted.times, runs), _gain(coverage.seconds, runs)
    relevant = _suffices(right, _needed(length, settings.detection_tolerance))
    is_false = ~relevant
    if ignored.size:
        is_false &= ~are_excused(_gain(timeline.times, runs), length, right, settings)
    false = runs.take(is_false)

    cost = np.zeros(false.start.size)
    needed = _needed(_gain(timeline.times, false), settings.cross_trigger_tolerance)
    for other, seconds in enumerate(covered):
        if other != label:
            cost += _suffices(_gain(seconds, false), needed) * truth.cross_trigger_cost(other)

    found = _found(runs.take(relevant), steps, counted.times, coverage, events, settings)
    crossed = np.maximum(false.total(cost, steps), 0)  # adding and removing leaves rounding errors
    return truth.points(label, found, false.total(np.ones(cost.size), steps), crossed, settings)


class _Parts(NamedTuple):
    """Runs that cover only part of an event."""

    runs: Runs
    event: Integers
    seconds: Floats


def _found(
    runs: Runs,
    steps: int,
    times: Floats,
    coverage: Coverage,
    events: EventArrays,
    settings: PsdsSettings,
) -> Floats:
    """How many events the relevant `runs` find at each step.

    A long run can span thousands of events. Those wholly inside it are found, and only need
    counting; just the first and the last can depend on other runs too.
    """
    onset, offset = times[runs.start], times[runs.stop]
    first, last = coverage.ended[runs.start], coverage.begun[runs.stop] - 1
    cut_first = (events.onset[first] < onset) | (events.offset[first] > offset)
    cut_last = (last > first) & (events.offset[last] > offset)
    whole = runs.total(last - first + 1 - cut_first - cut_last, steps)

    run = np.concatenate([np.flatnonzero(cut_first), np.flatnonzero(cut_last)])
    event = np.concatenate([first[cut_first], last[cut_last]])
    end = np.minimum(offset[run], events.offset[event])
    parts = _Parts(runs.take(run), event, end - np.maximum(onset[run], events.onset[event]))
    needed = _needed(events.length, settings.ground_truth_tolerance)
    return whole + _found_in_parts(parts, needed, steps)


def _found_in_parts(parts: _Parts, needed: Floats, steps: int) -> Floats:
    """Follow each event's covered seconds through the steps; they start and end at zero."""
    step = np.concatenate([parts.runs.birth, parts.runs.death])
    event = np.tile(parts.event, 2)
    order = (event * steps + step).argsort()
    seconds = np.concatenate([parts.seconds, -parts.seconds])[order].cumsum()
    is_found = _suffices(seconds, needed[event[order]])
    return sums(step[order], np.diff(is_found.astype(np.int64), prepend=0), steps).cumsum()


def _gain(clock: Floats, runs: Runs) -> Floats:
    return clock[runs.stop] - clock[runs.start]


def _needed(length: Floats, tolerance: float) -> Floats:
    return np.maximum(tolerance * length, 10.0**-TIME_DECIMALS).round(TIME_DECIMALS)


def _suffices(seconds: Floats, needed: Floats) -> Flags:
    return seconds.round(TIME_DECIMALS) >= needed


def find_runs(scores: Floats) -> tuple[Runs, int]:
    """The runs and the number of steps. `-inf` starts and ends the row, and is in no run."""
    distinct, step = np.unique(-scores, return_inverse=True)
    # Of equal frames in one run the first speaks for it: skip those that follow their equal.
    frames = np.flatnonzero((step[1:] != step[:-1]) & (step[1:] < distinct.size - 1)) + 1
    last = step.size - 1
    before = last - _next_above(step[::-1], last - frames + 1, step[frames] - 1)
    is_first = step[before] > step[frames]
    frames, before = frames[is_first], before[is_first]
    after = _next_above(step, frames + 1, step[frames])
    death = np.minimum(step[before], step[after])
    return Runs(before + 1, after, step[frames], death), distinct.size


def _next_above(values: Integers, start: Integers, limit: Integers) -> Integers:
    """The first position from each `start` whose value exceeds its `limit`; the last one does.

    What is not found at once is looked up among the maxima of pairs, so a distance of d takes
    log(d) rounds.
    """
    position = start.copy()
    pending = np.flatnonzero(values[start] <= limit)
    if pending.size:
        if values.size % 2:
            values = np.append(values, values[-1])
        maxima, limit = np.maximum(values[::2], values[1::2]), limit[pending]
        left = 2 * _next_above(maxima, (start[pending] + 1) >> 1, limit)
        position[pending] = left + (values[left] <= limit)
    return position
