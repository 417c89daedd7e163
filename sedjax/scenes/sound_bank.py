"""What training mixtures are made of, packed for a device."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

from sedjax.events import Segment, seconds_to_samples
from sedjax.scenes.bank import ClipBank, Clips, event_spans, pack
from sedjax.scenes.noises import coloured_noises, distractions, excerpts
from sedjax.scenes.playback import REACH
from sedjax.scenes.scale import Scale

MARGIN_SECONDS = 0.25  # of a clip's own quiet, kept either side of an event
OTHER_GROUPS = 4
DISTRACTORS, EXCERPTS, MADE_UP, RECORDED = range(-OTHER_GROUPS, 0)  # the groups after the classes


class DataSet(NamedTuple):
    """What a detector learns from, at its own sample rate."""

    clips: Clips
    backgrounds: Sequence[np.ndarray] = ()
    segments: Sequence[Segment] = ()  # the labelled recordings, if the clips were cut from some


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
    clips, backgrounds, segments = data_set
    noises = list(map(scale.in_band, coloured_noises(scale, seed=0)))
    distractors, babbles = (list(map(scale.in_band, each)) for each in distractions(scale, seed=0))
    backgrounds = list(map(scale.in_band, backgrounds))
    groups = [
        [
            piece
            for sound in members
            for piece in _pieces(scale.in_band(sound), scale, bool(segments))
        ]
        for members in clips.values()
    ]
    others = [
        distractors,
        excerpts(backgrounds, scale, seed=0) or distractors,
        noises + babbles,
        backgrounds or noises,
    ]
    groups += [[(sound, slice(0, len(sound))) for sound in group] for group in others]
    pieces = [piece for group in groups for piece in group]
    sounds = {str(number): [sound for sound, _ in group] for number, group in enumerate(groups)}
    counts = np.array([len(group) for group in groups], np.int32)
    onsets, offsets = np.array([(span.start, span.stop) for _, span in pieces], np.int32).T
    companions = np.zeros((len(pieces), -(-len(clips) // 8)), np.uint8)
    for row, classes in zip(companions, _companions(segments, list(clips)), strict=False):
        row[:] = np.packbits(classes)
    return SoundBank(
        bank=pack(sounds, gap=2 * REACH),
        firsts=np.cumsum(counts, dtype=np.int32) - counts,
        counts=counts,
        onsets=onsets,
        offsets=offsets,
        powers=np.array([np.mean(sound[span] ** 2) for sound, span in pieces], np.float32),
        companions=companions,
    )


def lone_clips(data_set: DataSet) -> Clips:
    """Those in which no other class may sound; all of a class that has none."""
    clips, _, segments = data_set
    if not segments:
        return clips
    rows, lone = _companions(segments, list(clips)), {}
    for number, (label, members) in enumerate(clips.items()):
        alone = [sound for sound in members if not np.delete(next(rows), number).any()]
        lone[label] = alone or list(members)
    return lone


def _companions(
    segments: Sequence[Segment], classes: Sequence[str]
) -> Iterator[Bool[np.ndarray, " classes"]]:
    """For each labelled event, class by class: the classes of the other labels that overlap it."""
    numbers = {label: number for number, label in enumerate(classes)}
    found: dict[str, list[set[str]]] = {label: [] for label in classes}
    for segment in segments:
        marks = [*segment.events, *segment.ignored]
        onsets, offsets = np.reshape([mark[:2] for mark in marks], (-1, 2)).T
        for place, (onset, offset, label, _) in enumerate(segment.events):
            (others,) = np.nonzero((onsets < offset) & (offsets > onset))
            found[label].append({marks[other].label for other in others if other != place})
    for labels in itertools.chain(*found.values()):
        row = np.full(len(classes), "" in labels)
        row[[numbers[label] for label in labels & numbers.keys()]] = True
        yield row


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
