"""Paper A's scoring: a detection finds one reference of its class that it lies inside."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Int


class References(NamedTuple):
    """True events, from sample `onsets` up to sample `offsets`."""

    onsets: Int[Array, " events"]
    offsets: Int[Array, " events"]
    labels: Int[Array, " events"]


@jax.jit
def count_hits(
    marks: Bool[Array, "steps classes"],
    positions: Int[Array, " steps"],
    references: References,
    tolerance: int,
) -> Int[Array, ""]:
    """The size of the largest one-to-one matching of marked steps and references.

    Steps are in time order. Taking a class's references by their ends, each with the earliest
    free detection inside it, is optimal for points in intervals.
    """
    order = jnp.lexsort((references.offsets, references.labels))
    onsets, offsets, labels = (values[order] for values in references)
    inside = (positions >= onsets[:, None] - tolerance) & (positions < offsets[:, None] + tolerance)
    same_class = labels == jnp.roll(labels, 1)
    steps = jnp.arange(len(positions))

    def match(used: Array, reference: tuple[Array, Array]) -> tuple[Array, Array]:
        candidates, continues_class = reference
        used &= continues_class
        earliest = jnp.where(candidates & ~used, steps, len(steps)).min()
        return used | (steps == earliest), earliest < len(steps)

    _, found = lax.scan(match, jnp.zeros(len(steps), bool), (inside & marks.T[labels], same_class))
    return found.sum()
