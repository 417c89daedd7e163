"""Write among other people's files: whole or not at all, and only over what we wrote.

Label files cannot say who made them, so a hidden file in the folder lists a digest of each output.
One that has been corrected by hand no longer matches, and is the user's from then on.
"""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from sedjax.errors import SedjaxError
from sedjax.io.atomic import PARTIAL

LEDGER = ".sedjax-written"


class Ledger:
    """The outputs below `folder`.

    Processes that share the folder each need their own `tag`, as appending to one file is not
    safe on a network drive. Unless `shared`, files written under another tag are not ours.
    """

    def __init__(self, folder: Path, tag: str, shared: bool = True) -> None:
        if folder.exists() and not folder.is_dir():
            raise SedjaxError(f"{folder}: is a file, and a folder is to be written there")
        self._folder, self._real_folder = folder, folder.resolve()
        self._shared = shared
        self._file = folder / (LEDGER + tag)
        lists = folder.glob(self._file.name if not shared else f"{LEDGER}*")
        self._digests = {digest for path in lists for digest in path.read_bytes().split()}

    def check(self, path: Path) -> None:
        """Refuse `path` unless it is absent or ours."""
        if not path.resolve().is_relative_to(self._real_folder):
            raise SedjaxError(f"{path}: a link leads from here out of {self._folder}")
        if path.exists() and not (path.is_file() and self._is_ours(path)):
            raise SedjaxError(
                f"{path}: exists, and this command did not write it or it has been edited since; "
                "move it away or name another output"
            )

    def _is_ours(self, file: Path) -> bool:
        # An empty file that was named outright comes from `mktemp`; in a folder it is a track.
        placeholder = not self._shared and not file.stat().st_size
        return placeholder or self._digest(file, file) in self._digests

    def claim(self, path: Path) -> None:
        """Note a file that was checked, and then written whole by other means."""
        self._record(self._digest(path, path))

    def remove(self, path: Path) -> None:
        self.check(path)
        path.unlink(missing_ok=True)

    @contextmanager
    def writing(self, path: Path) -> Iterator[Path]:
        """Yield a path to write to; it becomes `path` if the block ends without an error."""
        # Hidden from readers of the folder, short for any name, and the same after a kill.
        draft = path.with_name(f".{hashlib.sha1(os.fsencode(path.name)).hexdigest()}{PARTIAL}")
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            self.check(path)
            self._record(self._digest(path, draft))
            draft.replace(path)
        except OSError as error:  # a full disk's error names no file
            raise OSError(error.errno, error.strerror, str(path)) from error
        finally:
            draft.unlink(missing_ok=True)

    @contextmanager
    def writing_text(self, path: Path) -> Iterator[TextIO]:
        with (
            self.writing(path) as draft,
            draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as stream,
        ):
            yield stream

    def _record(self, digest: bytes) -> None:
        if digest not in self._digests:
            with self._file.open("ab") as file:
                file.write(b"\n" + digest)  # a line cut short by a full disk spoils no other
            self._digests.add(digest)

    def _digest(self, path: Path, content: Path) -> bytes:
        named = hashlib.sha256(os.fsencode(path.relative_to(self._folder).as_posix()) + b"\0")
        with content.open("rb") as file:
            return hashlib.file_digest(file, lambda: named).hexdigest().encode()
