"""A detector's scores, and the events that they give, one chunk of a recording after another."""

from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from sedjax.events import samples_to_seconds


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Scores:
    """Class scores for steps in time order. A step is a frame, or the sound around a candidate.

    Step `i` lies at sample `positions[i]` and speaks for the samples from `starts[i]` up to
    `ends[i]`. Valid steps do not overlap; the others are padding.
    """

    logits: Float[Array, "*batch steps classes"]
    probabilities: Float[Array, "*batch steps classes"]
    valid: Bool[Array, "*batch steps"]
    positions: Int[Array, "*batch steps"]
    starts: Int[Array, "*batch steps"]
    ends: Int[Array, "*batch steps"]
    sample_rate: int = field(metadata={"static": True})
    beginnings: Float[Array, "*batch steps classes"] | None = None  # that an event has just begun
    onset_logits: Float[Array, "*batch steps classes"] | None = None
    step_samples: int = field(default=1, metadata={"static": True})  # of steps that abut

    @property
    def times(self) -> Float[Array, "*batch steps"]:
        """The positions in seconds."""
        return samples_to_seconds(self.positions, self.sample_rate)


class Events(NamedTuple):
    """A fixed-capacity array of events, timed in samples from the start of the chunk's window."""

    onsets: Int[Array, "*events"]
    offsets: Int[Array, "*events"]
    labels: Int[Array, "*events"]
    confidences: Float[Array, "*events"]
    valid: Bool[Array, "*events"]


class Update(NamedTuple):
    """What a chunk of a stream brings, by step and class, in samples from the chunk's start."""

    started: Events  # their offsets are not yet known
    finished: Events
    decided: Int[Array, " steps"]  # the end of the audio that each step's verdict rests on


class Chunk(NamedTuple):
    """Where a window of audio stands in its recording."""

    advance: Int[Array, ""]  # samples from this window's start to the next one's
    last: Bool[Array, ""]


def no_open_event(shape: tuple[int, ...] = ()) -> Events:
    kinds = np.int32, np.int32, np.int32, np.float32, np.bool
    return Events(*jax.device_put([np.zeros(shape, kind) for kind in kinds]))


@jax.jit
def decode_best_class(
    open_event: Events, scores: Scores, thresholds: Float[Array, " classes"], chunk: Chunk
) -> tuple[Events, Events]:
    """Each step whose best class passes its threshold is an event; touching ones of a class merge.

    Returns the event still open and those that are finished: at most one a step and one more.
    """
    labels, confidences = scores.probabilities.argmax(axis=1), scores.probabilities.max(axis=1)
    accepted = scores.valid & (confidences > thresholds[labels])
    steps = Events(scores.starts, scores.ends, labels.astype(jnp.int32), confidences, accepted)
    return _merge(open_event, steps, chunk)


@jax.jit
def decode_runs(
    open_events: Events, scores: Scores, thresholds: Float[Array, " classes"], chunk: Chunk
) -> tuple[Events, Events]:
    """Each run of steps in which a class passes its threshold is an event; classes may overlap."""

    def of_class(open_event: Events, label: Array) -> tuple[Events, Events]:
        confidences, labels = scores.probabilities[:, label], jnp.full_like(scores.starts, label)
        accepted = scores.valid & (confidences > thresholds[label])
        steps = Events(scores.starts, scores.ends, labels, confidences, accepted)
        return _merge(open_event, steps, chunk)

    return jax.vmap(of_class)(open_events, jnp.arange(len(thresholds)))


def run_starts(
    scores: Scores, thresholds: Float[Array, " classes"]
) -> Bool[Array, "steps classes"]:
    """The first step of each event that `decode_runs` finds."""
    above = scores.valid[:, None] & (scores.probabilities > thresholds)
    return above & ~jnp.pad(above, ((1, 0), (0, 0)))[:-1]


def _merge(open_event: Events, steps: Events, chunk: Chunk) -> tuple[Events, Events]:
    def take(current: Events, step: Events) -> tuple[Events, Events]:
        joins = current.valid & (step.labels == current.labels) & (step.onsets <= current.offsets)
        joined = current._replace(
            offsets=jnp.maximum(current.offsets, step.offsets),
            confidences=jnp.maximum(current.confidences, step.confidences),
        )
        following = _choose(step.valid, _choose(joins, joined, step), current)
        return following, current._replace(valid=current.valid & step.valid & ~joins)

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
