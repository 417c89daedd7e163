"""Run a network on the filled part of a fixed-capacity batch alone."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

BATCH = 16


def in_batches(function: Callable[[Array], Array], items: Array, valid: Array) -> Array:
    """`function(items)` where `valid`. The other rows hold anything."""
    (first,) = jnp.nonzero(valid, size=len(valid) + -len(valid) % BATCH)
    filled = jnp.arange(len(first)) < valid.sum()
    batches = items[first].reshape(-1, BATCH), filled.reshape(-1, BATCH)
    empty = jnp.zeros_like(jax.eval_shape(function, batches[0][0]))
    results = lax.map(
        lambda batch: lax.cond(batch[1].any(), function, lambda _: empty, batch[0]), batches
    )
    return results.reshape(-1, results.shape[-1])[jnp.cumsum(valid) - 1]
