"""The rule for every output: redo our own unedited output of the same input; lose nothing else.

Most files cannot say who made them or from what, so a hidden manifest says it for them.
"""

import json
import os
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from sedjax.errors import SedjaxError
from sedjax.io.atomic import (
    check_writable,
    existing_part,
    fitted_name,
    longest_name,
    whole_file,
    whole_folder,
)
from sedjax.io.origins import Origin, file_digest

MANIFEST = ".sedjax-written"
DESKTOP_LITTER = (".DS_Store", "Thumbs.db", "desktop.ini", "._")
LONGEST_TAG = len(".999999999-of-999999999")


class Written(NamedTuple):
    """What is known of a file that we wrote. `notes` are for the command that wrote it."""

    origin: Origin
    edited: bool = False
    notes: Any = None


def check_redo(path: Path, found: Written | None, origin: Origin) -> None:
    """The rule itself: refuse to replace `path`, which exists, by an output of `origin`."""
    if found is None or found.origin.kind != origin.kind:
        cause = "exists, and this command did not write it or has no record of that"
    elif found.edited:
        cause = "has been edited since it was written"
    elif role := found.origin.missing_from(origin):
        cause = f"was made with {role} that this run does not have"
    else:
        return
    raise SedjaxError(f"{path}: {cause}; name another output, or move or delete this one")


class Manifest:
    """The outputs below `folder`, as lines of JSON in `file`.

    Processes that share the folder each append to a file with their own `tag`, as appending to one
    is not safe on a network drive. A manifest with no `tag` at all has one writer.
    """

    def __init__(self, folder: Path, file: Path, tag: str | None) -> None:
        self.folder, self.real_folder = folder, folder.resolve()
        self.file, self._lock = file.with_name(file.name + (tag or "")), threading.Lock()
        self._versions: dict[str, dict[str, Written]] = {}  # by name, then by content
        for part in filter(Path.is_file, [file] if tag is None else _with_any_tag(file)):
            for line in part.read_bytes().splitlines():
                with suppress(ValueError, TypeError, KeyError, AttributeError):  # cut short
                    self._learn(json.loads(line))

    @classmethod
    def inside(cls, folder: Path, tag: str = "") -> Manifest:
        _check_is_folder(folder)
        return cls(folder, folder / MANIFEST, tag)

    @classmethod
    def beside(cls, folder: Path, tag: str = "") -> Manifest:
        """For a folder whose readers take nothing in it but results."""
        _check_is_folder(folder)
        file = _file_beside(folder)
        if not os.access(existing_part(file.parent), os.W_OK):
            raise SedjaxError(
                f"{folder}: needs a hidden file beside it, and {file.parent} is not writable; "
                "name a new folder inside it"
            )
        return cls(folder, file, tag)

    def _learn(self, entry: Mapping[str, Any]) -> None:
        written = Written(Origin(entry["kind"], dict(entry["inputs"])), notes=entry["notes"])
        for name, content in entry["files"].items():
            self._versions.setdefault(name, {})[content] = written

    def _name(self, path: Path) -> str:
        return path.relative_to(self.folder).as_posix()

    def find(self, path: Path) -> Written | None:
        """What is known of the file that is at `path` now."""
        versions = self._versions.get(self._name(path))
        if not versions or not os.path.isfile(path):  # noqa: PTH113
            return None
        return versions.get(file_digest(path)) or [*versions.values()][-1]._replace(edited=True)

    def record(self, contents: Mapping[Path, Path], origin: Origin, notes: Any = None) -> bytes:
        """Note that each path has, or is about to get, the content of the file given for it."""
        files = {self._name(path): file_digest(file) for path, file in contents.items()}
        entry = {"files": files, **origin._asdict(), "notes": notes}
        line = b"\n" + json.dumps(entry).encode()  # one cut short by a full disk spoils no other
        known = (self._versions.get(name, {}).get(content) for name, content in files.items())
        if any(each != Written(origin, notes=notes) for each in known):
            with self._lock, self.file.open("ab") as file:
                file.write(line)
                self._learn(entry)
        return line


class OutputFile:
    """A file that is written whole and under the rule.

    One that the user named has a manifest of its own, as its neighbours may be many. One that we
    named is noted in the manifest that its folder has, `shared`.
    """

    def __init__(self, path: Path, shared: Manifest | None = None) -> None:
        if shared and not path.resolve().is_relative_to(shared.real_folder):
            raise SedjaxError(f"{path}: a link leads from here out of {shared.folder}")
        check_writable(path)
        self.path, self._is_alone = path if shared else path.resolve(), shared is None
        self._manifest = shared or Manifest(self.path.parent, _file_beside(path), tag=None)

    def exists(self) -> bool:
        return os.path.exists(self.path)  # noqa: PTH110 (Path.exists refuses a very long path)

    def notes(self, kind: str) -> dict[str, Any]:
        """Those of the file that is there now, if it is of this kind."""
        found = self._manifest.find(self.path)
        return found.notes if found and found.origin.kind == kind else {}

    def check(self, origin: Origin) -> None:
        """Refuse unless the path is free or its file may be redone."""
        if self.exists():
            found = self._manifest.find(self.path)
            # An empty file comes from `mktemp`, unless it is our Audacity track without events.
            is_empty = self._is_alone and self.path.is_file() and not self.path.stat().st_size
            if not is_empty or (found and not found.edited):
                check_redo(self.path, found, origin)

    @contextmanager
    def writing(self, origin: Origin, notes: Any = None) -> Iterator[Path]:
        """Yield a path to write to; it becomes the file if the block ends without an error."""
        with whole_file(self.path) as draft:
            yield draft
            self.check(origin)
            entry = self._manifest.record({self.path: draft}, origin, notes)
        if self._is_alone:  # earlier versions would only make it grow
            with whole_file(self._manifest.file) as draft:
                draft.write_bytes(entry)

    def claim(self, origin: Origin) -> None:
        """Note a file that was checked, and then written whole by other means."""
        self._manifest.record({self.path: self.path}, origin)


def _with_any_tag(file: Path) -> list[Path]:
    """Oldest first, as the latest word on an output counts."""
    names = os.listdir(file.parent) if file.parent.is_dir() else []  # noqa: PTH208
    ours = re.compile(re.escape(file.name) + r"(\.\d+-of-\d+)?").fullmatch
    return sorted((file.with_name(name) for name in filter(ours, names)), key=os.path.getmtime)


def _file_beside(path: Path) -> Path:
    path = path.resolve()
    room = longest_name(path.parent) - LONGEST_TAG
    return path.parent / fitted_name(f"{MANIFEST}-{path.name}", "", room)


def _check_is_folder(path: Path) -> None:
    check_writable(path / MANIFEST if os.path.isdir(path) else path)  # noqa: PTH112
    if path.exists() and not path.is_dir():
        raise SedjaxError(f"{path}: is a file, and a folder is to be written there")


def check_folder(
    path: Path, origin: Origin, find: Callable[[Path], Written | None] | None = None
) -> None:
    """Refuse to replace the folder `path` as a whole unless all in it may be redone.

    `find` stands in for the manifest where the files describe themselves.
    """
    check_writable(path)
    _check_is_folder(path)
    if path.resolve() == Path.cwd() or os.path.ismount(path.resolve()):
        raise SedjaxError(f"{path}: cannot be replaced as a whole; name a new folder inside it")
    find, checked = find or Manifest.inside(path).find, []
    for file in _files_below(path):
        if (found := find(file)) not in checked:  # the inputs may be many, so compare them once
            check_redo(file if not found or found.edited else path, found, origin)
            checked.append(found)


def _files_below(folder: Path) -> Iterator[Path]:
    for entry in sorted(folder.iterdir()) if folder.exists() else []:
        if entry.is_dir() and not entry.is_symlink():
            yield from _files_below(entry)
        elif not entry.name.startswith((MANIFEST, *DESKTOP_LITTER)):
            yield entry


@contextmanager
def output_folder(path: Path, origin: Origin) -> Iterator[Path]:
    """Yield a folder to fill; it becomes `path` if the block ends without an error."""
    check_folder(path, origin)
    with whole_folder(path) as folder:
        yield folder
        Manifest.inside(folder).record({file: file for file in _files_below(folder)}, origin)
        check_folder(path, origin)
