"""Paper A's sweep in PyTorch, with NumPy and SciPy for the steps that branch."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from peers.spectrograms import FFT, HOP, WINDOW, magnitude, spectrum, torch_sif
from peers.torch_cnn import prepare
from scipy.ndimage import maximum_filter1d, minimum_filter1d
from torch import nn
from torch.nn.functional import pad

Scene = Sequence[tuple[np.ndarray, int, int]]  # each event's clip, first sample and label
TOLERANCE = 1600


@dataclass
class Sweep:
    settings: Any  # a sedjax SeedCnn, for its numbers
    cnn: nn.Module
    bands: torch.Tensor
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
        clean, references = torch.zeros(len(self.keeps), self.samples), []
        for row, keep in zip(clean.numpy(), self.keeps, strict=True):
            references.append([])
            for clip, onset, label in scene:
                kept = clip[: max(1, round(len(clip) * keep))]
                row[onset : onset + len(kept)] += kept
                references[-1].append((onset + len(kept), onset, label))
        levels = torch.tensor([0.0 if snr is None else 10 ** (-snr / 20) for snr in self.snrs])
        gains = (clean.norm(dim=1) / noise.norm())[:, None] * levels
        if self.share_transforms:
            images = self._shared(clean, noise, gains, references)
        else:
            images = self._in_turn(clean, noise, gains)
        found = [seeds for image in images for seeds in self._patches(image)]
        batches = torch.cat([patches for _, patches in found]).split(self.patches_at_once)
        scores = torch.cat([self.cnn(batch) for batch in batches]).softmax(dim=1)
        scores = scores.split([len(frames) for frames, _ in found])
        return np.array(
            [
                self._count(frames * HOP, rows.numpy(), references[i // (2 * len(self.snrs))])
                for i, ((frames, _), rows) in enumerate(zip(found, scores, strict=True))
            ]
        )

    def _in_turn(
        self, clean: torch.Tensor, noise: torch.Tensor, gains: torch.Tensor
    ) -> Iterator[torch.Tensor]:
        for version, row in zip(clean, gains.tolist(), strict=True):
            for gain in row:
                mixture = torch.add(version, noise, alpha=gain)
                yield torch_sif(mixture[None], self.bands, 1, self.frames_at_once)[0]

    def _shared(
        self, clean: torch.Tensor, noise: torch.Tensor, gains: torch.Tensor, references: list
    ) -> Iterator[torch.Tensor]:
        """As sedjax: one transform serves every gain, and between events the noise is scaled."""
        alone = torch_sif(noise[None], self.bands, 1, self.frames_at_once)[0]
        clean, noise = (pad(audio, (FFT // 2, FFT // 2)) for audio in (clean, noise))
        images = torch.empty(len(self.snrs), *alone.shape)
        for version, row, events in zip(clean, gains, references, strict=True):
            torch.mul(row[:, None, None], alone, out=images)
            done = 0
            for offset, onset, _ in sorted(events, key=lambda event: event[1]):
                first = max(done, (onset - WINDOW // 2) // HOP)
                done = min(max(done, (offset + WINDOW // 2) // HOP + 1), len(alone))
                if first < done:
                    span = slice(first * HOP, (done - 1) * HOP + FFT)
                    planes = torch.view_as_real(spectrum(torch.stack([version[span], noise[span]])))
                    planes = planes.permute(0, 3, 1, 2).contiguous()[:, :, None]
                    mixed = torch.addcmul(planes[0], planes[1], row[:, None, None])
                    images[:, first:done] = magnitude(*mixed) @ self.bands
            yield from images

    def _patches(self, image: torch.Tensor) -> Iterator[tuple[np.ndarray, torch.Tensor]]:
        """Each front end's seed frames, and the CNN's input for them."""
        s = self.settings
        blocks = image.view(-1, s.floor_block, s.bands)
        means, width = blocks.mean(dim=1).numpy(), 2 * (s.floor_reach // s.floor_block) + 1
        deepest = maximum_filter1d(means.max(axis=1), width) * 10 ** (-s.floor_depth_db / 20)
        lowest = minimum_filter1d(means, width, axis=0)
        floor = torch.from_numpy(np.maximum(lowest, np.maximum(deepest, 1e-4)[:, None]))
        excess = (blocks - s.subtraction * floor[:, None]).clamp_(min=0)
        energy = torch.bmm(excess, (1 / (floor * s.bands))[..., None]).ravel().numpy()
        for frames in (self._shape_seeds(energy), self._gate_seeds(energy)):
            around = torch.from_numpy(frames[:, None] + np.arange(s.patch) - s.patch // 2)
            patches = image[around.clamp(0, len(image) - 1)]
            patches[(around < 0) | (around >= len(image))] = 0
            yield frames, prepare(patches, s.subtraction * floor[frames // s.floor_block])

    def _shape_seeds(self, energy: np.ndarray) -> np.ndarray:
        box = self.settings.box
        delayed = np.pad(energy, (box, 0))
        slope = energy - delayed[: len(energy)]
        envelope = np.cumsum(energy - delayed[: len(energy)].astype(np.float64))
        changes = np.flatnonzero(slope)
        rises = slope[changes] > 0
        maxima = changes[rises & ~np.append(rises[1:], False)]
        maxima = maxima[envelope[maxima] > self.settings.min_height]
        peaks = greedy(envelope, maxima, self.settings.hold_off)
        boxes = np.lib.stride_tricks.sliding_window_view(delayed, box)[peaks + 1]
        return peaks - box + 1 + boxes.argmax(axis=1)

    def _gate_seeds(self, energy: np.ndarray) -> np.ndarray:
        s = self.settings
        local = s.gate_fraction * maximum_filter1d(energy, 2 * s.gate_reach + 1)
        strong = np.flatnonzero(energy > np.maximum(local, s.gate_min_height))
        return greedy(energy, strong, s.gate_hold_off)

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


def greedy(heights: np.ndarray, candidates: np.ndarray, hold_off: int) -> np.ndarray:
    held, kept = bytearray(len(heights) + 2 * hold_off), []
    for frame in candidates[np.argsort(-heights[candidates], kind="stable")].tolist():
        if not held[frame + hold_off]:
            kept.append(frame)
            held[frame + 1 : frame + 2 * hold_off] = b"\1" * (2 * hold_off - 1)
    return np.array(sorted(kept), int)
