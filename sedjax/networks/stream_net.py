"""The network of `causal`: a small 2-D stem, then residual dilated convolutions over time."""

import itertools
from typing import ClassVar

import flax.linen as nn
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float

from sedjax.config import Auto, ranged
from sedjax.networks.calling import DType, Extend, Part
from sedjax.networks.layers import Stem

MOST_LAYERS = 10


def tap_offsets(layers: int, look_ahead: int) -> list[tuple[int, int, int]]:
    """The three steps that the stem and each layer read. The first share out the `look_ahead`."""
    offsets = []
    for dilation in [1] + [2**layer for layer in range(layers)]:
        ahead = min(dilation, look_ahead)
        look_ahead -= ahead
        offsets.append((-dilation, 0, ahead) if ahead else (-2 * dilation, -dilation, 0))
    return offsets


def _normalised(hidden: Array) -> Array:
    return hidden * lax.rsqrt(jnp.mean(hidden**2, axis=-1, keepdims=True) + 1e-6)


class StreamNet(Part):
    """Rows that are masked are zeros in every layer, as if the recording ended there."""

    takes_batches: ClassVar[bool] = False
    rows_per_step: ClassVar[int] = 1

    classes: int
    delay: float | Auto = ranged(None, 1e-5, 10_000)
    layers: int | Auto = ranged(None, 1, MOST_LAYERS)
    channels: int | Auto = ranged(None, 4, 1024)
    stem_channels: int | Auto = ranged(None, 2, 128)
    dropout: float | Auto = ranged(None, 0, 0.9)  # of whole channels
    dtype: DType = "float32"
    look_ahead: int = 0  # a pipeline sets it from the delay

    def longest_look_ahead(self) -> int:
        return 2**self.layers

    def reach(self) -> tuple[int, int]:
        return -sum(taps[0] for taps in tap_offsets(self.layers, self.look_ahead)), self.look_ahead

    def __call__(
        self, views: Float[Array, "steps *width"], training: bool, mask: Array | None = None
    ) -> Float[Array, "steps classes"]:
        mask = jnp.ones(len(views), bool) if mask is None else mask
        return self.stream(views, mask, None, training)

    @nn.compact
    def stream(
        self,
        views: Float[Array, "steps *width"],
        mask: Bool[Array, " steps"],
        count: Array | None,
        training: bool = False,
    ) -> Float[Array, "steps classes"]:
        """Without `count`, the rows are a whole recording; see `Extend`."""
        steps, offsets = len(views), tap_offsets(self.layers, self.look_ahead)
        masks = Extend(0, self.look_ahead)(mask, count)
        lateness = itertools.accumulate((taps[-1] for taps in offsets), initial=0)
        # One draw for all layers, as a draw costs a CPU more than its numbers do.
        kept = jnp.ones((self.layers, self.channels), self.dtype)
        kept = nn.Dropout(self.dropout, deterministic=not training)(kept)

        def extended(rows: Array, taps: tuple[int, ...]) -> Array:
            late = next(lateness)
            here = mask if count is None else masks[self.look_ahead - late :][:steps]
            rows = jnp.where(jnp.expand_dims(here, range(1, rows.ndim)), rows, 0)
            return Extend(-taps[0], taps[-1])(rows, count)

        def dense(rows: Array, gain: float) -> Array:
            initial = nn.initializers.variance_scaling(gain, "fan_in", "uniform")
            return nn.Dense(self.channels, kernel_init=initial, dtype=self.dtype)(rows)

        views = extended(views.reshape(*views.shape[:2], -1), offsets[0])
        hidden = dense(Stem(self.stem_channels, self.dtype)(views), 1.0)
        for layer, taps in enumerate(offsets[1:]):
            rows = extended(_normalised(hidden), taps)
            read = jnp.concatenate([rows[tap - taps[0] :][:steps] for tap in taps], axis=-1)
            inner = nn.relu(dense(read, 1.0))
            if count is not None and taps[-1]:
                hidden = Extend(0, taps[-1])(hidden, count)[:steps]
            hidden += dense(inner * kept[layer] if training else inner, 0.2)
        zeros, rare = nn.initializers.zeros, nn.initializers.constant(-4.0)
        head = nn.Dense(self.classes, kernel_init=zeros, bias_init=rare, name="head")
        return head(_normalised(hidden))
