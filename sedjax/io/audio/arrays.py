"""What counts as audio: shapes, types, scale and limits.

Each limit lies above real use and is checked before allocating.
"""

from collections.abc import Iterator
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from sedjax.errors import SedjaxError, UsageError

BLOCK_SAMPLES = 2**17  # over all channels; small enough to stay in cache
_INTEGER_TYPES = ("uint8", "int8", "int16", "int32")

MIN_SAMPLE_RATE = 1_000
MAX_SAMPLE_RATE = 1_000_000
MAX_CHANNELS = 64
MAX_DAYS = 31
MAX_GAP_SECONDS = 3600  # a jump in timestamps costs the file nothing, and us that much silence
MAX_MAGNITUDE = 2.0**32  # admits unscaled 32-bit samples, and keeps float32 powers finite
MAX_READ_SAMPLES = 2**30  # held in memory at once: 4 GiB

RATE_RANGE = f"{MIN_SAMPLE_RATE:,} to {MAX_SAMPLE_RATE:,} Hz"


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


def checked_rate(sample_rate: object) -> int:
    """A caller's sample rate, as an int."""
    if isinstance(sample_rate, Real):
        rate = float(sample_rate)
        if MIN_SAMPLE_RATE <= rate <= MAX_SAMPLE_RATE and rate.is_integer():
            return int(rate)
    raise UsageError(f"sample_rate must be a whole number from {RATE_RANGE}, not {sample_rate!r}")


def check_format(name: str, sample_rate: int, channels: int) -> None:
    if not MIN_SAMPLE_RATE <= sample_rate <= MAX_SAMPLE_RATE:
        raise SedjaxError(f"{name}: its sample rate, {sample_rate:,} Hz, is outside {RATE_RANGE}")
    if not 1 <= channels <= MAX_CHANNELS:
        raise SedjaxError(f"{name}: has {channels} channels; 1 to {MAX_CHANNELS} can be read")


def check_duration(name: str, seconds: float) -> None:
    days = seconds / 86_400
    if days > MAX_DAYS:
        raise SedjaxError(f"{name}: claims to last {days:,.1f} days; the limit is {MAX_DAYS}")
