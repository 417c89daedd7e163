"""Pooling by slices. XLA's windows, and above all their gradients, are slow on a CPU."""

from functools import reduce

import jax.numpy as jnp
import numpy as np
from jax import Array, nn


def max_pool(maps: Array, cell: tuple[int, int]) -> Array:
    """Not by `maximum`, whose gradient is lost if XLA recomputes `maps` and rounds otherwise."""
    batch, frames, bands, channels = maps.shape
    rows, columns = frames // cell[0], bands // cell[1]
    cells = maps[:, : rows * cell[0], : columns * cell[1]]
    cells = cells.reshape(batch, rows, cell[0], columns, cell[1], channels)
    members = (cells[:, :, i, :, j] for i, j in np.ndindex(cell))
    return reduce(lambda a, b: jnp.where((a < b) | jnp.isnan(b), b, a), members)


def conv_relu_pool(images: Array, kernel: Array, bias: Array) -> Array:
    """A cell's four outputs share most inputs, so one matmul gives them all."""
    channels, height, width, batch = images.shape
    size, reach = len(kernel), len(kernel) // 2 + 1
    rows, columns = height // 2 - reach + 1, width // 2 - reach + 1
    cells = images[:, : height // 2 * 2, : width // 2 * 2]
    cells = cells.reshape(channels, height // 2, 2, width // 2, 2, batch)
    # Stacked, not transposed, or XLA would compute the images again for every slice.
    cells = jnp.stack([cells[:, :, i, :, j] for i, j in np.ndindex(2, 2)])
    inputs = jnp.stack(
        [cells[..., i : i + rows, j : j + columns, :] for i, j in np.ndindex(reach, reach)]
    )
    # tap[cell, input within it, output within the cell, kernel position]
    position = np.arange(size + 1).reshape(reach, 2, 1, 1)
    tap = (position == np.arange(2)[:, None] + np.arange(size)).astype(kernel.dtype)
    matrix = jnp.einsum("iauk,jbvl,klcf->uvfijabc", tap, tap, kernel)
    outputs = matrix.reshape(4 * len(bias), -1) @ inputs.reshape(-1, rows * columns * batch)
    corners = outputs.reshape(4, -1, rows, columns, batch)
    a, b, c, d = (nn.relu(corner + bias[:, None, None, None]) for corner in corners)
    return (a + b + c + d) / 4
