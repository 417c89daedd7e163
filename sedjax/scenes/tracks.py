"""Training mixtures, made afresh on the device: source clips are few, so no two are alike.

A track is a row of clips that do not overlap, so one pass over the samples plays them all.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int

from sedjax.events import amplitude
from sedjax.scenes.ingredients import DISTRACTORS, EXCERPTS, MADE_UP, RECORDED, Ingredients
from sedjax.scenes.mixtures import QUIETEST_POWER
from sedjax.scenes.playback import BLOCK, advance_at, play

EVENT_TRACKS = 2
DRAWS = 64


@dataclass(frozen=True)
class Variety:
    """How much training mixtures vary. Chances are from 0 to 1."""

    event_chance: float  # for each slot of two tracks
    distractor_chance: float  # for each slot of a third
    layer_chance: float  # for each of two more backgrounds
    quiet_chance: float  # of a background up to 80 dB weaker still
    ebr: tuple[float, float]
    speed: float  # the largest factor by which an event is played faster or slower
    slots: int = 1
    cut_chance: float = 0.0  # of an event that stops early
    shortest_cut: int = 1  # samples


class Placed(NamedTuple):
    """The events of a mixture, in samples. An absent one has no length."""

    onsets: Float[Array, " events"]
    offsets: Float[Array, " events"]
    labels: Int[Array, " events"]


class Draws:
    """Hands out uniform numbers from one draw; a draw each would cost more than the mixing."""

    def __init__(self, key: Array, shape: tuple[int, ...] = ()) -> None:
        self._values = iter(jax.random.uniform(key, (DRAWS, *shape)))

    def between(self, low: float | Array = 0.0, high: float | Array = 1.0) -> Array:
        return low + (high - low) * next(self._values)

    def chance(self, chance: float) -> Array:
        return self.between() < chance

    def below(self, count: int | Array) -> Array:
        return jnp.minimum(self.between(0, count).astype(jnp.int32), count - 1)

    def factor(self, most: float | Array) -> Array:
        return most ** self.between(-1, 1)

    def mild_factor(self, most: float) -> Array:
        """Often near 1, as pitch may be all that tells two classes apart."""
        return self.factor(most) ** jnp.sqrt(self.between())


def _background(draws: Draws, sounds: Ingredients, group: int, blocks: int, speed: float) -> Array:
    """A stretch of one of a group's clips, looped if need be, at a mean power of about 1."""
    clip = sounds.firsts[group] + draws.below(sounds.counts[group])
    length, advance = sounds.bank.lengths[clip], advance_at(draws.factor(speed))
    spare = length - blocks * advance
    places = draws.below(jnp.where(spare > 0, spare, length)) + jnp.arange(blocks) * advance
    firsts = sounds.bank.starts[clip] + places % jnp.maximum(length - advance, 1)
    return play(sounds.bank.samples, firsts, advance, speed) * lax.rsqrt(sounds.powers[clip])


def _parts(
    draws: Draws, sounds: Ingredients, clips: Array, variety: Variety, samples: int
) -> tuple[Array, Array]:
    """Which samples of each clip are played."""
    onsets, offsets = sounds.onsets[clips], sounds.offsets[clips]
    trimmed = draws.chance(0.5)
    first, stop = (
        jnp.where(trimmed, onsets, 0),
        jnp.where(trimmed, offsets, sounds.bank.lengths[clips]),
    )
    # A long sound is heard in parts, whose ends are often its own.
    length = offsets - onsets
    part = jnp.minimum(length, samples * draws.between(0.4, 2)).astype(jnp.int32)
    skipped = (jnp.clip(draws.between(-0.5, 1.5), 0, 1) * (length - part)).astype(jnp.int32)
    first = jnp.where(skipped > 0, onsets + skipped, first)
    stop = jnp.where(skipped + part < length, onsets + skipped + part, stop)
    heard = jnp.maximum(first, onsets)
    kept = variety.shortest_cut * ((stop - heard) / variety.shortest_cut) ** draws.between()
    cut = jnp.minimum(stop, heard + kept.astype(jnp.int32))
    return first, jnp.where(draws.chance(variety.cut_chance), cut, stop)


def _starts(draws: Draws, lengths: Array, samples: int) -> Array:
    """In order and without overlap. The first and the last may reach out of the mixture."""
    early = jnp.minimum(lengths[0] / 2, samples / 4)
    free = samples + early + jnp.minimum(lengths[-1] / 2, samples / 2) - lengths.sum()
    places = jnp.sort(draws.between())
    gaps = jnp.where(free > 0, places * free, places[0] * (free - samples / 2) + samples / 2)
    return BLOCK * jnp.floor((gaps - early + jnp.cumsum(lengths) - lengths) / BLOCK)


def _track(
    draws: Draws, sounds: Ingredients, groups: Array, chance: float, variety: Variety, under: Array
) -> tuple[Array, Array, Array]:
    """A clip of each of the `groups`, at random times and EBRs; their onsets and offsets.

    `under` is the background's power in each block.
    """
    clips, samples = sounds.firsts[groups] + draws.below(sounds.counts[groups]), len(under) * BLOCK
    first, stop = _parts(draws, sounds, clips, variety, samples)
    advance = advance_at(draws.mild_factor(variety.speed)[0])
    speed = advance / BLOCK
    lengths = (stop - first) / speed * draws.chance(chance)
    starts = _starts(draws, BLOCK * jnp.ceil(lengths / BLOCK), samples)
    onsets, offsets = (
        starts + jnp.clip((ends[clips] - first) / speed, 0, lengths)
        for ends in (sounds.onsets, sounds.offsets)
    )
    time = BLOCK * jnp.arange(len(under))
    during = (time + BLOCK > onsets[:, None]) & (time < offsets[:, None])
    power = jnp.maximum(during @ under / jnp.maximum(during.sum(axis=1), 1), under.mean() / 100)
    gains = jnp.sqrt((power + QUIETEST_POWER) / sounds.powers[clips])
    gains *= amplitude(draws.between(*variety.ebr))

    slot = jnp.maximum((time >= starts[:, None]).sum(axis=0) - 1, 0)
    since = time - starts[slot].astype(jnp.int32)
    firsts = (sounds.bank.starts[clips] + first)[slot] + since // BLOCK * advance
    played = play(sounds.bank.samples, jnp.maximum(firsts, 0), advance, variety.speed)
    left = jnp.where(since >= 0, lengths[slot] - since, 0)
    return (
        jnp.where(jnp.arange(BLOCK) < left[:, None], gains[slot, None] * played, 0),
        onsets,
        offsets,
    )


def draw_mixture(
    key: Array, sounds: Ingredients, variety: Variety, samples: int
) -> tuple[Float[Array, " samples"], Float[Array, " samples"], Placed]:
    """The clean events, the background to add to them, and where the events lie."""
    scene_key, track_key = jax.random.split(key)
    draws, slots = Draws(scene_key), Draws(track_key, (variety.slots,))
    blocks = -(-samples // BLOCK)
    # Played far off their speed, the real backgrounds become many other sounds.
    background = _background(draws, sounds, RECORDED, blocks, variety.speed)
    for group, speed in ((RECORDED, 3.0), (MADE_UP, 1.4)):
        level = amplitude(draws.between(-25, 15)) * draws.chance(variety.layer_chance)
        background += level * _background(draws, sounds, group, blocks, speed)
    under = (background**2).mean(axis=1)
    labels = [slots.below(sounds.classes) for _ in range(EVENT_TRACKS)]
    tracks = [_track(slots, sounds, row, variety.event_chance, variety, under) for row in labels]
    audio, onsets, offsets = map(jnp.stack, zip(*tracks, strict=True))
    kinds = jnp.where(slots.chance(0.5), EXCERPTS, DISTRACTORS)
    distractors, _, _ = _track(slots, sounds, kinds, variety.distractor_chance, variety, under)
    weaker = draws.between(0, 80) * draws.chance(variety.quiet_chance)
    rest = background * jnp.where(weaker < 60, amplitude(-weaker), 0) + distractors
    gain = amplitude(draws.between(-55, -20))
    return (
        gain * audio.sum(axis=0).ravel()[:samples],
        gain * rest.ravel()[:samples],
        Placed(onsets.ravel(), offsets.ravel(), jnp.concatenate(labels)),
    )
