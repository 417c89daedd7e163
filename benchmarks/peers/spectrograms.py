"""The SIF and the log-mel spectrogram in PyTorch, SciPy and librosa."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import product

import librosa
import numpy as np
import scipy.fft
import torch
from peers.tensors import DEVICE, tensor
from threadpoolctl import ThreadpoolController
from torch.nn.functional import pad

POOL = ThreadPoolExecutor(torch.get_num_threads())
_libraries = cache(ThreadpoolController)


def in_threads(function: Callable[..., object], *arguments: object) -> list:
    """NumPy and SciPy release the GIL, so each core can take its own share."""
    with _libraries().limit(limits=1, user_api="blas"):
        return list(POOL.map(function, *arguments))


def band_matrix(fft: int, bands: int) -> np.ndarray:
    bins = fft // 2 + 1
    width = -(-bins // bands)
    position = np.arange(bins)[:, None] - np.round(np.linspace(0, bins - width, bands))
    return (((position >= 0) & (position < width)) / width).astype(np.float32)


def mel_matrix(rate: int, fft: int, bands: int, lowest: float) -> np.ndarray:
    return librosa.filters.mel(sr=rate, n_fft=fft, n_mels=bands, fmin=lowest, htk=True, norm=None).T


def magnitude(real: torch.Tensor, imaginary: torch.Tensor) -> torch.Tensor:
    """Faster than the complex `abs`, which guards against overflow."""
    return (real * real).addcmul_(imaginary, imaginary).sqrt_()


def of_pairs(pairs: torch.Tensor) -> torch.Tensor:
    return magnitude(pairs[..., 0], pairs[..., 1])


class Spectrogram:
    """Magnitudes of centred frames times a matrix; with a `floor`, their logarithm."""

    def __init__(
        self, window: int, hop: int, fft: int, matrix: np.ndarray, floor: float | None = None
    ) -> None:
        self.window, self.hop, self.fft, self.floor = window, hop, fft, floor
        self.matrix = np.ascontiguousarray(matrix)
        self.bands, self.hann = tensor(self.matrix), torch.hann_window(window, device=DEVICE)

    def spectrum(self, audio: torch.Tensor) -> torch.Tensor:
        """`[..., frames, bins]` of audio that is padded already."""
        sizes = self.fft, self.hop, self.window
        return torch.stft(audio, *sizes, self.hann, center=False, return_complex=True).mT

    def _shape(self, audio: np.ndarray | torch.Tensor) -> tuple[int, int, int]:
        return len(audio), -(-audio.shape[-1] // self.hop), self.matrix.shape[1]

    def in_torch(
        self,
        audio: torch.Tensor,
        clips_at_once: int,
        frames_at_once: int,
        size_of: Callable[[torch.Tensor], torch.Tensor] = of_pairs,
    ) -> torch.Tensor:
        result = audio.new_empty(self._shape(audio))
        for clips, rows in zip(
            audio.split(clips_at_once), result.split(clips_at_once), strict=True
        ):
            padded = pad(clips, (self.fft // 2, self.fft // 2))
            for tile, out in enumerate(rows.split(frames_at_once, dim=1)):
                start = tile * frames_at_once * self.hop
                piece = padded[:, start : start + (out.shape[1] - 1) * self.hop + self.fft]
                pairs = torch.view_as_real(self.spectrum(piece))
                out.copy_(size_of(pairs.flatten(0, 2)).view(pairs.shape[:3]) @ self.bands)
        return result if self.floor is None else result.add_(self.floor).log_()

    def in_scipy(self, audio: np.ndarray, frames_at_once: int) -> np.ndarray:
        result, hann = np.empty(self._shape(audio), np.float32), self.hann.numpy(force=True)
        padded = np.pad(audio, ((0, 0), (self.window // 2, self.window // 2)))
        frames = np.lib.stride_tricks.sliding_window_view(padded, self.window, 1)[:, :: self.hop]

        def fill(place: tuple[int, int]) -> None:
            tile = place[0], slice(place[1], min(place[1] + frames_at_once, result.shape[1]))
            result[tile] = self._reduced(scipy.fft.rfft(frames[tile] * hann, self.fft))

        in_threads(fill, product(range(len(audio)), range(0, result.shape[1], frames_at_once)))
        return result

    def in_librosa(self, audio: np.ndarray, clips_at_once: int) -> np.ndarray:
        def of_clips(clips: np.ndarray) -> np.ndarray:
            sizes = {"n_fft": self.fft, "hop_length": self.hop, "win_length": self.window}
            return self._reduced(librosa.stft(clips, **sizes).mT)

        batches = np.split(audio, range(clips_at_once, len(audio), clips_at_once))
        return np.concatenate(in_threads(of_clips, batches))[:, : self._shape(audio)[1]]

    def _reduced(self, spectrum: np.ndarray) -> np.ndarray:
        bands = np.abs(spectrum) @ self.matrix
        return bands if self.floor is None else np.log(bands + self.floor)
