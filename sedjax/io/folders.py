"""What in a folder is the user's, and which of that are tables."""

import os
from collections.abc import Iterator
from pathlib import Path

from sedjax.errors import SedjaxError
from sedjax.io.atomic import PARTIAL
from sedjax.suffixes import LABEL_SUFFIXES

_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found")


def is_litter(name: str) -> bool:
    """Hidden files, Office's lock files, our unfinished work, and what drives keep."""
    return name.startswith((".", "~$")) or name.endswith(PARTIAL) or name in _SYSTEM_FOLDERS


def find_tables(folder: Path, *, nested: bool = True) -> Iterator[Path]:
    """The files that may hold labels or scores, in a fixed order."""
    if not folder.is_dir():
        raise SedjaxError(f"{folder}: is not a folder")
    for parent, folders, names in os.walk(folder, onerror=_refuse):
        folders[:] = sorted(name for name in folders if nested and not is_litter(name))
        for name in sorted(names):
            if name.lower().endswith(LABEL_SUFFIXES) and not is_litter(name):
                yield Path(parent, name)


def _refuse(error: OSError) -> None:
    raise SedjaxError(f"{error.filename}: cannot be read ({error.strerror})")
