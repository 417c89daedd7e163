"""Open a file or an array as a `Source`."""

import logging
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import ArrayLike

from sedjax.errors import SedjaxError, UsageError
from sedjax.io.audio import arrays, headers, libsndfile, recorders
from sedjax.io.audio.arrays import checked_rate
from sedjax.io.audio.containers import Bytes, Chunk, Plan, TruncatedError
from sedjax.io.audio.source import Source, Stretch, with_silence

logger = logging.getLogger(__name__)

ARRAY_NAME = "audio array"


def open_audio(audio: str | os.PathLike[str] | ArrayLike, sample_rate: int | None = None) -> Source:
    """Open a file, or a `(samples,)` or `(samples, channels)` array recorded at `sample_rate`.

    Faults in a header raise `SedjaxError` here, and faults in the samples as they are read.
    """
    if not isinstance(audio, str | os.PathLike):
        return _open_array(audio, sample_rate)
    source = _open_file(Path(audio))
    if sample_rate is not None and sample_rate != source.sample_rate:
        raise UsageError(
            f"{source.name}: is at {source.sample_rate} Hz, not {sample_rate}; "
            "give sample_rate only with an array"
        )
    return source


def open_raw(path: str | os.PathLike[str], sample_rate: int) -> Source:
    """Open headerless 16-bit little-endian mono PCM."""
    path, rate = Path(path), checked_rate(sample_rate)
    with _reading(path) as file:
        size = file.seek(0, os.SEEK_END)
    if size % 2:
        raise SedjaxError(f"{path}: is truncated or not 16-bit audio: its size in bytes is odd")
    return Source(str(path), rate, 1, size / 2 / rate, partial(_decode_raw, path))


def _decode_raw(path: Path) -> Iterator[np.ndarray]:
    with _reading(path) as file:
        while block := file.read(2 * arrays.BLOCK_SAMPLES):
            yield np.frombuffer(block, "<i2", len(block) // 2)[:, None]


def _open_array(audio: ArrayLike, sample_rate: int | None) -> Source:
    if sample_rate is None:
        raise UsageError(f"{ARRAY_NAME}: needs its sample_rate")
    frames, rate = arrays.as_frames(audio, ARRAY_NAME), checked_rate(sample_rate)
    return Source(ARRAY_NAME, rate, frames.shape[1], len(frames) / rate, lambda: [frames])


def _open_file(path: Path) -> Source:
    with _reading(path) as stream:
        file = Bytes(stream)
        if not file.size:
            raise SedjaxError(f"{path}: is not audio: the file has 0 bytes")
        try:
            plan = headers.plan_decoding(file)
        except TruncatedError as error:
            raise SedjaxError(f"{path}: is truncated: {error}") from error
        source = _open_decoder(path, plan)
        if plan.pcm16 and recorders.may_be_triggered(path, file, plan.pcm16):
            source = _with_gaps(source, path, file, plan.pcm16)
    if plan.fault:
        logger.warning("%s: %s; using the audio that is there", path, plan.fault)
    return recorders.in_real_time(source, plan.guano) if plan.guano else source


def _open_decoder(path: Path, plan: Plan) -> Source:
    source = libsndfile.open_source(path, plan) if plan.libsndfile else None
    if source is None:
        from sedjax.io.audio import ffmpeg  # slow to import, and most files don't need it

        source = ffmpeg.open_source(path, plan)
    if plan.frames is None:
        return source
    return replace(source, duration=plan.frames / source.sample_rate)


def _with_gaps(source: Source, path: Path, file: Bytes, audio: Chunk) -> Source:
    if not (found := recorders.find_stretches(file, audio)):
        return source
    parts, length = found
    stretches = [
        Stretch(first, part.size // 2, partial(_decode_part, path, part)) for first, part in parts
    ]
    decode = partial(with_silence, stretches, length)
    return replace(source, duration=length / source.sample_rate, decode=decode, stretches=stretches)


def _decode_part(path: Path, part: Chunk) -> Iterator[np.ndarray]:
    with _reading(path) as stream:
        yield from (samples[:, None] for samples in recorders.read_samples(Bytes(stream), part))


@contextmanager
def _reading(path: Path) -> Iterator[BinaryIO]:
    try:
        mode = path.stat().st_mode
        if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):  # opening a pipe could wait for ever
            raise SedjaxError(f"{path}: is a pipe or a device; save the audio to a file first")
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise SedjaxError(f"{path}: cannot be read ({error.strerror})") from error
