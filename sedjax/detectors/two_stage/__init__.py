"""Paper B: a U-Net masks the spectrogram, and a CRNN reads the log-mel of what is left."""

from typing import Any

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from sedjax.config import check_rules, ranged
from sedjax.detection.decoders import Runs
from sedjax.detectors.configuration import Detector
from sedjax.detectors.pipeline import Pipeline
from sedjax.detectors.two_stage.recipe import TwoStageRecipe
from sedjax.events import frames_to_samples, samples_to_frames, seconds_to_samples
from sedjax.features.frontends import Context, Frames, Grid, Mask, Preprocessor, Stft, levelled
from sedjax.features.level import BLOCK
from sedjax.features.mel import MelSettings, mel_means
from sedjax.networks.crnn import Crnn
from sedjax.networks.mask_net import MaskNet

EPOCH_STEPS = 5000 // 16  # the paper's 5,000 mixtures, in its batches
QUICK = {"recipe": {"crop": 2.56, "denoiser_steps": 150, "detector_steps": 150, "joint_steps": 400}}
PAPER = {
    "frontend": {"sample_rate": 44_100},
    "preprocessor": {"mel_bands": 128, "mask_floor": 0.0},
    "denoiser": {"unet_fold": 4, "unet_channels": 8, "unet_levels": 4, "lstm_units": 128},
    "network": {"crnn_channels": 32},
    "recipe": {
        "crop": 30.0,
        "batch_size": 16,
        "splits": 8,
        "denoiser_steps": 100 * EPOCH_STEPS,
        "detector_steps": 100 * EPOCH_STEPS,
        "joint_steps": 100 * EPOCH_STEPS,
    },
    "loss": {"event_weight": 1.0},
    "optimiser": {"learning_rate": 0.001, "muon": False, "weight_decay": 0.0},
    "augmentation": {
        "event_chance": 0.68,  # for each of two, so that 90% of mixtures hold one
        "lowest_ebr": -6.0,
        "highest_ebr": 6.0,
        "distractor_chance": 0.0,
        "layer_chance": 0.0,
        "quiet_chance": 0.0,
        "speed": 1.0,
        "equaliser_db": 0.0,
    },
}


def TwoStage(**settings: Any) -> Detector:
    """Paper B's detector, with any of its `settings` changed. See docs/paper-b.md."""
    decoder = Runs(threshold=0.5, median_steps=3)
    pipeline = Pipeline(Stft(), Crnn, decoder, preprocessor=DenoisedMel(), name="two-stage")
    presets: Any = {"quick": QUICK, "paper": PAPER}
    return Detector(pipeline, TwoStageRecipe(), presets).with_settings(settings)


class DenoisedMel(Preprocessor):
    """The log-mel of what a U-Net leaves of evenly spaced magnitudes. Lengths are seconds."""

    denoiser: MaskNet = MaskNet()
    level_reach: float = ranged(2.56, 0.1, 10)
    mel_bands: int = ranged(48, 16, 256)
    lowest_hertz: float = ranged(300.0, 0, 20_000)
    mask_floor: float = ranged(0.3, 0, 1)
    floor: float = ranged(0.01, 1e-6, 10)
    reach: float = ranged(8.0, 0, 60)

    @property
    def denoises(self) -> bool:
        return self.denoiser.unet_levels > 0

    def context(self, grid: Grid) -> Context:
        rule = "lowest_hertz must be under half of sample_rate"
        check_rules({rule: 2 * self.lowest_hertz < grid.sample_rate})
        reach = seconds_to_samples(self.reach, grid.sample_rate)
        return Context(reach, reach, frames_to_samples(BLOCK, grid.hop))

    def _levelled(self, frames: Frames, mask: Mask, grid: Grid) -> tuple[Frames, ...]:
        reach = samples_to_frames(seconds_to_samples(self.level_reach, grid.sample_rate), grid.hop)
        return levelled(frames, mask, reach, self.floor)

    def spectral_mask(self, frames: Frames, mask: Mask, grid: Grid) -> Frames:
        """The U-Net sees the log magnitudes, and those less each bin's local mean."""
        _, logarithm, mean = self._levelled(frames, mask, grid)
        return self.denoiser((logarithm / 2, logarithm - mean), mask).astype(frames.dtype)

    def masked(
        self, frames: Frames, mask: Mask, grid: Grid, by: Frames | None
    ) -> Float[Array, "batch frames mel"]:
        relative = self._levelled(frames, mask, grid)[0]
        relative = relative if by is None else relative * (by + self.mask_floor)
        fft = 2 * (frames.shape[-1] - 1)
        mel = MelSettings(grid.sample_rate, fft, grid.hop, fft, self.mel_bands, self.lowest_hertz)
        return jnp.log(relative @ mel_means(mel) + self.floor)

    def __call__(self, frames: Frames, mask: Mask, grid: Grid) -> Float[Array, "batch frames mel"]:
        by = self.spectral_mask(frames, mask, grid) if self.denoises else None
        return self.masked(frames, mask, grid, by)
