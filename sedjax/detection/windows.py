"""Sums, maxima and medians over sliding windows."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int, Shaped


def in_blocks(values: Shaped[Array, "n *rest"], size: int, fill: float) -> Array:
    """Reshape to `[blocks, size, *rest]`, filling the last block."""
    padding = [(0, -len(values) % size)] + [(0, 0)] * (values.ndim - 1)
    return jnp.pad(values, padding, constant_values=fill).reshape(-1, size, *values.shape[1:])


def first_max(
    rows: Float[Array, "rows width"],
) -> tuple[Float[Array, " rows"], Int[Array, " rows"]]:
    """Each row's maximum and its first place. A CPU does not vectorise `argmax`."""
    best, places = rows.max(axis=1), jnp.arange(rows.shape[1], dtype=rows.dtype)
    return best, jnp.where(rows == best[:, None], places, places[-1]).min(axis=1).astype(int)


def _delay(values: Array, steps: int, fill: float) -> Array:
    padding = [(steps, -steps, 0)] + [(0, 0, 0)] * (values.ndim - 1)
    return lax.pad(values, jnp.asarray(fill, values.dtype), padding)


def _trailing(
    combine: Callable[[Array, Array], Array], values: Array, width: int, fill: float
) -> Array:
    """Combine each value with the `width - 1` before it, doubling the span bit by bit."""
    result, span = values, 1
    for bit in f"{width:b}"[1:]:
        result, span = combine(result, _delay(result, span, fill)), 2 * span
        if bit == "1":
            result, span = combine(values, _delay(result, 1, fill)), span + 1
    return result


@partial(jax.jit, static_argnames="width")
def box_filter(values: Float[Array, "n *rest"], width: int) -> Float[Array, "n *rest"]:
    """The causal sum of the last `width` values.

    A difference of running sums would lose a quiet sound that follows a loud one.
    """
    return _trailing(jnp.add, values, width, 0)


@partial(jax.jit, static_argnames=("nearest", "farthest"))
def earlier_max(
    values: Float[Array, "n *rest"], nearest: int, farthest: int
) -> Float[Array, "n *rest"]:
    """The maximum of 0 and the values from `nearest` to `farthest` places back."""
    return _delay(_trailing(jnp.maximum, values, farthest - nearest + 1, 0), nearest, 0)


@partial(jax.jit, static_argnames="reach")
def sliding_max(values: Float[Array, "n *rest"], reach: int) -> Float[Array, "n *rest"]:
    """The maximum from `reach` before each value to `reach` after it."""
    padding = [(0, reach)] + [(0, 0)] * (values.ndim - 1)
    padded = jnp.pad(values, padding, constant_values=-jnp.inf)
    return _trailing(jnp.maximum, padded, 2 * reach + 1, -jnp.inf)[reach:]


@partial(jax.jit, static_argnames="reach")
def sliding_median(
    values: Float[Array, "n *rest"], length: Int[Array, ""], reach: int
) -> Float[Array, "n *rest"]:
    """The median within `reach` of each value, with the ends of the first `length` repeated."""
    around = jnp.arange(len(values))[:, None] + jnp.arange(-reach, reach + 1)
    return jnp.sort(values[jnp.clip(around, 0, jnp.maximum(length - 1, 0))], axis=1)[:, reach]
