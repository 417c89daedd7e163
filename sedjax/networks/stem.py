"""The 2-D convolutions that open `causal`'s network."""

from functools import partial

import flax.linen as nn
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

LAYERS = 3
BAND_POOL = 2**LAYERS
TAPS = 3  # in time, of the first layer
TILE_STEPS = 64  # whose maps stay in a CPU's cache

Layers = list[tuple[Array, Array]]


def _neighbours(maps: Array) -> Array:
    """For every second band, the channels of the four bands around it."""
    padded = jnp.pad(maps, ((0, 0), (1, 1), (0, 0)))
    pairs = padded.reshape(len(maps), -1, 2 * maps.shape[2])
    return jnp.concatenate([pairs[:, :-1], pairs[:, 1:]], axis=-1)


def _whole(maps: Array, layers: Layers) -> Array:
    """As matmuls: in a loop, a CPU takes ten times as long over a convolution's gradient."""
    steps = len(maps) - TAPS + 1
    maps = jnp.concatenate([maps[tap:][:steps] for tap in range(TAPS)], axis=-1)
    for kernel, bias in layers:
        maps = nn.relu(_neighbours(maps) @ kernel + bias)
    return maps.reshape(steps, -1)


def _in_tiles(maps: Array, layers: Layers) -> Array:
    steps = len(maps) - TAPS + 1
    padded = jnp.pad(maps, ((0, -steps % TILE_STEPS), (0, 0), (0, 0)))
    tile = partial(lax.dynamic_slice_in_dim, padded, slice_size=TILE_STEPS + TAPS - 1)
    tiles = lax.map(lambda first: _whole(tile(first), layers), jnp.arange(0, steps, TILE_STEPS))
    return tiles.reshape(-1, tiles.shape[-1])[:steps]


class Stem(nn.Module):
    """Each layer reads four bands and keeps every second. The result is two steps shorter."""

    channels: int

    @nn.compact
    def __call__(self, views: Float[Array, "extended bands views"]) -> Float[Array, "steps width"]:
        widths = [TAPS * views.shape[-1]] + [self.channels] * (LAYERS - 1)
        layers = [
            (
                self.param(f"kernel_{n}", nn.initializers.he_uniform(), (4 * width, self.channels)),
                self.param(f"bias_{n}", nn.initializers.zeros, (self.channels,)),
            )
            for n, width in enumerate(widths)
        ]
        if len(views) <= 8 * TILE_STEPS:
            return _whole(views, layers)
        return lax.platform_dependent(views, layers, cpu=_in_tiles, default=_whole)
