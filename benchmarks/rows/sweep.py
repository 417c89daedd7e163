"""Paper A's sweep: 16 conditions, both front ends and 20 thresholds, with its scenes made."""

import itertools
from functools import partial

import data
import numpy as np
import torch
from harness import Way, compare
from peers import torch_cnn, torch_sweep
from peers.spectrograms import Spectrogram, band_matrix
from peers.tensors import DEVICE, tensor
from results import Result, Setup
from rows.common import drawn_scenes

import sedjax
from sedjax.scenes import SceneSettings
from sedjax.sweep import Conditions, run_sweep

FRAMES_AT_ONCE, PATCHES_AT_ONCE = (500, 1000, 2000, 12_000), (64, 256)


def _miscounted(found: np.ndarray, expected: np.ndarray) -> float:
    """Rounding can move a probability across a threshold, or break a tie the other way."""
    if not expected[..., 0, :].any():
        raise AssertionError("the model hits nothing, so the counts would show nothing")
    return float(np.abs(found - expected).sum() / expected.sum())


def sweep(setup: Setup, count: int, seconds: int, classes: int) -> Result:
    model = sedjax.load(data.model_folder(setup, "seed-cnn", classes))
    pipeline, conditions, samples = model.detector, Conditions(), seconds * model.sample_rate
    clips = model.in_class_order(data.clips(classes, 4 if setup.smoke else 30, seed=1))
    settings = SceneSettings(count, seconds, seconds // 4)
    scenes, same_noise = drawn_scenes(clips, settings, model.sample_rate)
    s, cnn = pipeline.frontend, torch_cnn.SeedCnn(pipeline, model.weights)
    sif = Spectrogram(s.window, s.hop, s.fft, band_matrix(s.fft, s.bands))
    thresholds = np.array(conditions.thresholds, np.float32)
    common = pipeline.preprocessor, cnn, sif, conditions.keeps, conditions.snrs, thresholds, samples

    def ours() -> np.ndarray:
        result = run_sweep(model, clips, settings)
        return np.stack([result.hits, result.detections], axis=-2)[..., :-1]

    def own_noise(scene: int) -> torch.Tensor:
        return torch.randn(samples, device=DEVICE)

    def way(share: bool, frames: int, patches: int) -> Way:
        run = torch_sweep.Sweep(*common, share, frames, patches).run
        return Way(
            partial(run, scenes, own_noise),
            f"tiles of {frames}, {patches} patches",
            output=partial(run, scenes, lambda scene: tensor(same_noise(scene))),
            pilot=partial(run, scenes[:1], own_noise),
        )

    sizes = list(itertools.product(FRAMES_AT_ONCE, PATCHES_AT_ONCE))[: 1 if setup.smoke else None]
    others = {
        "PyTorch, each condition in turn": [way(False, *size) for size in sizes],
        "PyTorch, sharing transforms": [way(True, *size) for size in sizes],
    }
    return compare(setup, Way(ours, compiles=True), others, 0.002, _miscounted)
