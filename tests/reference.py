"""Plain NumPy and SciPy statements that several test modules compare against."""

import math

import numpy as np
from scipy import signal, sparse
from scipy.sparse.csgraph import maximum_bipartite_matching


def stft(audio, window, hop, fft):
    padded = np.pad(np.asarray(audio, np.float64), (window // 2, window))
    frames = [padded[centre : centre + window] for centre in range(0, len(audio), hop)]
    return np.fft.rfft(np.reshape(frames, (-1, window)) * signal.get_window("hann", window), fft)


def sif(audio, window=400, hop=80, fft=512, bands=52):
    magnitudes = np.abs(stft(audio, window, hop, fft))
    bins = magnitudes.shape[1]
    width = math.ceil(bins / bands)
    starts = [round(band * (bins - width) / (bands - 1)) for band in range(bands)]
    return np.transpose([magnitudes[:, start : start + width].mean(axis=1) for start in starts])


def greedy_peaks(heights, candidates, hold_off):
    kept = []
    for frame in sorted(np.flatnonzero(candidates).tolist(), key=lambda frame: -heights[frame]):
        if all(abs(frame - other) >= hold_off for other in kept):
            kept.append(frame)
    return sorted(kept)


def hits(detections, references, tolerance):
    """Of `(position, label)` and `(onset, offset, label)`: the largest one-to-one matching."""
    fits = np.zeros((len(detections) + 1, len(references) + 1), bool)
    for row, (position, label) in enumerate(detections):
        for column, (onset, offset, truth) in enumerate(references):
            fits[row, column] = (
                label == truth and onset - tolerance <= position < offset + tolerance
            )
    return int((maximum_bipartite_matching(sparse.csr_array(fits)) >= 0).sum())
