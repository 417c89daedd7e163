"""Paper B's mixtures: events over a background, each at an event-to-background ratio (EBR)."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Float

from sedjax.config import check_range
from sedjax.errors import UsageError
from sedjax.events import Event, amplitude, samples_to_seconds, seconds_to_samples
from sedjax.scenes.bank import ClipBank, Clips, pack, split_at_pauses
from sedjax.scenes.noises import coloured_noises
from sedjax.scenes.recipes import (
    SceneSettings,
    draw_noise,
    draw_recipe,
    render,
    scene_bank,
    scene_keys,
)

PAPER_EBRS = (-6.0, 0.0, 6.0)
QUIETEST_POWER = 1e-8  # taken for a silent background, so that its events still sound


class Mixture(NamedTuple):
    """`events`, their `ebrs` and `pieces` are in one order; pieces number `split_at_pauses`'s."""

    audio: Float[np.ndarray, " samples"]
    clean: Float[np.ndarray, " samples"]
    events: list[Event]
    ebrs: list[float]
    pieces: list[int]


def ebr_gain(
    power: Float[Array, ""],
    background: Float[Array, " samples"],
    inside: Bool[Array, " samples"],
    ebr: Float[Array, ""],
) -> Float[Array, ""]:
    """What puts an event of mean `power` `ebr` dB over the background `inside` its span."""
    under = jnp.where(inside, background**2, 0).sum() / jnp.maximum(inside.sum(dtype=float), 1)
    return amplitude(ebr) * jnp.sqrt(jnp.maximum(under, QUIETEST_POWER) / power)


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
    bank = scene_bank(split_at_pauses(clips, sample_rate), settings, sample_rate)
    spans = zip(bank.starts, bank.lengths, strict=True)
    powers = np.array([np.mean(bank.samples[start:][:length] ** 2) for start, length in spans])
    noises = pack({"": backgrounds or coloured_noises(sample_rate, settings.seed)})
    arrays = jax.device_put((bank, powers, noises, np.array(ebrs, np.float32)))
    samples, classes = seconds_to_samples(settings.duration, sample_rate), list(clips)
    for scene in range(settings.scenes):
        audio, clean, pieces, onsets, choices = jax.device_get(
            _mixture(*arrays, np.uint32(settings.seed), scene, settings.events, samples)
        )
        times = samples_to_seconds(np.stack([onsets, onsets + bank.lengths[pieces]]), sample_rate)
        events = map(Event, *times.tolist(), (classes[label] for label in bank.labels[pieces]))
        yield Mixture(audio, clean, list(events), [ebrs[i] for i in choices], pieces.tolist())


@partial(jax.jit, static_argnames=("events", "samples"))
def _mixture(
    bank: ClipBank,
    powers: Array,
    backgrounds: ClipBank,
    ebrs: Array,
    seed: Array,
    scene: Array,
    events: int,
    samples: int,
) -> tuple[Array, Array, Array, Array, Array]:
    recipe_key, noise_key = scene_keys(seed, scene)
    recipe = draw_recipe(recipe_key, bank, events, samples)
    recipe = jax.tree.map(lambda values: values[jnp.argsort(recipe.onsets)], recipe)
    background = draw_noise(noise_key, samples, backgrounds)
    choices = jax.random.randint(jax.random.fold_in(noise_key, 1), (events,), 0, len(ebrs))
    padded = jnp.pad(background, (0, bank.longest))

    def gain(event: tuple[Array, Array, Array]) -> Array:
        clip, onset, choice = event
        under = lax.dynamic_slice_in_dim(padded, onset, bank.longest)
        return ebr_gain(
            powers[clip], under, jnp.arange(bank.longest) < bank.lengths[clip], ebrs[choice]
        )

    clean = render(bank, recipe, jnp.float32(1), samples, lax.map(gain, (*recipe, choices)))
    headroom = jnp.maximum(1, jnp.abs(clean + background).max())
    return (clean + background) / headroom, clean / headroom, recipe.clips, recipe.onsets, choices
