"""Mix channels to mono without cancelling anything.

A mean loses whatever is in opposite phase, and choosing a channel or a sign loses the quieter of
two sounds. So each bin of a short-time spectrum gets the channels' mean power,

    |Y|² = mean_c |X_c|²,    arg Y = arg sum_c w_c X_c,

with unequal weights w. One sound, however it is panned or inverted, keeps its waveform.
"""

from collections.abc import Iterable, Iterator

import numpy as np

HOP_SECONDS = 0.008
HOP_SAMPLES = 128, 512  # enough bins to part low sounds, and frames brief enough for a bat's calls
LONGEST_HOP_SECONDS = 0.25
TILE_SAMPLES = 2**15  # over all channels; the spectra of a tile stay in cache


def mix_to_mono(blocks: Iterable[np.ndarray], channels: int, rate: int) -> Iterator[np.ndarray]:
    """`[channels, samples]` blocks to as many mono samples, with no delay."""
    if channels == 1:
        yield from (block[0] for block in blocks)
        return
    mixer = Mixer(channels, rate, rate)
    tile = max(TILE_SAMPLES // channels, 8 * mixer.hop)
    for block in blocks:
        for start in range(0, block.shape[1], tile):
            yield mixer.push(block[:, start : start + tile])
    yield mixer.finish()


class Mixer:
    """Overlap-add of half-overlapping sine windows. It holds back less than two hops.

    Its frames suit `heard_at`, the rate that the mix is to be resampled to.
    """

    def __init__(self, channels: int, rate: int, heard_at: int) -> None:
        seconds = np.clip(HOP_SECONDS * heard_at, *HOP_SAMPLES) / heard_at
        hop = self.hop = 2 ** round(np.log2(min(seconds, LONGEST_HOP_SECONDS) * rate))
        self._window = np.sin(np.pi * (np.arange(2 * hop) + 0.5) / (2 * hop)).astype(np.float32)
        # Irrational ratios, so that no round pair of gains sums to nothing.
        self._weights = np.exp(-np.linspace(0, 1, channels, dtype=np.float32))
        self._restart()

    def _restart(self) -> None:
        self._pending = np.zeros((len(self._weights), self.hop), np.float32)
        # None yet: the first half-frame is padding.
        self._overlap = np.zeros((0, self.hop), np.float32)
        self._owed = 0

    def push(self, block: np.ndarray) -> np.ndarray:
        """The mono samples that a `[channels, samples]` block completes."""
        hop = self.hop
        self._owed += block.shape[1]
        pending = self._pending = np.concatenate([self._pending, block], axis=1)
        if pending.shape[1] < 2 * hop:
            return np.zeros(0, np.float32)
        frames = np.lib.stride_tricks.sliding_window_view(pending, 2 * hop, axis=1)[:, ::hop]
        mixed = self._mix_frames(frames)
        self._pending = pending[:, len(mixed) * hop :]
        tails = np.concatenate([self._overlap, mixed[:, hop:]])
        heads = mixed[1 - len(self._overlap) :, :hop]
        self._overlap = tails[-1:]
        self._owed -= heads.size
        return (heads + tails[:-1]).ravel()

    def finish(self) -> np.ndarray:
        """What was held back. The next block begins a new sound."""
        owed = self._owed
        rest = self.push(np.zeros((len(self._weights), 2 * self.hop), np.float32))[:owed]
        self._restart()
        return rest

    def _mix_frames(self, frames: np.ndarray) -> np.ndarray:
        """`[channels, frames, window]` to `[frames, window]`."""
        spectra = np.fft.rfft(frames * self._window, norm="ortho")
        power = np.square(np.abs(spectra)).mean(axis=0)
        guide = np.einsum("c,cfb->fb", self._weights, spectra.view(np.float32)).view(np.complex64)
        guide *= np.sqrt(power) / (np.abs(guide) + 1e-20)
        return np.fft.irfft(guide, norm="ortho") * self._window
