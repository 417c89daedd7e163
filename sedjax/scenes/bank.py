"""Clips of any lengths, held in a few arrays that a device can index."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import jax
import numpy as np
from jaxtyping import Float, Int

from sedjax.errors import SedjaxError
from sedjax.events import (
    amplitude,
    frames_to_samples,
    samples_to_frames,
    samples_to_seconds,
    seconds_to_samples,
)

type Clips = Mapping[str, Sequence[np.ndarray]]
"""Mono sounds at one sample rate, by class. The order of the keys numbers the classes."""

MAX_SAMPLES = 2_000_000_000  # that 32-bit positions reach, with room to spare
AUDIBLE_DB = 30
AUDIBLE_SECONDS = 0.02
PAUSE_SECONDS = 0.5
BLIP_SECONDS, BLIP_DB = 0.1, 20


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ClipBank:
    """Clip `i` is `samples[starts[i]:][:lengths[i]]`, and no read of `longest` overruns."""

    samples: Float[np.ndarray, " samples"]
    starts: Int[np.ndarray, " clips"]
    lengths: Int[np.ndarray, " clips"]
    labels: Int[np.ndarray, " clips"]
    longest: int = field(metadata={"static": True})

    def sounds(self) -> list[np.ndarray]:
        return [self.samples[at:][:n] for at, n in zip(self.starts, self.lengths, strict=True)]


def pack(clips: Clips, gap: int = 0, grid: int = 1) -> ClipBank:
    """Lay the clips end to end, each on a multiple of `grid`, with `gap` zeros around it."""
    sounds = [sound for members in clips.values() for sound in members]
    labels = np.repeat(np.arange(len(clips)), [len(members) for members in clips.values()])
    lengths = np.array([len(sound) for sound in sounds])
    room = frames_to_samples(samples_to_frames(np.append(0, lengths) + gap, grid), grid)
    starts = np.cumsum(room)[:-1]
    longest = int(lengths.max())
    total = starts[-1] + longest + gap
    if total > MAX_SAMPLES:
        raise SedjaxError(f"the sounds take {total:,} samples, over the limit of {MAX_SAMPLES:,}")
    samples = np.zeros(total, np.float32)
    for start, sound in zip(starts, sounds, strict=True):
        samples[start : start + len(sound)] = sound
    starts, lengths, labels = np.array([starts, lengths, labels], np.int32)
    return ClipBank(samples, starts, lengths, labels, longest)


def _sounding(sound: np.ndarray, second: int, pause: float) -> list[slice]:
    """The stretches between pauses, in which the 20 ms energy stays 30 dB under its peak."""
    width = max(seconds_to_samples(AUDIBLE_SECONDS, second), 1)
    running = np.cumsum(np.pad(sound.astype(np.float64) ** 2, width))
    energy = running[width:] - running[:-width]  # of the window that ends at each sample
    (loud,) = np.nonzero(energy >= energy.max() * 10 ** (-AUDIBLE_DB / 10))
    runs = np.split(loud, np.flatnonzero(samples_to_seconds(np.diff(loud), second) > pause) + 1)
    # The first loud window ends where a sound starts, and the last starts where it ends.
    return [slice(int(run[0]), int(max(run[-1] - width + 2, run[0] + 1))) for run in runs]


def audible_span(sound: Float[np.ndarray, " samples"], second: int) -> slice:
    """The sound without its quiet ends. `second` is the sample rate, or a `Scale`'s second."""
    return _sounding(sound, second, pause=math.inf)[0]


def event_spans(sound: Float[np.ndarray, " samples"], second: int) -> list[slice]:
    """A clip's events: its pieces between pauses of over 0.5 s, but for stray blips.

    A blip lasts under 0.1 s, and has 20 dB less energy than the clip's strongest piece.
    """
    spans = _sounding(sound, second, PAUSE_SECONDS)
    sizes = np.array([np.linalg.norm(sound[span]) for span in spans])
    strong = sizes >= amplitude(-BLIP_DB) * sizes.max()
    shortest = seconds_to_samples(BLIP_SECONDS, second)
    return [
        span
        for span, is_strong in zip(spans, strong, strict=True)
        if is_strong or span.stop - span.start >= shortest
    ]


def split_at_pauses(clips: Clips, second: int) -> dict[str, list[np.ndarray]]:
    """Each of the `event_spans` as a clip of its own."""
    return {
        label: [sound[span] for sound in members for span in event_spans(sound, second)]
        for label, members in clips.items()
    }
