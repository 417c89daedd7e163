"""Everything a sweep does to one scene, on the device."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int, Integer

from sedjax.detection.counting import References, matched_steps
from sedjax.detection.decoding import Scores
from sedjax.detectors.pipeline import Pipeline
from sedjax.detectors.protocol import Weights, features_of
from sedjax.events import frames_to_samples, seconds_to_samples
from sedjax.features.fourier import TILE_SAMPLES, Tiles
from sedjax.features.frontends import Spectrogram
from sedjax.scenes.bank import ClipBank
from sedjax.scenes.recipes import draw_noise, draw_recipe, noise_gain, render, scene_keys, spans

TOLERANCE_SECONDS = 0.1

Level = Callable[[Int[Array, ""]], Float[Array, "frames width"]]


@dataclass(frozen=True)
class Plan:
    """What fixes the shapes of a sweep's program."""

    detector: Pipeline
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
    bank, length = inputs.bank, jnp.int32(plan.samples)
    recipe_key, noise_key = scene_keys(inputs.seed, scene)
    recipe = draw_recipe(recipe_key, bank, plan.events, plan.samples)
    noise = draw_noise(noise_key, plan.samples, inputs.backgrounds)
    audible = recipe.onsets + inputs.leads[recipe.clips]
    with_noise = _noisy_features(plan, inputs.weights, noise)

    def count_version(keep: Array) -> Tally:
        clean = render(bank, recipe, keep, plan.samples)
        references = References(*spans(bank, recipe, keep))
        image_at = with_noise(clean, references, noise_gain(clean, noise, inputs.snrs))

        def count(level: Array) -> Tally:
            each = plan.detector.compare(inputs.weights, image_at(level), length, plan.variants)
            tallies = [
                _count(plan.detector, inputs, scores, references, audible) for scores in each
            ]
            return jax.tree.map(lambda *parts: jnp.stack(parts), *tallies)

        return plan.map(count, jnp.arange(len(inputs.snrs)))

    return plan.map(count_version, inputs.keeps)


def _count(
    detector: Pipeline, inputs: Inputs, scores: Scores, references: References, audible: Array
) -> Tally:
    second = max(detector.sample_rate, detector.scale.second)  # slow sounds have long steps
    tolerance = seconds_to_samples(TOLERANCE_SECONDS, second)

    def at(thresholds: Array) -> Tally:
        found, positions, decided = detector.marks(scores, thresholds)
        steps = matched_steps(found, positions, references, tolerance)
        hit = steps < len(found)
        delays = jnp.maximum(decided.at[steps].get(mode="clip") - audible, 0)
        detections = found.sum(dtype=jnp.float32).astype(int)  # a CPU adds floats faster
        return Tally(hit.sum(), detections, jnp.where(hit, delays, -1))

    tally = jax.vmap(at)(inputs.thresholds)
    return tally._replace(delays=tally.delays[-1])


def _noisy_features(
    plan: Plan, weights: Weights, noise: Float[Array, " samples"]
) -> Callable[[Float[Array, " samples"], References, Float[Array, " gains"]], Level]:
    """For a clean scene, its events and gains: the features of `clean + gains[level] * noise`.

    Spectra are linear, so those of the scene and the noise serve every gain. Between events the
    scene is silent, and features that scale are the noise's own times the gain.
    """
    detector = plan.detector
    most = max(1, TILE_SAMPLES // detector.framing.fft) if plan.on_cpu else len(noise)
    noise_tiles = Tiles(noise, detector.framing, most)
    count, noise_alone = noise_tiles.count, features_of(detector, weights, noise)

    def of_tile(clean: Tiles, gains: Array, tile: Array) -> Array:
        noisy = jax.vmap(jnp.multiply, (0, None))(
            gains, detector.spectrum(noise_tiles.segment(tile))
        )
        return detector.features(weights, detector.spectrum(clean.segment(tile)) + noisy)

    def with_noise(clean: Array, events: References, gains: Array) -> Level:
        clean_tiles = Tiles(clean, detector.framing, most)
        if count == 1:
            return of_tile(clean_tiles, gains, jnp.int32(0)).__getitem__
        scales = isinstance(detector.frontend, Spectrogram) and detector.frontend.scales_with_audio
        needed = _touched(clean_tiles, events) if scales else jnp.ones(count, bool)
        (tiles,) = jnp.nonzero(needed, size=count)

        def compute(turn: Array, parts: Array) -> Array:
            return parts.at[turn].set(of_tile(clean_tiles, gains, tiles[turn]))

        shape = count, len(gains), noise_tiles.size, noise_alone.shape[1]
        parts = lax.fori_loop(0, needed.sum(), compute, jnp.zeros(shape, noise_alone.dtype))

        def at(level: Array) -> Array:
            def place(turn: Array, image: Array) -> Array:
                first = noise_tiles.first(tiles[turn])
                return lax.dynamic_update_slice_in_dim(image, parts[turn, level], first, 0)

            return lax.fori_loop(0, needed.sum(), place, gains[level] * noise_alone)

        return at

    return with_noise


def _touched(tiles: Tiles, events: References) -> Bool[Array, " tiles"]:
    """The tiles with a window that overlaps an event."""
    hop, window = tiles.framing.hop, tiles.framing.window
    starts = frames_to_samples(tiles.first(jnp.arange(tiles.count)[:, None]), hop) - window // 2
    stops = starts + frames_to_samples(tiles.size - 1, hop) + window
    return ((starts < events.offsets) & (events.onsets < stops)).any(axis=1)
