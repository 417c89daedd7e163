"""Paper A: find seeds in the spectrogram's energy, and classify a patch around each."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jaxtyping import Bool, Complex, Float, Int

from sedjax.config import check_ranges, check_rules, ranged
from sedjax.detection.counting import Marks
from sedjax.detection.decoding import Chunk, Events, decode_best_class, no_open_event
from sedjax.detection.extents import seed_extents
from sedjax.detection.floor import excess_energy, is_unlike_noise, noise_floor
from sedjax.detection.peaks import Peaks
from sedjax.detection.scores import Scores
from sedjax.detection.seeds import energy_gate, shape_seeds
from sedjax.detection.windows import sliding_max
from sedjax.detectors import seed_training
from sedjax.detectors.base import Extensible
from sedjax.detectors.protocol import Context, Phase, Weights
from sedjax.events import amplitude, frames_to_samples, samples_to_frames, samples_to_seconds
from sedjax.features.bands import linear_bands
from sedjax.features.fourier import Framing
from sedjax.features.image import denoise_patches, extract_patches
from sedjax.networks.layers import map_valid
from sedjax.networks.patch_cnn import PatchCnn
from sedjax.roots import safe_power
from sedjax.scenes.sound_bank import DataSet


@dataclass(frozen=True)
class SeedCnn(Extensible):
    """`window`, `hop` and `fft` are samples; other lengths are frames. See docs/paper-a.md.

    A subclass may replace `spectrum`, `features`, `compress`, `network` or `patch_loss`. Whatever
    its `init` adds to the parameters is trained. See docs/gradients.md.
    """

    name: ClassVar[str] = "seed-cnn"
    variants: ClassVar[tuple[str, ...]] = ("shape", "energy")
    closed_set: ClassVar[bool] = True
    features_scale: ClassVar[bool] = True
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "quick": {"steps": 600},
        "standard": {},
        "paper": {},  # it gives no schedule
    }

    sample_rate: int = ranged(16_000, 4000, 192_000)
    window: int = ranged(400, 32, 8192)
    hop: int = ranged(80, 16, 2048)
    fft: int = ranged(512, 32, 8192)
    bands: int = ranged(52, 16, 256)
    patch: int = ranged(40, 16, 256)
    time_pool: int = ranged(1, 1, 8)
    compression: float = ranged(0.5, 0.05, 1)

    floor_block: int = ranged(40, 4, 400)
    floor_reach: int = ranged(1600, 4, 24_000)
    floor_depth_db: float = ranged(55.0, 10, 160)
    isolated: int = ranged(200, 0, 2400)
    subtraction: float = ranged(2.5, 0, 20)

    box: int = ranged(240, 1, 2400)
    hold_off: int = ranged(240, 8, 2400)
    min_height: float = ranged(1.0, 0, 1e6)
    gate_hold_off: int = ranged(20, 8, 2400)
    gate_fraction: float = ranged(0.1, 0, 0.99)
    gate_reach: int = ranged(240, 1, 2400)
    gate_min_height: float = ranged(0.3, 0, 1e6)
    patches_per_clip: int = ranged(9, 1, 1000)

    extent_db: float = ranged(30.0, 1, 120)
    extent_min_height: float = ranged(0.05, 0, 1e6)
    extent_gap: int = ranged(50, 0, 2400)

    steps: int = ranged(4000, 1, 10**8)
    batch_size: int = ranged(128, 2, 4096)
    learning_rate: float = ranged(0.01, 1e-8, 1)
    weight_decay: float = ranged(0.05, 0, 1)
    label_smoothing: float = ranged(0.1, 0, 0.9)
    jitter: int = ranged(2, 0, 40)
    training_floor_db: float = ranged(50.0, 0, 160)

    def __post_init__(self) -> None:
        check_ranges(self)
        check_rules(
            {
                "the settings must keep hop <= window <= fft <= 64 hops": (
                    self.hop <= self.window <= self.fft <= 64 * self.hop
                ),
                f"an fft of {self.fft} has too few bins for {self.bands} bands": (
                    self.bands <= self.framing.bins
                ),
                "hold_off must be at least box, or two peaks could share a seed": (
                    self.hold_off >= self.box
                ),
            }
        )

    @property
    def framing(self) -> Framing:
        return Framing(self.window, self.hop, self.fft)

    @property
    def context(self) -> Context:
        # Beyond the floor's reach: a peak can be held off by one that is held off in its turn.
        frames = self.floor_reach + self.box + 3 * self.hold_off + self.span
        reach = frames_to_samples(frames, self.hop)
        return Context(reach, reach, stride=frames_to_samples(self.floor_block, self.hop))

    @property
    def separation(self) -> float:
        return samples_to_seconds(frames_to_samples(self.hold_off, self.hop), self.sample_rate)

    @property
    def span(self) -> int:
        """The frames that a patch is made of."""
        return self.patch * self.time_pool

    def replaces(self, *methods: str) -> bool:
        return any(getattr(type(self), name) is not getattr(SeedCnn, name) for name in methods)

    def network(self, classes: int) -> nn.Module:
        """A module from `(patches, training)` to logits."""
        return PatchCnn(classes)

    def init(self, key: Array, classes: int) -> Weights:
        cnn = self.network(classes).init(key, jnp.zeros((1, self.patch, self.bands)), False)
        statistics = {"cnn": cnn.get("batch_stats", {})}
        if self.replaces("network"):  # whose weights need not show the number of classes
            statistics["classes"] = jnp.zeros(classes)
        return Weights({"cnn": cnn["params"]}, statistics)

    def features(
        self, weights: Weights, spectrum: Complex[Array, "*batch frames bins"]
    ) -> Float[Array, "*batch frames bands"]:
        return linear_bands(spectrum, self.bands)

    def compress(
        self, weights: Weights, patches: Float[Array, "n patch bands"]
    ) -> Float[Array, "n patch bands"]:
        """The network's input, from denoised patches with a peak of 1."""
        return safe_power(patches, self.compression)

    def scores(
        self,
        weights: Weights,
        features: Float[Array, "frames bands"],
        length: Int[Array, ""],
        variant: str,
    ) -> Scores:
        return self.compare(weights, features, length, [variant])[0]

    def compare(
        self,
        weights: Weights,
        features: Float[Array, "frames bands"],
        length: Int[Array, ""],
        variants: Sequence[str],
    ) -> list[Scores]:
        """The front ends share the floor, the energy and the CNN's batches."""
        floor, energy = self.floor_and_energy(features, length, self.subtraction)
        seeds = [self._seeds(energy, variant) for variant in variants]
        classify = partial(self.classify, weights, features, length, self.subtraction * floor)
        logits = map_valid(classify, *map(jnp.concatenate, zip(*seeds, strict=True)))
        parts = jnp.split(logits, np.cumsum([len(each.valid) for each in seeds])[:-1])
        return [self._scored(*pair, energy, length) for pair in zip(seeds, parts, strict=True)]

    def floor_and_energy(
        self,
        features: Float[Array, "frames bands"],
        length: Int[Array, ""],
        subtraction: Array | float,
    ) -> tuple[Float[Array, "blocks bands"], Float[Array, " frames"]]:
        frames, block = samples_to_frames(length, self.hop), self.floor_block
        present = jnp.arange(len(features)) < frames
        reach, depth = math.ceil(self.floor_reach / block), amplitude(-self.floor_depth_db)
        isolated = (length >= self.window) & (frames < self.isolated)
        isolated &= is_unlike_noise(features[: self.isolated], length // self.hop)
        floor = noise_floor(features, frames, block, reach, depth, isolated)
        return floor, jnp.where(present, excess_energy(features, floor, block, subtraction), 0)

    def classify(
        self,
        weights: Weights,
        features: Float[Array, "frames bands"],
        length: Int[Array, ""],
        noise: Float[Array, "blocks bands"],
        centres: Int[Array, " n"],
    ) -> Float[Array, "n classes"]:
        """The logits of the patches around these frames."""
        frames = samples_to_frames(length, self.hop)
        patches = extract_patches(features, centres, self.span, frames)
        return self.logits(weights, patches, noise[centres // self.floor_block], False)[0]

    def _scored(self, seeds: Peaks, logits: Array, energy: Array, length: Array) -> Scores:
        starts, ends = seed_extents(self._active(energy), seeds, self.extent_gap, self.patch // 2)
        return Scores(
            logits=logits,
            probabilities=jnp.where(seeds.valid[:, None], jax.nn.softmax(logits), 0),
            valid=seeds.valid,
            positions=frames_to_samples(seeds.frames, self.hop),
            starts=frames_to_samples(starts, self.hop),
            ends=jnp.minimum(frames_to_samples(ends, self.hop), length),
            sample_rate=self.sample_rate,
        )

    def _seeds(self, energy: Float[Array, " frames"], variant: str) -> Peaks:
        if variant == "shape":
            return shape_seeds(energy, self.min_height, self.box, self.hold_off)
        local = self.gate_fraction * sliding_max(energy, self.gate_reach)
        return energy_gate(energy, jnp.maximum(local, self.gate_min_height), self.gate_hold_off)

    def _active(self, energy: Float[Array, " frames"]) -> Bool[Array, " frames"]:
        local = amplitude(-self.extent_db) * sliding_max(energy, self.box)
        return energy > jnp.maximum(local, self.extent_min_height)

    def logits(
        self,
        weights: Weights,
        patches: Float[Array, "n span bands"],
        noise: Float[Array, "n #bands"],
        training: bool,
    ) -> tuple[Array, dict[str, Any]]:
        pooled = patches.reshape(len(patches), self.patch, self.time_pool, self.bands).mean(axis=2)
        inputs = self.compress(weights, denoise_patches(pooled, noise))
        params, statistics = weights.params["cnn"], weights.statistics
        per_class = statistics["classes"] if "classes" in statistics else params["Dense_0"]["bias"]
        variables = {"params": params, "batch_stats": statistics["cnn"]}
        network = self.network(len(per_class))
        logits, updated = network.apply(variables, inputs, training, mutable="batch_stats")
        return logits, {"cnn": updated.get("batch_stats", {})}

    def marks(self, scores: Scores, thresholds: Float[Array, " classes"]) -> Marks:
        """Every class over its threshold, as in the paper's evaluation."""
        found = scores.valid[:, None] & (scores.probabilities > thresholds)
        return Marks.at_steps(found, scores, frames_to_samples(self.hold_off, self.hop))

    def start(self, classes: int) -> Events:
        return no_open_event()

    def decode(
        self, state: Events, scores: Scores, thresholds: Float[Array, " classes"], chunk: Chunk
    ) -> tuple[Events, Events]:
        return decode_best_class(state, scores, thresholds, chunk)

    def phases(self, data_set: DataSet) -> Sequence[Phase]:
        return [seed_training.phase(self, data_set)]

    def patch_loss(
        self, logits: Float[Array, "n classes"], labels: Int[Array, " n"]
    ) -> Float[Array, ""]:
        """What training lowers."""
        targets = optax.smooth_labels(jax.nn.one_hot(labels, logits.shape[1]), self.label_smoothing)
        return optax.softmax_cross_entropy(logits, targets).mean()
