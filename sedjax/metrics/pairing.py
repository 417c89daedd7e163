"""Line an estimate up with its reference, which may name the same recordings differently."""

import logging
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice, repeat
from typing import NamedTuple

import numpy as np

from sedjax.errors import SedjaxError, UsageError
from sedjax.events import Event
from sedjax.metrics.arrays import (
    MAX_CLASSES,
    EventArrays,
    EventsByFile,
    Integers,
    flatten,
    ignored_spans,
    labels_in,
    numbering,
)
from sedjax.suffixes import without_extension

logger = logging.getLogger(__name__)

type Events = EventsByFile | Sequence[Event]
"""Events by file name, or those of a single recording."""


type _Paths = dict[str, tuple[str, ...]]  # each name's parts, the base name first


class Pairing(NamedTuple):
    """A reference and an estimate that number their files and classes alike."""

    files: tuple[str, ...]
    labels: tuple[str, ...]
    reference: EventArrays
    estimate: EventArrays
    ignored: EventArrays  # only in tracks that hold an event

    def cells(self) -> tuple[Integers, Integers, Integers]:
        """The file and class of each track in use, and the track of each event and ignored span."""
        tracks = np.concatenate([self.reference.track, self.estimate.track, self.ignored.track])
        used, cell = np.unique(tracks, return_inverse=True)
        return used // MAX_CLASSES, used % MAX_CLASSES, cell


def pair_up(reference: Events, estimate: Events, ignored: Events | None = None) -> Pairing:
    """The reference decides which files are scored."""
    if isinstance(reference, Sequence):
        reference = {_only_name(estimate): reference}
    if isinstance(estimate, Sequence):
        estimate = {_only_name(reference): estimate}
    if ignored and isinstance(ignored, Sequence):
        ignored = {_only_name(reference): ignored}
    if not reference:
        raise SedjaxError("the reference lists no file")
    matches = match_names(estimate, reference)
    strays = [name for name in estimate if name not in matches]
    report_strays(strays, reference, any_matched=bool(matches))
    renamed = {file: estimate[name] for name, file in matches.items()}
    files = numbering(sorted(reference))  # so that the order of rows cannot change a bootstrap
    labels = numbering(sorted(labels_in(reference) | labels_in(renamed)))
    sides = [flatten(side, file_numbers(side, files), labels) for side in (reference, renamed)]
    spans = sides[0].take(np.arange(0))
    if isinstance(ignored, Mapping) and any(ignored.values()):
        tracks = np.union1d(sides[0].track, sides[1].track)
        spans = ignored_spans(ignored, file_numbers(ignored, files), labels, tracks)
    return Pairing(tuple(files), tuple(labels), sides[0], sides[1], spans)


def file_numbers(names: Collection[str], files: Mapping[str, int]) -> Integers:
    """For each name, the number of the file that it means, or -1."""
    numbers = np.fromiter(map(files.get, names, repeat(-1)), np.int64, len(names))
    if (numbers >= 0).all():
        return numbers
    matched = {name: files[file] for name, file in match_names(names, files).items()}
    return np.fromiter(map(matched.get, names, repeat(-1)), np.int64, len(names))


def _only_name(events: Events) -> str:
    if isinstance(events, Sequence):
        return "the recording"
    if len(events) != 1:
        raise UsageError(
            f"a list of events is one recording, and the other side has {len(events)}; "
            "pass {file name: events}"
        )
    return next(iter(events))


def report_strays(strays: Collection[str], files: Collection[str], *, any_matched: bool) -> None:
    """Warn of estimated files that have no reference, and refuse if that is all of them."""
    if strays and not any_matched:
        raise SedjaxError(
            f"the reference and the estimate share no file: one has {examples(files)}, "
            f"the other {examples(strays)}"
        )
    if strays:
        logger.warning("left out, as the reference does not list them: %s", examples(strays))
    elif not any_matched:
        logger.warning("the estimate is empty, so every event is missed")


def examples(names: Collection[str], shown: int = 3) -> str:
    """Such as `a, b, c and 7 more`."""
    first: Iterable[str] = islice(names, shown)
    return ", ".join(first) + (f" and {len(names) - shown} more" if len(names) > shown else "")


_SPELLINGS: tuple[Callable[[str], str], ...] = (
    str,
    without_extension,
    lambda base: without_extension(base).casefold(),
)


def match_names(names: Iterable[str], candidates: Iterable[str]) -> dict[str, str]:
    """Map each name to the candidate for the same recording, one to one.

    Equal names pair first, then those that share the longest end of their paths, and among these
    the same base name comes before another extension or letter case. `site1/a.wav` never pairs
    with `site2/a.wav` if both lists know one of the two folders. Names without a match are left
    out, and a tie raises `SedjaxError`.
    """
    ours, theirs = dict.fromkeys(names), dict.fromkeys(candidates)
    matches = {name: name for name in ours if name in theirs}
    if len(matches) < min(len(ours), len(theirs)):
        matches |= _match_by_path(_split(ours), _split(theirs), taken=matches)
    return {name: matches[name] for name in ours if name in matches}


def _split(names: Iterable[str]) -> _Paths:
    paths = {}
    for name in names:
        # macOS decomposes accents, pasting brings no-break spaces, Windows writes backslashes.
        parts = unicodedata.normalize("NFKC", name).replace("\\", "/").split("/")
        paths[name] = tuple(part for part in reversed(parts) if part not in ("", "."))
    return paths


def _match_by_path(ours: _Paths, theirs: _Paths, taken: Iterable[str]) -> dict[str, str]:
    our_folders, their_folders = _folders(ours), _folders(theirs)
    for name in taken:
        del ours[name], theirs[name]
    matches = {}
    deepest = min(max(map(len, ours.values())), max(map(len, theirs.values())))
    for depth in range(deepest, 0, -1):
        for spelling in _SPELLINGS:
            for left, right in _groups(ours, theirs, depth, spelling):
                names = _eligible(left, right, their_folders, our_folders)
                candidates = _eligible(right, left, our_folders, their_folders)
                if names and candidates:
                    _refuse_ties(names, candidates)
                    matches[names[0]] = candidates[0]
                    del ours[names[0]], theirs[candidates[0]]
    return matches


def _folders(paths: _Paths) -> set[str]:
    return {folder for parts in paths.values() for folder in parts[1:]}


def _groups(
    ours: _Paths, theirs: _Paths, depth: int, spelling: Callable[[str], str]
) -> Iterator[tuple[_Paths, _Paths]]:
    """Names of both lists that agree in their last `depth` parts, each with its other parts."""
    groups: dict[tuple[str, ...], tuple[_Paths, _Paths]] = defaultdict(lambda: ({}, {}))
    for side, paths in enumerate((ours, theirs)):
        for name, parts in paths.items():
            if len(parts) >= depth:
                groups[spelling(parts[0]), *parts[1:depth]][side][name] = parts[depth:]
    return (group for group in groups.values() if all(group))


def _eligible(
    group: _Paths, rivals: _Paths, rival_folders: set[str], own_folders: set[str]
) -> list[str]:
    """Names that could mean a rival: one path ends here, or their folders seem to be renamed."""
    if not all(rivals.values()):
        return list(group)
    renamed = any(rest[0] not in own_folders for rest in rivals.values())
    return [
        name
        for name, rest in group.items()
        if not rest or (renamed and rest[0] not in rival_folders)
    ]


def _refuse_ties(names: list[str], candidates: list[str]) -> None:
    for one, several in ((names, candidates), (candidates, names)):
        if len(several) > 1:
            raise SedjaxError(
                f"{one[0]}: could be {several[0]} or {several[1]}; "
                "give enough of each file's path to tell them apart"
            )
