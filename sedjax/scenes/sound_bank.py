"""What training mixtures are made of, packed for a device."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

from sedjax.events import Segment, seconds_to_samples
from sedjax.scenes.bank import ClipBank, Clips, event_spans, pack
from sedjax.scenes.noises import coloured_noises, distractions, excerpts
from sedjax.scenes.playback import REACH
from sedjax.scenes.scale import Scale

MARGIN_SECONDS = 0.25  # of a clip's own quiet, kept either side of an event
EXCERPT_COUNTS = 600, 60  # for a whole run, and for each pool
OTHER_GROUPS = 4
DISTRACTORS, EXCERPTS, MADE_UP, RECORDED = range(-OTHER_GROUPS, 0)  # the groups after the classes


class DataSet(NamedTuple):
    """What a detector learns from, at its own sample rate."""

    clips: Clips  # of every class, which may have none: the `segments`' events, then any others
    backgrounds: Sequence[np.ndarray] = ()
    segments: Sequence[Segment] = ()  # of labelled recordings
    tagged: Sequence[Segment] = ()  # each event fills its recording, and sounds somewhere in it
    unlabelled: Sequence[Segment] = ()
    is_pool: bool = False  # one of many, of a data set that is streamed


class SoundBank(NamedTuple):
    """Clips in groups: the classes, then sounds that are no events, then backgrounds."""

    bank: ClipBank
    firsts: Int[np.ndarray, " groups"]
    counts: Int[np.ndarray, " groups"]
    onsets: Int[np.ndarray, " clips"]  # of the sound within its clip
    offsets: Int[np.ndarray, " clips"]
    powers: Float[np.ndarray, " clips"]  # between those
    companions: UInt8[np.ndarray, "clips bytes"]  # a bit for each class that may sound in it too

    @property
    def classes(self) -> int:
        return len(self.counts) - OTHER_GROUPS


def sound_bank(data_set: DataSet, scale: Scale) -> SoundBank:
    """A clip that was cut at its label is one event, and any other holds its `event_spans`."""
    clips, (noises, distractors, babbles) = data_set.clips, _made_up(scale)
    backgrounds = list(map(scale.in_band, data_set.backgrounds))
    overlaps = _companions(data_set)
    groups = [
        [
            piece
            for number, sound in enumerate(members)
            for piece in _pieces(scale.in_band(sound), scale, whole=number < len(overlaps[label]))
        ]
        for label, members in clips.items()
    ]
    others = [
        distractors,
        excerpts(backgrounds, scale, seed=0, count=EXCERPT_COUNTS[data_set.is_pool]) or distractors,
        noises + babbles,
        backgrounds or noises,
    ]
    groups += [[(sound, slice(0, len(sound))) for sound in group] for group in others]
    pieces = [piece for group in groups for piece in group]
    sounds = {str(number): [sound for sound, _ in group] for number, group in enumerate(groups)}
    counts = np.array([len(group) for group in groups], np.int32)
    onsets, offsets = np.array([(span.start, span.stop) for _, span in pieces], np.int32).T
    firsts = np.cumsum(counts, dtype=np.int32) - counts
    companions = np.zeros((len(pieces), -(-len(clips) // 8)), np.uint8)
    for first, rows in zip(firsts, overlaps.values(), strict=False):
        companions[first : first + len(rows)] = np.packbits(rows, axis=1)
    return SoundBank(
        bank=replace(pack(sounds, gap=2 * REACH), longest=0),  # which would key the compiled step
        firsts=firsts,
        counts=counts,
        onsets=onsets,
        offsets=offsets,
        powers=np.array([np.mean(sound[span] ** 2) for sound, span in pieces], np.float32),
        companions=companions,
    )


@lru_cache(maxsize=1)  # for every pool of a streamed data set
def _made_up(scale: Scale) -> list[list[np.ndarray]]:
    """Noises, distractors and babbles."""
    kinds = coloured_noises(scale, seed=0), *distractions(scale, seed=0)
    return [list(map(scale.in_band, each)) for each in kinds]


def lone_clips(data_set: DataSet) -> Clips:
    """Those in which no other class may sound; all of a class that has none."""
    lone = {}
    for number, (label, rows) in enumerate(_companions(data_set).items()):
        members = data_set.clips[label]
        shared = set(np.flatnonzero(np.delete(rows, number, axis=1).any(axis=1)).tolist())
        lone[label] = [s for index, s in enumerate(members) if index not in shared] or list(members)
    return lone


def _companions(data_set: DataSet) -> dict[str, Bool[np.ndarray, "events classes"]]:
    """For each class's labelled events: the classes of the other labels that overlap them."""
    numbers = {label: number for number, label in enumerate(data_set.clips)}
    found: dict[str, list[np.ndarray]] = {label: [] for label in numbers}
    for segment in data_set.segments:
        marks = [*segment.events, *segment.ignored]
        onsets, offsets = np.reshape([mark[:2] for mark in marks], (-1, 2)).T
        for place, (onset, offset, label, _) in enumerate(segment.events):
            (others,) = np.nonzero((onsets < offset) & (offsets > onset))
            labels = {marks[other].label for other in others if other != place}
            found[label].append(row := np.full(len(numbers), "" in labels))
            row[[numbers[label] for label in labels & numbers.keys()]] = True
    return {label: np.array(rows, bool).reshape(-1, len(numbers)) for label, rows in found.items()}


def _pieces(sound: np.ndarray, scale: Scale, whole: bool) -> list[tuple[np.ndarray, slice]]:
    """Each event with its margins, and where it lies between them."""
    if whole:
        return [(sound, slice(0, len(sound)))]
    margin, pieces = seconds_to_samples(MARGIN_SECONDS, scale.second), []
    for span in event_spans(sound, scale.second):
        first = max(0, span.start - margin)
        within = slice(span.start - first, span.stop - first)
        pieces.append((sound[first : span.stop + margin], within))
    return pieces
