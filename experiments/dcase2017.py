"""Read the downloads of DCASE 2017 task 2, TUT Rare Sound Events.

The development download has the subsets `devtrain` and `devtest`, and the other has `evaltest`.
`root` is a download's top folder, its `data` folder, or one folder of mixtures in it:
`data/mixture_data/<subset>/<hash>`.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from sedjax.errors import SedjaxError
from sedjax.events import Event, seconds_to_samples
from sedjax.io.audio import Source, open_audio
from sedjax.io.labels import ImpliedName, read_labels
from sedjax.io.tables import read_text

CLASSES = ("babycry", "glassbreak", "gunshot")
SAMPLE_RATE = 44_100
SOURCES, MIXTURES = "source_data", "mixture_data"


class Mixture(NamedTuple):
    """A test file for the class `label`. Without an event, the last three fields are None."""

    path: Path
    label: str
    event: Event | None
    ebr: float | None  # dB
    source: str | None  # the recording that the event was cut from: `<class>/<id>.wav`


def event_clips(root: Path, subset: str = "devtrain") -> dict[str, list[Source]]:
    """Each usable segment, at the mixtures' rate. One recording may give several."""
    sources = _data(root) / SOURCES
    with _entries(sources / "cv_setup" / f"events_{subset}.yaml") as classes:
        return {label: _clips(sources / "events" / label, classes[label]) for label in CLASSES}


def backgrounds(root: Path, subset: str = "devtrain") -> list[Path]:
    sources = _data(root) / SOURCES
    with _entries(sources / "cv_setup" / f"bgs_{subset}.yaml") as entries:
        return [_existing(sources / "bgs" / entry["filepath"]) for entry in entries]


def mixtures(root: Path, subset: str = "devtest") -> list[Mixture]:
    """The files in the event lists. The recipes also hold files that were withdrawn."""
    folder = _mixture_folder(root, subset)
    return [mixture for label in CLASSES for mixture in _class_mixtures(folder, subset, label)]


def _find_data(root: Path) -> Path | None:
    above = root.resolve().parents
    if len(above) > 2 and above[1].name == MIXTURES:
        return above[2]
    for data in (root, root / "data"):
        if (data / SOURCES).is_dir() or (data / MIXTURES).is_dir():
            return data
    return None


def _data(root: Path) -> Path:
    if data := _find_data(root):
        return data
    raise SedjaxError(f"{root}: holds neither data/{SOURCES} nor data/{MIXTURES}")


def _mixture_folder(root: Path, subset: str) -> Path:
    """The synthesiser makes one for each set of mixing parameters, named by their hash."""
    parent = _existing(_data(root) / MIXTURES / subset)
    if root.resolve().parent == parent:
        return _existing(root)
    found = sorted(meta.parent for meta in parent.glob("*/meta"))
    if not found:
        raise SedjaxError(f"{parent}: holds no <hash>/meta")
    if len(found) > 1:
        names = ", ".join(folder.name for folder in found)
        raise SedjaxError(f"{parent}: holds several sets ({names}); give the folder of one")
    return found[0]


def _clips(folder: Path, entries: list[dict[str, Any]]) -> list[Source]:
    segments = defaultdict(list)
    for entry in entries:
        segments[entry["audio_filename"]].append(entry["segment"])
    return [clip for name, spans in segments.items() for clip in _cut(folder / name, spans)]


def _cut(path: Path, segments: list[list[float]]) -> Iterator[Source]:
    audio = open_audio(path).read(SAMPLE_RATE)
    for onset, offset in segments:
        name = f"{path} from {onset} to {offset} s"
        start, stop = (seconds_to_samples(time, SAMPLE_RATE) for time in (onset, offset))
        if not 0 <= start < min(stop, len(audio)):
            raise SedjaxError(f"{name}: has no audio there")
        # A view would keep the whole recording in memory.
        yield replace(open_audio(audio[start:stop].copy(), SAMPLE_RATE), name=name)


def _class_mixtures(folder: Path, subset: str, label: str) -> Iterator[Mixture]:
    event_list = _existing(folder / "meta" / f"event_list_{subset}_{label}.csv")
    origins = _origins(folder / "meta" / f"mixture_recipes_{subset}_{label}.yaml")
    for name, events in read_labels(event_list).items():
        if isinstance(name, ImpliedName):
            raise SedjaxError(f"{event_list}: lists no mixture")
        if [event.label for event in events] not in ([], [label]):
            raise SedjaxError(f"{event_list}: {name} must hold one {label} or no event")
        path = _existing(folder / "audio" / name)
        if events:
            yield Mixture(path, label, events[0], *origins.get(name, (None, None)))
        else:
            yield Mixture(path, label, None, None, None)


def _origins(path: Path) -> dict[str, tuple[float, str]]:
    """The EBR and source recording of each mixture that was given an event."""
    with _entries(path) as recipes:
        return {
            recipe["mixture_audio_filename"]: (
                float(recipe["ebr"]),
                recipe["event_path"].replace("\\", "/"),  # if synthesised on Windows
            )
            for recipe in recipes
            if recipe["event_present"]
        }


def _existing(path: Path) -> Path:
    if not path.exists():
        raise SedjaxError(f"{path}: is missing; unpack all the download's archives in one folder")
    return path


class _Loader(yaml.SafeLoader):
    """Also takes the tags with which Python 2 marks plain text and tuples."""


_Loader.add_constructor("tag:yaml.org,2002:python/unicode", _Loader.construct_yaml_str)
_Loader.add_constructor("tag:yaml.org,2002:python/str", _Loader.construct_yaml_str)
_Loader.add_constructor("tag:yaml.org,2002:python/tuple", _Loader.construct_yaml_seq)


@contextmanager
def _entries(path: Path) -> Iterator[Any]:
    """A YAML file's content. Where the block finds another structure, the error names the file."""
    text = read_text(_existing(path))
    try:
        yield yaml.load(text, _Loader)
    except KeyError as error:
        raise SedjaxError(f"{path}: lacks the key {error}") from error
    except (yaml.YAMLError, AttributeError, TypeError, ValueError) as error:
        raise SedjaxError(f"{path}: is not laid out as in the download ({error})") from error
