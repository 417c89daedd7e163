"""Write files and folders whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from sedjax.errors import SedjaxError

PARTIAL = ".partial"
DESKTOP_LITTER = (".DS_Store", "Thumbs.db", "desktop.ini")


def partial_path(path: Path) -> Path:
    """Where unfinished work towards `path` lives."""
    path = path.resolve()
    return path.with_name(path.name + PARTIAL)


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a path to write to; it becomes `path` if the block ends without an error."""
    if path.is_dir():
        raise SedjaxError(f"{path}: is a folder, and a file is to be written there")
    draft = partial_path(path)
    draft.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield draft
        draft.replace(path.resolve())
    finally:
        draft.unlink(missing_ok=True)


def check_replaceable(path: Path, contents: Sequence[str]) -> None:
    """Refuse `path` unless it is absent, empty, or holds the glob patterns `contents` alone."""
    if path.resolve() == Path.cwd() or os.path.ismount(path.resolve()):
        raise SedjaxError(f"{path}: cannot be replaced as a whole; name a new folder inside it")
    parent = next(folder for folder in path.resolve().parents if folder.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise SedjaxError(f"{path}: cannot be written, as {parent} is not a writable folder")
    _check_holds_only(partial_path(path), [*contents, f"*{PARTIAL}"])
    if _check_holds_only(path, contents) and not all(any(path.glob(name)) for name in contents):
        raise SedjaxError(f"{path}: is not a folder that this command wrote; name another")


def _check_holds_only(folder: Path, patterns: Sequence[str]) -> list[Path]:
    if not folder.exists():
        return []
    if not folder.is_dir():
        raise SedjaxError(f"{folder}: is a file, and a folder is to be written there")
    entries = sorted(entry for entry in folder.iterdir() if entry.name not in DESKTOP_LITTER)
    for entry in entries:
        if not any(entry.match(pattern) for pattern in patterns):
            raise SedjaxError(
                f"{folder}: holds {entry.name}, which this command did not write; "
                "name another folder"
            )
    return entries


@contextmanager
def whole_folder(path: Path, contents: Sequence[str]) -> Iterator[Path]:
    """Yield a folder to fill; it becomes `path` if the block ends without an error.

    `contents` are glob patterns for all that the block writes: see `check_replaceable`.
    """
    check_replaceable(path, contents)
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    work = partial_path(path)
    work.mkdir(exist_ok=True)
    draft = Path(tempfile.mkdtemp(suffix=PARTIAL, dir=work))
    new, old = draft / "new", draft / "old"
    new.mkdir()
    try:
        yield new
        check_replaceable(path, contents)
        if target.exists():
            target.rename(old)
        new.rename(target)
    except BaseException:
        if old.exists() and not target.exists():
            old.rename(target)
        shutil.rmtree(draft)
        if not any(work.iterdir()):  # it stays if it holds a checkpoint
            work.rmdir()
        raise
    shutil.rmtree(work)
