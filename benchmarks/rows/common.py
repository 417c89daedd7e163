"""What several groups of rows need."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
from harness import Way
from peers.scenes import Scene

from sedjax import devices
from sedjax.scenes import SceneSettings
from sedjax.scenes.bank import Clips
from sedjax.scenes.recipes import draw_noise, draw_recipe, scene_bank, scene_keys


def spread(function: Callable[[Any, Any], Any], common: Any, batch: Any, most: int = 0) -> Way:
    """`function(common, batch)` with a part of the batch on each device, as `detect` has it."""
    count = most or devices.sharing_evenly(len(jax.tree.leaves(batch)[0]))
    common = devices.in_common(jax.device_put(common), count)
    batch = devices.split_batch(lambda _, part: part, count)(None, batch)
    job = partial(devices.split_batch(function, count), common, batch)
    return Way(job, f"{count} devices" if count > 1 else "", compiles=True)


def in_parts(batch: Any, size: int) -> list[Any]:
    starts = range(0, len(jax.tree.leaves(batch)[0]), size)
    return [jax.tree.map(lambda array, at=at: array[at : at + size], batch) for at in starts]


def drawn_scenes(
    clips: Clips, settings: SceneSettings, rate: int
) -> tuple[list[Scene], Callable[[int], jax.Array]]:
    """sedjax's own scenes for a peer, and each one's noise, which is for checking only."""
    bank, samples = scene_bank(clips, settings, rate), round(settings.duration * rate)
    keys = [scene_keys(settings.seed, scene) for scene in range(settings.scenes)]
    sounds = [bank.samples[at:][:size] for at, size in zip(bank.starts, bank.lengths, strict=True)]
    on_device = jax.device_put(bank)
    recipes = [
        jax.device_get(draw_recipe(key, on_device, settings.events, samples)) for key, _ in keys
    ]
    scenes = [[(sounds[i], at, bank.labels[i]) for i, at in zip(*r, strict=True)] for r in recipes]
    return scenes, lambda scene: draw_noise(keys[scene][1], samples)
