"""From segments to data sets. What is too large for memory is read a fresh pool at a time."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sedjax.errors import SedjaxError
from sedjax.events import Segment
from sedjax.io.datasets import SILENCE, Collector
from sedjax.io.segments import backgrounds_in, by_source, clips_in, read_segments, unread_seconds
from sedjax.scenes.sound_bank import DataSet

FEWEST_RUNS = 4  # in a pool, from files that must each be decoded from their start


class Catalogue(NamedTuple):
    """All that there is to learn from. Each kind is either in memory or unread."""

    clips: Sequence[Segment] = ()  # one event fills each
    labelled: Sequence[Segment] = ()
    tagged: Sequence[Segment] = ()
    unlabelled: Sequence[Segment] = ()
    backgrounds: Sequence[Segment] = ()


class Pool[Data](NamedTuple):
    data: Data
    faults: list[str]  # of the files that were skipped


def _runs(segments: Sequence[Segment], seconds: float) -> Iterator[tuple[Segment, ...]]:
    """A file's segments one by one; or, if it cannot seek, so many `seconds` of them together."""
    seeks = segments[0].audio.source.decode_between is not None
    count = 1 if seeks else int(seconds / max(unread_seconds(segments), seconds) * len(segments))
    return itertools.batched(segments, max(count, 1), strict=False)


class Shuffled:
    """Unread segments in endless, shuffled batches of about so many `seconds`.

    Half are drawn alike from all, and half alike from each class, so that a rare one is in most.
    """

    def __init__(self, segments: Sequence[Segment], seconds: float, seed: int) -> None:
        import grain  # slow to import, and small sets have no use for it

        self._runs = [
            run for own in by_source(segments) for run in _runs(own, seconds / FEWEST_RUNS)
        ]
        holders = defaultdict(list)
        for number, run in enumerate(self._runs):
            for label in sorted({event.label for segment in run for event in segment.events}):
                holders[label].append(number)
        groups = [list(range(len(self._runs))), *holders.values()]
        endless = [grain.MapDataset.source(group).seed(seed).shuffle().repeat() for group in groups]
        order = grain.MapDataset.mix(endless, [max(len(holders), 1), *[1] * len(holders)])
        size = max(round(seconds / unread_seconds(segments) * len(self._runs)), 2)
        self._batches = order.batch(size)

    def read(self, number: int, sample_rate: int) -> Pool[list[Segment]]:
        """The batch of this number, less what cannot be read."""
        numbers = sorted(set(self._batches[number].tolist()))
        chosen = [segment for index in numbers for segment in self._runs[index]]
        read, faults = [], []
        for run in by_source(chosen):
            try:
                read += read_segments(run, Collector(sample_rate))
            except SedjaxError as error:
                faults.append(str(error))
        if not read:
            raise SedjaxError("\n".join(["none of the files could be read:", *faults[:3]]))
        return Pool(read, faults)


@dataclass(frozen=True)
class Pools:
    """Numbered data sets. Each follows from the seed and its number, so a run can resume."""

    catalogue: Catalogue
    classes: Sequence[str]
    sample_rate: int
    second: int  # a `Scale`'s
    seed: int
    samples: int  # of a pool of one kind; of several kinds, under twice as many

    @cached_property
    def _streams(self) -> dict[str, Shuffled]:
        unread = {k: each for k, each in self.catalogue._asdict().items() if unread_seconds(each)}
        seconds = 2 * self.samples / (len(unread) + 1) / self.sample_rate
        return {kind: Shuffled(each, seconds, self.seed) for kind, each in unread.items()}

    @property
    def are_streamed(self) -> bool:
        return bool(self._streams)

    def read(self, number: int) -> Pool[DataSet]:
        fresh = {kind: each.read(number, self.sample_rate) for kind, each in self._streams.items()}
        segments = self.catalogue._replace(**{kind: pool.data for kind, pool in fresh.items()})
        faults = [fault for pool in fresh.values() for fault in pool.faults]
        return Pool(self._data_set(segments), faults)

    def _data_set(self, segments: Catalogue) -> DataSet:
        cut = clips_in(segments.labelled, self.sample_rate)
        clips = {label: cut.get(label, []) for label in self.classes}
        for clip in segments.clips:
            for event in clip.events:
                clips[event.label].append(clip.audio)
        backgrounds = [
            each.audio for each in segments.backgrounds if np.abs(each.audio).max() > SILENCE
        ]
        backgrounds += backgrounds_in(segments.labelled, self.sample_rate, self.second)
        recordings = segments.labelled, segments.tagged, segments.unlabelled
        return DataSet(clips, backgrounds, *recordings, self.are_streamed)

    def ahead(
        self, numbers: range, pack: Callable[[DataSet], Any], threads: int
    ) -> Iterator[Pool[Any]]:
        """These pools in turn, read and packed on other threads before they are asked for."""
        import grain

        def packed(number: int) -> Pool[Any] | SedjaxError:
            try:
                data_set, faults = self.read(number)
            except SedjaxError as error:  # Grain would add its own traceback to the message
                return error
            return Pool(pack(data_set), faults)

        options = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=threads)
        for pool in grain.MapDataset.source(numbers).map(packed).to_iter_dataset(options):
            if isinstance(pool, SedjaxError):
                raise pool
            yield pool

    def counts(self) -> dict[str, int]:
        """Each class's clips, events and weak labels."""
        counts = dict.fromkeys(self.classes, 0)
        for segment in itertools.chain(*self.catalogue):
            for event in segment.events:
                counts[event.label] += 1
        return counts

    def outline(self) -> list[Any]:
        """What tells one catalogue's segments from another's, but for their audio."""
        return [
            [(each.start, each.events, each.ignored) for each in kind] for kind in self.catalogue
        ]
