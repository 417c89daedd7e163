"""Training mixtures, made afresh on the device: source clips are few, so no two are alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Complex, Float, Int

from sedjax.scenes.bank import ClipBank, Clips, pack, split_at_pauses
from sedjax.scenes.mixtures import ebr_gain
from sedjax.scenes.noises import coloured_noises, distractions

EVENT_SLOTS = 2
DISTRACTORS, MADE_UP, RECORDED = -3, -2, -1  # the groups after the classes


@dataclass(frozen=True)
class Variety:
    """How much training mixtures vary. Chances are from 0 to 1."""

    event_chance: float  # for each of two events
    distractor_chance: float
    layer_chance: float  # for each of two more backgrounds
    quiet_chance: float  # of a background up to 60 dB weaker still
    ebr: tuple[float, float]
    speed: float  # the largest factor by which an event is played faster or slower


class Ingredients(NamedTuple):
    """Clips in groups: the classes, then distractors, made-up noises and real backgrounds."""

    bank: ClipBank
    firsts: Int[np.ndarray, " groups"]
    counts: Int[np.ndarray, " groups"]
    powers: Float[np.ndarray, " clips"]

    @property
    def classes(self) -> int:
        return len(self.counts) + DISTRACTORS


class Placed(NamedTuple):
    """The events of a mixture, in samples. An absent one has no length."""

    onsets: Float[Array, " events"]
    offsets: Float[Array, " events"]
    labels: Int[Array, " events"]


def gather_ingredients(
    clips: Clips, backgrounds: Sequence[np.ndarray], sample_rate: int
) -> Ingredients:
    noises = coloured_noises(sample_rate, seed=0)
    distractors, crowds = distractions(sample_rate, seed=0)
    groups = [
        *split_at_pauses(clips, sample_rate).values(),
        distractors,
        noises + crowds,
        backgrounds or noises,
    ]
    counts = np.array([len(group) for group in groups], np.int32)
    powers = np.array([np.mean(sound**2) for group in groups for sound in group], np.float32)
    bank = pack({str(number): group for number, group in enumerate(groups)})
    return Ingredients(bank, np.cumsum(counts, dtype=np.int32) - counts, counts, powers)


class _Draws:
    """Hands out uniform numbers from one draw; a draw each would cost more than the mixing."""

    def __init__(self, key: Array) -> None:
        self._values = iter(jax.random.uniform(key, (64,)))

    def between(self, low: float | Array = 0.0, high: float | Array = 1.0) -> Array:
        return low + (high - low) * next(self._values)

    def below(self, count: int | Array) -> Array:
        return jnp.minimum(self.between(0, count).astype(jnp.int32), count - 1)

    def factor(self, most: float) -> Array:
        return most ** self.between(-1, 1)


def _play(bank: ClipBank, clip: Array, first: Array, positions: Array) -> Array:
    """A looped clip at fractional `positions` after its sample `first`."""
    whole = jnp.floor(positions)
    at = bank.starts[clip] + (first + whole.astype(jnp.int32)) % jnp.maximum(
        bank.lengths[clip] - 1, 1
    )
    here, following = (jnp.take(bank.samples, at + i, mode="clip") for i in range(2))
    return here + (positions - whole) * (following - here)


def _background(draws: _Draws, sounds: Ingredients, group: int, time: Array, speed: float) -> Array:
    clip = sounds.firsts[group] + draws.below(sounds.counts[group])
    first = draws.below(sounds.bank.lengths[clip])
    return _play(sounds.bank, clip, first, time * draws.factor(speed)) / jnp.sqrt(
        sounds.powers[clip]
    )


def _event(
    draws: _Draws,
    sounds: Ingredients,
    group: Array | int,
    chance: float,
    variety: Variety,
    under: Array,
) -> tuple[Array, Array, Array]:
    """One of a group's clips at a random speed, time and EBR: its audio, onset and offset."""
    clip = sounds.firsts[group] + draws.below(sounds.counts[group])
    whole, speed = sounds.bank.lengths[clip], draws.factor(variety.speed)
    # Half of the sounds that outlast half a crop lose some of each end.
    cuts = (whole > len(under) // 2) & (draws.between() < 0.5)
    first, dropped = (draws.below(whole // 3 + 1) * cuts for _ in range(2))
    length = (whole - first - dropped) / speed * (draws.between() < chance)
    onset = draws.between(-0.5 * length, len(under) - jnp.minimum(0.5 * length, len(under) / 2))
    since = jnp.arange(len(under)) - onset
    inside = (since >= 0) & (since < length)
    played = jnp.where(inside, _play(sounds.bank, clip, first, since * speed), 0)
    # Measured as played, since interpolation dulls high sounds; but a quiet tail stays quiet.
    power = jnp.maximum(played @ played / jnp.maximum(inside.sum(), 1), sounds.powers[clip] / 4)
    gain = ebr_gain(power, under, inside, draws.between(*variety.ebr))
    return gain * played, onset, onset + length


def draw_mixture(
    key: Array, sounds: Ingredients, variety: Variety, samples: int
) -> tuple[Float[Array, " samples"], Float[Array, " samples"], Placed]:
    """The clean events, the background to add to them, and where the events lie."""
    draws = _Draws(key)
    time = jnp.arange(samples, dtype=jnp.float32)
    # Played far off their speed, the real backgrounds become many other sounds.
    background = _background(draws, sounds, RECORDED, time, variety.speed)
    for group, speed in ((RECORDED, 4.0), (MADE_UP, 1.4)):
        level = 10 ** (draws.between(-25, 15) / 20) * (draws.between() < variety.layer_chance)
        background += level * _background(draws, sounds, group, time, speed)
    labels = jnp.stack([draws.below(sounds.classes) for _ in range(EVENT_SLOTS)])
    events = [
        _event(draws, sounds, label, variety.event_chance, variety, background) for label in labels
    ]
    audio, onsets, offsets = map(jnp.stack, zip(*events, strict=True))
    distractor, _, _ = _event(
        draws, sounds, DISTRACTORS, variety.distractor_chance, variety, background
    )
    weaker = draws.between(0, 60) * (draws.between() < variety.quiet_chance)
    rest = background * 10 ** (-weaker / 20) + distractor
    gain = 10 ** (draws.between(-50, -20) / 20)
    return gain * audio.sum(axis=0), gain * rest, Placed(onsets, offsets, labels)


def equalise(
    key: Array, spectrum: Complex[Array, "frames bins"], decibels: float
) -> Complex[Array, "frames bins"]:
    """Colour by a smooth random curve of about `decibels` either way, at the same total power."""
    ripples = np.arange(1, 7)[:, None]
    shapes = np.cos(np.pi * ripples * np.linspace(0, 1, spectrum.shape[1]) ** 0.5) / ripples**0.5
    gains = 10 ** (decibels * jax.random.uniform(key, (len(ripples),), minval=-1) @ shapes / 20)
    power = (spectrum.real**2 + spectrum.imag**2).sum(axis=0) + 1e-20
    return spectrum * (gains * jnp.sqrt(power.sum() / (power @ gains**2)))
