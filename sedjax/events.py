"""Events, and the conversions between seconds, samples and frames.

Times are seconds and intervals are half-open. Frame `i` is centred on sample `i * hop`.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

Position = TypeVar("Position", bound=Any)  # a number, or a NumPy or JAX array of them

QUIETEST = 1e-9  # an STFT magnitude far under 24-bit rounding's, which keeps logarithms finite


class Event(NamedTuple):
    """One sound, from `onset` up to `offset` seconds."""

    onset: float
    offset: float
    label: str
    confidence: float = 1.0


Annotations: TypeAlias = dict[str, list[Event]]
"""Events by file name. An empty list means that the file is known to hold none."""


class Segment(NamedTuple):
    """A part of a labelled recording. Its events count from its own start.

    Of the `ignored` stretches, nobody knows whether they hold the class that each names, or any
    class if it names none.
    """

    audio: Any  # mono samples
    events: list[Event]
    source: str  # the recording
    start: float  # seconds into it
    ignored: Sequence[Event] = ()


class DataStatistics(NamedTuple):
    """What a sample of each class's sounds is like."""

    sample_rate: int  # the highest of the classes' usual ones
    hertz: float  # under which every class has a fair part of its energy
    seconds: list[float]  # each class's median length
    spread: float | None  # dB between a sound's spectrum and the nearest of its class, as a rule


def seconds_to_samples(seconds: float, sample_rate: int) -> int:
    """The nearest sample."""
    return round(seconds * sample_rate)


def samples_to_seconds(samples: Any, sample_rate: int) -> Any:
    """Float64 for Python and NumPy integers; keep JAX's float32 to short windows."""
    return samples / sample_rate


def frames_to_samples(frames: Position, hop: int) -> Position:
    """The sample at each frame's centre."""
    return frames * hop


def samples_to_frames(samples: Position, hop: int) -> Position:
    """How many frames are centred before this sample."""
    return -(-samples // hop)


def amplitude(decibels: Any) -> Any:
    """The factor on a sound that changes its level by so much."""
    return 10 ** (decibels / 20)
