"""Remove each channel's DC offset.

A high-pass filter would ring into the silence after every sound. Instead one constant is taken
from each segment of a few seconds, measured where the segment is quietest.
"""

from collections.abc import Iterable, Iterator

import numpy as np

CELL_SECONDS = 0.02
FADE_SECONDS = 0.25


def remove_offset(segments: Iterable[np.ndarray], sample_rate: int) -> Iterator[np.ndarray]:
    """Centre `[channels, samples]` segments in place."""
    held = None
    for segment in segments:
        offset, doubt = _resting_level(segment, round(CELL_SECONDS * sample_rate))
        segment -= offset
        if held is not None:
            earlier, earlier_offset, earlier_doubt = held
            fade = min(round(FADE_SECONDS * sample_rate), earlier.shape[1] // 2)
            _smooth_step(earlier, segment, offset - earlier_offset, earlier_doubt > doubt, fade)
            yield earlier
        held = segment, offset, doubt
    if held is not None:
        yield held[0]


def _resting_level(segment: np.ndarray, cell: int) -> tuple[np.ndarray, np.ndarray]:
    """The offset and how unsure it is, each `[channels, 1]`.

    It is the average of short cells' means, weighted by 1 / doubt, or exactly the value of
    digital silence where there is some. A cell is doubtful if it is loud or lies far from the
    others, as a clipped plateau does.
    """
    length = segment.shape[1]
    starts = np.arange(0, max(length - cell + 1, 1), cell)
    highs = np.maximum.reduceat(segment, starts, axis=1)
    spans = highs - np.minimum.reduceat(segment, starts, axis=1)
    means = np.add.reduceat(segment, starts, axis=1) / np.float64(cell)
    means[:, -1] *= cell / (length - starts[-1])  # the last cell takes the remainder
    median = np.sort(means, axis=1)[:, len(starts) // 2, None]
    doubts = spans + np.abs(means - median) + 1e-30
    weights = 1 / doubts  # on real clips, its square lets a few cells of rumble decide
    average = (weights * means).sum(axis=1) / weights.sum(axis=1)
    surest = np.arange(len(segment)), doubts.argmin(axis=1)
    offset = np.where(spans[surest] == 0, highs[surest], average)
    return offset.astype(np.float32)[:, None], spans[surest][:, None]


def _smooth_step(
    earlier: np.ndarray, later: np.ndarray, step: np.ndarray, in_earlier: np.ndarray, fade: int
) -> None:
    """Spread the change of offset over the noisier side of the border, so silence stays exact."""
    ramp = np.arange(fade, dtype=np.float32) / fade
    earlier[:, -fade:] -= step * in_earlier * ramp
    later[:, :fade] += step * ~in_earlier * ramp[::-1]
