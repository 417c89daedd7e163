"""`seed-cnn` from audio to weighted detections, with a temperature in place of its choices."""

from functools import partial
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int

from sedjax.config import with_settings
from sedjax.detection.soft_seeds import Number, soft_shape_seeds
from sedjax.detectors.pipeline import Pipeline
from sedjax.detectors.protocol import Weights, features_of
from sedjax.events import frames_to_samples


class SoftSettings(NamedTuple):
    """Settings of `Patches` as a pytree, for `jax.grad`."""

    box: Number
    hold_off: Number
    min_height: Number
    subtraction: Number

    @classmethod
    def of(cls, pipeline: Pipeline) -> Self:
        shape, noise = pipeline.preprocessor.shape, pipeline.preprocessor.noise
        return cls(
            *map(jnp.float32, (shape.box, shape.hold_off, shape.min_height, noise.subtraction))
        )

    def applied_to(self, pipeline: Pipeline) -> Pipeline:
        """The pipeline with these settings, its lengths rounded to whole frames."""
        values = {name: float(value) for name, value in self._asdict().items()}
        lengths = {name: round(values[name]) for name in ("box", "hold_off")}
        return with_settings(pipeline, values | lengths)


class SoftScores(NamedTuple):
    """The frames that are most nearly seeds, in time order."""

    probabilities: Float[Array, "capacity classes"]
    weights: Float[Array, " capacity"]  # how much of a seed each is
    positions: Int[Array, " capacity"]  # samples
    overflow: Float[Array, ""]  # the weight of the frames that did not fit


@partial(jax.jit, static_argnames=("pipeline", "reach", "capacity"))
def soft_scores(
    pipeline: Pipeline,
    weights: Weights,
    settings: SoftSettings,
    audio: Float[Array, " samples"],
    temperature: Number,
    reach: int,
    capacity: int = 256,
) -> SoftScores:
    """The shape front end's scores. `reach` is at least `needed_reach` of the hold-off."""
    box, hold_off, least, subtraction = settings
    features, length = features_of(pipeline, weights, audio), jnp.int32(len(audio))
    noise, energy = pipeline.preprocessor.noise.measure(
        features, length, pipeline.grid, subtraction
    )
    seeds = soft_shape_seeds(energy, least, box, hold_off, temperature, reach)
    frames = jnp.sort(lax.top_k(lax.stop_gradient(seeds), min(capacity, len(seeds)))[1])
    logits = pipeline.classify(weights, features, noise, frames)
    return SoftScores(
        jax.nn.softmax(logits),
        seeds[frames],
        frames_to_samples(frames, pipeline.hop),
        seeds.at[frames].set(0).sum(),
    )
