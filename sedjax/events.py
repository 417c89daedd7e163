"""Events, and the conversions between seconds, samples and frames.

Times are seconds and intervals are half-open. Frame `i` is centred on sample `i * hop`.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

QUIETEST = 1e-9  # an STFT magnitude far under 24-bit rounding's, which keeps logarithms finite


type Band = tuple[float, float]
"""The lowest and the highest frequency, in hertz."""


class Event(NamedTuple):
    """One sound, from `onset` up to `offset` seconds."""

    onset: float
    offset: float
    label: str
    confidence: float = 1.0


type Annotations = dict[str, list[Event]]
"""Events by file name. An empty list means that the file is known to hold none."""


class Segment(NamedTuple):
    """A part of a labelled recording. Its events count from its own start.

    Of the `ignored` stretches, nobody knows whether they hold the class that each names, or any
    class if it names none.
    """

    audio: Any  # mono samples, or where to read them
    events: list[Event]
    source: str  # the recording
    start: float  # seconds into it
    ignored: Sequence[Event] = ()


class DataStatistics(NamedTuple):
    """What a sample of each class's sounds is like."""

    sample_rate: int  # the highest of the classes' usual ones
    band: Band | None  # in which they stand out from their backgrounds
    core: Band  # from the lowest class's middle, to where every class has most of what stands out
    seconds: list[float]  # each class's median length
    gap: float  # seconds between onsets of one class that come close together
    spread: float | None  # dB between a sound's spectrum and the nearest of its class, as a rule


def uncovered(spans: Iterable[Event], duration: float, label: str = "") -> list[Event]:
    """The stretches of a recording that lie in none of the `spans`."""
    gaps, reached = [], 0.0
    for onset, offset, _, _ in [*sorted(spans), Event(duration, duration, label)]:
        if min(onset, duration) > reached:
            gaps.append(Event(reached, min(onset, duration), label))
        reached = max(reached, offset)
    return gaps


def seconds_to_samples(seconds: float, sample_rate: int) -> int:
    """The nearest sample."""
    return round(seconds * sample_rate)


def samples_to_seconds(samples: Any, sample_rate: int) -> Any:
    """Float64 for Python and NumPy integers; keep JAX's float32 to short windows."""
    return samples / sample_rate


def frames_to_samples[Position: Any](frames: Position, hop: int) -> Position:
    """The sample at each frame's centre."""
    return frames * hop


def samples_to_frames[Position: Any](samples: Position, hop: int) -> Position:
    """How many frames are centred before this sample."""
    return -(-samples // hop)


def amplitude(decibels: Any) -> Any:
    """The factor on a sound that changes its level by so much."""
    return 10 ** (decibels / 20)


def rounded_up(value: float, digits: int) -> float:
    """To so many significant digits, whatever its scale."""
    places = digits - 1 - math.floor(math.log10(value))
    return round(math.ceil(round(value * 10**places, 6)) / 10**places, places)
