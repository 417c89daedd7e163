"""A streaming detector: dilated convolutions that look a stated time ahead, and no further."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from sedjax.config import ranged
from sedjax.detection.decoders import Onsets
from sedjax.detection.windows import in_blocks, over_windows
from sedjax.detectors.configuration import Detector
from sedjax.detectors.pipeline import Pipeline
from sedjax.detectors.recipe import Recipe
from sedjax.events import frames_to_samples
from sedjax.features.frontends import Context, Frames, Grid, Mask, MelSpectrogram, Preprocessor
from sedjax.features.level import relative_views, step_sums
from sedjax.networks.calling import Extend
from sedjax.networks.stream_net import StreamNet

QUICK = {"recipe.steps": 800, "network.channels": 64, "network.stem_channels": 16, "members": 1}


def Causal(**settings: Any) -> Detector:
    """The default detector, with any of its `settings` changed. See docs/causal.md."""
    pipeline = Pipeline(
        MelSpectrogram(),
        StreamNet,
        Onsets(),
        preprocessor=PastContrast(),
        members=None,
        name="causal",
    )
    return Detector(pipeline, Recipe(steps=None), {"quick": QUICK}).with_settings(settings)


class PastContrast(Preprocessor):
    """Views of each pair of frames beside the last `memory_steps` pairs, which no gain changes."""

    frames_per_row = 2

    memory_steps: int = ranged(128, 2, 4096)

    def context(self, grid: Grid) -> Context:
        row = frames_to_samples(self.frames_per_row, grid.hop)
        return Context(self.memory_steps * row, 0, row)

    def __call__(
        self, frames: Frames, mask: Mask, grid: Grid
    ) -> Float[Array, "batch rows bands 6"]:
        def of_one(frames: Array, mask: Array) -> Array:
            bands, mask = self._in_rows(frames, mask)
            sums = jnp.pad(step_sums(bands, mask), ((self.memory_steps - 1, 0), (0, 0)))
            return self._views(bands, mask, sums)

        return jax.vmap(of_one)(frames, mask)

    @nn.compact
    def stream(
        self, frames: Float[Array, "frames bands"], mask: Bool[Array, " frames"], count: Array
    ) -> Float[Array, "rows bands 6"]:
        bands, mask = self._in_rows(frames, mask)
        return self._views(
            bands, mask, Extend(self.memory_steps - 1)(step_sums(bands, mask), count)
        )

    def _in_rows(self, frames: Array, mask: Array) -> tuple[Array, Array]:
        return in_blocks(frames, self.frames_per_row, 0), in_blocks(
            mask, self.frames_per_row, False
        )

    def _views(self, bands: Array, mask: Array, sums: Array) -> Array:
        memory, nearest = self.memory_steps, self.memory_steps // 16
        recent = over_windows(jnp.add, sums, memory)
        highest = over_windows(jnp.maximum, sums[: len(sums) - nearest], memory - nearest)
        return relative_views(bands, mask, recent, highest)
