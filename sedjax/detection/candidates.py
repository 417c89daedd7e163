"""Follow each class through time: where candidate events start and end, and how sure they are.

No threshold enters here. A threshold only chooses among the candidates, so one pass serves all.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from sedjax.detection.decoding import Events, Scores

FAINTEST_BEGINNING = 0.1  # that opens a candidate
FAINTEST_ACTIVITY = 0.3
FOLLOWING = 0.85  # of a candidate's confidence: a beginning this clear starts the next event
RELEASE = 0.4  # of a candidate's highest activity: under this it is quiet
MOST_SUPPORT = 8
LONGEST = 2**30  # samples, so that 32 bits reach back to any onset


@dataclass(frozen=True)
class Pace:
    """`step` is in samples, and the other lengths count steps."""

    step: int
    beginning: int  # for which the network says that an event has just begun
    gap: int  # of quiet that end an event
    patience: int  # of full activity that make a candidate half sure, if it had no clear beginning
    support: float  # how far a higher activity lifts a beginning towards it, in log units
    clear: float  # a beginning over this starts an event, however sure the last one is


class Candidates(NamedTuple):
    """The latest of each class."""

    open: Bool[Array, "*shape"]
    age: Int[Array, "*shape"]  # steps since its first
    quiet: Int[Array, "*shape"]  # steps since its last active one
    confidence: Float[Array, "*shape"]  # never falls
    activity: Float[Array, "*shape"]  # the highest
    total: Float[Array, "*shape"]  # of the activity
    begun: Bool[Array, "*shape"]  # its beginning has passed, so that another may come


def no_candidates(classes: int) -> Candidates:
    kinds = np.bool, np.int32, np.int32, np.float32, np.float32, np.float32, np.bool
    return Candidates(*jax.device_put([np.zeros(classes, kind) for kind in kinds]))


def _cleared(candidates: Candidates, chosen: Array) -> Candidates:
    return jax.tree.map(lambda field: jnp.where(chosen, jnp.zeros_like(field), field), candidates)


def _advance(
    pace: Pace, last: Candidates, activity: Array, beginning: Array, is_clear: Array
) -> Candidates:
    age = last.age + 1
    follows = last.begun & (
        is_clear | (beginning > jnp.maximum(FOLLOWING * last.confidence, FAINTEST_BEGINNING))
    )
    replaces = (age >= pace.beginning) & follows | (age >= LONGEST // pace.step)
    opens = (beginning > FAINTEST_BEGINNING) | (activity > FAINTEST_ACTIVITY)
    new = jnp.where(last.open, replaces, opens)
    kept = _cleared(last._replace(age=age), new)

    highest, total = jnp.maximum(kept.activity, activity), kept.total + activity
    evidence = jnp.maximum(beginning, total / (kept.age + 1 + pace.patience))
    confidence = jnp.maximum(kept.confidence, evidence)
    quiet = jnp.where(activity < RELEASE * highest, kept.quiet + 1, 0)
    is_open = (last.open | new) & (quiet < pace.gap)
    # A beginning that comes too soon to be the next event's is this one's, and has yet to pass.
    begun = kept.begun & ~follows | (beginning < jnp.maximum(confidence, FAINTEST_BEGINNING) / 2)
    now = Candidates(is_open, kept.age, quiet, confidence, highest, total, begun)
    return _cleared(now, ~is_open)


class Course(NamedTuple):
    """The candidates before and after each step."""

    before: Candidates
    after: Candidates
    valid: Bool[Array, "steps 1"]
    positions: Int[Array, "steps 1"]
    step: int

    def started(self, thresholds: Float[Array, " classes"]) -> Events:
        """For each step and class, the event whose confidence has just passed its threshold."""
        known = (self.after.age > 0) & (self.before.confidence > thresholds)
        return self._events(self.after, self.positions, self.valid & ~known, thresholds)

    def finished(self, thresholds: Float[Array, " classes"]) -> Events:
        """For each step and class, the event that is now known to be over."""
        over = self.valid & (self.after.age == 0)
        return self._events(self.before, self.positions - self.step, over, thresholds)

    def unfinished(self, thresholds: Float[Array, " classes"]) -> Events:
        """For each class, the event that is open after the last valid step."""
        last = jax.tree.map(lambda field: field[-1:], self.after)
        position = jnp.where(self.valid, self.positions, 0).max()
        return self._events(last, position, last.open, thresholds)

    def _events(
        self, held: Candidates, positions: Array, chosen: Array, thresholds: Array
    ) -> Events:
        return Events(
            onsets=positions - held.age * self.step,
            offsets=positions + (1 - held.quiet) * self.step,
            labels=jnp.broadcast_to(jnp.arange(len(thresholds), dtype=jnp.int32), held.age.shape),
            confidences=held.confidence,
            valid=chosen & (held.confidence > thresholds),
        )


def follow(pace: Pace, first: Candidates, scores: Scores) -> tuple[Candidates, Course]:
    """Take the valid steps in turn, from the candidates `first`."""

    def take(last: Candidates, step: Any) -> tuple[Candidates, Candidates]:
        valid, *heard = step
        advanced = _advance(pace, last, *heard)
        now = jax.tree.map(lambda new, old: jnp.where(valid, new, old), advanced, last)
        return now, now

    assert scores.beginnings is not None
    # A sure event whose start is blurred spreads its beginning over many steps.
    lift = jnp.clip(scores.probabilities / jnp.maximum(scores.beginnings, 1e-9), 1, MOST_SUPPORT)
    lifted = scores.beginnings * lift**pace.support
    steps = scores.valid, scores.probabilities, lifted, scores.beginnings > pace.clear
    last, after = lax.scan(take, first, steps)
    before = jax.tree.map(lambda one, rest: jnp.concatenate([one[None], rest[:-1]]), first, after)
    return last, Course(before, after, scores.valid[:, None], scores.positions[:, None], pace.step)
