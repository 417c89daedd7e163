"""Paper A's sweep in PyTorch, with NumPy and SciPy for the steps that branch."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from peers.scenes import Scene, kept, render
from peers.seeds import gate_seeds, shape_seeds
from peers.spectrograms import Spectrogram, magnitude
from peers.tensors import DEVICE, on_host
from peers.torch_cnn import prepare
from scipy.ndimage import maximum_filter1d, minimum_filter1d
from torch import nn
from torch.nn.functional import pad

TOLERANCE = 1600


def _moved(array: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(array).to(DEVICE)


@dataclass
class Sweep:
    settings: Any  # sedjax's Patches, for its numbers
    cnn: nn.Module
    sif: Spectrogram
    keeps: Sequence[float]
    snrs: Sequence[float | None]
    thresholds: np.ndarray
    samples: int
    share_transforms: bool
    frames_at_once: int
    patches_at_once: int

    @torch.inference_mode()
    def run(self, scenes: Sequence[Scene], noise_of: Callable[[int], torch.Tensor]) -> np.ndarray:
        """Counts `[keeps, snrs, front ends, hits and detections, thresholds]`."""
        self.cnn.eval()
        total = sum(self._scene(scene, noise_of(number)) for number, scene in enumerate(scenes))
        return np.reshape(total, (len(self.keeps), len(self.snrs), 2, 2, -1))

    def _scene(self, scene: Scene, noise: torch.Tensor) -> np.ndarray:
        versions = [kept(scene, keep) for keep in self.keeps]
        clean = _moved(np.stack([render(version, self.samples) for version in versions]))
        references = [[(at + len(clip), at, label) for clip, at, label in v] for v in versions]
        levels = noise.new_tensor([0.0 if snr is None else 10 ** (-snr / 20) for snr in self.snrs])
        gains = (clean.norm(dim=1) / noise.norm())[:, None] * levels
        if self.share_transforms:
            images = self._shared(clean, noise, gains, references)
        else:
            images = self._in_turn(clean, noise, gains)
        found = [seeds for image in images for seeds in self._patches(image)]
        batches = torch.cat([patches for _, patches in found]).split(self.patches_at_once)
        scores = torch.cat([self.cnn(batch) for batch in batches]).softmax(dim=1)
        scores = scores.cpu().split([len(frames) for frames, _ in found])
        return np.array(
            [
                self._count(
                    frames * self.sif.hop, rows.numpy(), references[i // (2 * len(self.snrs))]
                )
                for i, ((frames, _), rows) in enumerate(zip(found, scores, strict=True))
            ]
        )

    def _in_turn(
        self, clean: torch.Tensor, noise: torch.Tensor, gains: torch.Tensor
    ) -> Iterator[torch.Tensor]:
        for version, row in zip(clean, gains.tolist(), strict=True):
            for gain in row:
                mixture = torch.add(version, noise, alpha=gain)
                yield self.sif.in_torch(mixture[None], 1, self.frames_at_once)[0]

    def _shared(
        self, clean: torch.Tensor, noise: torch.Tensor, gains: torch.Tensor, references: list
    ) -> Iterator[torch.Tensor]:
        """As sedjax: one transform serves every gain, and between events the noise is scaled."""
        window, hop, fft = self.sif.window, self.sif.hop, self.sif.fft
        alone = self.sif.in_torch(noise[None], 1, self.frames_at_once)[0]
        clean, noise = (pad(audio, (fft // 2, fft // 2)) for audio in (clean, noise))
        images = alone.new_empty(len(self.snrs), *alone.shape)
        for version, row, events in zip(clean, gains, references, strict=True):
            torch.mul(row[:, None, None], alone, out=images)
            done = 0
            for offset, onset, _ in sorted(events, key=lambda event: event[1]):
                first = max(done, (onset - window // 2) // hop)
                done = min(max(done, (offset + window // 2) // hop + 1), len(alone))
                if first < done:
                    span = slice(first * hop, (done - 1) * hop + fft)
                    both = self.sif.spectrum(torch.stack([version[span], noise[span]]))
                    planes = torch.view_as_real(both).permute(0, 3, 1, 2).contiguous()[:, :, None]
                    mixed = torch.addcmul(planes[0], planes[1], row[:, None, None])
                    images[:, first:done] = magnitude(*mixed) @ self.sif.bands
            yield from images

    def _patches(self, image: torch.Tensor) -> Iterator[tuple[np.ndarray, torch.Tensor]]:
        """Each front end's candidate frames, and the CNN's input for them."""
        s, patch, bands = self.settings.noise, self.settings.patch, image.shape[1]
        blocks = image.view(-1, s.floor_block, bands)
        means, width = on_host(blocks.mean(dim=1)), 2 * (s.floor_reach // s.floor_block) + 1
        deepest = maximum_filter1d(means.max(axis=1), width) * 10 ** (-s.floor_depth_db / 20)
        lowest = minimum_filter1d(means, width, axis=0)
        floor = _moved(np.maximum(lowest, np.maximum(deepest, 1e-9)[:, None]))
        excess = (blocks - s.subtraction * floor[:, None]).clamp_(min=0)
        energy = on_host(torch.bmm(excess, (1 / (floor * bands))[..., None]).ravel())
        for frames in (
            shape_seeds(energy, self.settings.shape),
            gate_seeds(energy, self.settings.gate),
        ):
            around = _moved(frames[:, None] + np.arange(patch) - patch // 2)
            patches = image[around.clamp(0, len(image) - 1)]
            patches[(around < 0) | (around >= len(image))] = 0
            yield frames, prepare(patches, s.subtraction * floor[frames // s.floor_block])

    def _count(self, times: np.ndarray, scores: np.ndarray, references: list) -> np.ndarray:
        marks = scores > self.thresholds[:, None, None]
        detections, hits = marks.sum(axis=(1, 2)), np.zeros(len(marks), int)
        for offset, onset, label in sorted(references):
            first, stop = times.searchsorted([onset - TOLERANCE, offset + TOLERANCE])
            if stop > first:
                free = marks[:, first:stop, label]
                hits += free.any(axis=1)
                free[np.arange(len(free)), free.argmax(axis=1)] = False
        return np.stack([hits, detections])
