"""Sums, maxima and medians over sliding windows."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int, Shaped


def in_blocks(values: Shaped[Array, "n *rest"], size: int, fill: float) -> Array:
    """Reshape to `[blocks, size, *rest]`, filling the last block."""
    return _padded(values, 0, -len(values) % size, fill).reshape(-1, size, *values.shape[1:])


def first_max(
    rows: Float[Array, "rows width"],
) -> tuple[Float[Array, " rows"], Int[Array, " rows"]]:
    """Each row's maximum and its first place. A CPU does not vectorise `argmax`."""
    best, places = rows.max(axis=1), jnp.arange(rows.shape[1], dtype=rows.dtype)
    return best, jnp.where(rows == best[:, None], places, places[-1]).min(axis=1).astype(int)


def over_windows(combine: Callable[[Array, Array], Array], values: Array, width: int) -> Array:
    """Combine every `width` values in a row, by halving the width: `width - 1` fewer results."""
    if width == 1:
        return values
    if width % 2:
        return combine(values[width - 1 :], over_windows(combine, values[:-1], width - 1))
    half = width // 2
    return over_windows(combine, combine(values[half:], values[:-half]), half)


def _padded(values: Array, before: int, after: int, fill: float) -> Array:
    padding = [(before, after)] + [(0, 0)] * (values.ndim - 1)
    return jnp.pad(values, padding, constant_values=fill)


@partial(jax.jit, static_argnames="width")
def box_filter(values: Float[Array, "n *rest"], width: int) -> Float[Array, "n *rest"]:
    """The causal sum of the last `width` values.

    A difference of running sums would lose a quiet sound that follows a loud one.
    """
    return over_windows(jnp.add, _padded(values, width - 1, 0, 0), width)


@partial(jax.jit, static_argnames="reach")
def sliding_max(values: Float[Array, "n *rest"], reach: int) -> Float[Array, "n *rest"]:
    """The maximum from `reach` before each value to `reach` after it."""
    return over_windows(jnp.maximum, _padded(values, reach, reach, -jnp.inf), 2 * reach + 1)


@partial(jax.jit, static_argnames="reach")
def sliding_median(
    values: Float[Array, "n *rest"], length: Int[Array, ""], reach: int
) -> Float[Array, "n *rest"]:
    """The median within `reach` of each value, with the ends of the first `length` repeated."""
    around = jnp.arange(len(values))[:, None] + jnp.arange(-reach, reach + 1)
    return jnp.sort(values[jnp.clip(around, 0, jnp.maximum(length - 1, 0))], axis=1)[:, reach]
