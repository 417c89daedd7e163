"""Shares of an archive, for job arrays."""

import hashlib
import os
from dataclasses import dataclass

from sedjax.errors import UsageError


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
