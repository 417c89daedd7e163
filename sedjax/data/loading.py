"""From a user's folders to a data set: open them, measure them, then read and split them."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from sedjax.data.splits import split_backgrounds, split_clips, split_segments
from sedjax.data.statistics import clip_statistics, recording_statistics
from sedjax.errors import SedjaxError
from sedjax.events import DataStatistics
from sedjax.io.audio import Source, open_audio
from sedjax.io.datasets import (
    Backgrounds,
    Examples,
    PathLike,
    open_clips,
    read_backgrounds,
    read_clips,
)
from sedjax.io.recordings import (
    Labelled,
    backgrounds_in,
    clips_in,
    open_labelled,
    read_segments,
    warn_if_crowded,
)
from sedjax.scenes.bank import Clips
from sedjax.scenes.sound_bank import DataSet


class HeldOut(NamedTuple):
    """Clips to mix over the backgrounds, or else labelled recordings."""

    clips: Clips
    recordings: Sequence[Labelled]
    backgrounds: Sequence[Source]

    @property
    def labels(self) -> set[str]:
        return {*self.clips, *(event.label for each in self.recordings for event in each.events)}

    @property
    def sounds(self) -> int:
        events = sum(len(recording.events) for recording in self.recordings)
        return events + sum(map(len, self.clips.values()))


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
        self._recordings = (
            [] if labels is None else open_labelled(sets, labels, label_column, ignore)
        )
        self._has_validation = validation is not None

    def statistics(self) -> DataStatistics | None:
        if self._clips:
            return clip_statistics(self._clips[0])
        return recording_statistics(self._recordings[0])

    def warn_if_crowded(self, separation: float) -> None:
        if self._recordings:
            warn_if_crowded(self._recordings[0], separation)

    def read(
        self, rate: int, backgrounds: Backgrounds | None, holds_out: bool, seed: int
    ) -> tuple[DataSet, HeldOut | None]:
        """Without validation data, some of the sounds take its place if it `holds_out`."""
        splits = holds_out and not self._has_validation
        data_set, held = (self._of_clips if self._clips else self._of_recordings)(
            rate, splits, seed
        )
        if unknown := sorted(held.labels - data_set.clips.keys()):
            raise SedjaxError(f"the validation class {unknown[0]!r} has no training clips")
        noise = [] if backgrounds is None else read_backgrounds(backgrounds, rate)
        validates = holds_out or self._has_validation
        noise, spared = split_backgrounds(noise, rate, seed) if validates else (noise, [])
        spared = spared or noise  # too little to share is still nearer the site than made-up noise
        data_set = data_set._replace(backgrounds=[*noise, *data_set.backgrounds])
        held = held._replace(backgrounds=[open_audio(sound, rate) for sound in spared])
        return data_set, held if validates else None

    def _of_clips(self, rate: int, splits: bool, seed: int) -> tuple[DataSet, HeldOut]:
        clips, *given = (read_clips(sources, rate) for sources in self._clips)
        training, held = split_clips(clips, seed) if splits else (clips, given[0] if given else {})
        return DataSet(training), HeldOut(held, [], [])

    def _of_recordings(self, rate: int, splits: bool, seed: int) -> tuple[DataSet, HeldOut]:
        segments = read_segments(self._recordings[0], rate)
        recordings = self._recordings[1] if self._has_validation else []
        if splits:
            segments, held = split_segments(segments, seed)
            recordings = [
                Labelled(open_audio(each.audio, rate), each.events, each.ignored) for each in held
            ]
        data_set = DataSet(clips_in(segments, rate), backgrounds_in(segments, rate), segments)
        return data_set, HeldOut({}, recordings, [])
