"""From scores to events, one chunk of a recording after another."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from sedjax.detection.scores import Scores


class Events(NamedTuple):
    """A fixed-capacity array of events, timed in samples from the start of the chunk's window."""

    onsets: Int[Array, "*events"]
    offsets: Int[Array, "*events"]
    labels: Int[Array, "*events"]
    confidences: Float[Array, "*events"]
    valid: Bool[Array, "*events"]


class Chunk(NamedTuple):
    """Where a window of audio stands in its recording."""

    advance: Int[Array, ""]  # samples from this window's start to the next one's
    last: Bool[Array, ""]


def no_open_event() -> Events:
    return Events(jnp.int32(0), jnp.int32(0), jnp.int32(0), jnp.float32(0), jnp.bool(False))


@jax.jit
def decode_best_class(
    open_event: Events, scores: Scores, thresholds: Float[Array, " classes"], chunk: Chunk
) -> tuple[Events, Events]:
    """Each step whose best class passes its threshold is an event; touching ones of a class merge.

    Returns the event still open and those that are finished: at most one a step and one more.
    """
    labels, confidences = scores.probabilities.argmax(axis=1), scores.probabilities.max(axis=1)
    accepted = scores.valid & (confidences > thresholds[labels])

    def take(current: Events, step: Events) -> tuple[Events, Events]:
        joins = current.valid & (step.labels == current.labels) & (step.onsets <= current.offsets)
        joined = current._replace(
            offsets=jnp.maximum(current.offsets, step.offsets),
            confidences=jnp.maximum(current.confidences, step.confidences),
        )
        following = _choose(step.valid, _choose(joins, joined, step), current)
        return following, current._replace(valid=current.valid & step.valid & ~joins)

    steps = Events(scores.starts, scores.ends, labels.astype(jnp.int32), confidences, accepted)
    current, finished = lax.scan(take, open_event, steps)
    # An event that ends before the next window cannot grow, so positions stay small.
    closes = chunk.last | (current.offsets < chunk.advance)
    finished = jax.tree.map(jnp.append, finished, current._replace(valid=current.valid & closes))
    still_open = current._replace(
        onsets=current.onsets - chunk.advance,
        offsets=current.offsets - chunk.advance,
        valid=current.valid & ~closes,
    )
    return still_open, finished


def _choose(condition: Array, if_true: Events, if_false: Events) -> Events:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)
