"""Training mixtures, drawn afresh on the device: source clips are few, so no two are alike."""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from sedjax.events import amplitude
from sedjax.scenes.augmentation import Augmentation, Draws
from sedjax.scenes.playback import BLOCK, Track, advance_at, play_looped, play_track
from sedjax.scenes.recipes import QUIETEST_POWER, gain_for
from sedjax.scenes.sound_bank import DISTRACTORS, EXCERPTS, MADE_UP, RECORDED, SoundBank

EVENT_TRACKS = 2
RUN_SLOTS = 8
RUN_DB = 15  # on the EBRs of a class's run: taught faint, any rhythm in a background would pass
# Noise's energy varies by one over the root of time by bandwidth. A sound that adds less than so
# many of those deviations cannot be told from it, and would teach a network to fire on noise.
DETECTABLE = 8.0


class Layout(NamedTuple):
    """How the clips lie in a mixture. Lengths are samples."""

    slots: int = 1  # of a track
    shortest_cut: int = 1
    run_chance: float = 0.0  # of a track that holds one class, again and again
    run_gaps: tuple[int, int] = 1, 1  # the least and the most between those events
    bandwidth: float = math.inf  # in cycles a sample; with one, brief sounds are played louder


class Placed(NamedTuple):
    """The events of a mixture, in samples. An absent one has no length.

    While one lasts, the `unknown` classes may sound too, without a label.
    """

    onsets: Float[Array, " events"]
    offsets: Float[Array, " events"]
    labels: Int[Array, " events"]  # -1 for a stretch that is only unknown
    unknown: Bool[Array, "events classes"]


def _background(draws: Draws, sounds: SoundBank, group: int, blocks: int, speed: float) -> Array:
    """A stretch of one of a group's clips, looped if need be, at a mean power of about 1."""
    clip = sounds.firsts[group] + draws.below(sounds.counts[group])
    advance = advance_at(draws.factor(speed))
    audio = play_looped(sounds.bank, clip, draws.below, advance, blocks, speed)
    return audio * lax.rsqrt(sounds.powers[clip])


def _clips(draws: Draws, sounds: SoundBank, groups: Array) -> Array:
    """For a group that has none, the next one's first, which is then given no length."""
    return sounds.firsts[groups] + draws.below(jnp.maximum(sounds.counts[groups], 1))


def _parts(
    draws: Draws,
    sounds: SoundBank,
    clips: Array,
    augmentation: Augmentation,
    layout: Layout,
    samples: int,
) -> tuple[Array, Array]:
    """Which samples of each clip are played."""
    onsets, offsets = sounds.onsets[clips], sounds.offsets[clips]
    trimmed = draws.chance(0.5)
    first, stop = (
        jnp.where(trimmed, onsets, 0),
        jnp.where(trimmed, offsets, sounds.bank.lengths[clips]),
    )
    # A long sound is played in parts, whose ends are often its own.
    length = offsets - onsets
    part = jnp.minimum(length, samples * draws.between(0.4, 2)).astype(jnp.int32)
    skipped = (jnp.clip(draws.between(-0.5, 1.5), 0, 1) * (length - part)).astype(jnp.int32)
    first = jnp.where(skipped > 0, onsets + skipped, first)
    stop = jnp.where(skipped + part < length, onsets + skipped + part, stop)
    audible = jnp.maximum(first, onsets)
    kept = layout.shortest_cut * ((stop - audible) / layout.shortest_cut) ** draws.between()
    cut = jnp.minimum(stop, audible + kept.astype(jnp.int32))
    return first, jnp.where(draws.chance(augmentation.cut_chance), cut, stop)


def _starts(draws: Draws, lengths: Array, samples: int) -> Array:
    """In order and without overlap. The first and the last may reach out of the mixture."""
    early = jnp.minimum(lengths[0] / 2, samples / 4)
    free = samples + early + jnp.minimum(lengths[-1] / 2, samples / 2) - lengths.sum()
    places = jnp.sort(draws.between())
    gaps = jnp.where(free > 0, places * free, places[0] * (free - samples / 2) + samples / 2)
    return BLOCK * jnp.floor((gaps - early + jnp.cumsum(lengths) - lengths) / BLOCK)


def _scattered(
    draws: Draws,
    sounds: SoundBank,
    groups: Array,
    chance: float,
    augmentation: Augmentation,
    layout: Layout,
    samples: int,
) -> Track:
    """By `chance`, a clip of each of the `groups`, at random times and EBRs."""
    clips = _clips(draws, sounds, groups)
    first, stop = _parts(draws, sounds, clips, augmentation, layout, samples)
    advances = jnp.full_like(clips, advance_at(draws.mild_factor(augmentation.speed)[0]))
    lengths = (stop - first) / (advances / BLOCK) * draws.chance(chance)
    lengths *= sounds.counts[groups] > 0
    starts = _starts(draws, BLOCK * jnp.ceil(lengths / BLOCK), samples)
    return Track(
        clips,
        first,
        starts,
        lengths,
        draws.between(augmentation.lowest_ebr, augmentation.highest_ebr),
        advances,
    )


def _run(
    key: Array,
    group: Array,
    sounds: SoundBank,
    augmentation: Augmentation,
    layout: Layout,
    samples: int,
) -> Track:
    """One group again and again, as calls and knocks come. Often clip and level are the same."""
    draws = Draws(key, (max(layout.slots, RUN_SLOTS),))

    def often_alike(values: Array) -> Array:
        return jnp.where(draws.chance(0.5)[0], values[0], values)

    clips = often_alike(_clips(draws, sounds, group))
    advances = jnp.full_like(clips, advance_at(draws.mild_factor(augmentation.speed)[0]))
    first, stop = sounds.onsets[clips], sounds.offsets[clips]
    lengths = jnp.minimum((stop - first) / (advances / BLOCK), 2 * samples)
    lengths *= sounds.counts[group] > 0
    least, most = layout.run_gaps
    room = BLOCK * jnp.ceil(
        (lengths + least * (most / least) ** often_alike(draws.between())) / BLOCK
    )
    start = draws.between(-room[0] / 2, jnp.maximum(samples - room.sum(), samples / 4))[0]
    starts = BLOCK * jnp.floor(start / BLOCK) + jnp.cumsum(room) - room
    return Track(
        clips,
        first,
        starts,
        lengths,
        often_alike(draws.between(augmentation.lowest_ebr, augmentation.highest_ebr)),
        advances,
    )


def _either(chosen: Array, track: Track, other: Track) -> Track:
    """`track` if it is `chosen`, else the `other`, which may have fewer slots."""
    spare = len(track.clips) - len(other.clips)
    padded = jax.tree.map(lambda field: jnp.pad(field, (0, spare), "edge"), other)
    padded = padded._replace(
        starts=jnp.pad(other.starts, (0, spare), constant_values=2**30),
        lengths=jnp.pad(other.lengths, (0, spare)),
    )
    return jax.tree.map(partial(jnp.where, chosen), track, padded)


def _played(
    track: Track, sounds: SoundBank, augmentation: Augmentation, bandwidth: float, under: Array
) -> tuple[Float[Array, "blocks block"], Placed]:
    """The track's audio and its events. `under` is the background's power in each block."""
    clips, first, starts, lengths, ebrs, (advance, *_) = track
    onsets, offsets = (
        starts + jnp.clip((ends[clips] - first) / (advance / BLOCK), 0, lengths)
        for ends in (sounds.onsets, sounds.offsets)
    )
    time = BLOCK * jnp.arange(len(under))
    during = (time + BLOCK > onsets[:, None]) & (time < offsets[:, None])
    power = jnp.maximum(during @ under / jnp.maximum(during.sum(axis=1), 1), under.mean() / 100)
    faintest = 10 * jnp.log10(DETECTABLE * lax.rsqrt(jnp.maximum(offsets - onsets, 1) * bandwidth))
    ebrs += jnp.maximum(faintest - augmentation.lowest_ebr, 0)
    gains = gain_for(sounds.powers[clips], power + QUIETEST_POWER, ebrs)
    audio = play_track(sounds.bank, track, gains, len(under), augmentation.speed)
    unknown = jnp.unpackbits(sounds.companions[clips], axis=1, count=sounds.classes) > 0
    return audio, Placed(onsets, offsets, sounds.bank.labels[clips], unknown)


def draw_mixture(
    key: Array,
    sounds: SoundBank,
    augmentation: Augmentation,
    samples: int,
    layout: Layout = Layout(),
    over: Float[Array, " samples"] | None = None,
) -> tuple[Float[Array, " samples"], Float[Array, " samples"], Placed]:
    """The clean events, the background to add to them, and where the events lie.

    `over` is the whole background, at a mean power of about 1, in place of one that is drawn.
    """
    scene_key, track_key = jax.random.split(key)
    draws, slots = Draws(scene_key), Draws(track_key, (layout.slots,))
    blocks = -(-samples // BLOCK)
    # Played far off their speed, the real backgrounds become many other sounds.
    background = _background(draws, sounds, RECORDED, blocks, augmentation.speed)
    for group, speed in ((RECORDED, 3.0), (MADE_UP, 1.4)):
        level = amplitude(draws.between(-25, 15)) * draws.chance(augmentation.layer_chance)
        background += level * _background(draws, sounds, group, blocks, speed)
    if over is not None:
        background = jnp.pad(over, (0, -samples % BLOCK)).reshape(blocks, BLOCK)
    scattered = partial(
        _scattered, slots, sounds, augmentation=augmentation, layout=layout, samples=blocks * BLOCK
    )
    labels = [slots.below(sounds.classes) for _ in range(EVENT_TRACKS)]
    tracks = [scattered(row, augmentation.event_chance) for row in labels]
    kinds = jnp.where(slots.chance(0.5), EXCERPTS, DISTRACTORS)
    others = scattered(kinds, augmentation.distractor_chance)
    weaker = draws.between(0, 80) * draws.chance(augmentation.quiet_chance) * (over is None)
    gain = amplitude(draws.between(-55, -20))
    if layout.run_chance:
        run_of = partial(
            _run, sounds=sounds, augmentation=augmentation, layout=layout, samples=samples
        )
        run = run_of(jax.random.fold_in(track_key, 1), labels[0][0])
        run = run._replace(ebrs=run.ebrs + RUN_DB)
        tracks[0] = _either(draws.chance(layout.run_chance), run, tracks[0])
        # Distractors come in runs too, as footsteps do, or repetition alone would make an event.
        run = run_of(jax.random.fold_in(track_key, 2), kinds[0])
        others = _either(draws.chance(augmentation.distractor_chance), run, others)

    under = (background**2).mean(axis=1)

    def played(track: Track) -> tuple[Array, Placed]:
        return _played(track, sounds, augmentation, layout.bandwidth, under)

    audio, placed = zip(*map(played, tracks), strict=True)
    rest = background * jnp.where(weaker < 60, amplitude(-weaker), 0) + played(others)[0]
    return (
        gain * jnp.stack(audio).sum(axis=0).ravel()[:samples],
        gain * rest.ravel()[:samples],
        jax.tree.map(lambda *each: jnp.concatenate(each), *placed),
    )
