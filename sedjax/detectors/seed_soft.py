"""`seed-cnn` from audio to weighted detections, with a temperature in place of its choices."""

import dataclasses
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int

from sedjax.detection.soft_seeds import Number, soft_shape_seeds
from sedjax.detectors.protocol import Weights, features_of
from sedjax.detectors.seed_cnn import SeedCnn
from sedjax.events import frames_to_samples


class SoftSettings(NamedTuple):
    """Settings of `SeedCnn` as a pytree, for `jax.grad`."""

    box: Number
    hold_off: Number
    min_height: Number
    subtraction: Number

    @classmethod
    def of(cls, detector: SeedCnn) -> "SoftSettings":
        return cls(*(jnp.float32(getattr(detector, name)) for name in cls._fields))

    def applied_to(self, detector: SeedCnn) -> SeedCnn:
        """The hard detector with these settings, its lengths rounded to whole frames."""
        box, hold_off, min_height, subtraction = map(float, self)
        return dataclasses.replace(
            detector,
            box=round(box),
            hold_off=round(hold_off),
            min_height=min_height,
            subtraction=subtraction,
        )


class SoftScores(NamedTuple):
    """The frames that are most nearly seeds, in time order."""

    probabilities: Float[Array, "capacity classes"]
    weights: Float[Array, " capacity"]  # how much of a seed each is
    positions: Int[Array, " capacity"]  # samples
    overflow: Float[Array, ""]  # the weight of the frames that did not fit


@partial(jax.jit, static_argnames=("detector", "reach", "capacity"))
def soft_scores(
    detector: SeedCnn,
    weights: Weights,
    settings: SoftSettings,
    audio: Float[Array, " samples"],
    temperature: Number,
    reach: int,
    capacity: int = 256,
) -> SoftScores:
    """The shape front end's scores. `reach` is at least `needed_reach` of the hold-off."""
    box, hold_off, least, subtraction = settings
    features, length = features_of(detector, weights, audio), jnp.int32(len(audio))
    floor, energy = detector.floor_and_energy(features, length, subtraction)
    seeds = soft_shape_seeds(energy, least, box, hold_off, temperature, reach)
    frames = jnp.sort(lax.top_k(lax.stop_gradient(seeds), min(capacity, len(seeds)))[1])
    logits = detector.classify(weights, features, length, subtraction * floor, frames)
    return SoftScores(
        jax.nn.softmax(logits),
        seeds[frames],
        frames_to_samples(frames, detector.hop),
        seeds.at[frames].set(0).sum(),
    )
