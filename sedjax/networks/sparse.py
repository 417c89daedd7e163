"""Run a network on the filled part of a fixed-capacity batch alone."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Shaped

from sedjax.networks.kernels import by_platform

CPU_BATCH = 16


def map_valid(
    function: Callable[[Array], Array], items: Shaped[Array, " n"], valid: Bool[Array, " n"]
) -> Shaped[Array, "n width"]:
    """`function(items)` where `valid`, else zero. A CPU runs it on the valid items alone."""

    def in_batches(items: Array, valid: Array) -> Array:
        (first,) = jnp.nonzero(valid, size=len(valid) + -len(valid) % CPU_BATCH)
        filled = jnp.arange(len(first)) < valid.sum()
        batches = items[first].reshape(-1, CPU_BATCH), filled.reshape(-1, CPU_BATCH)
        empty = jnp.zeros_like(jax.eval_shape(function, batches[0][0]))
        results = lax.map(
            lambda batch: lax.cond(batch[1].any(), function, lambda _: empty, batch[0]), batches
        )
        return results.reshape(-1, results.shape[-1])[jnp.cumsum(valid) - 1]

    results = by_platform(items, valid, cpu=in_batches, plain=lambda items, _: function(items))
    return jnp.where(valid[:, None], results, 0)
