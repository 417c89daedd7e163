"""Scenes as audio and events: the very scenes that a sweep of the same settings scores."""

from collections.abc import Iterator
from functools import partial

import jax
import numpy as np
from jax import Array

from sedjax.events import Event, samples_to_seconds, seconds_to_samples
from sedjax.scenes.bank import ClipBank, Clips
from sedjax.scenes.recipes import (
    SceneSettings,
    check_condition,
    draw_noise,
    draw_recipe,
    kept_lengths,
    noise_gain,
    render,
    scene_bank,
    scene_keys,
)


def synthesize(
    clips: Clips,
    sample_rate: int,
    settings: SceneSettings,
    keep: float = 1.0,
    snr: float | None = None,
) -> Iterator[tuple[np.ndarray, list[Event]]]:
    """Each scene's audio, and its events by onset. `snr` is in dB; `None` adds no noise."""
    check_condition(keep, snr)
    bank = jax.device_put(scene_bank(clips, settings, sample_rate))
    samples, classes = seconds_to_samples(settings.duration, sample_rate), list(clips)
    level = None if snr is None else float(snr)
    for scene in range(settings.scenes):
        made = _scene(bank, np.uint32(settings.seed), scene, keep, level, settings.events, samples)
        audio, onsets, offsets, labels = jax.device_get(made)
        onsets, offsets = samples_to_seconds(np.stack([onsets, offsets]), sample_rate).tolist()
        yield audio, sorted(map(Event, onsets, offsets, (classes[label] for label in labels)))


@partial(jax.jit, static_argnames=("events", "samples"))
def _scene(
    bank: ClipBank,
    seed: Array,
    scene: Array,
    keep: Array,
    snr: Array | None,
    events: int,
    samples: int,
) -> tuple[Array, Array, Array, Array]:
    recipe_key, noise_key = scene_keys(seed, scene)
    recipe = draw_recipe(recipe_key, bank, events, samples)
    audio = render(bank, recipe, keep, samples)
    if snr is not None:
        noise = draw_noise(noise_key, samples)
        audio += noise_gain(audio, noise, snr) * noise
    offsets = recipe.onsets + kept_lengths(bank, recipe, keep)
    return audio, recipe.onsets, offsets, bank.labels[recipe.clips]
