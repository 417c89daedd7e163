"""Paper A's scoring: a detection finds one reference of its class that it lies inside."""

from collections.abc import Callable
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Int, Shaped

from sedjax.detection.decoding import Scores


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
    def at_steps(cls, found: Bool[Array, "steps classes"], scores: Scores, wait: int) -> Self:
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
    """The step that finds each reference, or the number of steps if none does."""
    steps = jnp.arange(len(marks))

    def take(marks: Array, inside: Array, used: Array) -> tuple[Array, Array]:
        earliest = jnp.where(marks & inside & ~used, steps, len(steps)).min()
        return used | (steps == earliest), earliest

    return match(take, marks, positions, references, tolerance)


def match(
    take: Callable[[Array, Array, Array], tuple[Array, Array]],
    marks: Shaped[Array, "steps classes"],
    positions: Int[Array, "steps #classes"],
    references: References,
    tolerance: int | Array,
) -> Shaped[Array, " events"]:
    """What each reference gets of the marks, which are booleans or weights at steps in time order.

    A class's references take turns by their ends. `take` has their class's marks, the steps inside
    one, and what is used of each mark; it returns what is used afterwards, and the result. Taking
    the earliest is optimal for points in intervals. A negative label is padding.
    """
    order = jnp.lexsort((references.offsets, references.labels))
    onsets, offsets, labels = (values[order, None] for values in references)
    at = positions.T[labels[:, 0]] if positions.shape[1] > 1 else positions.T
    inside = (at >= onsets - tolerance) & (at < offsets + tolerance) & (labels >= 0)

    def turn(used: Array, reference: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        own_marks, inside, continues_class = reference
        return take(own_marks, inside, used * continues_class)

    turns = marks.T[labels[:, 0]], inside, labels == jnp.roll(labels, 1)
    return lax.scan(turn, jnp.zeros_like(marks[:, 0]), turns)[1][jnp.argsort(order)]
