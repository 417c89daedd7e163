"""The 2-D convolutions that open `causal`'s network."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from sedjax.networks.kernels import by_platform

LAYERS = 3
BAND_POOL = 2**LAYERS
TAPS = 3  # in time, of the first layer
TILE_STEPS = 64  # whose maps stay in a CPU's cache

Layers = list[tuple[Array, Array]]


def _in_layout(maps: Array, kernel: Array, layout: tuple[str, str, str]) -> Array:
    """The convolution, with its arrays stored as the `layout` says while it runs."""
    maps = jnp.einsum(f"HWC->{layout[0].replace('N', '')}", maps)
    maps = jnp.expand_dims(maps, layout[0].index("N"))
    kernel = jnp.einsum(f"HWIO->{layout[1]}", kernel)
    outputs = lax.conv_general_dilated(maps, kernel, (1, 2), [(0, 0), (1, 1)], None, None, layout)
    return outputs.squeeze(layout[2].index("N"))


@jax.custom_jvp
def _convolve(maps: Float[Array, "steps bands channels"], kernel: Array) -> Array:
    return _in_layout(maps, kernel, ("NHWC", "HWIO", "NHWC"))


@_convolve.defjvp
def _convolve_jvp(
    primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    """In the layouts whose transposes are channels-last.

    Inside a loop, a CPU takes ten times as long over a convolution in any other.
    """
    maps, kernel = primals
    by_maps = _in_layout(tangents[0], kernel, ("NHWC", "HWOI", "NHWC"))
    by_kernel = _in_layout(maps, tangents[1], ("CHWN", "IHWO", "HWNC"))
    return _convolve(maps, kernel), by_maps + by_kernel


def _whole(maps: Array, layers: Layers) -> Array:
    for kernel, bias in layers:
        maps = nn.relu(_convolve(maps, kernel.astype(maps.dtype)) + bias)
    return maps.reshape(len(maps), -1)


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
        layers: Layers = []
        for n in range(LAYERS):
            taps, inputs = (1, self.channels) if n else (TAPS, views.shape[-1])
            shape = (4 * taps * inputs, self.channels)  # a matrix, for the optimiser
            kernel = self.param(f"kernel_{n}", nn.initializers.he_uniform(), shape)
            bias = self.param(f"bias_{n}", nn.initializers.zeros, (self.channels,))
            layers.append((kernel.reshape(4, taps, inputs, -1).swapaxes(0, 1), bias))
        if len(views) <= 8 * TILE_STEPS:
            return _whole(views, layers)
        return by_platform(views, layers, cpu=_in_tiles, plain=_whole)
