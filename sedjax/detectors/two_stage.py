"""Paper B: a U-Net masks the spectrogram, and a CRNN reads the log-mel of what is left."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Complex, Float, Int

from sedjax.config import check_ranges, check_rules, ranged
from sedjax.detection.counting import Marks
from sedjax.detection.decoding import Chunk, Events, decode_runs, no_open_event, run_starts
from sedjax.detection.scores import Scores
from sedjax.detection.windows import sliding_median
from sedjax.detectors import two_stage_training
from sedjax.detectors.base import Extensible
from sedjax.detectors.protocol import Context, Phase, Weights
from sedjax.errors import UsageError
from sedjax.events import frames_to_samples, samples_to_frames, seconds_to_samples
from sedjax.features import level
from sedjax.features.bands import magnitude
from sedjax.features.fourier import Framing
from sedjax.features.mel import MelSettings, mel_means
from sedjax.networks.crnn import BAND_POOL, TIME_POOL, Crnn
from sedjax.networks.mask_net import MaskNet
from sedjax.scenes.sound_bank import DataSet

Views = tuple[Float[Array, "..."], Float[Array, "..."]]

EPOCH_STEPS = 5000 // 16  # the paper's 5,000 mixtures, in its batches


@dataclass(frozen=True)
class TwoStage(Extensible):
    """Lengths are seconds unless named otherwise. See docs/paper-b.md."""

    name: ClassVar[str] = "two-stage"
    variants: ClassVar[tuple[str, ...]] = (name,)
    features_scale: ClassVar[bool] = True
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "quick": {"crop": 2.56, "denoiser_steps": 150, "detector_steps": 150, "joint_steps": 400},
        "standard": {},
        "paper": {
            "sample_rate": 44_100,
            "mel_bands": 128,
            "unet_fold": 4,
            "unet_channels": 8,
            "unet_levels": 4,
            "lstm_units": 128,
            "crnn_channels": 32,
            "crop": 30.0,
            "batch_size": 16,
            "splits": 8,
            "denoiser_steps": 100 * EPOCH_STEPS,
            "detector_steps": 100 * EPOCH_STEPS,
            "joint_steps": 100 * EPOCH_STEPS,
            "learning_rate": 0.001,
            "mask_floor": 0.0,
            "event_weight": 1.0,
            "muon": 0,
            "weight_decay": 0.0,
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

    sample_rate: int = ranged(16_000, 4000, 192_000)
    hop: float = ranged(0.02, 0.002, 0.1)
    level_reach: float = ranged(2.56, 0.1, 10)
    mel_bands: int = ranged(48, 16, 256)
    lowest_hertz: float = ranged(300.0, 0, 20_000)
    mask_floor: float = ranged(0.3, 0, 1)
    floor: float = ranged(0.01, 1e-6, 10)

    unet_levels: int = ranged(2, 0, 6)
    unet_fold: int = ranged(8, 1, 32)
    unet_channels: int = ranged(16, 1, 64)
    lstm_units: int = ranged(48, 1, 512)
    crnn_channels: int = ranged(16, 1, 128)
    gru_units: int = ranged(32, 1, 512)

    median_steps: int = ranged(3, 1, 51)
    threshold: float = ranged(0.5, 0, 1)
    reach: float = ranged(8.0, 0, 60)

    crop: float = ranged(5.12, 0.5, 60)
    batch_size: int = ranged(8, 1, 1024)
    splits: int = ranged(1, 1, 1024)
    denoiser_steps: int = ranged(500, 0, 10**8)
    detector_steps: int = ranged(400, 0, 10**8)
    joint_steps: int = ranged(1800, 1, 10**8)
    learning_rate: float = ranged(0.003, 1e-8, 1)
    muon: int = ranged(1, 0, 1)
    weight_decay: float = ranged(0.05, 0, 1)
    dropout: float = ranged(0.05, 0, 0.9)
    denoise_weight: float = ranged(0.2, 0, 1000)

    event_weight: float = ranged(0.6, 0.01, 100)
    onset_weight: float = ranged(1.5, 0, 100)

    event_chance: float = ranged(0.4, 0.01, 1)
    distractor_chance: float = ranged(0.6, 0, 1)
    layer_chance: float = ranged(0.9, 0, 1)
    quiet_chance: float = ranged(0.15, 0, 1)
    lowest_ebr: float = ranged(-9.0, -60, 120)
    highest_ebr: float = ranged(12.0, -60, 120)
    speed: float = ranged(1.25, 1, 4)
    equaliser_db: float = ranged(6.0, 0, 24)

    def __post_init__(self) -> None:
        check_ranges(self)
        rules = {
            f"mel_bands must be a multiple of {BAND_POOL}": self.mel_bands % BAND_POOL == 0,
            "median_steps must be odd": self.median_steps % 2 == 1,
            "splits must divide batch_size": self.batch_size % self.splits == 0,
            "lowest_hertz must be under half of sample_rate": 2 * self.lowest_hertz
            < self.sample_rate,
        }
        check_rules(rules)

    @property
    def framing(self) -> Framing:
        hop = seconds_to_samples(self.hop, self.sample_rate)
        return Framing(window=2 * hop, hop=hop, fft=2 * hop)

    @property
    def context(self) -> Context:
        reach = seconds_to_samples(self.reach + self.hop, self.sample_rate)
        return Context(reach, reach, stride=frames_to_samples(level.BLOCK, self.framing.hop))

    @property
    def separation(self) -> float:
        """The shortest run and the shortest gap that the median lets through."""
        return (self.median_steps + 1) * TIME_POOL * self.hop

    @property
    def mel_weights(self) -> Float[np.ndarray, "bins bands"]:
        window, hop, fft = self.framing.window, self.framing.hop, self.framing.fft
        mel = MelSettings(self.sample_rate, window, hop, fft, self.mel_bands, self.lowest_hertz)
        return mel_means(mel)

    @property
    def mask_net(self) -> MaskNet:
        channels = tuple(min(self.unet_channels << n, 64) for n in range(self.unet_levels))
        return MaskNet(channels, self.unet_fold, self.lstm_units)

    def init(self, key: Array, classes: int) -> Weights:
        crnn_key, mask_key = jax.random.split(key)
        crnn = Crnn(classes, self.crnn_channels, self.gru_units)
        crnn_variables = crnn.init(crnn_key, jnp.zeros((1, TIME_POOL, self.mel_bands)))
        params = {"crnn": crnn_variables["params"]}
        if self.unet_levels:
            views = (jnp.zeros((1, 1, self.framing.bins)),) * 2
            params["denoiser"] = self.mask_net.init(mask_key, views)["params"]
        return Weights(params, {"crnn": crnn_variables["batch_stats"]})

    def features(
        self, weights: Weights, spectrum: Complex[Array, "*batch frames bins"]
    ) -> Float[Array, "*batch frames bins"]:
        return magnitude(spectrum)

    def levelled(
        self, magnitudes: Float[Array, "frames bins"], present: Bool[Array, " frames"]
    ) -> tuple[Float[Array, "frames bins"], Views]:
        """Magnitudes over the local level, and the denoiser's two views of them.

        One view is their logarithm, and the other is that less each bin's local mean.
        """
        reach = math.ceil(self.level_reach / self.hop / level.BLOCK)
        relative = magnitudes / level.local_level(magnitudes, present, reach)
        logarithm = jnp.log(relative + self.floor)
        contrast = logarithm - level.local_mean(logarithm, present, reach)
        return relative, (logarithm / 2, contrast)

    def mask(
        self,
        weights: Weights,
        views: Views,
        present: Array | None = None,
    ) -> Float[Array, "batch frames bins"]:
        return self.mask_net.apply({"params": weights.params["denoiser"]}, views, present)  # type: ignore[return-value]

    def logits(
        self,
        weights: Weights,
        relative: Float[Array, "batch frames bins"],
        present: Array | None = None,
        dropout: Array | None = None,
    ) -> tuple[Float[Array, "batch steps classes"], dict[str, Any]]:
        """The mel link and the CRNN, and its new batch statistics."""
        log_mel = jnp.log(relative @ self.mel_weights + self.floor)
        variables = {"params": weights.params["crnn"], "batch_stats": weights.statistics["crnn"]}
        crnn = Crnn(len(variables["params"]["Dense_0"]["bias"]), self.crnn_channels, self.gru_units)
        logits, updated = crnn.apply(variables, log_mel, present, dropout, mutable="batch_stats")
        return logits, {"crnn": updated["batch_stats"]}

    def _inputs(self, magnitudes: Array, length: Array) -> tuple[Array, Views, Array]:
        """One recording as a batch of whole blocks."""
        padded = jnp.pad(magnitudes, ((0, -len(magnitudes) % level.BLOCK), (0, 0)))
        present = jnp.arange(len(padded)) < samples_to_frames(length, self.framing.hop)
        return jax.tree.map(lambda array: array[None], (*self.levelled(padded, present), present))

    def scores(
        self,
        weights: Weights,
        features: Float[Array, "frames bins"],
        length: Int[Array, ""],
        variant: str,
    ) -> Scores:
        relative, views, present = self._inputs(features, length)
        if self.unet_levels:
            relative *= self.mask(weights, views, present) + self.mask_floor
        logits = self.logits(weights, relative, present)[0][
            0, : samples_to_frames(len(features), TIME_POOL)
        ]
        step = frames_to_samples(TIME_POOL, self.framing.hop)
        starts = frames_to_samples(jnp.arange(len(logits)), step)
        # The median commutes with any threshold, so it is taken once, here.
        logits = sliding_median(logits, samples_to_frames(length, step), self.median_steps // 2)
        valid = starts < length
        probabilities = jnp.where(valid[:, None], jax.nn.sigmoid(logits), 0)
        ends = jnp.minimum(starts + step, length)
        return Scores(logits, probabilities, valid, starts, starts, ends, self.sample_rate)

    def denoise(
        self, weights: Weights, features: Float[Array, "frames bins"], length: Int[Array, ""]
    ) -> Float[Array, "frames bins"]:
        if not self.unet_levels:
            raise UsageError("the model was trained without a denoiser (unet_levels is 0)")
        _, views, present = self._inputs(features, length)
        return self.mask(weights, views, present)[0, : len(features)]

    def marks(self, scores: Scores, thresholds: Float[Array, " classes"]) -> Marks:
        return Marks.at_steps(run_starts(scores, thresholds), scores, self.context.after)

    def start(self, classes: int) -> Events:
        return no_open_event((classes,))

    def decode(
        self, state: Events, scores: Scores, thresholds: Float[Array, " classes"], chunk: Chunk
    ) -> tuple[Events, Events]:
        return decode_runs(state, scores, thresholds, chunk)

    def phases(self, data_set: DataSet) -> Sequence[Phase]:
        return two_stage_training.phases(self, data_set)
