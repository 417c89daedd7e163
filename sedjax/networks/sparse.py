"""Run a network on the filled part of a fixed-capacity batch alone."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Shaped

CPU_BATCH = 16


def map_valid(
    function: Callable[[Array], Array], items: Shaped[Array, " n"], valid: Bool[Array, " n"]
) -> Shaped[Array, "n width"]:
    """`function(items)` where `valid`, else zero. A CPU skips the batches with no valid item."""

    def in_batches(items: Array, valid: Array) -> Array:
        batches = [
            jnp.pad(x, (0, -len(x) % CPU_BATCH)).reshape(-1, CPU_BATCH) for x in (items, valid)
        ]
        empty = jnp.zeros_like(jax.eval_shape(function, batches[0][0]))
        results = lax.map(
            lambda batch: lax.cond(batch[1].any(), function, lambda _: empty, batch[0]), batches
        )
        return results.reshape(-1, results.shape[-1])[: len(items)]

    results = lax.platform_dependent(
        items, valid, cpu=in_batches, default=lambda items, _: function(items)
    )
    return jnp.where(valid[:, None], results, 0)
