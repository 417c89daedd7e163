"""What training mixtures are made of, packed for a device."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from sedjax.events import Passage, seconds_to_samples
from sedjax.scenes.bank import ClipBank, Clips, event_spans, pack
from sedjax.scenes.noises import coloured_noises, distractions, excerpts, murmurs
from sedjax.scenes.playback import REACH

MARGIN_SECONDS = 0.25  # of a clip's own quiet, kept either side of an event
OTHER_GROUPS = 4
DISTRACTORS, EXCERPTS, MADE_UP, RECORDED = range(-OTHER_GROUPS, 0)  # the groups after the classes


class Material(NamedTuple):
    """What a detector learns from, at its own sample rate."""

    clips: Clips
    backgrounds: Sequence[np.ndarray] = ()
    passages: Sequence[Passage] = ()  # the labelled recordings, if the clips were cut from some


class Ingredients(NamedTuple):
    """Clips in groups: the classes, then sounds that are no events, then backgrounds."""

    bank: ClipBank
    firsts: Int[np.ndarray, " groups"]
    counts: Int[np.ndarray, " groups"]
    onsets: Int[np.ndarray, " clips"]  # of the sound within its clip
    offsets: Int[np.ndarray, " clips"]
    powers: Float[np.ndarray, " clips"]  # between those

    @property
    def classes(self) -> int:
        return len(self.counts) - OTHER_GROUPS


def gather_ingredients(material: Material, sample_rate: int) -> Ingredients:
    """A clip that was cut at its label is one event, and any other holds its `event_spans`."""
    clips, backgrounds, passages = material
    noises = coloured_noises(sample_rate, seed=0)
    distractors, crowds = distractions(sample_rate, seed=0)
    groups = [
        [piece for sound in members for piece in _pieces(sound, sample_rate, bool(passages))]
        for members in clips.values()
    ]
    events = [[sound[span] for sound, span in group] for group in groups]
    others = [
        distractors,
        excerpts(backgrounds, sample_rate, seed=0) or distractors,
        noises + crowds + murmurs(events, sample_rate, seed=0),
        backgrounds or noises,
    ]
    groups += [[(sound, slice(0, len(sound))) for sound in group] for group in others]
    pieces = [piece for group in groups for piece in group]
    counts = np.array([len(group) for group in groups], np.int32)
    onsets, offsets = np.array([(span.start, span.stop) for _, span in pieces], np.int32).T
    return Ingredients(
        bank=pack({"": [sound for sound, _ in pieces]}, gap=2 * REACH),
        firsts=np.cumsum(counts, dtype=np.int32) - counts,
        counts=counts,
        onsets=onsets,
        offsets=offsets,
        powers=np.array([np.mean(sound[span] ** 2) for sound, span in pieces], np.float32),
    )


def _pieces(sound: np.ndarray, sample_rate: int, whole: bool) -> list[tuple[np.ndarray, slice]]:
    """Each event with its margins, and where it lies between them."""
    if whole:
        return [(sound, slice(0, len(sound)))]
    margin, pieces = seconds_to_samples(MARGIN_SECONDS, sample_rate), []
    for span in event_spans(sound, sample_rate):
        first = max(0, span.start - margin)
        within = slice(span.start - first, span.stop - first)
        pieces.append((sound[first : span.stop + margin], within))
    return pieces
