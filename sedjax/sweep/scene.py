"""Everything a sweep does to one scene, on the device."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int, Integer

from sedjax.detection.counting import References, matched_steps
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

    def map(self, function: Callable[[Array], Any], items: Array) -> Any:
        """`vmap`, but in turn on a CPU, where an item stays in cache and skips its empty work."""
        return lax.map(function, items) if self.on_cpu else jax.vmap(function)(items)


class Inputs(NamedTuple):
    """What can change without compiling again."""

    weights: Weights
    bank: ClipBank
    leads: Int[Array, " clips"]  # the samples before each clip is audible
    backgrounds: ClipBank | None
    seed: Integer[Array, ""]
    keeps: Float[Array, " keeps"]
    snrs: Float[Array, " snrs"]  # infinite for no noise
    thresholds: Float[Array, "thresholds classes"]


class Tally(NamedTuple):
    hits: Int[Array, "*conditions thresholds"]
    detections: Int[Array, "*conditions thresholds"]
    delays: Int[Array, "*conditions events"]  # in samples, at the last threshold; -1 for a miss


def count_scenes(plan: Plan, inputs: Inputs, scenes: Int[Array, " scenes"]) -> Tally:
    """Every condition of the scenes with these numbers: `[scenes, keeps, snrs, variants, ...]`."""
    return plan.map(partial(_count_scene, plan, inputs), scenes)


def _count_scene(plan: Plan, inputs: Inputs, scene: Int[Array, ""]) -> Tally:
    bank = inputs.bank
    recipe_key, noise_key = scene_keys(inputs.seed, scene)
    recipe = draw_recipe(recipe_key, bank, plan.events, plan.samples)
    noise = draw_noise(noise_key, plan.samples, inputs.backgrounds)
    audible = recipe.onsets + inputs.leads[recipe.clips]
    mix = mixer(plan.detector, inputs.weights, noise, plan.on_cpu)

    def count_version(keep: Array) -> Tally:
        clean = render(bank, recipe, keep, plan.samples)
        offsets = recipe.onsets + kept_lengths(bank, recipe, keep)
        references = References(recipe.onsets, offsets, bank.labels[recipe.clips])

        image_at = mix(clean, references, noise_gain(clean, noise, inputs.snrs))

        def count(level: Array) -> Tally:
            each = _scores(plan, inputs.weights, image_at(level))
            tallies = [
                _count(plan.detector, inputs, scores, references, audible) for scores in each
            ]
            return jax.tree.map(lambda *parts: jnp.stack(parts), *tallies)

        return plan.map(count, jnp.arange(len(inputs.snrs)))

    return plan.map(count_version, inputs.keeps)


def _scores(plan: Plan, weights: Weights, image: Array) -> list[Scores]:
    detector, length = plan.detector, jnp.int32(plan.samples)
    if hasattr(detector, "compare"):
        return detector.compare(weights, image, length, plan.variants)
    return [detector.scores(weights, image, length, variant) for variant in plan.variants]


def _count(
    detector: Detector, inputs: Inputs, scores: Scores, references: References, audible: Array
) -> Tally:
    tolerance = seconds_to_samples(TOLERANCE_SECONDS, detector.sample_rate)

    def at(thresholds: Array) -> Tally:
        found, positions, decided = detector.marks(scores, thresholds)
        steps = matched_steps(found, positions, references, tolerance)
        hit = steps < len(found)
        delays = jnp.maximum(decided.at[steps].get(mode="clip") - audible, 0)
        detections = found.sum(dtype=jnp.float32).astype(int)  # a CPU adds floats faster
        return Tally(hit.sum(), detections, jnp.where(hit, delays, -1))

    tally = jax.vmap(at)(inputs.thresholds)
    return tally._replace(delays=tally.delays[-1])
