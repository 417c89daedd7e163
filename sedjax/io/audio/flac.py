"""The true length of a FLAC file (RFC 9639), from the number in its last frame.

A length that is too great may be a recorder's mistake or the sign of a file that was cut short.
"""

import hashlib
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import soundfile

from sedjax.io.audio.arrays import BLOCK_SAMPLES
from sedjax.io.audio.binary import (
    MAX_CHUNKS,
    MISCOUNTED,
    UNFINISHED,
    Bytes,
    Plan,
    TruncatedError,
)
from sedjax.io.audio.libsndfile import Sequential

MAX_HEADER = 16  # bytes, of a frame
SLACK = 4096  # bytes of headers and trailing tags, beyond a frame's uncompressed samples
CRC8, CRC16 = 0x107, 0x1_8005  # the polynomials, of a header and of a whole frame
_BLOCK_SIZES = (0, 192, 576, 1152, 2304, 4608, 0, 0, *(256 << power for power in range(8)))


class _Stream(NamedTuple):
    """The STREAMINFO block."""

    least_block: int
    most_block: int
    rate: int
    channels: int
    bits: int
    length: int  # 0 if unknown
    md5: bytes  # zeros if unknown


def plan_flac(file: Bytes) -> Plan:
    least, most, packed, md5 = file.unpack(">HH6xQ16s", 8)
    rate, channels, bits = packed >> 44, (packed >> 41 & 7) + 1, (packed >> 36 & 31) + 1
    stream = _Stream(least, most, rate, channels, bits, packed % 2**36, md5)
    start = _start_of_audio(file)
    header = file.read(start, MAX_HEADER)
    first = _frame(header, stream)
    if first is None or not rate:
        return Plan()
    latest = None
    for frame, data in _last_frames(file, header, stream):
        if frame.stop - first.start == stream.length:
            return Plan()
        latest = latest or (frame, data)
    if latest is None or latest[0].start < first.start:
        return Plan()
    last, data = latest
    length = last.stop - first.start
    if not stream.length:  # a recorder that lost power leaves part of a frame
        is_broken = bool(_crc(data[:-128] if data[-128:-125] == b"TAG" else data, CRC16))
        return Plan(fault=UNFINISHED, frames=length - is_broken * len(last), stop=is_broken)
    is_complete = (
        length > stream.length
        or len(last) < stream.least_block  # as only the last frame of a stream may be
        or _is_known_to_double(file, stream, length)
        or _has_checksum(file, stream, length)
    )
    if not is_complete:
        raise TruncatedError(
            f"it holds {length / rate:.3f} s of the {stream.length / rate:.3f} s "
            "that its header promises"
        )
    return Plan(libsndfile=length < stream.length, fault=MISCOUNTED, frames=length)


def _start_of_audio(file: Bytes) -> int:
    position = 4
    for _ in range(MAX_CHUNKS):
        (header,) = file.unpack(">I", position)
        position += 4 + header % 2**24
        if header >> 31:  # the last block of metadata
            break
    return position


def _last_frames(
    file: Bytes, first_header: bytes, stream: _Stream
) -> Iterator[tuple[range, memoryview]]:
    """What look like frames near the end, the last first, each with the rest of the file."""
    tail = file.tail(stream.most_block * stream.channels * (stream.bits + 1) // 8 + SLACK)
    position = len(tail)
    while (position := tail.rfind(first_header[:2], 0, position)) >= 0:
        header = tail[position : position + MAX_HEADER]
        # The codes of the rate and the depth never change, which rules out most lookalikes.
        if (frame := _frame(header, stream)) and _codes(header) == _codes(first_header):
            yield frame, memoryview(tail)[position:]


def _codes(header: bytes) -> tuple[int, int]:
    return header[2] & 15, header[3] & 15


def _frame(header: bytes, stream: _Stream) -> range | None:
    """The samples that a frame holds, or None if these bytes are not a frame's header."""
    if not re.match(rb"(?s)\xff[\xf8\xf9]....", header):
        return None
    size_code, rate_code = divmod(header[2], 16)
    ones = 8 - (header[4] ^ 0xFF).bit_length()  # its number is coded as UTF-8 codes a character
    number, end = header[4] & 0x7F >> ones, 4 + max(ones, 1)
    for byte in header[5:end]:
        number = number << 6 | byte & 0x3F
    size = _BLOCK_SIZES[size_code]
    if size_code in (6, 7):
        size = int.from_bytes(header[end : end + size_code - 5]) + 1
        end += size_code - 5
    end += {12: 1, 13: 2, 14: 2}.get(rate_code, 0)
    if end >= len(header) or _crc(header[: end + 1], CRC8) or not 0 < size <= stream.most_block:
        return None
    start = number if header[1] & 1 else number * stream.most_block  # of a sample, or of a frame
    return range(start, start + size)


def _crc(data: bytes | memoryview, polynomial: int) -> int:
    """0 if the data ends in its own check value."""
    remainder, width = 0, polynomial.bit_length() - 1
    for byte in data:
        remainder ^= byte << width - 8
        for _ in range(8):
            remainder = remainder << 1 ^ polynomial * (remainder >> width - 1)
    return remainder


def _is_known_to_double(file: Bytes, stream: _Stream, length: int) -> bool:
    """Frontier Labs' fault. In another maker's file, a checksum has the last word."""
    is_theirs = b"FirmwareVersion=" in file.read(0, SLACK)
    return stream.length == 2 * length and (is_theirs or not any(stream.md5))


def _has_checksum(file: Bytes, stream: _Stream, length: int) -> bool:
    """Whether these samples are all that the encoder was given. It takes a reading."""
    if not any(stream.md5):
        return False
    digest, width = hashlib.md5(usedforsecurity=False), (stream.bits + 7) // 8
    size = BLOCK_SAMPLES // stream.channels
    try:
        with Sequential(file.from_start()) as sound:
            for start in range(0, length, size):
                samples = sound.read(min(size, length - start), "int32") >> 32 - stream.bits
                digest.update(samples.astype("<i4").view(np.uint8).reshape(-1, 4)[:, :width].copy())
    except soundfile.LibsndfileError:
        return False
    return digest.digest() == stream.md5
