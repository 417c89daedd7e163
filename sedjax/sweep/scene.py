"""Everything a sweep does to one scene, on the device."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int, Integer

from sedjax.detection.counting import References, count_hits
from sedjax.detection.scores import Scores
from sedjax.detectors.protocol import Detector, Weights
from sedjax.events import seconds_to_samples
from sedjax.scenes.bank import ClipBank
from sedjax.scenes.recipes import (
    draw_noise,
    draw_recipe,
    kept_lengths,
    noise_gain,
    render,
    scene_keys,
)
from sedjax.sweep.mixing import mixer

TOLERANCE_SECONDS = 0.1


@dataclass(frozen=True)
class Plan:
    """What fixes the shapes of a sweep's program."""

    detector: Detector
    variants: tuple[str, ...]
    samples: int
    events: int
    on_cpu: bool

    def map(self, function: Callable[[Array], Array], items: Array) -> Array:
        """`vmap`, but in turn on a CPU, where an item stays in cache and skips its empty work."""
        return lax.map(function, items) if self.on_cpu else jax.vmap(function)(items)


class Inputs(NamedTuple):
    """What can change without compiling again."""

    weights: Weights
    bank: ClipBank
    backgrounds: ClipBank | None
    seed: Integer[Array, ""]
    keeps: Float[Array, " keeps"]
    snrs: Float[Array, " snrs"]  # infinite for no noise
    thresholds: Float[Array, "thresholds classes"]


def count_scenes(
    plan: Plan, inputs: Inputs, scenes: Int[Array, " scenes"]
) -> Int[Array, "scenes keeps snrs variants 2 thresholds"]:
    """Hits and detections in every condition of the scenes with these numbers."""
    return plan.map(partial(_count_scene, plan, inputs), scenes)


def _count_scene(plan: Plan, inputs: Inputs, scene: Int[Array, ""]) -> Array:
    bank = inputs.bank
    recipe_key, noise_key = scene_keys(inputs.seed, scene)
    recipe = draw_recipe(recipe_key, bank, plan.events, plan.samples)
    noise = draw_noise(noise_key, plan.samples, inputs.backgrounds)
    mix = mixer(plan.detector, inputs.weights, noise, plan.on_cpu)

    def count_version(keep: Array) -> Array:
        clean = render(bank, recipe, keep, plan.samples)
        offsets = recipe.onsets + kept_lengths(bank, recipe, keep)
        references = References(recipe.onsets, offsets, bank.labels[recipe.clips])

        def count(image: Array) -> Array:
            each = _scores(plan, inputs.weights, image)
            return jnp.stack([_count(plan.detector, inputs, scores, references) for scores in each])

        return plan.map(count, mix(clean, references, noise_gain(clean, noise, inputs.snrs)))

    return plan.map(count_version, inputs.keeps)


def _scores(plan: Plan, weights: Weights, image: Array) -> list[Scores]:
    detector, length = plan.detector, jnp.int32(plan.samples)
    if hasattr(detector, "compare"):
        return detector.compare(weights, image, length, plan.variants)
    return [detector.scores(weights, image, length, variant) for variant in plan.variants]


def _count(
    detector: Detector, inputs: Inputs, scores: Scores, references: References
) -> Int[Array, "2 thresholds"]:
    tolerance = seconds_to_samples(TOLERANCE_SECONDS, detector.sample_rate)

    def at(thresholds: Array) -> Array:
        marks = detector.marks(scores, thresholds)
        detections = marks.sum(dtype=jnp.float32).astype(int)  # a CPU adds floats faster
        return jnp.stack([count_hits(marks, scores.positions, references, tolerance), detections])

    return jax.vmap(at, out_axes=1)(inputs.thresholds)
