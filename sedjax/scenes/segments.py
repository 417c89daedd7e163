"""Training examples from recordings, with each event in its real surroundings."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int

from sedjax.events import QUIETEST, Event, Segment, seconds_to_samples
from sedjax.scenes.augmentation import Draws
from sedjax.scenes.bank import ClipBank, pack
from sedjax.scenes.playback import BLOCK, REACH, advance_at, play, play_looped
from sedjax.scenes.scale import Scale
from sedjax.scenes.tracks import Placed

MEASURED = 16  # segments


class Stretches(NamedTuple):
    """The segments end to end, and the events that a crop from each stretch of them can meet."""

    samples: Float[np.ndarray, " samples"]
    shares: Float[np.ndarray, " stretches"]  # cumulative chances
    events: Int[np.ndarray, "stretches most 3"]  # onset, offset and class, from the stretch's start
    ignored: Int[np.ndarray, "stretches most_ignored 3"]  # alike, with -1 for every class
    in_band: Float[np.ndarray, ""]  # the usual part of their amplitude that a model hears


class Tagged(NamedTuple):
    """Weakly labelled recordings."""

    bank: ClipBank
    shares: Float[np.ndarray, " recordings"]
    tags: Bool[np.ndarray, "recordings classes"]
    in_band: Float[np.ndarray, ""]


def gather_stretches(
    segments: Sequence[Segment],
    classes: Sequence[str],
    sample_rate: int,
    scale: Scale,
    crop: int,
    speed: float,
) -> Stretches:
    """Stretches of `crop` samples. Half the chance is even in time, and half even over classes."""
    bank = pack({"": [segment.audio for segment in segments]})
    numbers = {"": -1} | {label: number for number, label in enumerate(classes)}
    reach = crop + (crop // BLOCK + 1) * math.ceil(speed * BLOCK) + 2 * REACH
    count = -(-int(bank.starts[-1] + bank.lengths[-1]) // crop)

    def met(marks: Sequence[Sequence[Event]], fewest: int) -> np.ndarray:
        rows: list[list[tuple[int, int, int]]] = [[] for _ in range(count)]
        for start, own in zip(bank.starts.tolist(), marks, strict=True):
            for mark in (mark for mark in own if mark.label in numbers):
                onset, offset = (start + seconds_to_samples(time, sample_rate) for time in mark[:2])
                for n in range(max(0, (onset - reach) // crop + 1), min(count, offset // crop + 1)):
                    rows[n].append((onset - n * crop, offset - n * crop, numbers[mark.label]))
        table = np.zeros((count, max(fewest, *map(len, rows)), 3), np.int32)
        for row, found in zip(table, rows, strict=True):
            row[: len(found)] = np.reshape(found, (-1, 3))
        return table

    events = met([segment.events for segment in segments], fewest=1)
    ignored = met([segment.ignored for segment in segments], fewest=0)
    real = events[..., 1] > events[..., 0]
    rarity = (
        real / np.maximum(np.bincount(events[real, 2], minlength=len(classes)), 1)[events[..., 2]]
    )
    samples = np.pad(bank.samples[: count * crop], (REACH, reach))
    return Stretches(samples, _shares(rarity), events, ignored, _in_band(segments, scale))


def gather_tagged(segments: Sequence[Segment], classes: Sequence[str], scale: Scale) -> Tagged:
    """Half the chance is even over the recordings, and half over the classes."""
    numbers = {label: number for number, label in enumerate(classes)}
    tags = np.zeros((len(segments), len(classes)), bool)
    for row, segment in zip(tags, segments, strict=True):
        row[[numbers[event.label] for event in segment.events]] = True
    bank = replace(pack({"": [each.audio for each in segments]}, gap=2 * REACH), longest=0)
    shares = _shares(tags / np.maximum(tags.sum(axis=0), 1))
    return Tagged(bank, shares, tags, _in_band(segments, scale))


def _shares(rarity: Float[np.ndarray, "items events"]) -> Float[np.ndarray, " items"]:
    shares = np.cumsum(rarity.sum(axis=1) / (rarity.sum() or 1) + 1 / len(rarity))
    return (shares / shares[-1]).astype(np.float32)


def _in_band(segments: Sequence[Segment], scale: Scale) -> Float[np.ndarray, ""]:
    some = (each.audio for each in segments[:: -(-len(segments) // MEASURED)])
    parts = [scale.in_band(audio).std() / (audio.std() + QUIETEST) for audio in some]
    return np.asarray(np.median(parts), np.float32)


def _chosen(draws: Draws, shares: np.ndarray | Array) -> Int[Array, ""]:
    """Zeros may follow the shares, as room for more."""
    return jnp.sum((shares < draws.between()) & (shares > 0))


def draw_tagged(
    draws: Draws, tagged: Tagged, speed: float, samples: int
) -> tuple[Float[Array, " samples"], Bool[Array, " classes"]]:
    """A recording at a mean power of 1, looped from a random place, and its classes."""
    clip, advance = _chosen(draws, tagged.shares), advance_at(draws.mild_factor(speed))
    audio = play_looped(tagged.bank, clip, draws.below, advance, -(-samples // BLOCK), speed)
    return (audio / (audio.std() + QUIETEST)).ravel()[:samples], jnp.asarray(tagged.tags)[clip]


def draw_segment(
    draws: Draws, stretches: Stretches, classes: int, speed: float, crop: int
) -> tuple[Float[Array, " samples"], Placed]:
    stretch = _chosen(draws, stretches.shares)
    first, advance = draws.below(crop), advance_at(draws.mild_factor(speed))
    firsts = REACH + stretch * crop + first + advance * jnp.arange(-(-crop // BLOCK))
    onsets, offsets, named = jnp.vstack([stretches.events[stretch], stretches.ignored[stretch]]).T
    slower, ignored = BLOCK / advance, jnp.arange(len(named)) >= stretches.events.shape[1]
    unknown = ignored[:, None] & ((named[:, None] == jnp.arange(classes)) | (named[:, None] < 0))
    labels = jnp.where(ignored, -1, named)
    placed = Placed((onsets - first) * slower, (offsets - first) * slower, labels, unknown)
    return play(stretches.samples, firsts, advance, speed).ravel()[:crop], placed
