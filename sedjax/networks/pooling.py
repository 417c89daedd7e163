"""Max pooling over `[batch, time, frequency, channels]`."""

import itertools
from collections.abc import Callable
from functools import partial, reduce

import jax
import jax.numpy as jnp
from jax import Array

TIE = 1e-6  # values this near a cell's maximum share its gradient


def _cells(maps: Array, cell: tuple[int, int]) -> Array:
    batch, frames, bands, channels = maps.shape
    return maps.reshape(batch, frames // cell[0], cell[0], bands // cell[1], cell[1], channels)


def _combine(operation: Callable[[Array, Array], Array], cells: Array) -> Array:
    members = itertools.product(range(cells.shape[2]), range(cells.shape[4]))
    return reduce(operation, (cells[:, :, i, :, j] for i, j in members))


@partial(jax.custom_vjp, nondiff_argnums=(1,))
def max_pool(maps: Array, cell: tuple[int, int]) -> Array:
    """Over cells that do not overlap. The gradients that JAX derives are many times slower."""
    return _combine(jnp.maximum, _cells(maps, cell))


def _pool_forward(maps: Array, cell: tuple[int, int]) -> tuple[Array, tuple[Array, Array]]:
    pooled = max_pool(maps, cell)
    return pooled, (maps, pooled)


def _pool_backward(
    cell: tuple[int, int], saved: tuple[Array, Array], cotangent: Array
) -> tuple[Array]:
    maps, pooled = saved
    # Not `==`: XLA may compute `maps` again here, and round it otherwise.
    least = pooled - TIE * jnp.abs(pooled) - TIE
    winners = (_cells(maps, cell) >= least[:, :, None, :, None]).astype(maps.dtype)
    shares = cotangent / jnp.maximum(_combine(jnp.add, winners), 1)
    return ((winners * shares[:, :, None, :, None]).reshape(maps.shape),)


max_pool.defvjp(_pool_forward, _pool_backward)
