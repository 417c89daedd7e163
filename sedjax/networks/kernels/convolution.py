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
CHANNELS_LAST = ("NHWC", "HWIO", "NHWC")

Padding = tuple[tuple[int, int], tuple[int, int]]


@partial(jax.custom_jvp, nondiff_argnums=(2, 3))
def convolve(maps: Array, kernel: Array, stride: int, padding: Padding) -> Array:
    """With a `stride` in frequency. If features are few, neighbours are computed as one."""
    frequencies, features = maps.shape[2], kernel.shape[-1]
    keeps_width = stride == 1 and sum(padding[1]) == kernel.shape[1] - 1
    fitting = (n for n in (4, 3, 2) if n * features <= FEATURES and frequencies % n == 0)
    group = next(fitting, 1) if keeps_width else 1
    shifted = [jnp.pad(kernel, ((0, 0), (i, group - 1 - i), (0, 0), (0, 0))) for i in range(group)]
    outputs = _in_layout(maps, jnp.concatenate(shifted, -1), stride * group, padding, CHANNELS_LAST)
    return outputs.reshape(*outputs.shape[:2], -1, features)


@convolve.defjvp
def _convolve_jvp(stride: int, padding: Padding, primals: Any, tangents: Any) -> Any:
    """In the layouts whose transposes are channels-last.

    Inside a loop, a CPU takes ten times as long over a convolution in any other.
    """
    maps, kernel = primals
    by_maps = _in_layout(tangents[0], kernel, stride, padding, ("NHWC", "HWOI", "NHWC"))
    if (kernel.shape[:2], stride, padding) == ((3, 3), 1, ((1, 1), (1, 1))):
        by_kernel = _by_matmuls(maps, tangents[1])
    else:
        by_kernel = _in_layout(maps, tangents[1], stride, padding, ("CHWN", "IHWO", "HWNC"))
    return convolve(maps, kernel, stride, padding), by_maps + by_kernel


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


def _in_layout(
    maps: Array, kernel: Array, stride: int, padding: Padding, layout: tuple[str, str, str]
) -> Array:
    """The convolution, with its arrays stored as the `layout` says while it runs."""
    maps, kernel = jnp.einsum(f"NHWC->{layout[0]}", maps), jnp.einsum(f"HWIO->{layout[1]}", kernel)
    outputs = lax.conv_general_dilated(maps, kernel, (1, stride), padding, None, None, layout)
    return jnp.einsum(f"{layout[2]}->NHWC", outputs)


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
