"""Read a label file or a folder of them, and pair the labels with recordings."""

import gc
import logging
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from sedjax.errors import SedjaxError
from sedjax.events import Annotations, Event
from sedjax.io.folders import find_tables
from sedjax.io.labels.recognising import read_label_file
from sedjax.io.labels.rows import (
    FileListError,
    ImpliedName,
    LabelFile,
    NotLabelsError,
    implied_name,
)
from sedjax.io.tables import shown
from sedjax.metrics.arrays import labels_in
from sedjax.metrics.names import match_names
from sedjax.suffixes import LABEL_SUFFIXES

logger = logging.getLogger(__name__)

_PAPERWORK = ("readme", "license", "licence", "credits", "changelog")


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Rows and events form no cycles, yet making them sets off pass after pass over them."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_collector_paused()
def read_labels(path: Path) -> Annotations:
    """Events by recording, in the order listed, from a label file or a folder of them.

    A file that names no audio gives one entry, whose key is an `ImpliedName`.
    """
    annotations: Annotations = {}
    sources: dict[str, Path] = {}
    for file in _read_files(Path(path)):
        _merge(annotations, sources, file)
    _warn_of_lookalikes(path, annotations)
    return annotations


@_collector_paused()
def labels_for_recordings(path: Path, durations: Mapping[str, float]) -> Annotations:
    """Events by the names in `durations`, cut off at each recording's end.

    Recordings that no label mentions are left out: nobody said that they are empty.
    """
    files = list(_read_files(Path(path)))
    recordings = _match(files, durations)
    annotations: Annotations = {}
    sources: dict[str, Path] = {}
    for file in files:
        _merge(annotations, sources, _within_audio(file, recordings, durations))
    if not annotations:
        raise SedjaxError(f"{path}: mentions no recording")
    _warn_of_lookalikes(path, annotations)
    if left_out := [name for name in durations if name not in annotations]:
        logger.warning(
            "left out %d of %d recordings, which no label mentions, such as %s",
            *(len(left_out), len(durations), left_out[0]),
        )
    return {name: annotations[name] for name in durations if name in annotations}


def _read_files(path: Path) -> Iterator[LabelFile]:
    if not path.is_dir():
        yield read_label_file(path, implied_name(path, path.parent))
        return
    found = False
    for file in find_tables(path):
        if file.stem.lower() in _PAPERWORK and not _marks_events(file):
            continue
        try:
            yield read_label_file(file, implied_name(file, path))
            found = True
        except FileListError:
            continue
        except NotLabelsError as error:
            logger.warning("skipped %s", error)
    if not found:
        raise SedjaxError(f"{path}: holds no label file ({', '.join(LABEL_SUFFIXES)})")


def _marks_events(file: Path) -> bool:
    """`credits.txt` may be prose, or the track of `credits.wav`."""
    try:
        return any(read_label_file(file, implied_name(file, file.parent)).events)
    except SedjaxError:
        return False


def _merge(annotations: Annotations, sources: dict[str, Path], file: LabelFile) -> None:
    """Files may share a recording, one class each; the same class twice is two versions."""
    added = file.annotations()
    if not annotations:
        annotations.update(added)
        sources.update(dict.fromkeys(added, file.table.path))
        return
    for name, events in added.items():
        known = annotations.setdefault(name, events)
        if known is not events:
            if shared := {event.label for event in known} & {event.label for event in events}:
                raise SedjaxError(
                    f"{sources[name]} and {file.table.path}: both mark {shown(min(shared))} in "
                    f"{name}, so events could count twice; keep one, or join them in one file"
                )
            known += events
        sources.setdefault(name, file.table.path)


def _warn_of_lookalikes(path: Path, annotations: Annotations) -> None:
    """`Dog` beside `dog` is a slip, but birdsong is labelled with both `A` and `a`."""
    seen: dict[str, str] = {}
    for label in sorted(labels_in(annotations)):
        plain = " ".join(unicodedata.normalize("NFKC", label).split()).rstrip(".")
        twin = seen.setdefault(plain.casefold() if len(plain) > 1 else plain, label)
        if twin != label:
            logger.warning("%s: %a and %a count as two classes", path, twin, label)
            return


def _match(files: list[LabelFile], durations: Mapping[str, float]) -> dict[str, str]:
    names = list(dict.fromkeys(name for file in files for name in file.names))
    if len(names) == len(durations) == 1 and isinstance(names[0], ImpliedName):
        return dict(zip(names, durations, strict=True))  # such as `Label Track.txt`
    return match_names(names, durations)


def _within_audio(
    file: LabelFile, recordings: Mapping[str, str], durations: Mapping[str, float]
) -> LabelFile:
    events: list[Event | None] = []
    for row, (name, event) in enumerate(zip(file.names, file.events, strict=True)):
        if name not in recordings:
            raise file.table.error(row, _why_unmatched(name, durations))
        end = durations[recordings[name]]
        if event and event.offset > end:
            if event.onset >= end:
                raise file.table.error(
                    row,
                    f"the event starts at {event.onset} s, but {recordings[name]} ends at "
                    f"{round(end, 6)} s",
                )
            event = event._replace(offset=end)
        events.append(event)
    return LabelFile(file.table, [recordings[name] for name in file.names], events)


def _why_unmatched(name: str, durations: Mapping[str, float]) -> str:
    if isinstance(name, ImpliedName):
        return f"no recording is named {name}; give the label file its recording's name"
    if match_names([name], durations):
        return f"{name} is listed under another name too; spell it one way"
    return f"{name} is not among the recordings"
