"""Scenes as audio and events: paper A's with noise at an SNR, and paper B's over a background."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from sedjax.config import check_range
from sedjax.errors import UsageError
from sedjax.events import Event, seconds_to_samples
from sedjax.scenes import recipes
from sedjax.scenes.bank import ClipBank, Clips, pack, split_at_pauses
from sedjax.scenes.noises import coloured_noises
from sedjax.scenes.recipes import Recipe, SceneSettings, Spans
from sedjax.scenes.scale import Scale

PAPER_EBRS = (-6.0, 0.0, 6.0)


class Mixture(NamedTuple):
    """`events`, their `ebrs` and `pieces` are in one order; pieces number `split_at_pauses`'s."""

    audio: Float[np.ndarray, " samples"]
    clean: Float[np.ndarray, " samples"]
    events: list[Event]
    ebrs: list[float]
    pieces: list[int]


def synthesize(
    clips: Clips,
    sample_rate: int,
    settings: SceneSettings,
    keep: float = 1.0,
    snr: float | None = None,
) -> Iterator[tuple[np.ndarray, list[Event]]]:
    """The very scenes that a sweep scores, with events by onset. An `snr` of `None` is clean."""
    recipes.check_condition(keep, snr)
    bank = jax.device_put(recipes.scene_bank(clips, settings, sample_rate))
    shape = settings.events, seconds_to_samples(settings.duration, sample_rate)
    level = None if snr is None else float(snr)
    for scene in range(settings.scenes):
        made = _scene(bank, np.uint32(settings.seed), scene, keep, level, *shape)
        audio, spans = jax.device_get(made)
        yield audio, sorted(recipes.as_events(spans, list(clips), sample_rate))


@partial(jax.jit, static_argnames=("events", "samples"))
def _scene(
    bank: ClipBank,
    seed: Array,
    scene: Array,
    keep: Array,
    snr: Array | None,
    events: int,
    samples: int,
) -> tuple[Array, Spans]:
    recipe_key, noise_key = recipes.scene_keys(seed, scene)
    recipe = recipes.draw_recipe(recipe_key, bank, events, samples)
    return render_noisy(bank, recipe, keep, recipes.draw_noise(noise_key, samples), snr)


@jax.jit
def render_noisy(
    bank: ClipBank, recipe: Recipe, keep: float | Array, noise: Array, snr: float | Array | None
) -> tuple[Array, Spans]:
    """A scene of the noise's length, and where its events lie."""
    audio = recipes.render(bank, recipe, keep, len(noise))
    if snr is not None:
        audio += recipes.noise_gain(audio, noise, snr) * noise
    return audio, recipes.spans(bank, recipe, keep)


def mix(
    clips: Clips,
    backgrounds: Sequence[np.ndarray],
    sample_rate: int,
    settings: SceneSettings,
    ebrs: Sequence[float] = PAPER_EBRS,
) -> Iterator[Mixture]:
    """Each event takes one of `ebrs` at random. Without `backgrounds`, coloured noise serves."""
    if not len(ebrs):
        raise UsageError("give at least one EBR")
    for ebr in ebrs:
        check_range("an EBR", ebr, -60, 120)
    bank = recipes.scene_bank(split_at_pauses(clips, sample_rate), settings, sample_rate)
    noises = pack({"": backgrounds or coloured_noises(Scale.everyday(sample_rate), settings.seed)})
    powers = np.array([np.mean(sound**2) for sound in bank.sounds()])
    arrays = jax.device_put((bank, powers, noises, np.array(ebrs, np.float32)))
    shape = settings.events, seconds_to_samples(settings.duration, sample_rate)
    for scene in range(settings.scenes):
        made = _mixture(*arrays, np.uint32(settings.seed), scene, *shape)
        audio, clean, spans, pieces, choices = jax.device_get(made)
        events = recipes.as_events(spans, list(clips), sample_rate)
        yield Mixture(audio, clean, events, [ebrs[i] for i in choices], pieces.tolist())


@partial(jax.jit, static_argnames=("events", "samples"))
def _mixture(
    bank: ClipBank,
    powers: Array,
    noises: ClipBank,
    ebrs: Array,
    seed: Array,
    scene: Array,
    events: int,
    samples: int,
) -> tuple[Array, Array, Spans, Array, Array]:
    recipe_key, noise_key = recipes.scene_keys(seed, scene)
    recipe = recipes.draw_recipe(recipe_key, bank, events, samples)
    recipe = jax.tree.map(lambda values: values[jnp.argsort(recipe.onsets)], recipe)
    background = recipes.draw_noise(noise_key, samples, noises)
    choices = jax.random.randint(jax.random.fold_in(noise_key, 1), (events,), 0, len(ebrs))
    gains = recipes.ebr_gains(bank, recipe, powers, background, ebrs[choices])
    clean = recipes.render(bank, recipe, 1.0, samples, gains)
    headroom = jnp.maximum(1, jnp.abs(clean + background).max())
    spans = recipes.spans(bank, recipe, 1.0)
    return (clean + background) / headroom, clean / headroom, spans, recipe.clips, choices
