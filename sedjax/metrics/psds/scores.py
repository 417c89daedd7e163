"""PSDS from frame scores, exactly: over every threshold at which a detection changes.

As the threshold falls, runs of frames above it grow and join. Each run is born when its lowest
frame comes in and ends when a neighbour does, so there are no more runs than frames.
"""

import logging
from collections.abc import Mapping, Sequence
from copy import copy
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedjax.errors import SedjaxError
from sedjax.metrics.arrays import (
    MAX_CLASSES,
    EventArrays,
    EventsByFile,
    Flags,
    Floats,
    Integers,
    counted_time,
    keys,
    sums,
)
from sedjax.metrics.pairing import examples, match_names, report_strays
from sedjax.metrics.psds.curve import SCENARIO_1, Points, Psds, PsdsSettings, psds_from_points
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
    """The tables of many files, laid end to end. Slot `i` is the frame that starts at `times[i]`.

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

    def without(self, ignored: EventArrays) -> Timeline:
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


class Runs(NamedTuple):
    """Frames `start` up to `stop` are a detection at the steps from `birth` up to `death`.

    Step `k` is the threshold that lets in the `k + 1` highest distinct scores.
    """

    start: Integers
    stop: Integers
    birth: Integers
    death: Integers

    def take(self, selection: Integers | Flags) -> Runs:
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
    seconds = end - np.maximum(onset[run], events.onset[event])
    needed = _needed(events.length, settings.ground_truth_tolerance)
    return whole + _found_in_parts(runs.take(run), event, seconds, needed, steps)


def _found_in_parts(
    runs: Runs, event: Integers, part: Floats, needed: Floats, steps: int
) -> Floats:
    """Each run covers `part` seconds of its `event`. An event's sum starts and ends at zero."""
    step, event = np.concatenate([runs.birth, runs.death]), np.tile(event, 2)
    order = (event * steps + step).argsort()
    is_found = _suffices(np.concatenate([part, -part])[order].cumsum(), needed[event[order]])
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
