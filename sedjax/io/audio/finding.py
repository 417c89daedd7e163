"""List the audio in files and folders, and give each file a name of its own."""

import logging
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from sedjax.errors import SedjaxError
from sedjax.io.folders import is_litter
from sedjax.suffixes import AUDIO_SUFFIXES

logger = logging.getLogger(__name__)


class AudioFile(NamedTuple):
    """`name` is relative, has forward slashes and no `..`, and is unique in its list."""

    path: Path
    name: str


def find_audio(paths: Sequence[Path]) -> list[AudioFile]:
    """The named files and the audio below the named folders, each once, sorted by name.

    What cannot be read is listed too, so that opening it fails and the rest is still done. A
    folder without audio is a warning, or a `SedjaxError` if nothing is found at all.
    """
    found: dict[tuple[str, ...], tuple[Path, int]] = {}
    barren = []
    for named in map(Path, paths):
        # Unlike Path.is_dir, this is false for a path that we may not look at.
        is_folder = os.path.isdir(named)  # noqa: PTH112
        root = named if is_folder else named.parent
        real_root = Path(os.path.realpath(root))
        files = list(_walk(named, real_root)) if is_folder else [named]
        if not files:
            barren.append(f"{named}: holds no audio files")
        for path in files:
            below = tuple(part for part in path.parts[len(root.parts) :] if part != "..")
            found.setdefault(real_root.parts[1:] + below, (path, max(len(below), 1)))
    if barren and not found:
        raise SedjaxError("; ".join(barren))
    for message in barren:
        logger.warning("%s", message)
    names = _unique_names({parts: depth for parts, (_, depth) in found.items()})
    files_found = [AudioFile(path, names[parts]) for parts, (path, _) in found.items()]
    return sorted(files_found, key=lambda file: file.name)


def _walk(root: Path, real_root: Path) -> Iterator[Path]:
    unreadable: list[OSError] = []
    visited: set[Path] = set()
    for folder, subfolders, files in os.walk(root, onerror=unreadable.append, followlinks=True):
        parent = Path(folder)
        subfolders[:] = [
            name
            for name in sorted(subfolders)
            if not is_litter(name) and _enter(parent / name, real_root, visited)
        ]
        for name in files:
            if name.lower().endswith(AUDIO_SUFFIXES) and not is_litter(name):
                yield parent / name
    yield from (Path(error.filename) for error in unreadable)


def _enter(folder: Path, real_root: Path, visited: set[Path]) -> bool:
    """Enter each folder once, by its own name if it has one below the root, and never go up."""
    real = folder.resolve()
    leads_back = real.is_relative_to(real_root) or real_root.is_relative_to(real)
    if real in visited or (leads_back and os.path.islink(folder)):  # noqa: PTH114
        return False
    visited.add(real)
    return True


def _unique_names(depths: dict[tuple[str, ...], int]) -> dict[tuple[str, ...], str]:
    """Name each path by its last `depth` parts, and by more of them while names clash."""
    while True:
        names = {parts: "/".join(parts[-depth:]) for parts, depth in depths.items()}
        uses = Counter(names.values())
        if len(uses) == len(names):
            return names
        depths = {parts: depth + (uses[names[parts]] > 1) for parts, depth in depths.items()}
