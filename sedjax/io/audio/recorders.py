"""Field recorders whose files do not hold real time: triggered, or time-expanded.

AudioMoth's triggered recordings (`T.WAV`) leave out the time between triggers. The file is a row
of 512-byte blocks. A block of 32 samples of ±1 and then zeros stands for a run of silent blocks,
and those samples are the bits of their number, lowest first. See `encodeCompressionBuffer` in
AudioMoth-Firmware-Basic, and `expander.js` in AudioMoth-Utils.

A bat recording's GUANO metadata describes its time expansion. By the specification, `Samplerate`
is the header's rate times `TE`, and `Length` is the header's duration divided by `TE`. Where a
file breaks that, those two say what was really recorded.
"""

import logging
import math
import re
import string
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from sedjax.errors import SedjaxError
from sedjax.io.audio.arrays import split
from sedjax.io.audio.binary import Bytes, Chunk, read_pcm16
from sedjax.io.audio.limits import MAX_SAMPLE_RATE, MIN_SAMPLE_RATE, RATE_RANGE
from sedjax.io.audio.source import Source, Stretch

logger = logging.getLogger(__name__)

BLOCK, BITS = 256, 32  # samples
HEADER_BYTES = 488  # as the firmware writes it
_NAME = re.compile(r"(?i)(\d{6}|\b[0-9A-F]{8})T\.WAV$")

_BLANK = string.whitespace + "\0"


def may_be_triggered(path: Path, file: Bytes, audio: Chunk) -> bool:
    """No other file is searched for gaps, so none is misread or slowed."""
    if _NAME.search(path.name):
        return True
    header = file.read(0, min(audio.start, 4096)) + file.read(audio.end, 4096)
    # The firmware's comment tells of the battery, and then of any trigger's threshold.
    return b"AudioMoth" in header and (b"threshold" in header or b"battery" not in header)


def with_gaps(source: Source, path: Path, audio: Chunk) -> Source:
    """The recorded stretches at their own times, if the file has gaps."""
    # Blocks count from the start of the file, unless a program has since resized the header.
    for header in dict.fromkeys((audio.start, HEADER_BYTES)):
        if markers := list(_markers(path, audio.start + -header % (2 * BLOCK), audio.end)):
            break
    else:
        return source
    stretches, length, start = [], 0, audio.start
    for end, silent_blocks in [*markers, (audio.end, 0)]:
        if samples := (end - start) // 2:
            stretches.append(Stretch(length, samples, partial(read_pcm16, path, start, end)))
        length, start = length + samples + silent_blocks * BLOCK, end + 2 * BLOCK
    decode = partial(_with_silence, stretches, length)
    seconds = length / source.sample_rate
    return replace(
        source, duration=seconds, decode=decode, stretches=stretches, decode_between=None
    )


def _with_silence(stretches: Sequence[Stretch], length: int) -> Iterator[np.ndarray]:
    """Their samples, with zeros for the gaps."""
    position = 0
    for stretch in [*stretches, Stretch(length, 0, list)]:
        yield from split(np.broadcast_to(np.int16(0), (stretch.first - position, 1)))
        yield from stretch.decode()
        position = stretch.first + stretch.length


def _markers(path: Path, start: int, end: int) -> Iterator[tuple[int, int]]:
    """The place in the file of each block that stands for silence, and for how many blocks."""
    for samples in read_pcm16(path, start, end):
        blocks = samples[: len(samples) // BLOCK * BLOCK].reshape(-1, BLOCK)
        likely = np.flatnonzero((np.abs(blocks[:, BITS - 1]) == 1) & (blocks[:, BITS] == 0))
        bits, rest = blocks[likely, :BITS], blocks[likely, BITS:]
        runs = (bits == 1) @ (1 << np.arange(BITS, dtype=np.int64))
        is_gap = (np.abs(bits) == 1).all(axis=1) & ~rest.any(axis=1) & (runs > 0)
        places = start + 2 * BLOCK * likely[is_gap]
        yield from zip(places.tolist(), runs[is_gap].tolist(), strict=True)
        start += samples.nbytes


def in_real_time(source: Source, metadata: bytes) -> Source:
    """The same samples, at the rate of the recording rather than of its playback."""
    pairs = (line.partition(":") for line in metadata.decode(errors="replace").split("\n"))
    fields = {key.strip(_BLANK): value.strip(_BLANK) for key, _, value in pairs}
    factor = _positive(fields.get("TE") or "1")
    if factor == 1:
        return source
    if not factor:
        logger.warning("%s: its GUANO TE, %r, is no factor; ignoring it", source.name, fields["TE"])
        return source
    stated, length = (_positive(fields.get(key, "")) for key in ("Samplerate", "Length"))
    rate = _recorded_rate(source, factor, stated, length)
    if not MIN_SAMPLE_RATE <= rate <= MAX_SAMPLE_RATE:
        raise SedjaxError(
            f"{source.name}: with its GUANO TE of {fields['TE']}, its sample rate is "
            f"{rate:,.0f} Hz, which is outside {RATE_RANGE}"
        )
    duration = source.duration * source.sample_rate / round(rate)
    return replace(source, sample_rate=round(rate), duration=duration)


def _recorded_rate(source: Source, factor: float, stated: float, length: float) -> float:
    rate = source.sample_rate * factor
    if not stated or abs(stated - rate) < factor:  # the header's rate may have been rounded
        return stated or rate
    is_slowed = math.isclose(length * factor, source.duration, rel_tol=0.05)
    if stated == source.sample_rate and not is_slowed:  # the header has the true rate already
        rate = stated
    logger.warning(
        "%s: its GUANO Samplerate, %.0f Hz, is not its header's rate times its TE of %g; "
        "taking it as recorded at %.0f Hz",
        *(source.name, stated, factor, rate),
    )
    return rate


def _positive(text: str) -> float:
    """0 if it is no such number."""
    try:
        number = float(text)
    except ValueError:
        return 0
    return number if 0 < number < math.inf else 0
