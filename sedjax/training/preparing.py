"""From a user's folders to a detector's final settings, its data_set and its validation."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from sedjax.config import with_changes
from sedjax.data.splits import split_backgrounds, split_clips, split_segments
from sedjax.data.statistics import clip_statistics, recording_statistics
from sedjax.detectors.protocol import Detector
from sedjax.errors import SedjaxError
from sedjax.events import DataStatistics
from sedjax.io.audio import open_audio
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
from sedjax.scenes.sound_bank import DataSet
from sedjax.training.validation import Validation


def prepare(
    detector: Detector,
    changes: Mapping[str, Any],
    sets: Sequence[Examples],
    labels: PathLike | None,
    backgrounds: Backgrounds | None,
    seed: int,
    label_column: str | None,
    ignore: Collection[str],
) -> tuple[Detector, DataSet, Validation | None]:
    """`sets` are the training data and perhaps the validation data.

    Without the second, some of the first is held out, unless the detector has a `threshold`.
    """
    holds_out = len(sets) == 1 and not hasattr(detector, "threshold")
    if labels is None:
        sources = open_clips(sets[0])
        detector = _settled(detector, changes, lambda: clip_statistics(sources))
        data_set, validation = _of_clips(
            [sources, *sets[1:]], detector.sample_rate, holds_out, seed
        )
    else:
        recordings = open_labelled(sets, labels, label_column, ignore)
        detector = _settled(detector, changes, lambda: recording_statistics(recordings[0]))
        warn_if_crowded(recordings[0], getattr(detector, "separation", 0.0))
        data_set, validation = _of_recordings(recordings, detector.sample_rate, holds_out, seed)

    if unknown := sorted(validation.labels - data_set.clips.keys()):
        raise SedjaxError(f"the validation class {unknown[0]!r} has no training clips")
    rate = detector.sample_rate
    noise = [] if backgrounds is None else read_backgrounds(backgrounds, rate)
    validates = holds_out or len(sets) > 1
    noise, held = split_backgrounds(noise, rate, seed) if validates else (noise, [])
    held = held or noise  # too little to share is still nearer the user's site than made-up noise
    data_set = data_set._replace(backgrounds=[*noise, *data_set.backgrounds])
    validation = validation._replace(backgrounds=[open_audio(sound, rate) for sound in held])
    return detector, data_set, validation if validates else None


def _settled(
    detector: Any, changes: Mapping[str, Any], survey: Callable[[], DataStatistics | None]
) -> Detector:
    """The sounds decide only what is not in `changes`."""
    if hasattr(detector, "suited_to") and (found := survey()):
        changes = detector.suited_to(found, changes)
    return with_changes(detector, changes)


def _of_clips(
    sets: Sequence[Examples], rate: int, holds_out: bool, seed: int
) -> tuple[DataSet, Validation]:
    clips, *given = (read_clips(examples, rate) for examples in sets)
    training, held = split_clips(clips, seed) if holds_out else (clips, given[0] if given else {})
    return DataSet(training), Validation(held, [], [])


def _of_recordings(
    sets: Sequence[Sequence[Labelled]], rate: int, holds_out: bool, seed: int
) -> tuple[DataSet, Validation]:
    segments, recordings = read_segments(sets[0], rate), sets[1] if sets[1:] else []
    if holds_out:
        segments, held = split_segments(segments, seed)
        recordings = [
            Labelled(open_audio(each.audio, rate), each.events, each.ignored) for each in held
        ]
    data_set = DataSet(clips_in(segments, rate), backgrounds_in(segments, rate), segments)
    return data_set, Validation({}, recordings, [])
