"""Set some of the sounds aside for validation, with each source recording on one side."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from sedjax.events import Segment, seconds_to_samples
from sedjax.io.datasets import SILENCE
from sedjax.scenes.bank import Clips

logger = logging.getLogger(__name__)

HELD_OUT = 0.15
FEWEST_SOURCES = 4  # with fewer recordings, one would be too large a part to lose
MOST_OF_A_CLASS = 0.4
SHORTEST_SECONDS = 2.0  # of a background's end that is worth holding out


def _warn_of_too_few(what: str) -> None:
    logger.warning(
        "too few %s to hold any out, so the thresholds and validation figures come from the "
        "training sounds; add some until a class has four",
        what,
    )


def _split(sounds: Sequence[np.ndarray], random: np.random.Generator) -> tuple[list, list]:
    held = set(random.permutation(len(sounds))[: round(HELD_OUT * len(sounds))])
    sides: tuple[list, list] = [], []
    for number, sound in enumerate(sounds):
        sides[number in held].append(sound)
    return sides


def split_clips(clips: Clips, seed: int) -> tuple[Clips, Clips]:
    """A class of three clips or fewer keeps them all."""
    random = np.random.default_rng(seed)
    training, validation = {}, {}
    for label, members in clips.items():
        training[label], validation[label] = _split(members, random)
    if not any(validation.values()):
        _warn_of_too_few("clips")
        return training, training
    return training, validation


def split_backgrounds(
    backgrounds: Sequence[np.ndarray], sample_rate: int, seed: int
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Whole recordings, or the end of each if they are few."""
    if len(backgrounds) >= FEWEST_SOURCES:
        return _split(backgrounds, np.random.default_rng(seed))
    least = seconds_to_samples(SHORTEST_SECONDS, sample_rate)
    kept, held = [], []
    for sound in backgrounds:
        first, end = np.split(sound, [len(sound) - int(HELD_OUT * len(sound))])
        # Mixing scales a background by its power, so neither part may be silent.
        spared = len(end) >= least and all(np.abs(part).max() > SILENCE for part in (first, end))
        kept.append(first if spared else sound)
        held += [end] if spared else []
    return kept, held


def split_segments(segments: Sequence[Segment], seed: int) -> tuple[list[Segment], list[Segment]]:
    """Whole recordings, or single segments if that fails. Every class keeps most of its events."""
    totals = Counter(event.label for segment in segments for event in segment.events)
    by_source = defaultdict(list)
    for number, segment in enumerate(segments):
        by_source[segment.source].append(number)
    whole = list(by_source.values()) if len(by_source) >= FEWEST_SOURCES else []
    for groups in whole, [[number] for number in range(len(segments))]:
        held: set[int] = set()
        taken: Counter[str] = Counter()
        for index in np.random.default_rng(seed).permutation(len(groups)):
            more = taken + Counter(e.label for n in groups[index] for e in segments[n].events)
            spared = all(count <= MOST_OF_A_CLASS * totals[label] for label, count in more.items())
            if spared and (more != taken or len(held) < HELD_OUT * len(segments)):
                held, taken = held.union(groups[index]), more
            if taken.total() >= HELD_OUT * totals.total():
                break
        if taken:
            kept = [segment for number, segment in enumerate(segments) if number not in held]
            return kept, [segments[number] for number in sorted(held)]
    _warn_of_too_few("labelled events")
    return list(segments), list(segments)
