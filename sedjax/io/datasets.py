"""Example sounds from class folders, and backgrounds."""

import itertools
import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sedjax.errors import SedjaxError
from sedjax.events import samples_to_seconds, seconds_to_samples
from sedjax.io.audio import Source, find_audio, open_audio
from sedjax.io.model_folder import MAX_CLASSES, is_text
from sedjax.suffixes import is_litter

logger = logging.getLogger(__name__)

type PathLike = str | os.PathLike[str]
type Examples = PathLike | Mapping[str, Sequence[PathLike | Source]]
"""A folder with one folder for each class, or files and sources by class."""
type Backgrounds = PathLike | Sequence[PathLike | Source]
"""A folder of recordings, or the files and sources themselves."""

MAX_SAMPLES = 1_200_000_000  # of a data set in memory: 20.8 hours at 16 kHz
SILENCE = 1e-6  # a peak under this, 120 dB below full scale, is no sound
FAULTS_SHOWN = 10
BACKGROUNDS = "the backgrounds"


class Named(NamedTuple):
    name: str
    sound: Any


class Collector:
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

    def read(self, sources: Sequence[Source]) -> Iterator[Named]:
        for source in sources:
            estimate = source.duration
            try:
                sound = source.read(self.sample_rate)
            except SedjaxError as error:
                self.faults.append(str(error))
            else:
                self.reserve(source.name, source.duration - estimate)
                if self.is_audible(source.name, sound):
                    yield Named(source.name, sound)

    def is_audible(self, name: str, sound: np.ndarray) -> bool:
        audible = bool(np.abs(sound).max(initial=0) > SILENCE)
        self.silent += [] if audible else [name]
        return audible

    def finish(self, clips: dict[str, list]) -> dict[str, list]:
        _report(self.faults)
        if self.silent:
            logger.warning("left out %d silent clips, such as %s", len(self.silent), self.silent[0])
        if len(clips) > MAX_CLASSES:
            raise SedjaxError(f"{len(clips):,} classes are over the limit of {MAX_CLASSES:,}")
        for label, sounds in clips.items():
            if not sounds:
                raise SedjaxError(f"{label}: has no clip with sound in it; add one")
        return clips


def _report(faults: list[str]) -> None:
    if more := len(faults[FAULTS_SHOWN:]):
        faults = [*faults[:FAULTS_SHOWN], f"and {more} more files"]
    if faults:
        raise SedjaxError("\n".join(faults))


def open_clips(examples: Examples) -> dict[str, list[Source]]:
    """Sources by class, sorted by class."""
    items = examples if isinstance(examples, Mapping) else class_folders(Path(examples))
    if not items:
        raise SedjaxError("the examples hold no class")
    for label in items:
        if not is_text(label):
            raise SedjaxError(f"{label!a}: a class needs a name in UTF-8 text; rename it")
    sources = iter(open_all(item for label in sorted(items) for item in items[label]))
    return {label: list(itertools.islice(sources, len(items[label]))) for label in sorted(items)}


def open_all(items: Iterable[PathLike | Source]) -> list[Source]:
    """The faults of all the files' headers are reported together."""
    faults, sources = [], []
    for item in items:
        try:
            sources.append(item if isinstance(item, Source) else open_audio(item))
        except SedjaxError as error:
            faults.append(str(error))
    _report(faults)
    return sources


def read_clips(examples: Examples, sample_rate: int) -> dict[str, list[np.ndarray]]:
    """Mono clips by class, sorted by class. Silent clips are left out."""
    named = read_named_clips(examples, sample_rate)
    return {label: [clip.sound for clip in members] for label, members in named.items()}


def read_named_clips(examples: Examples, sample_rate: int) -> dict[str, list[Named]]:
    collector, sources = Collector(sample_rate), open_clips(examples)
    for source in itertools.chain(*sources.values()):
        collector.reserve(source.name, source.duration)
    return collector.finish({label: list(collector.read(sources[label])) for label in sources})


def open_backgrounds(backgrounds: Backgrounds) -> list[Source]:
    if isinstance(backgrounds, str | os.PathLike):
        backgrounds = [file.path for file in find_audio([_existing_folder(Path(backgrounds))])]
    return open_clips({BACKGROUNDS: backgrounds})[BACKGROUNDS]


def read_backgrounds(backgrounds: Backgrounds, sample_rate: int) -> list[np.ndarray]:
    return read_clips({BACKGROUNDS: open_backgrounds(backgrounds)}, sample_rate)[BACKGROUNDS]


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
