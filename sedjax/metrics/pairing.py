"""Line an estimate up with its reference, and say what does not line up."""

import logging
from collections.abc import Collection, Iterable, Sequence
from itertools import islice
from typing import NamedTuple, TypeAlias

import numpy as np

from sedjax.errors import SedjaxError, UsageError
from sedjax.events import Event
from sedjax.metrics.arrays import (
    MAX_CLASSES,
    EventArrays,
    EventsByFile,
    Integers,
    flatten,
    labels_in,
)
from sedjax.metrics.names import match_names

logger = logging.getLogger(__name__)

Events: TypeAlias = EventsByFile | Sequence[Event]
"""Events by file name, or those of a single recording."""


class Pairing(NamedTuple):
    """A reference and an estimate that number their files and classes alike."""

    files: tuple[str, ...]
    labels: tuple[str, ...]
    reference: EventArrays
    estimate: EventArrays

    def cells(self) -> tuple[Integers, Integers, Integers]:
        """The file and class of each track in use, and the track of each event, reference first."""
        tracks = np.concatenate([self.reference.track, self.estimate.track])
        used, cell = np.unique(tracks, return_inverse=True)
        return used // MAX_CLASSES, used % MAX_CLASSES, cell


def pair_up(reference: Events, estimate: Events) -> Pairing:
    """The reference decides which files are scored."""
    if isinstance(reference, Sequence):
        reference = {_only_name(estimate): reference}
    if isinstance(estimate, Sequence):
        estimate = {_only_name(reference): estimate}
    if not reference:
        raise SedjaxError("the reference lists no file")
    matches = match_names(estimate, reference)
    report_strays(estimate, matches, reference)
    renamed = {file: estimate[name] for name, file in matches.items()}
    files = tuple(sorted(reference))  # so that the order of rows cannot change a bootstrap
    labels = tuple(sorted(labels_in(reference) | labels_in(renamed)))
    return Pairing(files, labels, *(flatten(side, files, labels) for side in (reference, renamed)))


def _only_name(events: Events) -> str:
    if isinstance(events, Sequence):
        return "the recording"
    if len(events) != 1:
        raise UsageError(
            f"a list of events is one recording, and the other side has {len(events)}; "
            "pass {file name: events}"
        )
    return next(iter(events))


def report_strays(names: Collection[str], matched: Collection[str], files: Collection[str]) -> None:
    """Warn of estimated files that have no reference, and refuse if that is all of them."""
    if names and not matched:
        raise SedjaxError(
            f"the reference and the estimate share no file: one has {examples(files)}, "
            f"the other {examples(names)}"
        )
    if not names:
        logger.warning("the estimate is empty, so every event is missed")
    if strays := [name for name in names if name not in matched]:
        logger.warning("left out, as the reference does not list them: %s", examples(strays))


def examples(names: Collection[str], shown: int = 3) -> str:
    """Such as `a, b, c and 7 more`."""
    first: Iterable[str] = islice(names, shown)
    return ", ".join(first) + (f" and {len(names) - shown} more" if len(names) > shown else "")
