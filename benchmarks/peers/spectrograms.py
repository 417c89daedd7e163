"""The SIF in PyTorch and in librosa."""

import numpy as np
import torch
from torch.nn.functional import pad

WINDOW, HOP, FFT = 400, 80, 512
HANN = torch.hann_window(WINDOW)


def band_matrix(bands: int = 52) -> np.ndarray:
    bins = FFT // 2 + 1
    width = -(-bins // bands)
    position = np.arange(bins)[:, None] - np.round(np.linspace(0, bins - width, bands))
    return (((position >= 0) & (position < width)) / width).astype(np.float32)


def spectrum(audio: torch.Tensor) -> torch.Tensor:
    """`[..., frames, bins]` of audio that is padded already."""
    return torch.stft(audio, FFT, HOP, WINDOW, HANN, center=False, return_complex=True).mT


def magnitude(real: torch.Tensor, imaginary: torch.Tensor) -> torch.Tensor:
    """Faster than the complex `abs`, which guards against overflow."""
    return (real * real).addcmul_(imaginary, imaginary).sqrt_()


def stretches(audio: torch.Tensor, frames_at_once: int) -> list[torch.Tensor]:
    """Padded pieces whose frames are together the centred frames of `audio`."""
    frames = -(-audio.shape[-1] // HOP)
    padded = pad(audio, (FFT // 2, FFT // 2))
    return [
        padded[..., first * HOP : (min(first + frames_at_once, frames) - 1) * HOP + FFT]
        for first in range(0, frames, frames_at_once)
    ]


def torch_sif(
    audio: torch.Tensor, bands: torch.Tensor, clips_at_once: int, frames_at_once: int
) -> torch.Tensor:
    result = torch.empty(len(audio), -(-audio.shape[-1] // HOP), bands.shape[1])
    for clips, rows in zip(audio.split(clips_at_once), result.split(clips_at_once), strict=True):
        pieces = stretches(clips, frames_at_once)
        for piece, out in zip(pieces, rows.split(frames_at_once, dim=1), strict=True):
            values = spectrum(piece)
            out.copy_(magnitude(values.real, values.imag) @ bands)
    return result


def librosa_sif(audio: np.ndarray, bands: np.ndarray, clips_at_once: int) -> np.ndarray:
    import librosa

    parts = [
        np.abs(librosa.stft(clips, n_fft=FFT, hop_length=HOP, win_length=WINDOW)).mT @ bands
        for clips in np.split(audio, range(clips_at_once, len(audio), clips_at_once))
    ]
    return np.concatenate(parts)[:, : -(-audio.shape[-1] // HOP)]
