"""Paper A's way to choose candidate frames, and the patch around each. Lengths are frames."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from sedjax.config import Checked, check_rules, ranged
from sedjax.detection.floor import excess_energy, is_unlike_noise, noise_floor
from sedjax.detection.peaks import Peaks
from sedjax.detection.seeds import energy_gate, seed_extents, shape_seeds
from sedjax.detection.windows import sliding_max
from sedjax.detectors.protocol import Selection
from sedjax.events import amplitude, frames_to_samples, samples_to_frames
from sedjax.features.frontends import Context, Frames, Grid, Mask, Preprocessor
from sedjax.features.image import denoise_patches, extract_patches
from sedjax.roots import safe_power

Energy = Float[Array, " frames"]


class Noise(NamedTuple):
    """What is subtracted from the patches of a recording of so many `frames`."""

    levels: Float[Array, "blocks bands"]
    frames: Int[Array, ""]


@dataclass(frozen=True)
class NoiseFloor(Checked):
    floor_block: int = ranged(40, 4, 400)
    floor_reach: int = ranged(1600, 4, 24_000)
    floor_depth_db: float = ranged(55.0, 10, 160)
    isolated: int = ranged(200, 0, 2400)
    subtraction: float = ranged(2.5, 0, 20)

    def measure(
        self,
        features: Float[Array, "frames bands"],
        length: Int[Array, ""],
        grid: Grid,
        subtraction: Array | float,
    ) -> tuple[Noise, Energy]:
        """The noise, and each frame's energy above it."""
        frames, block = samples_to_frames(length, grid.hop), self.floor_block
        reach, depth = math.ceil(self.floor_reach / block), amplitude(-self.floor_depth_db)
        isolated = (length >= grid.window) & (frames < self.isolated)
        isolated &= is_unlike_noise(features[: self.isolated], length // grid.hop)
        floor = noise_floor(features, frames, block, reach, depth, isolated)
        energy = excess_energy(features, floor, block, subtraction)
        mask = jnp.arange(len(features)) < frames
        return Noise(subtraction * floor, frames), jnp.where(mask, energy, 0)


@dataclass(frozen=True)
class ShapeDetector(Checked):
    box: int = ranged(240, 1, 2400)
    hold_off: int = ranged(240, 8, 2400)
    min_height: float = ranged(1.0, 0, 1e6)

    def __post_init__(self) -> None:
        super().__post_init__()
        rule = "hold_off must be at least box, or two peaks could share a candidate frame"
        check_rules({rule: self.hold_off >= self.box})

    def choose(self, energy: Energy) -> Peaks:
        return shape_seeds(energy, self.min_height, self.box, self.hold_off)


@dataclass(frozen=True)
class EnergyGate(Checked):
    gate_hold_off: int = ranged(20, 8, 2400)
    gate_fraction: float = ranged(0.1, 0, 0.99)
    gate_reach: int = ranged(240, 1, 2400)
    gate_min_height: float = ranged(0.3, 0, 1e6)

    def choose(self, energy: Energy) -> Peaks:
        local = self.gate_fraction * sliding_max(energy, self.gate_reach)
        return energy_gate(energy, jnp.maximum(local, self.gate_min_height), self.gate_hold_off)


class Patches(Preprocessor):
    """A subclass may replace `compress`, and give it parameters."""

    variants = ("shape", "energy")

    noise: NoiseFloor = NoiseFloor()
    shape: ShapeDetector = ShapeDetector()
    gate: EnergyGate = EnergyGate()
    patch: int = ranged(40, 16, 256)
    time_pool: int = ranged(1, 1, 8)
    compression: float = ranged(0.5, 0.05, 1)
    extent_db: float = ranged(30.0, 1, 120)
    extent_min_height: float = ranged(0.05, 0, 1e6)
    extent_gap: int = ranged(50, 0, 2400)

    @property
    def frames_per_row(self) -> int:  # type: ignore[override]
        return self.time_pool

    @property
    def span(self) -> int:
        """The frames that a patch is made of."""
        return self.patch * self.time_pool

    @property
    def separation(self) -> int:
        return self.shape.hold_off

    def context(self, grid: Grid) -> Context:
        # Beyond the floor's reach: a peak can be held off by one that is held off in its turn.
        frames = self.noise.floor_reach + self.shape.box + 3 * self.shape.hold_off + self.span
        reach = frames_to_samples(frames, grid.hop)
        return Context(reach, reach, frames_to_samples(self.noise.floor_block, grid.hop))

    def select(
        self, frames: Float[Array, "frames bands"], length: Array, grid: Grid, ways: Sequence[str]
    ) -> tuple[list[Selection], Noise]:
        noise, energy = self.noise.measure(frames, length, grid, self.noise.subtraction)
        local = amplitude(-self.extent_db) * sliding_max(energy, self.shape.box)
        active = energy > jnp.maximum(local, self.extent_min_height)
        chosen = [(self.shape if way == "shape" else self.gate).choose(energy) for way in ways]
        return [
            Selection(*peaks, *seed_extents(active, peaks, self.extent_gap, self.patch // 2))
            for peaks in chosen
        ], noise

    def around(
        self, frames: Float[Array, "frames bands"], centres: Int[Array, " n"], recording: Noise
    ) -> Float[Array, "n patch bands"]:
        patches = extract_patches(frames, centres, self.span, recording.frames)
        return self.denoised(patches, recording.levels[centres // self.noise.floor_block])

    def denoised(
        self, patches: Float[Array, "n span bands"], noise: Float[Array, "n #bands"]
    ) -> Float[Array, "n patch bands"]:
        pooled = patches.reshape(len(patches), self.patch, self.time_pool, -1).mean(axis=2)
        return self.compress(denoise_patches(pooled, noise))

    def compress(self, patches: Float[Array, "n patch bands"]) -> Float[Array, "n patch bands"]:
        """The network's input, from denoised patches with a peak of 1."""
        return safe_power(patches, self.compression)

    def __call__(self, frames: Frames, mask: Mask, grid: Grid) -> Float[Array, "n patch bands"]:
        """Of patches that hold no noise."""
        return self.denoised(frames, jnp.zeros((len(frames), 1)))
