"""A run's recordings: its share of an archive, for job arrays, and their digests."""

import hashlib
import os
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

from sedjax.errors import SedjaxError, UsageError
from sedjax.io.audio import AudioFile, open_audio
from sedjax.io.origins import file_digest


@dataclass(frozen=True)
class Shard:
    """Share `index` of `count`, counted from 1."""

    index: int = 1
    count: int = 1

    def __post_init__(self) -> None:
        if not 1 <= self.index <= self.count:
            raise UsageError(
                f"there is no shard {self.index}/{self.count}: shards count from 1/N to N/N"
            )

    def holds(self, name: str) -> bool:
        """The name alone decides, so jobs agree even if files arrive between their starts."""
        digest = hashlib.sha256(os.fsencode(name)).digest()
        return int.from_bytes(digest) % self.count == self.index - 1

    @property
    def tag(self) -> str:
        """What sets this shard's own files apart in a shared folder."""
        return f".{self.index}-of-{self.count}" if self.count > 1 else ""


EVERYTHING = Shard()


class Recordings:
    """By name. A digest reads the whole file, so it is taken only when needed, and once."""

    def __init__(self, files: Iterable[AudioFile]) -> None:
        self.files = {file.name: file for file in files}
        self.digests: dict[str, str] = {}

    def digest(self, name: str) -> str:
        if name not in self.digests:
            self.digests[name] = file_digest(self.files[name].path)
        return self.digests[name]

    def will_fail(self, name: str) -> bool:
        """Tells a spoilt recording, which replaces nothing, from another of the same name."""
        try:
            source = open_audio(self.files[name].path)
            deque(source.blocks(source.sample_rate), maxlen=0)
        except SedjaxError:
            return True
        return False
