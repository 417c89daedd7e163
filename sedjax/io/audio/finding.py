"""List the audio in files and folders, and give each file a name of its own."""

import logging
import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from sedjax.errors import SedjaxError
from sedjax.suffixes import AUDIO_SUFFIXES, is_litter

logger = logging.getLogger(__name__)

# Sound that a user would expect to be searched, and that a folder's reader passes over.
UNREADABLE_SUFFIXES = (
    *(".w4v", ".wac", ".zc", ".zca", ".sud", ".x3a", ".dtg", ".ud3"),  # of field recorders
    *(".raw", ".pcm", ".gsm", ".vox", ".ul", ".al"),  # without a header
    *(".dsf", ".dff", ".shn", ".tta", ".tak", ".ofr", ".mpc", ".ra", ".rm", ".dts", ".eac3"),
    *(".dss", ".ds2", ".msv", ".dvf", ".oma", ".aa", ".aax", ".m4p", ".qcp", ".awb", ".3ga"),
    *(".spx", ".snd", ".voc", ".sd2", ".nist", ".3g2", ".asf", ".mxf", ".vob"),
)
_ANABAT = re.compile(r"\.\d\d#$")  # its older zero-crossing files end in the second and a hash


class AudioFile(NamedTuple):
    """`name` is relative, has forward slashes and no `..`, and is unique in its list."""

    path: Path
    name: str


def find_audio(paths: Sequence[Path], *, warn: bool = True) -> list[AudioFile]:
    """The named files and the audio below the named folders, each once, sorted by name.

    What cannot be read is listed too, so that opening it fails and the rest is still done. A
    folder without audio is a warning, or a `SedjaxError` if nothing is found at all. Audio in
    other formats is counted in the same way.
    """
    found: dict[tuple[str, ...], tuple[Path, int]] = {}
    notes = []
    for named in map(Path, paths):
        # Unlike Path.is_dir, this is false for a path that we may not look at.
        is_folder = os.path.isdir(named)  # noqa: PTH112
        root = named if is_folder else named.parent
        real_root = Path(os.path.realpath(root))
        files, others = _walk(named, real_root) if is_folder else ([named], Counter())
        if others:
            notes.append(f"{named}: {_describe(others)}")
        elif not files:
            notes.append(f"{named}: holds no audio files")
        for path in files:
            below = tuple(part for part in path.parts[len(root.parts) :] if part != "..")
            found.setdefault(real_root.parts[1:] + below, (path, max(len(below), 1)))
    if notes and not found:
        raise SedjaxError("; ".join(notes))
    for message in notes if warn else ():
        logger.warning("%s", message)
    names = _unique_names({parts: depth for parts, (_, depth) in found.items()})
    files_found = [AudioFile(path, names[parts]) for parts, (path, _) in found.items()]
    return sorted(files_found, key=lambda file: file.name)


def _walk(root: Path, real_root: Path) -> tuple[list[Path], Counter[str]]:
    """The audio files, and how many there are of each format that we don't read."""
    audio: list[Path] = []
    others: Counter[str] = Counter()
    unreadable: list[OSError] = []
    visited: set[Path] = set()
    for folder, subfolders, files in os.walk(root, onerror=unreadable.append, followlinks=True):
        parent = Path(folder)
        subfolders[:] = [
            name
            for name in sorted(subfolders)
            if not is_litter(name) and _enter(parent / name, real_root, visited)
        ]
        for name in (name for name in files if not is_litter(name)):
            if name.lower().endswith(AUDIO_SUFFIXES):
                audio.append(parent / name)
            elif name.lower().endswith(UNREADABLE_SUFFIXES):
                others[Path(name).suffix.lower()] += 1
            elif _ANABAT.search(name):
                others["Anabat"] += 1
    return [*audio, *(Path(error.filename) for error in unreadable)], others


def _describe(formats: Counter[str]) -> str:
    counts = ", ".join(f"{count:,} {name}" for name, count in sorted(formats.items()))
    files = "1 audio file" if formats.total() == 1 else f"{formats.total():,} audio files"
    return f"skipped {files} that sedjax cannot read ({counts}); convert to WAV or FLAC first"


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
