"""Everything a sweep does to one scene, on the device."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int, Integer

from sedjax.detection.counting import References, count_hits
from sedjax.detectors.protocol import Detector, Weights
from sedjax.events import seconds_to_samples
from sedjax.features.fourier import map_tiles
from sedjax.scenes.bank import ClipBank
from sedjax.scenes.recipes import (
    draw_noise,
    draw_recipe,
    kept_lengths,
    noise_gain,
    render,
    scene_keys,
)

TOLERANCE_SECONDS = 0.1


@dataclass(frozen=True)
class Plan:
    """What fixes the shapes of a sweep's program."""

    detector: Detector
    variants: tuple[str, ...]
    samples: int
    events: int


class Inputs(NamedTuple):
    """What can change without compiling again."""

    weights: Weights
    bank: ClipBank
    background: Float[Array, " any"] | None
    seed: Integer[Array, ""]
    keeps: Float[Array, " keeps"]
    snrs: Float[Array, " snrs"]  # infinite for no noise
    thresholds: Float[Array, "thresholds classes"]


def count_scene(
    plan: Plan, inputs: Inputs, scene: Int[Array, ""]
) -> Int[Array, "keeps snrs variants 2 thresholds"]:
    """Hits and detections in every condition of the scene with this number."""
    bank, keeps = inputs.bank, inputs.keeps
    recipe_key, noise_key = scene_keys(inputs.seed, scene)
    recipe = draw_recipe(recipe_key, bank, plan.events, plan.samples)
    clean = jax.vmap(lambda keep: render(bank, recipe, keep, plan.samples))(keeps)
    noise = draw_noise(noise_key, plan.samples, inputs.background)
    features = _mixed_features(plan.detector, inputs, clean, noise)

    def count(condition: tuple[Array, Array]) -> Array:
        image, keep = condition
        offsets = recipe.onsets + kept_lengths(bank, recipe, keep)
        references = References(recipe.onsets, offsets, bank.labels[recipe.clips])
        return jnp.stack([_count(plan, inputs, image, references, name) for name in plan.variants])

    conditions = features.reshape(-1, *features.shape[2:]), jnp.repeat(keeps, len(inputs.snrs))
    counts = lax.platform_dependent(
        conditions, cpu=lambda each: lax.map(count, each), default=jax.vmap(count)
    )
    return counts.reshape(*features.shape[:2], *counts.shape[1:])


def _mixed_features(
    detector: Detector,
    inputs: Inputs,
    clean: Float[Array, "keeps samples"],
    noise: Float[Array, " samples"],
) -> Float[Array, "keeps snrs frames width"]:
    """Spectra are linear, so one of each clean version and one of the noise serve every mixture."""
    gains = jax.vmap(noise_gain, (0, None, None))(clean, noise, inputs.snrs)[..., None, None]

    def features(segments: Array) -> Array:
        spectra = detector.spectrum(inputs.weights, segments)
        return detector.features(inputs.weights, spectra[:-1, None] + gains * spectra[-1])

    return map_tiles(features, jnp.vstack([clean, noise]), detector.framing)


def _count(
    plan: Plan, inputs: Inputs, image: Array, references: References, variant: str
) -> Int[Array, "2 thresholds"]:
    detector = plan.detector
    scores = detector.scores(inputs.weights, image, jnp.int32(plan.samples), variant)
    tolerance = seconds_to_samples(TOLERANCE_SECONDS, detector.sample_rate)

    def at(thresholds: Array) -> Array:
        marks = detector.marks(scores, thresholds)
        return jnp.stack([count_hits(marks, scores.positions, references, tolerance), marks.sum()])

    return jax.vmap(at, out_axes=1)(inputs.thresholds)
