"""Paper A's scoring: a detection finds one reference of its class that it lies inside."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Int

from sedjax.detection.scores import Scores


class References(NamedTuple):
    """True events, from sample `onsets` up to sample `offsets`."""

    onsets: Int[Array, " events"]
    offsets: Int[Array, " events"]
    labels: Int[Array, " events"]


class Marks(NamedTuple):
    """The detections that a sweep counts. Each class's are in time order."""

    found: Bool[Array, "steps classes"]
    positions: Int[Array, "steps #classes"]  # the sample at which each lies
    decided: Int[Array, " steps"]  # the end of the audio that it took to know

    @classmethod
    def at_steps(cls, found: Bool[Array, "steps classes"], scores: Scores, wait: int) -> "Marks":
        """Detections at their steps' positions, each known `wait` samples later."""
        return cls(found, scores.positions[:, None], scores.positions + wait)


@jax.jit
def count_hits(
    marks: Bool[Array, "steps classes"],
    positions: Int[Array, " steps"],
    references: References,
    tolerance: int,
) -> Int[Array, ""]:
    """The size of the largest one-to-one matching of marked steps and references."""
    return jnp.sum(matched_steps(marks, positions[:, None], references, tolerance) < len(marks))


def matched_steps(
    marks: Bool[Array, "steps classes"],
    positions: Int[Array, "steps #classes"],
    references: References,
    tolerance: int | Array,
) -> Int[Array, " events"]:
    """The step that finds each reference, or the number of steps if none does.

    Steps are in time order. Taking a class's references by their ends, each with the earliest
    free detection inside it, is optimal for points in intervals.
    """
    order = jnp.lexsort((references.offsets, references.labels))
    onsets, offsets, labels = (values[order] for values in references)
    at = positions.T[labels] if positions.shape[1] > 1 else positions.T
    inside = (at >= onsets[:, None] - tolerance) & (at < offsets[:, None] + tolerance)
    same_class = labels == jnp.roll(labels, 1)
    steps = jnp.arange(len(positions))

    def match(used: Array, reference: tuple[Array, Array]) -> tuple[Array, Array]:
        candidates, continues_class = reference
        used &= continues_class
        earliest = jnp.where(candidates & ~used, steps, len(steps)).min()
        return used | (steps == earliest), earliest

    _, found = lax.scan(match, jnp.zeros(len(steps), bool), (inside & marks.T[labels], same_class))
    return found[jnp.argsort(order)]
