"""Convolutions over `[batch, time, frequency, channels]`, as a CPU is quickest at them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from sedjax.networks.kernels import varying_like

FEATURES = 32  # a CPU convolves for fewer features no faster than for this many
TILE_STEPS = 64  # whose maps stay in the cache
TILE_POSITIONS = 1024  # whose 3 x 3 neighbourhoods fit in the cache together
SAME = (1, 1), (1, 1)  # the padding of a 3 x 3 kernel


@jax.custom_jvp
def convolve(maps: Array, kernel: Array) -> Array:
    """A padded 3 x 3 convolution. If features are few, neighbours are computed as one."""
    frequencies, features = maps.shape[2], kernel.shape[-1]
    fitting = (n for n in (4, 3, 2) if n * features <= FEATURES and frequencies % n == 0)
    group = next(fitting, 1)
    shifted = [jnp.pad(kernel, ((0, 0), (i, group - 1 - i), (0, 0), (0, 0))) for i in range(group)]
    outputs = _in_layout(maps, jnp.concatenate(shifted, -1), group, "HWIO")
    return outputs.reshape(*outputs.shape[:2], -1, features)


@convolve.defjvp
def _convolve_jvp(primals: Any, tangents: Any) -> Any:
    """In a layout whose transpose is channels-last.

    Inside a loop, a CPU takes ten times as long over a convolution in any other.
    """
    maps, kernel = primals
    by_maps = _in_layout(tangents[0], kernel, 1, "HWOI")
    return convolve(maps, kernel), by_maps + _by_matmuls(maps, tangents[1])


def _by_matmuls(maps: Array, kernel: Array) -> Array:
    """A padded 3 x 3 convolution whose transpose, the kernel's gradient, is a sum over tiles.

    The maps shift in time and the products in frequency, which makes the matrices nearly square.
    """
    batch, time, frequency, channels = maps.shape
    rows = max(n for n in range(1, max(TILE_POSITIONS // frequency, 1) + 1) if time % n == 0)
    padded = jnp.pad(maps, ((0, 0), (1, 1), (0, 0), (0, 0))).reshape(-1, channels)
    read = partial(lax.dynamic_slice_in_dim, padded, slice_size=rows * frequency)
    matrix = varying_like(kernel.swapaxes(1, 2).reshape(3 * channels, -1).T, maps)

    @partial(jax.checkpoint, prevent_cse=False)  # or the shifted maps would all be stored
    def of_tile(index: Array) -> Array:
        first = index * rows + 2 * (index * rows // time)
        times = jnp.concatenate([read((first + i) * frequency) for i in range(3)], -1)
        products = jnp.einsum("pc,fc->pf", times, matrix).reshape(rows, frequency, -1)
        a, b, c = (
            jnp.pad(part, ((0, 0), (2 - i, i), (0, 0)))
            for i, part in enumerate(jnp.split(products, 3, -1))
        )
        return (a + b + c)[:, 1:-1]

    return lax.map(of_tile, jnp.arange(batch * time // rows)).reshape(batch, time, frequency, -1)


def _in_layout(maps: Array, kernel: Array, stride: int, layout: str) -> Array:
    """With a `stride` in frequency, and the kernel stored as the `layout` says while it runs."""
    kernel, layouts = jnp.einsum(f"HWIO->{layout}", kernel), ("NHWC", layout, "NHWC")
    return lax.conv_general_dilated(maps, kernel, (1, stride), SAME, dimension_numbers=layouts)


def halve_bands(maps: Array, kernel: Array) -> Array:
    """A kernel four bands wide at every second band of `[time, bands, channels]`, as one matmul.

    Without the barriers, XLA fuses it with its neighbours into something slower and larger.
    """
    steps, bands = len(maps) - len(kernel) + 1, maps.shape[1] // 2
    padded = jnp.pad(maps, ((0, 0), (1, 1), (0, 0)))[:, : 2 * bands + 2]
    pairs = padded.reshape(len(maps), bands + 1, -1)
    read = [pairs[t : t + steps, b : b + bands] for t in range(len(kernel)) for b in range(2)]
    columns = lax.optimization_barrier(jnp.concatenate(read, axis=-1))
    return lax.optimization_barrier(columns @ kernel.reshape(-1, kernel.shape[-1]))


def add_bias(maps: Array, bias: Array) -> Array:
    """A matmul repeats it: XLA would fuse a broadcast into what follows, and not vectorise that."""
    copies = np.tile(np.eye(len(bias), dtype=bias.dtype), maps.shape[2])
    return (maps.reshape(*maps.shape[:2], -1) + bias @ copies).reshape(maps.shape)


def in_tiles(function: Callable[[Array], Array], rows: Array, overlap: int) -> Array:
    """`function(rows)`, each of whose rows depends on its own and the next `overlap`."""
    steps = len(rows) - overlap
    if steps <= 8 * TILE_STEPS:
        return function(rows)
    padded = jnp.pad(rows, [(0, -steps % TILE_STEPS)] + [(0, 0)] * (rows.ndim - 1))
    tile = partial(lax.dynamic_slice_in_dim, padded, slice_size=TILE_STEPS + overlap)
    tiles = lax.map(lambda first: function(tile(first)), jnp.arange(0, steps, TILE_STEPS))
    return tiles.reshape(-1, *tiles.shape[2:])[:steps]
