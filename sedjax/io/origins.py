"""What an output was made from, and whether a later run has the same input.

Inputs are known by digests of their content. So they may be moved, two sites whose files share
their names stay apart, and no path reaches a model or a folder that people pass on.
"""

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sedjax.errors import SedjaxError
from sedjax.io.audio import Source, find_audio
from sedjax.io.tables import find_tables

DIGITS = 12  # a digest is only ever compared with the few million of one other run
WHOLLY_READ = 2**32  # bytes of a folder; reading more would keep a run from starting
SAMPLED_PARTS, SAMPLED_BYTES = 4, 4096


class Origin(NamedTuple):
    """A kind of output, and the `fingerprint` of each of its inputs, by the words for that input.

    Settings are no part of it: with other settings, the same input is done again.
    """

    kind: str
    inputs: Mapping[str, str]

    def missing_from(self, new: Origin) -> str | None:
        """The first of our inputs that `new` does not have."""
        for role, ours in self.inputs.items():
            if role not in new.inputs or not _is_within(ours, new.inputs[role]):
                return role
        return None


def fingerprint(digests: Iterable[str], name: str = "") -> str:
    """A set of files, as text. It may grow and stay the same input.

    One with a `name` is a data set, which people also prune and correct. Under that name it is
    the same while it keeps half of its files.
    """
    return f"{name}:{' '.join(sorted(set(digests)))}"


def _is_within(old: str, new: str) -> bool:
    (old_name, _, old_files), (new_name, _, new_files) = old.partition(":"), new.partition(":")
    files = set(old_files.split())
    lost = len(files.difference(new_files.split()))
    return lost <= (len(files) / 2 if old_name and old_name == new_name else 0)


def digest(value: Any) -> str:
    """Of a value whose `ascii` is the same in every run."""
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:DIGITS]


def file_digest(path: Path) -> str:
    """Empty for what cannot be read: whoever needs the content will name the cause."""
    with suppress(OSError):
        if path.is_file():  # reading a pipe would use it up
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()[:DIGITS]
    return ""


def _sampled_digest(path: Path) -> str:
    """Of a file's size and of a few of its parts."""
    with suppress(OSError):
        if path.is_file():
            size = path.stat().st_size
            total = hashlib.sha256(str(size).encode())
            with path.open("rb") as file:
                for part in range(SAMPLED_PARTS):
                    file.seek(size * part // SAMPLED_PARTS)
                    total.update(file.read(SAMPLED_BYTES))
            return total.hexdigest()[:DIGITS]
    return ""


def array_digest(arrays: Iterable[np.ndarray]) -> str:
    total = hashlib.sha256()
    for array in arrays:
        total.update(array.tobytes())
    return total.hexdigest()[:DIGITS]


def table_digests(labels: Path) -> list[str]:
    """Of a label file, or of those in a folder."""
    return [file_digest(file) for file in (find_tables(labels) if labels.is_dir() else [labels])]


def data_set(sounds: Any) -> str:
    """The fingerprint of a folder, or of files, sources or arrays in a list or by class."""
    name: Any = sorted(sounds) if isinstance(sounds, Mapping) else None
    if isinstance(sounds, str | os.PathLike):
        if not os.path.lexists(sounds):  # a slip, which should not be reported as other input
            raise SedjaxError(f"{os.fspath(sounds)}: no such file or folder")
        name = Path(sounds).resolve().name
    return fingerprint(_digests(sounds), digest(name))


def label_set(labels: str | os.PathLike[str]) -> str:
    """Labels are the same if they keep either half of this: their name or their content."""
    path = Path(labels)
    return fingerprint([digest(path.resolve().name), digest(table_digests(path))], "labels")


def data_sets(by_role: Mapping[str, Any]) -> dict[str, str]:
    """The fingerprints of those that are given."""
    return {role: data_set(sounds) for role, sounds in by_role.items() if sounds is not None}


def _digests(sounds: Any) -> Iterator[str]:
    if isinstance(sounds, np.ndarray | Source):
        yield array_digest(sounds.decode() if isinstance(sounds, Source) else [sounds])
    elif isinstance(sounds, str | os.PathLike):
        with suppress(SedjaxError):  # what the folder lacks is for its reader to say
            paths = [file.path for file in find_audio([Path(sounds)], warn=False)]
            is_large = sum(path.stat().st_size for path in paths if path.is_file()) > WHOLLY_READ
            yield from map(_sampled_digest if is_large else file_digest, paths)
    else:
        for each in sounds.values() if isinstance(sounds, Mapping) else sounds:
            yield from _digests(each)
