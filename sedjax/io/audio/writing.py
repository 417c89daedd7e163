"""Write WAV and FLAC files."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import numpy as np
import soundfile
from numpy.typing import ArrayLike

from sedjax.errors import SedjaxError, UsageError
from sedjax.io.atomic import whole_file
from sedjax.io.audio.arrays import as_frames, to_float
from sedjax.io.audio.limits import checked_rate

logger = logging.getLogger(__name__)

MAX_FLAC_CHANNELS = 8
MAX_WAV_BYTES = 2**32 - 2**17  # clear of the sizes that stand for "unknown"
SUBTYPES = {".wav": "FLOAT", ".flac": "PCM_24"}


def write_audio(path: str | os.PathLike[str], samples: ArrayLike, sample_rate: int) -> None:
    """Write 32-bit float WAV (RF64 past 4 GiB), which neither clips nor rounds quiet sounds away.

    A name in `.flac` gets 24-bit FLAC. The file appears whole or not at all, and the same samples
    give the same bytes.
    """
    frames = to_float(as_frames(samples, f"audio for {path}"))
    write_blocks(Path(path), [frames], sample_rate, frames.shape)


def write_blocks(
    path: Path, blocks: Iterable[np.ndarray], sample_rate: int, shape: tuple[int, ...]
) -> None:
    """As `write_audio`, from float blocks that make up about `shape`: samples and channels."""
    rate, suffix = checked_rate(sample_rate), path.suffix.lower()
    if suffix not in SUBTYPES:
        raise UsageError(f"{path}: audio is written as {' or '.join(SUBTYPES)}")
    if suffix == ".flac":
        _check_fits_flac(path, rate, shape[1])
    fits = suffix == ".flac" or 4 * shape[0] * shape[1] <= MAX_WAV_BYTES
    layout = rate, shape[1], SUBTYPES[suffix], None, suffix[1:] if fits else "RF64"
    try:
        with whole_file(path) as draft, draft.open("w+b", buffering=0) as file:
            with soundfile.SoundFile(os.dup(file.fileno()), "w", *layout) as sound:
                peak = max((_write_block(sound, block, path) for block in blocks), default=0)
            if not file.seek(0, os.SEEK_END):  # libsndfile writes FLAC's header with its samples
                raise SedjaxError(f"{path}: FLAC cannot hold an empty sound; write a .wav file")
            _erase_time_stamp(file)
    except OSError as error:
        raise SedjaxError(f"{path}: cannot be written ({error.strerror})") from error
    except soundfile.LibsndfileError as error:
        raise SedjaxError(f"{path}: cannot be written; is the disk full?") from error
    if suffix == ".flac" and peak > 1:
        logger.warning("%s: peaks of up to %.3g are clipped to 1; .wav keeps them", path, peak)


def _check_fits_flac(path: Path, rate: int, channels: int) -> None:
    """libsndfile keeps to FLAC's streamable subset, and its refusal names no cause."""
    has_rate = rate < 2**16 or (rate < 10 * 2**16 and rate % 10 == 0)
    if not has_rate or channels > MAX_FLAC_CHANNELS:
        raise SedjaxError(
            f"{path}: FLAC cannot hold {channels}-channel audio at {rate:,} Hz; write a .wav file"
        )


def _write_block(sound: soundfile.SoundFile, block: np.ndarray, path: Path) -> float:
    """Returns the block's peak."""
    peak = float(np.abs(block).max(initial=0))
    if not np.isfinite(peak):
        raise SedjaxError(f"{path}: not written, as the audio holds NaN or infinite samples")
    sound.write(block)
    return peak


def _erase_time_stamp(file: BinaryIO) -> None:
    """libsndfile stamps a float WAV's PEAK chunk with the time of day."""
    file.seek(0)
    peak = file.read(128).partition(b"data")[0].find(b"PEAK")
    if peak >= 0:
        file.seek(peak + 12)
        file.write(bytes(4))
