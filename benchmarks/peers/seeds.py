"""Paper A's envelope and peak picking in NumPy and SciPy."""

from typing import Any

import numpy as np
from scipy.ndimage import maximum_filter1d
from scipy.signal import find_peaks


def shape_seeds(energy: np.ndarray, settings: Any, plateaus: bool = True) -> np.ndarray:
    """`find_peaks` takes a plateau's middle for its peak, so it suits only input without any."""
    box = settings.box
    delayed = np.pad(energy, (box, 0))
    envelope = np.cumsum(energy - delayed[: len(energy)].astype(np.float64))
    if plateaus:
        slope = energy - delayed[: len(energy)]
        changes = np.flatnonzero(slope)
        rises = slope[changes] > 0
        maxima = changes[rises & ~np.append(rises[1:], False)]
        peaks = _greedy(envelope, maxima[envelope[maxima] > settings.min_height], settings.hold_off)
    else:
        ended = np.append(envelope, -1)
        peaks, _ = find_peaks(ended, settings.min_height, distance=settings.hold_off)
    boxes = np.lib.stride_tricks.sliding_window_view(delayed, box)[peaks + 1]
    return peaks - box + 1 + boxes.argmax(axis=1)


def gate_seeds(energy: np.ndarray, settings: Any) -> np.ndarray:
    local = settings.gate_fraction * maximum_filter1d(energy, 2 * settings.gate_reach + 1)
    strong = np.flatnonzero(energy > np.maximum(local, settings.gate_min_height))
    return _greedy(energy, strong, settings.gate_hold_off)


def _greedy(heights: np.ndarray, candidates: np.ndarray, hold_off: int) -> np.ndarray:
    held, kept = bytearray(len(heights) + 2 * hold_off), []
    for frame in candidates[np.argsort(-heights[candidates], kind="stable")].tolist():
        if not held[frame + hold_off]:
            kept.append(frame)
            held[frame + 1 : frame + 2 * hold_off] = b"\1" * (2 * hold_off - 1)
    return np.array(sorted(kept), int)
