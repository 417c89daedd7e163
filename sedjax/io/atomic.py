"""Write files and folders whole or not at all. What they may replace is for `manifest` to say."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from sedjax.errors import SedjaxError
from sedjax.suffixes import PARTIAL

USUAL_NAME_BYTES = 255


def existing_part(path: Path) -> Path:
    """`path`, or the nearest of its parents that exists."""
    path = path.absolute()
    return next(part for part in (path, *path.parents) if os.path.lexists(part))


def longest_name(folder: Path) -> int:
    """The bytes that a name may have in `folder`, which need not exist yet."""
    with suppress(AttributeError, OSError):  # Windows has no pathconf
        if (limit := os.pathconf(existing_part(folder), "PC_NAME_MAX")) > 0:
            return min(limit, USUAL_NAME_BYTES)  # some drives claim more than they take
    return USUAL_NAME_BYTES


def fitted_name(stem: str, suffix: str, limit: int) -> str:
    """`stem + suffix` in at most `limit` bytes. A digest keeps shortened names apart."""
    if len(os.fsencode(stem + suffix)) <= limit:
        return stem + suffix
    ending = f"~{_short_digest(stem)}{suffix}"
    room = max(limit - len(os.fsencode(ending)), 0)
    return os.fsencode(stem)[:room].decode(errors="ignore") + ending


def _short_digest(name: str) -> str:
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:12]


def partial_path(path: Path) -> Path:
    """The folder for unfinished work towards `path`."""
    path = path.resolve()
    return path.with_name(fitted_name(path.name, PARTIAL, longest_name(path.parent)))


def check_writable(path: Path) -> None:
    """Refuse a `path` that nothing could be written to."""
    folder = existing_part(path.resolve().parent)
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise SedjaxError(f"{path}: cannot be written, as {folder} is not a writable folder")
    if max(len(os.fsencode(part)) for part in path.parts or [""]) > (limit := longest_name(folder)):
        raise SedjaxError(f"{path}: has a name of over {limit} bytes; choose a shorter one")


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a path to write to; it becomes `path` if the block ends without an error."""
    if path.is_dir():
        raise SedjaxError(f"{path}: is a folder, and a file is to be written there")
    target = path.resolve()
    # Hidden from readers of the folder, short for any name, and the same after a kill.
    draft = target.with_name(f".{_short_digest(target.name)}{PARTIAL}")
    draft.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield draft
        draft.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):  # a full disk names no file
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        with suppress(OSError):
            draft.unlink()


def open_text(draft: Path) -> TextIO:
    """For writing the same bytes on every system, whatever a file name in the text holds."""
    return draft.open("w", encoding="utf-8", errors="backslashreplace", newline="")


@contextmanager
def whole_folder(path: Path) -> Iterator[Path]:
    """Yield a folder to fill; it becomes `path` if the block ends without an error."""
    target, work = path.resolve(), partial_path(path)
    work.mkdir(parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(suffix=PARTIAL, dir=work))
    new, old = draft / "new", draft / "old"
    new.mkdir()
    try:
        yield new
        if target.exists():
            target.rename(old)
        new.rename(target)
        for killed in work.glob(f"*{PARTIAL}/new"):
            shutil.rmtree(killed.parent)
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
        shutil.rmtree(draft, ignore_errors=True)
        with suppress(OSError):  # it stays if it holds a checkpoint
            work.rmdir()
