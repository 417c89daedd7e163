"""Example sounds by class, from class folders or cut from labelled recordings."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np

from sedjax.errors import SedjaxError
from sedjax.events import Annotations, Event, samples_to_seconds, seconds_to_samples
from sedjax.io.audio import Source, find_audio, open_audio
from sedjax.io.audio.finding import is_litter
from sedjax.io.labels import labels_for_recordings
from sedjax.io.model_folder import MAX_CLASSES, is_text

logger = logging.getLogger(__name__)

PathLike: TypeAlias = str | os.PathLike[str]
Examples: TypeAlias = PathLike | Mapping[str, Sequence[PathLike | Source]]
"""A folder with one folder for each class, or files and sources by class."""
Backgrounds: TypeAlias = PathLike | Sequence[PathLike | Source]
"""A folder of recordings, or the files and sources themselves."""

MAX_SAMPLES = 1_200_000_000  # of a data set in memory: 20.8 hours at 16 kHz
SILENCE = 1e-6  # a peak under this, 120 dB below full scale, is no sound
POINT_SECONDS = 0.2  # what is cut out around a label that has no length
CROWDED = 0.25
FAULTS_SHOWN = 10


class _Collector:
    """Gathers sounds within the size limit, and reports all faults together."""

    def __init__(self, sample_rate: int) -> None:
        self.sample_rate = sample_rate
        self.samples = 0
        self.faults: list[str] = []
        self.silent: list[str] = []

    def reserve(self, name: str, seconds: float) -> None:
        self.samples += seconds_to_samples(seconds, self.sample_rate)
        if self.samples > MAX_SAMPLES:
            hours = samples_to_seconds(MAX_SAMPLES, self.sample_rate) / 3600
            raise SedjaxError(
                f"{name}: takes the sounds past the limit of {hours:.1f} hours at "
                f"{self.sample_rate} Hz; use fewer or shorter ones"
            )

    def open(self, items: Sequence[PathLike | Source]) -> list[Source]:
        sources = []
        for item in items:
            try:
                sources.append(item if isinstance(item, Source) else open_audio(item))
            except SedjaxError as error:
                self.faults.append(str(error))
            else:
                self.reserve(sources[-1].name, sources[-1].duration)
        return sources

    def read(self, sources: Sequence[Source]) -> Iterator[np.ndarray]:
        for source in sources:
            estimate = source.duration
            try:
                sound = source.read(self.sample_rate)
            except SedjaxError as error:
                self.faults.append(str(error))
            else:
                self.reserve(source.name, source.duration - estimate)
                if self.is_audible(source.name, sound):
                    yield sound

    def is_audible(self, name: str, sound: np.ndarray) -> bool:
        audible = bool(np.abs(sound).max(initial=0) > SILENCE)
        self.silent += [] if audible else [name]
        return audible

    def finish(self, clips: dict[str, list[np.ndarray]]) -> dict[str, list[np.ndarray]]:
        if more := len(self.faults[FAULTS_SHOWN:]):
            self.faults[FAULTS_SHOWN:] = [f"and {more} more files"]
        if self.faults:
            raise SedjaxError("\n".join(self.faults))
        if self.silent:
            logger.warning("left out %d silent clips, such as %s", len(self.silent), self.silent[0])
        if len(clips) > MAX_CLASSES:
            raise SedjaxError(f"{len(clips):,} classes are over the limit of {MAX_CLASSES:,}")
        for label, members in clips.items():
            if not members:
                raise SedjaxError(f"{label}: has no clip with sound in it; add one")
        return clips


def read_clips(examples: Examples, sample_rate: int) -> dict[str, list[np.ndarray]]:
    """Mono clips by class, sorted by class. Silent clips are left out."""
    items = examples if isinstance(examples, Mapping) else class_folders(Path(examples))
    if not items:
        raise SedjaxError("the examples hold no class")
    for label in items:
        if not is_text(label):
            raise SedjaxError(f"{label!a}: a class needs a name in UTF-8 text; rename it")
    collector = _Collector(sample_rate)
    sources = {label: collector.open(items[label]) for label in sorted(items)}
    return collector.finish({label: list(collector.read(sources[label])) for label in sources})


def read_backgrounds(backgrounds: Backgrounds, sample_rate: int) -> list[np.ndarray]:
    if isinstance(backgrounds, str | os.PathLike):
        backgrounds = [file.path for file in find_audio([_existing_folder(Path(backgrounds))])]
    return read_clips({"the backgrounds": backgrounds}, sample_rate)["the backgrounds"]


def _existing_folder(path: Path) -> Path:
    if not path.is_dir():
        raise SedjaxError(f"{path}: {'is not a folder' if path.exists() else 'no such folder'}")
    return path


def class_folders(root: Path) -> dict[str, list[Path]]:
    """The audio files below each folder in `root`."""
    folders = [path for path in _existing_folder(root).iterdir() if path.is_dir()]
    classes: dict[str, list[Path]] = {path.name: [] for path in folders if not is_litter(path.name)}
    if not classes:
        raise SedjaxError(
            f"{root}: holds no class folders; put each kind of sound in a folder of its own "
            "(or, to train on recordings, give their labels)"
        )
    for file in find_audio([root]):
        label, below, _ = file.name.partition("/")
        if not below:
            raise SedjaxError(f"{file.path}: is in no class folder; move it into one, or away")
        classes[label].append(file.path)
    if empty := sorted(str(root / label) for label, files in classes.items() if not files):
        raise SedjaxError(f"{', '.join(empty)}: holds no audio; add clips or remove the folder")
    return classes


def cut_labelled_clips(
    folders: Sequence[PathLike], labels: PathLike, sample_rate: int, separation: float = 0.0
) -> list[dict[str, list[np.ndarray]]]:
    """For each folder of recordings, its labelled events as clips by class."""
    roots = [Path(folder) for folder in folders]
    files = find_audio(roots)
    sources = {file.name: open_audio(file.path) for file in files}
    annotations = labels_for_recordings(
        Path(labels), {name: _duration(s) for name, s in sources.items()}
    )
    _warn_if_crowded(labels, annotations, separation)
    collector = _Collector(sample_rate)
    sets: list[dict[str, list[np.ndarray]]] = [{} for _ in roots]
    for file in files:
        # One folder may lie inside another; the deeper one owns the file.
        owners = [root for root in roots if file.path.is_relative_to(root)]
        clips = sets[roots.index(max(owners, key=lambda root: len(root.parts)))]
        events = annotations.get(file.name, [])
        collector.reserve(str(file.path), sum(event.offset - event.onset for event in events))
        for event, sound in zip(events, _cut(sources[file.name], events, sample_rate), strict=True):
            members = clips.setdefault(event.label, [])
            if collector.is_audible(f"{file.path} at {event.onset:g} s", sound):
                members.append(sound)
    for root, clips in zip(roots, sets, strict=True):
        if not clips:
            raise SedjaxError(f"{labels}: marks no event in {root}")
    return [collector.finish(dict(sorted(clips.items()))) for clips in sets]


def _warn_if_crowded(labels: PathLike, annotations: Annotations, separation: float) -> None:
    """Validation scenes spread the events out, so their F1 would not show this."""
    onsets = [sorted(event.onset for event in events) for events in annotations.values()]
    crowded = sum(np.count_nonzero(np.diff(times) < separation) for times in onsets)
    if crowded > CROWDED * (total := sum(map(len, onsets))):
        logger.warning(
            "%s: %d of %d events start under %.2g s after another, and this detector will merge "
            "or miss most of those, whatever its validation F1",
            *(labels, crowded, total, separation),
        )


def _duration(source: Source) -> float:
    if not source.duration:  # the header has none, so it takes a reading
        for _ in source.blocks(source.sample_rate):
            pass
    return source.duration


def _cut(source: Source, events: Sequence[Event], sample_rate: int) -> list[np.ndarray]:
    """The samples of each event, in one pass and without holding the recording."""
    if not events:
        return []
    seconds = np.array([event[:2] for event in events])
    seconds[seconds[:, 0] == seconds[:, 1]] += [-POINT_SECONDS / 2, POINT_SECONDS / 2]
    starts, stops = np.round(seconds * sample_rate).astype(np.int64).T
    parts = [[np.zeros(0, np.float32)] for _ in events]
    position = 0
    for block in source.blocks(sample_rate):
        for i in np.flatnonzero((starts < position + len(block)) & (stops > position)):
            parts[i].append(block[max(starts[i] - position, 0) : stops[i] - position].copy())
        position += len(block)
    return [np.concatenate(pieces) for pieces in parts]
