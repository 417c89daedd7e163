"""The SIF, log-mel, envelope and peaks, and scene synthesis."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import data
import jax
import numpy as np
import torch
from harness import Way, compare
from peers import scenes as peer_scenes
from peers import seeds
from peers.spectrograms import Spectrogram, band_matrix, in_threads, mel_matrix, of_pairs
from peers.tensors import DEVICE, tensor
from results import OURS, Result, Setup
from rows.common import drawn_scenes, spread

from sedjax import features
from sedjax.detection.seeds import shape_seeds
from sedjax.features.fourier import map_clips
from sedjax.scenes import SceneSettings, synthesize

TILE_SAMPLES = 2**17, 2**18, 2**19, 2**20, 2**21, 2**30  # of FFT input; the last is no tiling
SNR = 10.0


@cache
def _fused_magnitude() -> Callable[[torch.Tensor], torch.Tensor]:
    """torch.compile makes no code for complex numbers, so this is the part that it can fuse."""
    return torch.compile(of_pairs, dynamic=True)


def _spectrogram(
    setup: Setup, audio: np.ndarray, rate: int, ours: Any, peer: Spectrogram
) -> Result:
    count, frames, in_torch = len(audio), -(-audio.shape[1] // peer.hop), tensor(audio)
    tiles = [samples // peer.fft for samples in TILE_SAMPLES]
    tilings = sorted({(min(max(tile // frames, 1), count), min(tile, frames)) for tile in tiles})
    kinds = {"eager": of_pairs} | ({"torch.compile": _fused_magnitude()} if setup.compile else {})
    others = {
        "PyTorch": [
            Way(partial(peer.in_torch, in_torch, *tiling, size_of), f"{kind}, tiles of {tiling}")
            for kind, size_of in kinds.items()
            for tiling in tilings
        ],
        "SciPy": [
            Way(partial(peer.in_scipy, audio, size), f"tiles of {size}")
            for size in sorted({size for _, size in tilings})[:3]
        ],
        "librosa": [
            Way(partial(peer.in_librosa, audio, size), f"{size} at once")
            for size in sorted({1, max(1, count // 16), max(1, count // 2)})
        ],
    }
    everywhere = spread(lambda _, clips: ours(clips), None, audio)
    if everywhere.how:
        others = {f"{OURS}, one device": [spread(lambda _, x: ours(x), None, audio, 1)]} | others
    return compare(setup, everywhere, others, 1e-4, audio_seconds=audio.size / rate)


def sif(setup: Setup, count: int, seconds: int) -> Result:
    s, audio = features.SifSettings(), data.recordings(count, seconds)
    peer = Spectrogram(s.window, s.hop, s.fft, band_matrix(s.fft, s.bands))
    return _spectrogram(setup, audio, data.RATE, partial(features.sif, settings=s), peer)


def log_mel(setup: Setup, count: int, seconds: int) -> Result:
    s = features.MelSettings()
    audio = data.recordings(count, seconds, s.sample_rate)
    matrix = mel_matrix(s.sample_rate, s.fft, s.bands, s.lowest)
    peer = Spectrogram(s.window, s.hop, s.fft, matrix, s.floor)
    return _spectrogram(setup, audio, s.sample_rate, partial(features.log_mel, settings=s), peer)


def peaks(setup: Setup, count: int, seconds: int) -> Result:
    """On an energy curve of decaying bursts over a rough floor."""
    pipeline, random = data.configured("seed-cnn").pipeline, np.random.default_rng(0)
    s, shape = pipeline.preprocessor.shape, (count, seconds * pipeline.sample_rate // pipeline.hop)
    strikes = random.exponential(20, shape) * (random.random(shape) < 1 / 600)
    bursts = [np.convolve(row, np.exp(-np.arange(100) / 20))[: shape[1]] for row in strikes]
    energy = ((np.array(bursts) + 0.002) * random.uniform(0.5, 1.5, shape)).astype(np.float32)
    of_clip = partial(shape_seeds, least=s.min_height, box=s.box, hold_off=s.hold_off)

    def missed(found: list[np.ndarray], expected: Any) -> float:
        expected = [frames[valid] for frames, valid in zip(*jax.device_get(expected), strict=True)]
        wrong = sum(len(np.setxor1d(*pair)) for pair in zip(found, expected, strict=True))
        return wrong / sum(map(len, expected))

    def in_turn(function: Callable, rows: np.ndarray) -> list:
        return list(map(function, rows))

    ways = [
        Way(
            partial(mapping, partial(seeds.shape_seeds, settings=s, plateaus=plateaus), energy),
            f"{'NumPy' if plateaus else 'find_peaks'}, {mapping.__name__.replace('_', ' ')}",
        )
        for plateaus in (False, True)
        for mapping in (in_turn, in_threads)
    ]
    ours = spread(lambda _, rows: map_clips(of_clip, rows), None, energy)
    return compare(setup, ours, {"SciPy": ways}, 0.002, missed, audio_seconds=count * seconds)


def scenes(setup: Setup, count: int, seconds: int) -> Result:
    """To audio on the host. The peers are given the recipes, and draw their own noise."""
    clips, rate, samples = data.clips(6, 20), data.RATE, seconds * data.RATE
    settings = SceneSettings(count, seconds, max(2, seconds // 4))
    drawn, same_noise = drawn_scenes(clips, settings, rate)

    def way(mix: Callable, convert: Callable, own_noise: Callable[[int], Any]) -> Way:
        def job(noise_of: Callable[[int], Any]) -> list[np.ndarray]:
            return in_threads(lambda i: mix(drawn[i], noise_of(i), SNR), range(count))

        return Way(partial(job, own_noise), output=partial(job, lambda i: convert(same_noise(i))))

    def numpy_noise(scene: int) -> np.ndarray:
        return np.random.default_rng(scene).standard_normal(samples, np.float32)

    def torch_noise(scene: int) -> torch.Tensor:
        generator = torch.Generator(DEVICE).manual_seed(scene)
        return torch.randn(samples, generator=generator, device=DEVICE)

    def ours() -> list[np.ndarray]:
        return [audio for audio, _ in synthesize(clips, rate, settings, snr=SNR)]

    others = {
        "NumPy": [way(peer_scenes.in_numpy, np.array, numpy_noise)],
        "PyTorch": [way(peer_scenes.in_torch, tensor, torch_noise)],
    }
    return compare(setup, Way(ours, compiles=True), others, 1e-4, audio_seconds=count * seconds)
