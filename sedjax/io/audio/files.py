"""Open a file or an array as a `Source`."""

import logging
import os
from dataclasses import replace
from functools import partial
from pathlib import Path

from numpy.typing import ArrayLike

from sedjax.errors import SedjaxError, UsageError
from sedjax.io.audio import arrays, headers, libsndfile, recorders
from sedjax.io.audio.binary import Bytes, Plan, TruncatedError, opened, read_pcm16
from sedjax.io.audio.limits import checked_rate
from sedjax.io.audio.source import Source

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
    with opened(path) as file:
        size = file.seek(0, os.SEEK_END)
    if size % 2:
        raise SedjaxError(f"{path}: is truncated or not 16-bit audio: its size in bytes is odd")
    return Source(str(path), rate, 1, size / 2 / rate, partial(read_pcm16, path, 0, size))


def _open_array(audio: ArrayLike, sample_rate: int | None) -> Source:
    if sample_rate is None:
        raise UsageError(f"{ARRAY_NAME}: needs its sample_rate")
    frames, rate = arrays.as_frames(audio, ARRAY_NAME), checked_rate(sample_rate)
    return Source(ARRAY_NAME, rate, frames.shape[1], len(frames) / rate, lambda: [frames])


def _open_file(path: Path) -> Source:
    with opened(path) as stream:
        file = Bytes(stream)
        if not file.size:
            raise SedjaxError(f"{path}: is not audio: the file has 0 bytes")
        try:
            plan = headers.plan_decoding(file)
        except TruncatedError as error:
            raise SedjaxError(f"{path}: is truncated: {error}") from error
        source = _open_decoder(path, plan)
        if plan.pcm16 and recorders.may_be_triggered(path, file, plan.pcm16):
            source = recorders.with_gaps(source, path, plan.pcm16)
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
