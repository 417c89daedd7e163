"""Pair up two lists of recordings that may name the same file differently."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

from sedjax.errors import SedjaxError
from sedjax.suffixes import AUDIO_SUFFIXES, LABEL_SUFFIXES

# A fixed list, because names hold other dots too: `clip_60.000_70.000`, `take.left`.
_EXTENSIONS = frozenset(suffix[1:] for suffix in (*AUDIO_SUFFIXES, *LABEL_SUFFIXES, ".raw"))

_Paths: TypeAlias = dict[str, tuple[str, ...]]  # each name's parts, the base name first


def without_extension(name: str) -> str:
    """`name` less the extension of an audio, video or label file, if it has one."""
    stem, _, extension = name.rpartition(".")
    return stem if stem and extension.lower() in _EXTENSIONS else name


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
