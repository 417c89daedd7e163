"""The scene mixer. A `Recipe` places clips, `render` plays it, and `gain_for` sets every level."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, Int, Integer

from sedjax.config import MAX_SEED, Checked, check_range, ranged
from sedjax.errors import SedjaxError
from sedjax.events import Event, amplitude, samples_to_seconds, seconds_to_samples
from sedjax.roots import safe_sqrt
from sedjax.scenes.bank import ClipBank, Clips, audible_span, pack

QUIETEST_POWER = 1e-8  # taken for a silent background, so that its events still sound

type Spans = tuple[Int[Array, " events"], Int[Array, " events"], Int[Array, " events"]]


@dataclass(frozen=True)
class SceneSettings(Checked):
    """`scenes` of `duration` seconds with `events` clips each; `trim` drops clips' silent ends."""

    scenes: int = ranged(100, 1, 100_000)
    duration: float = ranged(60.0, 0.5, 600)
    events: int = ranged(15, 1, 1000)
    trim: bool = False
    seed: int = ranged(0, 0, MAX_SEED)


def check_condition(keep: float, snr: float | None) -> None:
    check_range("keep", keep, 0.001, 1)
    if snr is not None:
        check_range("snr", snr, -60, 120)


class Recipe(NamedTuple):
    """Which clips of a bank a scene holds, and the sample at which each starts."""

    clips: Int[Array, " events"]
    onsets: Int[Array, " events"]


def scene_bank(clips: Clips, settings: SceneSettings, sample_rate: int) -> ClipBank:
    """The clips as scenes use them: trimmed if asked, and no longer than a scene."""
    limit = seconds_to_samples(settings.duration, sample_rate)
    if not any(len(members) for members in clips.values()):
        raise SedjaxError("there are no clips to make scenes of")

    def fit(sound: np.ndarray) -> np.ndarray:
        return (sound[audible_span(sound, sample_rate)] if settings.trim else sound)[:limit]

    return pack({label: [fit(sound) for sound in members] for label, members in clips.items()})


def scene_keys(seed: Integer[Array, ""] | int, scene: Int[Array, ""]) -> tuple[Array, Array]:
    """The keys of one scene's recipe and of its noise."""
    recipe, noise = jax.random.split(jax.random.fold_in(jax.random.key(seed), scene))
    return recipe, noise


@partial(jax.jit, static_argnames=("events", "samples"))
def draw_recipe(key: Array, bank: ClipBank, events: int, samples: int) -> Recipe:
    """Any clips alike, at any times at which they fit whole. They may overlap."""
    clip_key, onset_key = jax.random.split(key)
    clips = jax.random.randint(clip_key, (events,), 0, len(bank.lengths))
    return Recipe(
        clips, jax.random.randint(onset_key, (events,), 0, samples - bank.lengths[clips] + 1)
    )


@partial(jax.jit, static_argnames="samples")
def draw_noise(
    key: Array, samples: int, backgrounds: ClipBank | None = None
) -> Float[Array, " samples"]:
    """White Gaussian noise, or a stretch of one of the `backgrounds`, looped if it is too short."""
    if backgrounds is None:
        return jax.random.normal(key, (samples,))
    clip_key, start_key = jax.random.split(key)
    clip = jax.random.randint(clip_key, (), 0, len(backgrounds.lengths))
    length = backgrounds.lengths[clip]
    start = jax.random.randint(
        start_key, (), 0, jnp.where(length < samples, length, length - samples + 1)
    )
    return backgrounds.samples[backgrounds.starts[clip] + (start + jnp.arange(samples)) % length]


def spans(bank: ClipBank, recipe: Recipe, keep: float | Array) -> Spans:
    """Each event's onset and offset in samples, and its class, if the first `keep` of it sounds."""
    kept = jnp.maximum(1, jnp.round(bank.lengths[recipe.clips] * keep)).astype(jnp.int32)
    return recipe.onsets, recipe.onsets + kept, bank.labels[recipe.clips]


def as_events(spans: Sequence[np.ndarray], classes: Sequence[str], sample_rate: int) -> list[Event]:
    """`spans` that are on the host, in seconds and in the same order."""
    onsets, offsets, labels = spans
    times = samples_to_seconds(np.stack([onsets, offsets]), sample_rate).tolist()
    return list(map(Event, *times, (classes[label] for label in labels), strict=True))


@partial(jax.jit, static_argnames="samples")
def render(
    bank: ClipBank,
    recipe: Recipe,
    keep: float | Array,
    samples: int,
    gains: Float[Array, " events"] | None = None,
) -> Float[Array, " samples"]:
    """The sum of the first `keep` of each clip, at its recorded level or times its gain."""

    def add(scene: Array, event: tuple[Array, ...]) -> tuple[Array, None]:
        start, length, onset, gain = event
        clip = lax.dynamic_slice_in_dim(bank.samples, start, bank.longest)
        clip = jnp.where(jnp.arange(bank.longest) < length, gain * clip, 0)
        mixed = lax.dynamic_slice_in_dim(scene, onset, bank.longest) + clip
        return lax.dynamic_update_slice_in_dim(scene, mixed, onset, 0), None

    onsets, offsets, _ = spans(bank, recipe, keep)
    gains = jnp.ones(len(onsets)) if gains is None else gains
    events = bank.starts[recipe.clips], offsets - onsets, onsets, gains
    return lax.scan(add, jnp.zeros(samples + bank.longest), events)[0][:samples]


def gain_for(power: Array, reference: Array, decibels: float | Array) -> Array:
    """What puts a sound of mean `power` so many `decibels` over a `reference`; 0 for silence."""
    return safe_sqrt(reference / jnp.where(power > 0, power, jnp.inf)) * amplitude(decibels)


def noise_gain(scene: Array, noise: Array, snr: float | Array) -> Array:
    """What puts the noise `snr` dB under the whole scene; 0 for an infinite SNR."""
    return gain_for(jnp.mean(noise**2), jnp.mean(scene**2), -snr)


def ebr_gains(
    bank: ClipBank, recipe: Recipe, powers: Array, background: Array, ebrs: Array
) -> Float[Array, " events"]:
    """What puts each event its EBR over the background under it. `powers` are the bank's clips'."""
    padded = jnp.pad(background, (0, bank.longest))

    def power_under(event: Recipe) -> Array:
        under = lax.dynamic_slice_in_dim(padded, event.onsets, bank.longest)
        length = bank.lengths[event.clips]
        return jnp.where(jnp.arange(bank.longest) < length, under**2, 0).sum() / length

    under = jnp.maximum(lax.map(power_under, recipe), QUIETEST_POWER)
    return gain_for(powers[recipe.clips], under, ebrs)
