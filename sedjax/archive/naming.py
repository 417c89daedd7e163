"""What the name of an output means, and what each recording's outputs are called."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from sedjax.metrics.names import without_extension
from sedjax.suffixes import AUDIO_SUFFIXES

LIST_STEM = "files"


def means_folder(out: str | os.PathLike[str]) -> bool:
    """A new name is a folder's if it ends in a slash or has no suffix, as `run-0.5` has none."""
    path = Path(out)
    if path.exists():
        return path.is_dir()
    is_file = path.suffix[1:].isalpha() or path.suffix.lower() in AUDIO_SUFFIXES
    return os.fspath(out).endswith(("/", os.sep)) or not is_file


def format_of(table: Path) -> str:
    endings = {".selections.txt": "raven", ".txt": "audacity", ".json": "json"}
    name = table.name.lower()
    return next((format for ending, format in endings.items() if name.endswith(ending)), "tsv")


def list_beside(table: Path) -> Path:
    return table.with_name(f"{table.name.removesuffix('.tsv')}.{LIST_STEM}.tsv")


def output_stems(names: Sequence[str]) -> dict[str, str]:
    """Each name without its extension, or with it where two outputs would share a name."""
    stems = {
        name: name if name.lower().startswith(f"{LIST_STEM}.") else without_extension(name)
        for name in names
    }
    while True:
        uses = Counter(stem.casefold() for stem in stems.values())
        clashing = [name for name in names if uses[stems[name].casefold()] > 1]
        if all(stems[name] == name for name in clashing):
            return stems
        stems |= {name: name for name in clashing}
