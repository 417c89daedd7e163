"""Scenes as audio and events: the very scenes that a sweep of the same settings scores."""

import math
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
    for scene in range(settings.scenes):
        audio, onsets, offsets, labels = jax.device_get(
            _scene(bank, scene, keep, math.inf if snr is None else float(snr), settings, samples)
        )
        onsets, offsets = samples_to_seconds(np.stack([onsets, offsets]), sample_rate).tolist()
        yield audio, sorted(map(Event, onsets, offsets, (classes[label] for label in labels)))


@partial(jax.jit, static_argnames=("settings", "samples"))
def _scene(
    bank: ClipBank, scene: Array, keep: Array, snr: Array, settings: SceneSettings, samples: int
) -> tuple[Array, Array, Array, Array]:
    recipe_key, noise_key = scene_keys(settings.seed, scene)
    recipe = draw_recipe(recipe_key, bank, settings.events, samples)
    clean, noise = render(bank, recipe, keep, samples), draw_noise(noise_key, samples)
    offsets = recipe.onsets + kept_lengths(bank, recipe, keep)
    audio = clean + noise_gain(clean, noise, snr) * noise
    return audio, recipe.onsets, offsets, bank.labels[recipe.clips]
