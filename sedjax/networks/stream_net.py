"""The network of `causal`: a small 2-D stem, then residual dilated convolutions over time."""

import itertools

import flax.linen as nn
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float

from sedjax.networks.layers import Stem
from sedjax.networks.timeline import Extend


def tap_offsets(layers: int, look_ahead: int) -> list[tuple[int, int, int]]:
    """The three steps that the stem and each layer read. The first share out the `look_ahead`."""
    offsets = []
    for dilation in [1] + [2**layer for layer in range(layers)]:
        ahead = min(dilation, look_ahead)
        look_ahead -= ahead
        offsets.append((-dilation, 0, ahead) if ahead else (-2 * dilation, -dilation, 0))
    return offsets


def _dense(features: int, gain: float) -> nn.Dense:
    return nn.Dense(
        features, kernel_init=nn.initializers.variance_scaling(gain, "fan_in", "uniform")
    )


def _normalised(hidden: Array) -> Array:
    return hidden * lax.rsqrt(jnp.mean(hidden**2, axis=-1, keepdims=True) + 1e-6)


class StreamNet(nn.Module):
    """For each step and class, the logits that an event is on, and that one has just begun.

    Steps that are not `present` are zeros in every layer, as if the recording ended there. With
    `count` it is a stream (see `Extend`), whose output is `look_ahead` steps late.
    """

    classes: int
    stem_channels: int
    channels: int
    layers: int
    look_ahead: int

    @nn.compact
    def __call__(
        self,
        views: Float[Array, "steps bands views"],
        present: Bool[Array, " steps"],
        count: Array | None = None,
        dropout: Array | None = None,
    ) -> Float[Array, "steps 2 classes"]:
        steps, offsets = len(views), tap_offsets(self.layers, self.look_ahead)
        presence = Extend(0, self.look_ahead)(present, count)
        lateness = itertools.accumulate((taps[-1] for taps in offsets), initial=0)

        def extended(rows: Array, taps: tuple[int, ...]) -> Array:
            late = next(lateness)
            here = present if count is None else presence[self.look_ahead - late :][:steps]
            rows = jnp.where(jnp.expand_dims(here, range(1, rows.ndim)), rows, 0)
            return Extend(-taps[0], taps[-1])(rows, count)

        hidden = _dense(self.channels, 1.0)(Stem(self.stem_channels)(extended(views, offsets[0])))
        for layer, taps in enumerate(offsets[1:]):
            rows = extended(_normalised(hidden), taps)
            read = jnp.concatenate([rows[tap - taps[0] :][:steps] for tap in taps], axis=-1)
            inner = nn.relu(_dense(self.channels, 1.0)(read))
            if dropout is not None:
                inner *= dropout[layer]
            if count is not None and taps[-1]:
                hidden = Extend(0, taps[-1])(hidden, count)[:steps]
            hidden += _dense(self.channels, 0.2)(inner)
        rare = nn.initializers.constant(-4.0)
        head = nn.Dense(
            2 * self.classes, kernel_init=nn.initializers.zeros, bias_init=rare, name="head"
        )
        return head(_normalised(hidden)).reshape(steps, 2, self.classes)
