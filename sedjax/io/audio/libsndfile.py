"""Decode with libsndfile: WAV, AIFF, FLAC, Ogg, most MP3 files and more."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import soundfile

from sedjax.errors import SedjaxError
from sedjax.io.audio.arrays import BLOCK_SAMPLES
from sedjax.io.audio.binary import Plan, opened
from sedjax.io.audio.source import Source

_UNKNOWN_LENGTH = 2**63 - 1
# NumPy scales these to float several times faster than libsndfile does.
_READ_AS_INT16 = ("PCM_16", "PCM_S8", "PCM_U8")


class Sequential(soundfile.SoundFile):
    """soundfile seeks after each read of a seekable file, which garbles MP3 and slows FLAC."""

    def seekable(self) -> bool:
        return False


def open_source(path: Path, plan: Plan) -> Source | None:
    """None if the file is one for FFmpeg."""
    try:
        file = _open(path, plan.start)
    except soundfile.LibsndfileError:
        return None
    with file:
        if file.subtype.startswith("MPEG") and file.format != "MP3":  # its length is a guess
            return None
        duration = _promised_frames(file) / file.samplerate
        decode = partial(_decode, path, plan)
        # An MP3 frame draws on those before it, so the decoder garbles the first after a seek.
        seeks = duration and file.format != "MP3" and soundfile.SoundFile.seekable(file)
        between = decode if seeks else None
        return Source(
            str(path), file.samplerate, file.channels, duration, decode, decode_between=between
        )


def _open(path: Path, start: int) -> soundfile.SoundFile:
    # Given a descriptor, libsndfile guesses nothing from the name and begins where we do, so
    # mpg123 never sees the ID3 tags that it complains of on standard error.
    with opened(path) as stream:
        os.lseek(stream.fileno(), start, os.SEEK_SET)
        return Sequential(os.dup(stream.fileno()))


def _promised_frames(file: soundfile.SoundFile) -> int:
    return 0 if file.frames == _UNKNOWN_LENGTH else file.frames


def _decode(
    path: Path, plan: Plan, first: int = 0, stop: int = _UNKNOWN_LENGTH
) -> Iterator[np.ndarray]:
    try:
        with _open(path, plan.start) as file:
            yield from _read(file, path, plan, first, stop)
    except soundfile.LibsndfileError as error:
        cause = error.error_string.removeprefix("Error : ").rstrip(".")
        raise SedjaxError(f"{path}: is truncated or damaged ({cause})") from error


def _read(
    file: soundfile.SoundFile, path: Path, plan: Plan, first: int, stop: int
) -> Iterator[np.ndarray]:
    dtype = "int16" if file.subtype in _READ_AS_INT16 else "float32"
    size = BLOCK_SAMPLES // file.channels
    promised = _promised_frames(file) if plan.frames is None else plan.frames
    end = min(promised if plan.stop else file.frames, stop)
    position = first and file.seek(min(first, end))
    while position < end:
        block = file.read(min(size, end - position), dtype, always_2d=True)
        if not len(block):
            break
        position += len(block)
        yield block
    if position < min(promised, stop):
        raise SedjaxError(
            f"{path}: is truncated or damaged: it holds {position / file.samplerate:.3f} s "
            f"of the {promised / file.samplerate:.3f} s that its header promises"
        )
