"""A file as bytes at positions and as a row of chunks, and the plan for decoding it."""

import io
import re
import stat
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from sedjax.errors import SedjaxError
from sedjax.io.audio.arrays import BLOCK_SAMPLES

MAX_CHUNKS = 10_000  # a walk gives up after this many, and leaves the file to the decoder

UNKNOWN_SIZE = 2**62  # and above: a placeholder in a 64-bit field
UNFINISHED = "its length was never filled in, as when a recording is cut off"
MISCOUNTED = "its header has the wrong length, though the file is whole"


class TruncatedError(Exception):
    """The file ends before its container does."""


class Bytes:
    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self.size = stream.seek(0, io.SEEK_END)

    def read(self, start: int, count: int) -> bytes:
        self._stream.seek(min(start, self.size))
        return self._stream.read(count)

    def from_start(self) -> BinaryIO:
        self._stream.seek(0)
        return self._stream

    def tail(self, count: int) -> bytes:
        return self.read(max(self.size - count, 0), count)

    def unpack(self, layout: str, start: int) -> tuple:
        return struct.unpack(layout, self.read(start, struct.calcsize(layout)))

    def require(self, end: int) -> None:
        if end > self.size:
            raise TruncatedError(f"its header promises {end:,} bytes, and it has {self.size:,}")


class Chunk(NamedTuple):
    name: bytes
    start: int  # of its content
    size: int

    @property
    def end(self) -> int:
        return self.start + self.size


@dataclass(frozen=True)
class Layout:
    """How a kind of container arranges its chunks."""

    first: int
    header: str  # for struct: name, size
    audio: bytes
    alignment: int = 2
    counted_header: int = 0  # bytes of the header that the size includes
    all_in_one: bool = True  # whether the file is itself a chunk, and so states its size

    def walk(self, file: Bytes, position: int) -> Iterator[Chunk]:
        """Ends where there is no chunk's name. Raises `struct.error` at the end of the file."""
        for _ in range(MAX_CHUNKS):
            chunk = self._chunk(file, position)
            if not is_chunk_name(chunk.name):
                return
            yield chunk
            position = chunk.end + -chunk.size % self.alignment

    def audio_chunk(self, file: Bytes) -> Chunk | None:
        """None if the walk is lost."""
        return next((each for each in self.walk(file, self.first) if each.name == self.audio), None)

    def stated_size(self, file: Bytes) -> int:
        """Of the whole file; 0 if it doesn't say."""
        return self._chunk(file, 0).end if self.all_in_one else 0

    def _chunk(self, file: Bytes, position: int) -> Chunk:
        name, size = file.unpack(self.header, position)
        start = position + struct.calcsize(self.header)
        return Chunk(name, start, max(size - self.counted_header, 0))


def is_chunk_name(name: bytes) -> bool:
    return re.fullmatch(rb"[\w ]{4}", name) is not None


class Plan(NamedTuple):
    """What a file's headers tell of how to decode it."""

    libsndfile: bool = True  # false: it can't read this file, or would stop early
    start: int = 0  # of the audio, after any ID3 tag
    fault: str = ""  # why the length in the header is not to be believed
    ignore_length: bool = False  # FFmpeg's option, for a WAV file with such a fault
    frames: int | None = None  # the true length, where the header's is wrong and we know better
    stop: bool = False  # whether to stop there, as metadata or a broken frame follows
    pcm16: Chunk | None = None  # the samples of a 16-bit mono WAV file
    guano: bytes = b""  # the metadata of a bat recording


@contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    try:
        mode = path.stat().st_mode
        if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):  # opening a pipe could wait for ever
            raise SedjaxError(f"{path}: is a pipe or a device; save the audio to a file first")
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise SedjaxError(f"{path}: cannot be read ({error.strerror})") from error


def read_pcm16(path: Path, start: int, end: int) -> Iterator[np.ndarray]:
    """The 16-bit little-endian mono samples between two places in a file, as `[samples, 1]`."""
    with opened(path) as file:
        file.seek(start)
        for position in range(start, end, 2 * BLOCK_SAMPLES):
            data = file.read(min(2 * BLOCK_SAMPLES, end - position))
            yield np.frombuffer(data, "<i2", len(data) // 2)[:, None]
