"""Run a network on the filled part of a fixed-capacity batch alone."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Shaped

CPU_BATCH = 16


@jax.custom_batching.custom_vmap
def _any(flags: Bool[Array, "..."]) -> Bool[Array, ""]:
    """Also reduces over mapped axes: `vmap` would turn a batched `cond` into both its branches."""
    return flags.any()


@_any.def_vmap
def _any_of_batch(size: int, batched: list[bool], flags: Array) -> tuple[Array, bool]:
    return _any(flags), False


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
            lambda batch: lax.cond(_any(batch[1]), function, lambda _: empty, batch[0]), batches
        )
        return results.reshape(-1, results.shape[-1])[: len(items)]

    results = lax.platform_dependent(
        items, valid, cpu=in_batches, default=lambda items, _: function(items)
    )
    return jnp.where(valid[:, None], results, 0)
