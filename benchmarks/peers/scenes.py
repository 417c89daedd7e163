"""Scenes in NumPy and in PyTorch."""

from collections.abc import Sequence

import numpy as np
import torch
from peers.tensors import DEVICE

Scene = Sequence[tuple[np.ndarray, int, int]]  # each event's clip, first sample and label


def kept(scene: Scene, keep: float) -> Scene:
    return [(clip[: max(1, round(len(clip) * keep))], *rest) for clip, *rest in scene]


def render(scene: Scene, samples: int) -> np.ndarray:
    clean = np.zeros(samples, np.float32)
    for clip, onset, _ in scene:
        clean[onset : onset + len(clip)] += clip
    return clean


def in_numpy(scene: Scene, noise: np.ndarray, snr: float) -> np.ndarray:
    clean = render(scene, len(noise))
    noise *= np.sqrt((clean @ clean) / (noise @ noise)) * 10 ** (-snr / 20)
    return np.add(clean, noise, out=clean)


def in_torch(scene: Scene, noise: torch.Tensor, snr: float) -> np.ndarray:
    clean = torch.from_numpy(render(scene, len(noise))).to(DEVICE)
    gain = ((clean @ clean) / (noise @ noise)).sqrt() * 10 ** (-snr / 20)
    return clean.addcmul_(noise, gain).numpy(force=True)
