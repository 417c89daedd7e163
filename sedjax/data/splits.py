"""Set some of the sounds aside for validation, with each source recording on one side.

The split is the same for every seed, so that their thresholds and figures can be compared.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import PurePath

import numpy as np

from sedjax.events import Segment, seconds_to_samples
from sedjax.io.datasets import SILENCE, Named

HELD_OUT = 0.15
MOST_OF_A_CLASS = 0.25, 0.4  # the latter only if nothing else of it can be held out
FEWEST_BACKGROUNDS = 4  # with fewer recordings, one would be too large a part to lose
SHORTEST_SECONDS = 2.0  # of a background's end that is worth holding out

Lineage = tuple[str, ...]


def _lineage(name: str, label: str = "") -> Lineage:
    """The folders and words of a file's name. Pieces of a recording share the first of them.

    The class is no part of it, as one recording may give clips to several.
    """
    parts = [part for part in PurePath(name).parts if part != label]
    words = (word for part in parts for word in re.split(r"[\W_]+", part) if word != label)
    return tuple(run for word in words for run in re.findall(r"\d+|\D+", word) if run != label)


def _held_out(lineages: Sequence[Lineage], events: Sequence[Counter[str]]) -> set[int]:
    """Some items, by number, in the largest families that leave each class most of its events."""
    totals = sum(events, Counter[str]())
    held: set[int] = set()
    taken: Counter[str] = Counter()

    def short() -> set[str]:
        """The classes that lack half of their share: one stray file must not stand for all."""
        return {label for label, n in totals.items() if taken[label] < round(HELD_OUT * n) / 2}

    for depth in range(1, max(map(len, lineages), default=0) + 2):
        families = defaultdict(list)
        for number, lineage in enumerate(lineages):
            families[(*lineage, number)[:depth]].append(number)
        groups = [group for group in families.values() if held.isdisjoint(group)]
        groups = [groups[index] for index in np.random.default_rng(0).permutation(len(groups))]
        counts = [sum((events[number] for number in group), Counter[str]()) for group in groups]
        earlier, is_first = taken.keys() - short(), not taken  # none of those need be divided
        for most in MOST_OF_A_CLASS:
            wanting = short()
            for group, more in zip(groups, counts, strict=True):
                fits = all(
                    taken[c] + n <= most * totals[c] and c not in earlier for c, n in more.items()
                )
                helps = any(
                    taken[c] < round(HELD_OUT * totals[c]) for c in wanting.intersection(more)
                )
                if fits and helps and held.isdisjoint(group):
                    held.update(group)
                    taken += more
        if taken and is_first:  # as large a share of those without an event
            empty = [group for group, more in zip(groups, counts, strict=True) if not more]
            held.update(*empty[: round(HELD_OUT * len(empty))])
        if not short():
            break
    return held


def split_clips(clips: Mapping[str, Sequence[Named]]) -> tuple[dict[str, list], dict[str, list]]:
    """A class of three clips or fewer keeps them all. If all are, both sides get everything."""
    items = [(label, *clip) for label, members in clips.items() for clip in members]
    lineages = [_lineage(name, label) for label, name, _ in items]
    held = _held_out(lineages, [Counter([label]) for label, _, _ in items])
    sides: list[dict[str, list]] = [{label: [] for label in clips} for _ in range(2)]
    for number, (label, _, sound) in enumerate(items):
        sides[number in held][label].append(sound)
    return sides[0], sides[bool(held)]


def split_segments(segments: Sequence[Segment]) -> tuple[list[Segment], list[Segment]]:
    """Whole recordings, or single segments if that fails. If that does, both sides get all."""
    lineages = [(*_lineage(segment.source), segment.source) for segment in segments]
    held = _held_out(lineages, [Counter(e.label for e in each.events) for each in segments])
    kept = [segment for number, segment in enumerate(segments) if number not in held]
    return kept, [segments[number] for number in sorted(held)] or kept


def split_backgrounds(
    backgrounds: Sequence[np.ndarray], second: int
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Whole recordings, or the end of each if they are few."""
    if len(backgrounds) >= FEWEST_BACKGROUNDS:
        sides = split_clips({"": [Named("", sound) for sound in backgrounds]})
        return list(sides[0][""]), list(sides[1][""])
    least = seconds_to_samples(SHORTEST_SECONDS, second)
    kept, held = [], []
    for sound in backgrounds:
        first, end = np.split(sound, [len(sound) - int(HELD_OUT * len(sound))])
        # Mixing scales a background by its power, so neither part may be silent.
        spared = len(end) >= least and all(np.abs(part).max() > SILENCE for part in (first, end))
        kept.append(first if spared else sound)
        held += [end] if spared else []
    return kept, held
