"""Clips of any lengths, held in a few arrays that a device can index."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import jax
import numpy as np
from jaxtyping import Float, Int

from sedjax.events import frames_to_samples, samples_to_frames, seconds_to_samples

Clips: TypeAlias = Mapping[str, Sequence[np.ndarray]]
"""Mono sounds at one sample rate, by class. The order of the keys numbers the classes."""

AUDIBLE_DB = 30
AUDIBLE_SECONDS = 0.02


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ClipBank:
    """Clip `i` is `samples[starts[i]:][:lengths[i]]`, and no read of `longest` overruns."""

    samples: Float[np.ndarray, " samples"]
    starts: Int[np.ndarray, " clips"]
    lengths: Int[np.ndarray, " clips"]
    labels: Int[np.ndarray, " clips"]
    longest: int = field(metadata={"static": True})


def pack(clips: Clips, gap: int = 0, grid: int = 1) -> ClipBank:
    """Lay the clips end to end, each on a multiple of `grid`, with `gap` zeros around it."""
    sounds = [sound for members in clips.values() for sound in members]
    labels = np.repeat(np.arange(len(clips)), [len(members) for members in clips.values()])
    lengths = np.array([len(sound) for sound in sounds])
    room = frames_to_samples(samples_to_frames(np.append(0, lengths) + gap, grid), grid)
    starts = np.cumsum(room)[:-1]
    longest = int(lengths.max())
    samples = np.zeros(starts[-1] + longest + gap, np.float32)
    for start, sound in zip(starts, sounds, strict=True):
        samples[start : start + len(sound)] = sound
    starts, lengths, labels = np.array([starts, lengths, labels], np.int32)
    return ClipBank(samples, starts, lengths, labels, longest)


def audible_part(
    sound: Float[np.ndarray, " samples"], sample_rate: int
) -> Float[np.ndarray, " kept"]:
    """Drop the ends whose 20 ms energy is more than 30 dB under the sound's peak."""
    width = seconds_to_samples(AUDIBLE_SECONDS, sample_rate)
    running = np.cumsum(np.pad(sound.astype(np.float64) ** 2, width))
    energy = running[width:] - running[:-width]  # of the window that ends at each sample
    (loud,) = np.nonzero(energy >= energy.max() * 10 ** (-AUDIBLE_DB / 10))
    # The first loud window ends where the sound starts, and the last starts where it ends.
    return sound[loud[0] : max(loud[-1] - width + 2, loud[0] + 1)]
