"""Decoders: what a network's logits mean, how they become events, and what they should be."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from sedjax.config import Auto, Checked, check_rules, ranged
from sedjax.detection.candidates import Candidates, Course, Pace, follow, no_candidates
from sedjax.detection.counting import Marks
from sedjax.detection.decoding import (
    Chunk,
    Events,
    Scores,
    decode_best_class,
    decode_runs,
    no_open_event,
    run_starts,
)
from sedjax.detection.windows import sliding_median

Thresholds = Float[Array, " classes"]
Times = Float[Array, " events"]  # in steps


@dataclass(frozen=True)
class Decoder(Checked, ABC):
    """With a `threshold`, training holds nothing out to choose one, unless it is given some."""

    head_weights: ClassVar[tuple[float, ...]] = (1.0,)  # in the loss, of each output of a class
    closed_set: ClassVar[bool] = False  # every sound is given one of the classes
    thresholds_filter: ClassVar[bool] = False  # they only choose among events, by confidence

    threshold: float | None = ranged(None, 0, 1)

    @property
    def reach(self) -> int:
        """The steps either side of one that its score depends on."""
        return 0

    @property
    def separation(self) -> int:
        """The steps that it needs between the onsets of two events."""
        return 0

    @property
    def gap(self) -> int:
        """The steps of quiet that end an event."""
        return self.reach + 1

    def scored(self, scores: Scores) -> Scores:
        """Fill in the probabilities, from the network's logits."""
        return replace(scores, probabilities=_if_valid(scores, jax.nn.sigmoid(scores.logits)))

    def targets(
        self, onsets: Times, offsets: Times, steps: int
    ) -> Bool[Array, "steps heads events"]:
        """A step is on if an event overlaps it. A click is drawn out to outlast the smoothing."""
        starts = jnp.arange(steps)[:, None, None]
        on = (starts < offsets) | (starts <= onsets + self.reach)
        return on & (onsets < starts + 1) & (offsets > onsets)

    def implied(self, activity: Float[Array, "steps classes"]) -> Float[Array, "steps outputs"]:
        """Soft `targets`, for events that are on with these probabilities."""
        return activity

    @abstractmethod
    def marks(self, scores: Scores, thresholds: Thresholds, wait: int) -> Marks:
        """The detections that a sweep counts. Each step's scores are known `wait` samples late."""

    @abstractmethod
    def start(self, classes: int) -> Any:
        """The state of `decode` before a recording's first chunk."""

    @abstractmethod
    def decode(
        self, state: Any, scores: Scores, thresholds: Thresholds, chunk: Chunk
    ) -> tuple[Any, Events]:
        """The state for the next chunk, and the events that are finished."""


def _if_valid(scores: Scores, values: Array) -> Array:
    return jnp.where(scores.valid[:, None], values, 0)


@dataclass(frozen=True)
class Runs(Decoder):
    """After a median filter, each run of steps over a class's threshold is an event."""

    median_steps: int | Auto = ranged(None, 1, 51)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_rules({"median_steps must be odd": (self.median_steps or 1) % 2 == 1})

    @property
    def reach(self) -> int:
        return self.median_steps // 2

    @property
    def separation(self) -> int:
        """The shortest run and the shortest gap that the median lets through."""
        return self.median_steps + 1

    def scored(self, scores: Scores) -> Scores:
        # The median commutes with any threshold, so it is taken once, here.
        logits = sliding_median(scores.logits, scores.valid.sum(), self.reach)
        return super().scored(replace(scores, logits=logits))

    def marks(self, scores: Scores, thresholds: Thresholds, wait: int) -> Marks:
        return Marks.at_steps(run_starts(scores, thresholds), scores, wait)

    def start(self, classes: int) -> Events:
        return no_open_event((classes,))

    def decode(
        self, state: Events, scores: Scores, thresholds: Thresholds, chunk: Chunk
    ) -> tuple[Events, Events]:
        return decode_runs(state, scores, thresholds, chunk)


@dataclass(frozen=True)
class BestClass(Decoder):
    """Paper A's: a softmax, whose best class is an event if it passes its threshold."""

    closed_set = True

    def scored(self, scores: Scores) -> Scores:
        return replace(scores, probabilities=_if_valid(scores, jax.nn.softmax(scores.logits)))

    def marks(self, scores: Scores, thresholds: Thresholds, wait: int) -> Marks:
        """Every class over its threshold, as in the paper's evaluation."""
        found = scores.valid[:, None] & (scores.probabilities > thresholds)
        return Marks.at_steps(found, scores, wait)

    def start(self, classes: int) -> Events:
        return no_open_event()

    def decode(
        self, state: Events, scores: Scores, thresholds: Thresholds, chunk: Chunk
    ) -> tuple[Events, Events]:
        return decode_best_class(state, scores, thresholds, chunk)


@dataclass(frozen=True)
class Onsets(Decoder):
    """A class has two outputs: that an event is on, and that one has just begun.

    Events that touch stay apart, and it can stream. Lengths are steps; see docs/causal.md.
    """

    head_weights = (1.0, 3.0)  # onsets last a few steps, and decide more
    thresholds_filter = True

    beginning_steps: int | Auto = ranged(None, 1, 100)
    gap_steps: int | Auto = ranged(None, 1, 1000)
    patience_steps: int | Auto = ranged(None, 1, 10_000)
    support: float | Auto = ranged(None, 0, 1)
    clear_onset: float = ranged(0.65, 0, 1)  # well over a half, so that a waver starts nothing

    @property
    def gap(self) -> int:
        return self.gap_steps

    def scored(self, scores: Scores) -> Scores:
        logits, onset_logits = jnp.split(scores.logits, 2, axis=1)
        return replace(
            scores,
            logits=logits,
            probabilities=_if_valid(scores, jax.nn.sigmoid(logits)),
            beginnings=_if_valid(scores, jax.nn.sigmoid(onset_logits)),
            onset_logits=onset_logits,
        )

    def targets(self, onsets: Times, offsets: Times, steps: int) -> Bool[Array, "steps 2 events"]:
        step = jnp.arange(steps)[:, None]
        # Of an event that began earlier, a last trace is too little to know it by.
        real = (offsets > onsets) & ((offsets > 0.5) | (onsets > -0.5))
        first = jnp.maximum(jnp.round(onsets), 0)
        stops = jnp.maximum(jnp.round(offsets), first + 1), first + self.beginning_steps
        return jnp.stack([real & (step >= first) & (step < stop) for stop in stops], axis=1)

    def implied(self, activity: Float[Array, "steps classes"]) -> Float[Array, "steps outputs"]:
        earlier = jnp.pad(activity, ((self.beginning_steps, 0), (0, 0)))[: len(activity)]
        return jnp.hstack([activity, jax.nn.relu(activity - earlier)])

    def follow(self, state: Candidates, scores: Scores) -> tuple[Candidates, Course]:
        steps = scores.step_samples, self.beginning_steps, self.gap_steps, self.patience_steps
        return follow(Pace(*steps, self.support, self.clear_onset), state, scores)

    def marks(self, scores: Scores, thresholds: Thresholds, wait: int) -> Marks:
        started = self.follow(self.start(len(thresholds)), scores)[1].started(thresholds)
        return Marks(started.valid, started.onsets, scores.positions + wait)

    def start(self, classes: int) -> Candidates:
        return no_candidates(classes)

    def decode(
        self, state: Candidates, scores: Scores, thresholds: Thresholds, chunk: Chunk
    ) -> tuple[Candidates, Events]:
        state, course = self.follow(state, scores)
        unfinished = course.unfinished(thresholds)
        unfinished = unfinished._replace(valid=unfinished.valid & chunk.last)
        events = jax.tree.map(
            lambda *rows: jnp.concatenate(rows), course.finished(thresholds), unfinished
        )
        return state, events._replace(offsets=jnp.minimum(events.offsets, scores.ends.max()))
