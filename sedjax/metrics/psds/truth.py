"""The reference as PSDS needs it: disjoint events, the files' lengths, and rates per hour."""

import logging
import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from sedjax.errors import SedjaxError
from sedjax.metrics.arrays import (
    MAX_CLASSES,
    EventArrays,
    EventsByFile,
    Flags,
    Floats,
    Integers,
    disjoint,
    flatten,
    ignored_spans,
    labels_in,
    mostly_ignored,
    numbering,
    without_ignored,
)
from sedjax.metrics.pairing import examples, file_numbers, match_names
from sedjax.metrics.psds.curve import Points, PsdsSettings

logger = logging.getLogger(__name__)

SECONDS_PER_HOUR = 3600
TIME_DECIMALS = 6  # sed_scores_eval also compares overlaps to the microsecond
_RESOLUTION = 10.0**-TIME_DECIMALS

type Durations = Mapping[str, float]


class Truth(NamedTuple):
    files: tuple[str, ...]
    durations: Floats  # [files]
    labels: tuple[str, ...]
    events: tuple[EventArrays, ...]  # of each class, disjoint and in order of file and time
    ignored: tuple[EventArrays, ...]  # of each class, likewise
    counted: tuple[EventArrays, ...]  # the events, on a clock that skips the ignored time

    def points(
        self,
        label: int,
        found: Floats,
        false_positives: Floats,
        cross_triggers: Floats,
        settings: PsdsSettings,
    ) -> Points:
        """Rates from one class's counts. `cross_triggers` are weighted by `cross_trigger_cost`."""
        seconds = max(self.durations.sum() - self.ignored[label].length.sum(), _RESOLUTION)
        per_second = false_positives / seconds + settings.alpha_ct * cross_triggers
        return Points(per_second * SECONDS_PER_HOUR, found / self.events[label].size)

    def cross_trigger_cost(self, label: int) -> float:
        """What one trigger on this class adds to another's mean rate over the other classes."""
        return 1 / (float(self.events[label].length.sum()) * max(len(self.labels) - 1, 1))

    def report_unknown(self, labels: Collection[str]) -> None:
        if unknown := sorted(set(labels).difference(self.labels)):
            logger.warning("left out, as the reference lacks these classes: %s", examples(unknown))


def prepare_truth(
    reference: EventsByFile, durations: Durations, ignored: EventsByFile | None
) -> Truth:
    """The durations decide which files are scored, as in the official tools."""
    seconds = _durations_by_reference_name(reference, durations)
    files, labels = tuple(sorted(seconds)), sorted(labels_in(reference))
    lengths = np.array([seconds[file] for file in files], np.float64)
    listed = flatten(reference, file_numbers(reference, numbering(files)), numbering(labels))
    late = listed.file[listed.onset > lengths[listed.file]]
    check_within_audio(late.size, listed.size, "reference events")
    if late.size:
        names = [files[file] for file in np.unique(late)]
        logger.warning("reference events start after the end of %s", examples(names))
    events = disjoint(listed)
    if events.size < listed.size:
        logger.warning(
            "the reference's %d events count as %d: PSDS joins those that overlap within a class "
            "and drops those without a length",
            listed.size,
            events.size,
        )
    spans = _ignored_audio(ignored or {}, files, lengths, labels)
    events = events.take(~mostly_ignored(events, spans))
    if not events.size:
        raise SedjaxError("the reference has no event with a length, so PSDS is undefined")
    used = np.unique(events.label)
    by_class = (_by_class(each, used) for each in (events, spans, without_ignored(events, spans)))
    return Truth(files, lengths, tuple(labels[label] for label in used), *by_class)


def check_within_audio(late: int, total: int, what: str) -> None:
    if 2 * late > total:
        raise SedjaxError(
            f"{late} of {total} {what} lie past the end of their recording; "
            "times must be seconds, not milliseconds or samples"
        )


def are_excused(length: Floats, counted: Floats, right: Floats, settings: PsdsSettings) -> Flags:
    """Which detections would be no false positives if their ignored time held their class.

    Of each one's `length`, `counted` seconds are not ignored, and `right` of those on its class.
    """
    hidden = (length - counted).round(TIME_DECIMALS)
    needed = (settings.detection_tolerance * length).round(TIME_DECIMALS)
    return (hidden > 0) & ((hidden + right).round(TIME_DECIMALS) >= needed)


def _ignored_audio(
    ignored: EventsByFile, files: tuple[str, ...], lengths: Floats, labels: list[str]
) -> EventArrays:
    numbers = file_numbers(ignored, numbering(files))
    concerned = np.unique(numbers[(numbers >= 0) & np.fromiter(map(bool, ignored.values()), bool)])
    tracks = np.add.outer(concerned * MAX_CLASSES, np.arange(len(labels)))
    spans = ignored_spans(ignored, numbers, numbering(labels), tracks.ravel())
    spans = spans._replace(offset=np.minimum(spans.offset, lengths[spans.file]))
    return disjoint(spans.take(spans.length > 0))


def _by_class(events: EventArrays, labels: Integers) -> tuple[EventArrays, ...]:
    """The events of each of the labels, which are numbered anew."""
    renumbered = events._replace(label=labels.searchsorted(events.label))
    return tuple(renumbered.take(events.label == label) for label in labels)


def _durations_by_reference_name(reference: EventsByFile, durations: Durations) -> dict[str, float]:
    for name, duration in durations.items():
        if not 0 <= duration < math.inf:
            raise SedjaxError(f"{name}: a duration of {duration} s is impossible")
    names = {theirs: ours for ours, theirs in match_names(reference, durations).items()}
    if missing := sorted(set(reference).difference(names.values())):
        raise SedjaxError(f"the durations lack these files of the reference: {examples(missing)}")
    if not any(durations.values()):
        raise SedjaxError("the durations add up to 0 s")
    if unlisted := [name for name in durations if name not in names]:
        logger.warning(
            "taken to hold no events, as they have a duration and no reference: %s",
            examples(unlisted),
        )
    return {names.get(name, name): duration for name, duration in durations.items()}
