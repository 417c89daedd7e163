"""Compare what a container promises with what the file holds, and choose its decoder.

libsndfile and FFmpeg both read most cut-off files short without an error. libsndfile notes some in
its log, but the log ends after 2 kB, which a recorder's metadata can fill.
"""

import io
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

MAX_CHUNKS = 10_000  # a walk gives up after this many, and leaves the file to the decoder
MAX_OGG_PAGE = 65_307
UNKNOWN_SIZE = 2**62  # and above: a placeholder in a 64-bit field


class TruncatedError(Exception):
    """The file ends before its container does."""


class Plan(NamedTuple):
    """How to decode a file."""

    libsndfile: bool = True  # false: it can't read this file, or would stop early
    start: int = 0  # of the audio, after any ID3 tag
    unfinished: bool = False  # the writer never recorded where the audio ends


@dataclass(frozen=True)
class _Chunks:
    """The layout of a container made of named, sized chunks."""

    first: int
    header: str  # for struct: name, size
    audio: bytes
    alignment: int = 2
    counted_header: int = 0  # bytes of the header that the size includes


_WAV = _Chunks(12, "<4sI", b"data")
_CHUNKED = {
    b"RIFX": _Chunks(12, ">4sI", b"data"),
    b"FORM": _Chunks(12, ">4sI", b"SSND"),
    b"caff": _Chunks(8, ">4sq", b"data", alignment=1),
    b"riff": _Chunks(40, "<4s12xQ", b"data", alignment=8, counted_header=24),
}


def plan_decoding(stream: BinaryIO) -> Plan:
    """Go by the content, never the file's name. Raises `TruncatedError`."""
    file = _Bytes(stream)
    try:
        return _plan(file)
    except struct.error as error:
        raise TruncatedError("it ends inside its header") from error


class _Bytes:
    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self.size = stream.seek(0, io.SEEK_END)

    def read(self, start: int, count: int) -> bytes:
        self._stream.seek(min(start, self.size))
        return self._stream.read(count)

    def unpack(self, layout: str, start: int) -> tuple:
        return struct.unpack(layout, self.read(start, struct.calcsize(layout)))

    def require(self, end: int) -> None:
        if end > self.size:
            raise TruncatedError(f"its header promises {end:,} bytes, and it has {self.size:,}")


def _plan(file: _Bytes) -> Plan:
    head = file.read(0, 12)
    magic = head[:4]
    if magic in (b"RIFF", b"RF64", b"BW64") and head[8:] == b"WAVE":
        return _plan_wav(file)
    if magic == b"OggS":
        return _plan_ogg(file)
    if magic in _CHUNKED:
        start, size = _audio_chunk(file, _CHUNKED[magic])
        if size >= UNKNOWN_SIZE:
            return Plan(unfinished=True)
        file.require(start + size)
    elif magic == b".snd":
        start, size = file.unpack(">Ii", 4)  # a size of -1 means up to the end
        file.require(start + size)
    elif magic == b"NIST":
        file.require(_sphere_end(file))
    elif magic != b"fLaC":  # whose decoder knows how many samples to expect
        file.require(_video_end(file, head))
        return _plan_mp3(file)
    return Plan()


def _audio_chunk(file: _Bytes, chunks: _Chunks) -> tuple[int, int]:
    """Its start and size in bytes; zeros if the walk is lost."""
    position = chunks.first
    for _ in range(MAX_CHUNKS):
        name, size = file.unpack(chunks.header, position)
        position += struct.calcsize(chunks.header)
        size = max(size - chunks.counted_header, 0)
        if name == chunks.audio:
            return position, size
        if not _is_chunk_name(name):
            break
        position += size + -size % chunks.alignment
    return 0, 0


def _is_chunk_name(name: bytes) -> bool:
    return re.fullmatch(rb"[\w ]{4}", name) is not None


def _plan_wav(file: _Bytes) -> Plan:
    start, size = _audio_chunk(file, _WAV)
    if not start:
        return Plan()
    # Programs that write to a pipe claim about 2 or 4 GiB.
    placeholder = 0x7FFF_0000 <= size <= 0x8000_0000 or size >= 0xFFFF_0000
    if file.read(12, 4) == b"ds64":
        (size,) = file.unpack("<Q", 28)
        placeholder = size >= UNKNOWN_SIZE
    if (placeholder and start + size > file.size) or _audio_goes_on(file, start, size):
        return Plan(libsndfile=False, unfinished=True)
    file.require(start + size)
    return Plan()


def _audio_goes_on(file: _Bytes, start: int, size: int) -> bool:
    """Whether what follows the audio chunk is more audio, rather than metadata or padding."""
    end = start + size
    if file.size - end < 8:
        return False
    (riff_size,) = file.unpack("<I", 4)
    if size and riff_size + 8 == file.size:
        return False
    for position in (end, end + size % 2):  # not every writer pads an odd size
        name, length = struct.unpack("<4sI", file.read(position, 8).ljust(8, b"\xff"))
        if name[:3] in (b"ID3", b"TAG") or (_is_chunk_name(name) and length < file.size - end):
            return False
    return size == 0 or file.size - end > 4096 or any(file.read(end, 4096))


def _plan_ogg(file: _Bytes) -> Plan:
    tail = file.read(max(file.size - 2 * MAX_OGG_PAGE, 0), 2 * MAX_OGG_PAGE)
    page = tail.rfind(b"OggS\0")
    if page < 0:
        return Plan(libsndfile=False)
    flags, serial, segments = struct.unpack_from("<5xB8xI8xB", tail, page)
    table = page + 27
    end = table + segments + sum(tail[table : table + segments])
    last_page = bool(flags & 4)
    if end > len(tail) or (end < len(tail) and not last_page):
        raise TruncatedError("it ends inside an Ogg page")
    # libsndfile stops after the first of several chained streams.
    return Plan(libsndfile=(serial,) == file.unpack("<I", 14), unfinished=not last_page)


def _plan_mp3(file: _Bytes) -> Plan:
    """libsndfile is the faster, but stops at a guessed length unless a Xing header has it right."""
    start = 0
    if file.read(0, 3) == b"ID3":
        digits = file.unpack("4B", 6)
        start = 10 + sum(digit << 7 * place for place, digit in enumerate(reversed(digits)))
        file.require(start)
    xing = re.match(rb"(?s)\xff.{12,37}?(?:Xing|Info)\0\0\0[\3\7\13\17]", file.read(start, 48))
    if xing is None:
        return Plan(libsndfile=False)
    (size,) = file.unpack(">4xI", start + xing.end())
    tag = 128 if file.read(max(file.size - 128, 0), 3) == b"TAG" else 0
    file.require(size)  # some encoders count the tags in
    return Plan(libsndfile=start + size + tag == file.size, start=start)


def _sphere_end(file: _Bytes) -> int:
    header = file.read(0, 1024)
    sizes = re.findall(rb"(?:sample_count|channel_count|sample_n_bytes) -\w+ (\d+)", header)
    if len(sizes) != 3 or b"shorten" in header:
        return 0
    return len(header) + int(sizes[0]) * int(sizes[1]) * int(sizes[2])


def _video_end(file: _Bytes, head: bytes) -> int:
    """Where an MP4, Matroska or AVI file says that it ends; 0 if it doesn't say."""
    if head[4:8] == b"ftyp":
        return max(_mp4_box_ends(file), default=0)
    if head[:4] == b"\x1aE\xdf\xa3":
        return _matroska_end(file)
    if head[:4] == b"RIFF" and head[8:] == b"AVI ":
        return max(file.unpack("<i", 4)[0] + 8, 0)
    return 0


def _mp4_box_ends(file: _Bytes) -> Iterator[int]:
    position = 0
    for _ in range(MAX_CHUNKS):
        if position + 16 > file.size:
            return
        size, name, long_size = file.unpack(">I4sQ", position)
        position += long_size if size == 1 else size
        if name in (b"moov", b"moof", b"mdat"):  # phones append trailers that aren't boxes
            yield position


def _matroska_end(file: _Bytes) -> int:
    segment = file.read(0, 256).find(b"\x18S\x80g")
    if segment < 0:
        return 0
    # The size's leading zero bits give its width, and all ones mean that it is unknown.
    (first,) = file.unpack("B", segment + 4)
    width = 9 - first.bit_length()
    unknown = 2 ** (7 * width) - 1
    size = int.from_bytes(file.read(segment + 4, width)) & unknown
    return 0 if size == unknown else segment + 4 + width + size
