"""Losses: of logits against targets, for training, and of a model's scores against true events."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from jaxtyping import Bool, Float

from sedjax.config import Checked, ranged
from sedjax.detection.counting import References
from sedjax.detection.decoders import Decoder, Onsets
from sedjax.detection.decoding import Scores
from sedjax.errors import UsageError

Steps = Float[Array, "batch steps outputs"]
type Loss = Callable[[Array, Array], Array]
"""From logits and targets to a loss for each of them, for each step or example, or for all."""

type Pooling = Callable[[Array], Array]
"""From probabilities of `[..., steps, classes]` to those of `[..., classes]`."""

ONSET_STEPS = 3
EPSILON = 1e-6


@dataclass(frozen=True)
class OnsetWeighted(Checked):
    """Paper B's cross-entropy, in which events count by `event_weight` and their onsets more.

    Frame by frame, a click would count for little beside a long cry. Every event has one onset.
    """

    event_weight: float = ranged(0.6, 0.01, 100)
    onset_weight: float = ranged(1.5, 0, 100)

    def __call__(self, logits: Steps, targets: Steps) -> Steps:
        earlier = jnp.pad(targets, ((0, 0), (ONSET_STEPS, 0), (0, 0)), "edge")[:, :-ONSET_STEPS]
        weight = self.event_weight * (1 + self.onset_weight * (1 - earlier))
        return jnp.where(targets > 0, weight, 1) * optax.sigmoid_binary_cross_entropy(
            logits, targets
        )


def linear_softmax(probabilities: Float[Array, "*batch steps classes"]) -> Array:
    """A recording's probability, `sum(p²) / sum(p)`, which draws its steps to 0 or 1.

    Of the usual poolings it finds events best (Wang, Li and Metze, 2019).
    """
    return (probabilities**2).sum(axis=-2) / (probabilities.sum(axis=-2) + EPSILON)


def pooled_loss(
    pooling: Pooling,
    logits: Float[Array, "members batch steps classes"],
    tags: Float[Array, "batch classes"],
) -> Float[Array, ""]:
    """The cross-entropy of weak labels, summed over the classes."""
    pooled = pooling(jax.nn.sigmoid(logits))
    losses = -tags * jnp.log(pooled + EPSILON) - (1 - tags) * jnp.log(1 - pooled + EPSILON)
    return losses.sum(axis=-1).mean()


def weighted_mean(
    loss: Loss, logits: Float[Array, "members batch steps outputs"], targets: Steps, weights: Steps
) -> Float[Array, ""]:
    """The mean of each member's `loss`. One that is already reduced has its gradient weighted."""
    if not callable(loss):
        raise UsageError(f"a loss must be a function of logits and targets, not {loss!r}")

    def of_member(logits: Array) -> Array:
        if jax.eval_shape(lambda: loss(logits, targets)).shape == targets.shape:
            return jnp.mean(weights * loss(logits, targets))
        fixed = lax.stop_gradient(logits)
        return jnp.mean(loss(fixed + weights * (logits - fixed), targets))

    return jax.vmap(of_member)(logits).mean()


def detection_loss(scores: Scores, events: References, decoder: Decoder) -> Float[Array, ""]:
    """The cross-entropy of a valid step, averaged over each clip and then over the clips.

    Each class has a sigmoid, whose target is the share of the step that its events cover. With a
    closed set there is one softmax instead. Its target is the events at the step's position,
    else those in its span, else all classes alike, as nothing stands for the background.

    `Onsets` has a second sigmoid for each class, whose target is 1 in the first
    steps of an event. The step nearest an onset counts as covered, so that a point label can do.
    """
    clips = scores.valid.shape[:-1]
    if events.labels.shape[:-1] not in ((), clips):
        raise UsageError(f"events for {events.labels.shape[:-1]} clips do not fit {clips} clips")
    classes = scores.logits.shape[-1]
    covered = _covered(scores.starts, scores.ends, events, classes)
    if decoder.closed_set:
        here = _covered(scores.positions, scores.positions + 1, events, classes)
        targets = _or_else(here, _or_else(covered, jnp.ones_like(covered)))
        targets /= targets.sum(axis=-1, keepdims=True)
        losses = optax.softmax_cross_entropy(scores.logits, targets)
    elif not isinstance(decoder, Onsets):
        losses = optax.sigmoid_binary_cross_entropy(scores.logits, covered).mean(axis=-1)
    else:
        active = jnp.maximum(covered, _after_onsets(scores, events, 1))
        begun = _after_onsets(scores, events, decoder.beginning_steps)
        losses = optax.sigmoid_binary_cross_entropy(scores.logits, active).mean(axis=-1)
        errors = optax.sigmoid_binary_cross_entropy(scores.onset_logits, begun)
        losses += decoder.head_weights[1] * errors.mean(axis=-1)
    return _mean(losses, scores.valid).mean()


def _after_onsets(scores: Scores, events: References, count: int) -> Array:
    """1 in the `count` steps from the one that starts nearest each onset, by class."""
    onsets, middles = events.onsets[..., None, :], (scores.starts + scores.ends)[..., None] / 2
    since = jnp.arange(middles.shape[-2])[:, None] - (middles <= onsets).sum(axis=-2, keepdims=True)
    return _by_class((since >= 0) & (since < count), events, scores.logits.shape[-1])


def _covered(starts: Array, ends: Array, events: References, classes: int) -> Array:
    """The share of each span that each class takes, as `[..., steps, classes]`."""
    onsets, offsets = events.onsets[..., None, :], events.offsets[..., None, :]
    shared = jnp.minimum(ends[..., None], offsets) - jnp.maximum(starts[..., None], onsets)
    shares = jnp.maximum(shared, 0) / jnp.maximum(ends - starts, 1)[..., None]
    return _by_class(shares, events, classes)


def _by_class(shares: Array, events: References, classes: int) -> Array:
    """From `[..., steps, events]`. No matmul, which JAX refuses between two kinds of sharding."""
    is_of = events.labels[..., None, :, None] == jnp.arange(classes)
    return jnp.minimum(jnp.where(is_of, shares[..., None], 0.0).sum(axis=-2), 1)


def _or_else(targets: Array, others: Array) -> Array:
    return jnp.where(targets.any(axis=-1, keepdims=True), targets, others)


def _mean(
    values: Float[Array, "*batch steps"], valid: Bool[Array, "*batch steps"]
) -> Float[Array, "*batch"]:
    return jnp.where(valid, values, 0).sum(axis=-1) / jnp.maximum(valid.sum(axis=-1), 1)
