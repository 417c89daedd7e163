"""Samples in memory: which shapes and types are audio, and their scale."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from sedjax.errors import UsageError
from sedjax.io.audio.limits import MAX_CHANNELS

BLOCK_SAMPLES = 2**17  # over all channels; small enough to stay in cache
_INTEGER_TYPES = ("uint8", "int8", "int16", "int32")


def as_frames(audio: ArrayLike, name: str) -> np.ndarray:
    """A `[samples, channels]` view of the caller's array, in its own type."""
    try:
        array = np.asarray(audio)
    except ValueError as error:
        raise UsageError(f"{name}: is not a rectangular array of numbers") from error
    if "float" not in array.dtype.name and array.dtype.name not in _INTEGER_TYPES:
        raise UsageError(
            f"{name}: {array.dtype} samples have no known full scale; "
            f"pass floats, or one of {', '.join(_INTEGER_TYPES)}"
        )
    frames = array[:, None] if array.ndim == 1 else array
    if frames.ndim != 2 or not _is_clearly_samples_by_channels(*frames.shape):
        raise UsageError(
            f"{name}: shape {array.shape} is ambiguous; pass (samples,) or (samples, channels), "
            f"with more samples than channels and at most {MAX_CHANNELS} channels"
        )
    return frames


def _is_clearly_samples_by_channels(samples: int, channels: int) -> bool:
    return 1 <= channels <= MAX_CHANNELS and (channels == 1 or samples == 0 or samples > channels)


def split(frames: np.ndarray) -> Iterator[np.ndarray]:
    size = BLOCK_SAMPLES // frames.shape[1]
    return (frames[start : start + size] for start in range(0, len(frames), size))


def to_float(samples: np.ndarray) -> np.ndarray:
    """A C-ordered float32 copy in which full scale is 1, as libsndfile scales PCM."""
    with np.errstate(over="ignore"):  # the infinities are reported by name later
        scaled = samples.astype(np.float32, order="C")
    if samples.dtype.kind in "iu":
        scaled *= 2.0 ** (1 - 8 * samples.dtype.itemsize)
    if samples.dtype.kind == "u":
        scaled -= 1
    return scaled
