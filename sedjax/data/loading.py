"""From a user's folders to a data set: open them, measure them, then read and split them."""

import itertools
import math
from collections.abc import Collection, Iterable, Sequence
from typing import Literal, NamedTuple

from sedjax.data.splits import split_backgrounds, split_clips, split_segments
from sedjax.data.statistics import clip_statistics, recording_statistics, with_point_lengths
from sedjax.errors import SedjaxError, UsageError
from sedjax.events import Band, DataStatistics
from sedjax.io.audio import Source, open_audio
from sedjax.io.datasets import (
    Backgrounds,
    Examples,
    PathLike,
    open_clips,
    read_backgrounds,
    read_clips,
    read_named_clips,
)
from sedjax.io.recordings import (
    Labelled,
    backgrounds_in,
    clips_in,
    open_labelled,
    read_segments,
    rejoined,
    warn_if_crowded,
)
from sedjax.scenes.bank import Clips
from sedjax.scenes.sound_bank import DataSet

type Heard = Literal["sounds", "recordings"] | None


class HeldOut(NamedTuple):
    """Clips to mix over the backgrounds, or else labelled recordings."""

    clips: Clips
    recordings: Sequence[Labelled]
    backgrounds: Sequence[Source]
    heard: Heard = None  # what they share with training, for want of data

    @property
    def labels(self) -> set[str]:
        return {*self.clips, *(event.label for each in self.recordings for event in each.events)}

    @property
    def sounds(self) -> int:
        events = sum(len(recording.events) for recording in self.recordings)
        return events + sum(map(len, self.clips.values()))


def _check_reaches(band: Band, sources: Iterable[Source]) -> None:
    top = max((source.sample_rate / 2 for source in sources), default=math.inf)
    if band[0] >= top:
        raise UsageError(f"the band starts at {band[0]:g} Hz, but the sounds end at {top:g} Hz")


class Sounds:
    """Class folders, or recordings with their `labels`, and any `validation` data of that kind."""

    def __init__(
        self,
        data: Examples,
        validation: Examples | None,
        labels: PathLike | None,
        label_column: str | None,
        ignore: Collection[str],
    ) -> None:
        sets = [data] if validation is None else [data, validation]
        self._clips = [open_clips(each) for each in sets] if labels is None else []
        labelled = [] if labels is None else open_labelled(sets, labels, label_column, ignore)
        self._recordings = list(map(with_point_lengths, labelled))
        self._has_validation = validation is not None

    def statistics(self, within: Band) -> DataStatistics | None:
        if self._clips:
            _check_reaches(within, itertools.chain(*self._clips[0].values()))
            return clip_statistics(self._clips[0], within)
        _check_reaches(within, (recording.source for recording in self._recordings[0]))
        return recording_statistics(self._recordings[0], within)

    def warn_if_crowded(self, separation: float) -> None:
        if self._recordings:
            warn_if_crowded(self._recordings[0], separation)

    def read(
        self, rate: int, second: int, backgrounds: Backgrounds | None, holds_out: bool
    ) -> tuple[DataSet, HeldOut | None]:
        """Without validation data, some of the sounds take its place if it `holds_out`.

        `second` is a `Scale`'s.
        """
        splits = holds_out and not self._has_validation
        data_set, held = (
            self._of_clips(rate, splits)
            if self._clips
            else self._of_recordings(rate, second, splits)
        )
        if unknown := sorted(held.labels - data_set.clips.keys()):
            raise SedjaxError(f"the validation class {unknown[0]!r} has no training clips")
        noise = [] if backgrounds is None else read_backgrounds(backgrounds, rate)
        validates = holds_out or self._has_validation
        noise, spared = split_backgrounds(noise, second) if validates else (noise, [])
        spared = spared or noise  # too little to share is still nearer the site than made-up noise
        data_set = data_set._replace(backgrounds=[*noise, *data_set.backgrounds])
        held = held._replace(backgrounds=[open_audio(sound, rate) for sound in spared])
        return data_set, held if validates else None

    def _of_clips(self, rate: int, splits: bool) -> tuple[DataSet, HeldOut]:
        if splits:
            training, held = split_clips(read_named_clips(self._clips[0], rate))
            return DataSet(training), HeldOut(held, [], [], "sounds" if held is training else None)
        clips, *given = (read_clips(sources, rate) for sources in self._clips)
        return DataSet(clips), HeldOut(given[0] if given else {}, [], [])

    def _of_recordings(self, rate: int, second: int, splits: bool) -> tuple[DataSet, HeldOut]:
        segments = read_segments(self._recordings[0], rate, second)
        held = HeldOut({}, self._recordings[1] if self._has_validation else [], [])
        if splits:
            segments, spared = split_segments(segments)
            shared = {each.source for each in segments} & {each.source for each in spared}
            heard: Heard = "sounds" if spared is segments else "recordings" if shared else None
            held = HeldOut({}, rejoined(spared, rate), [], heard)
        backgrounds = backgrounds_in(segments, rate, second)
        return DataSet(clips_in(segments, rate), backgrounds, segments), held
