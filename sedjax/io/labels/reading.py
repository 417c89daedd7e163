"""Read a label file or a folder of them, and pair the labels with recordings."""

import gc
import logging
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from sedjax.errors import SedjaxError, UsageError
from sedjax.events import Annotations, Event
from sedjax.io.labels.formats import FileListError, read_label_file
from sedjax.io.labels.rows import Absent, Columns, ImpliedName, LabelFile, NotLabelsError, Unknown
from sedjax.io.tables import find_tables, shown
from sedjax.metrics.arrays import labels_in
from sedjax.metrics.pairing import match_names
from sedjax.suffixes import LABEL_SUFFIXES

logger = logging.getLogger(__name__)

_PAPERWORK = ("readme", "license", "licence", "credits", "changelog", "birdnet_analysis_params")
type _Seconds = Mapping[str, float]
type _Ignore = Collection[str] | None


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


class Labels(NamedTuple):
    """Events, and time that counts neither for nor against. Both list the same recordings."""

    events: Annotations
    ignored: Annotations  # a span's label is the class that is unknown there, or "" for all


def read_labels(
    path: Path, *, label_column: str | None = None, ignore: _Ignore = ()
) -> Annotations:
    """Events by recording, in the order listed, from a label file or a folder of them.

    A file that names no audio gives one entry, whose key is an `ImpliedName`.
    """
    labels, layouts = read_with_layouts(Path(path), None, label_column, ignore, complete=False)
    check_label_column(label_column, layouts)
    return labels.events


def labels_for_recordings(
    path: Path, durations: _Seconds, *, label_column: str | None = None, ignore: _Ignore = ()
) -> Annotations:
    """The events of `read_recording_labels`."""
    return read_recording_labels(path, durations, label_column=label_column, ignore=ignore).events


def read_recording_labels(
    path: Path, durations: _Seconds | None, *, label_column: str | None = None, ignore: _Ignore = ()
) -> Labels:
    """Events and ignored time; with `durations`, by its names and cut off at each one's end.

    Recordings that no label mentions are left out: nobody said that they are empty.
    """
    labels, layouts = read_with_layouts(Path(path), durations, label_column, ignore, complete=True)
    check_label_column(label_column, layouts)
    return labels


def check_label_column(label_column: str | None, layouts: list[Columns]) -> None:
    """Tables without the column are read as usual, but one must have it."""
    if label_column and not any(columns.is_chosen for columns in layouts):
        raise UsageError(f"--label-column: no table has a column {shown(label_column)}")


@_collector_paused()
def read_with_layouts(
    path: Path, durations: _Seconds | None, column: str | None, ignore: _Ignore, complete: bool
) -> tuple[Labels, list[Columns]]:
    """The labels and each file's columns. If `complete`, the time between rows is background."""
    files = _read_files(path, column)
    if durations is not None:
        files = _for_recordings(path, list(files), durations)
    events: Annotations = {}
    sources: dict[str, Path] = {}
    layouts = []
    for file in files:
        if complete and file.columns.verdict is not None:
            cause = "a table with verdicts says nothing of the time between its rows"
            remedy = "if its yes rows are all the events, keep only those and remove the column"
            raise SedjaxError(f"{file.table.path}: {cause}; {remedy}")
        _merge(events, sources, file)
        layouts.append(file.columns)
    if durations:
        warn_of_left_out(durations, events)
        events = {name: events[name] for name in durations if name in events}
    return _sorted_out(path, events, layouts, ignore), layouts


class WithVerdicts(NamedTuple):
    labels: Labels
    ends: dict[str, float]  # of each recording's last label, in the tables without verdicts
    judged: Annotations  # the yes and no rows of the recordings that only verdicts speak of


@_collector_paused()
def read_with_verdicts(
    path: Path,
    durations: _Seconds,
    column: str | None = None,
    ignore: _Ignore = (),
    others: Collection[Path] = (),
) -> WithVerdicts:
    """`others` are tables of another kind, which may lie in a folder of labels."""
    files = list(_for_recordings(path, list(_read_files(path, column, others)), durations))
    layouts = [file.columns for file in files]
    check_label_column(column, layouts)
    events: Annotations = {}
    sources: dict[str, Path] = {}
    for file in (file for file in files if file.columns.verdict is None):
        _merge(events, sources, file)
    ends = {name: max((e.offset for e in own), default=0.0) for name, own in events.items()}
    judged: Annotations = {}
    for file in (file for file in files if file.columns.verdict is not None):
        for name, rows in _by_recording(file).items():
            rows = [row for row in rows if not isinstance(row, Unknown)]
            if name not in sources:
                judged.setdefault(name, []).extend(rows)
            earlier = events.setdefault(name, [])
            earlier += [row for row in rows if _is_news(row, earlier)]
    return WithVerdicts(_sorted_out(path, events, layouts, ignore), ends, judged)


def _is_news(row: Event, earlier: list[Event]) -> bool:
    """Whether a verdict adds to what earlier tables say. A yes may confirm one of their events."""
    return not isinstance(row, Absent) and not any(
        each.label == row.label and each.onset <= row.offset and row.onset <= each.offset
        for each in earlier
        if not isinstance(each, Unknown)
    )


def _sorted_out(path: Path, events: Annotations, layouts: list[Columns], ignore: _Ignore) -> Labels:
    ignored: Annotations = {name: [] for name in events}
    ignore = {ignore} if isinstance(ignore, str) else set(ignore or ())
    for label in sorted(ignore - labels_in(events)) if ignore else ():
        logger.warning("--ignore: %s has no label %s", path, shown(label))
    for name, spans in events.items() if ignore or any(each.marks for each in layouts) else ():
        known = [span for span in spans if not isinstance(span, Unknown)]
        events[name] = [span for span in known if span.label not in ignore]
        ignored[name] += [Event(*span) for span in spans if isinstance(span, Unknown)]
        ignored[name] += [span._replace(label="") for span in known if span.label in ignore]
    warn_of_lookalikes(path, labels_in(events))
    return Labels(events, ignored)


def _read_files(
    path: Path, label_column: str | None, others: Collection[Path] = ()
) -> Iterator[LabelFile]:
    if not path.is_dir():
        yield read_label_file(path, path.parent, label_column)
        return
    found = False
    for file in (file for file in find_tables(path) if not any(map(file.samefile, others))):
        is_paperwork = file.stem.lower() in _PAPERWORK  # or the track of `credits.wav`
        try:
            labels = read_label_file(file, path, label_column)
        except SedjaxError as error:
            if not (is_paperwork or isinstance(error, NotLabelsError)):
                raise
            if not (is_paperwork or isinstance(error, FileListError)):
                logger.warning("skipped %s", error)
            continue
        if not is_paperwork or any(labels.events):
            found = True
            yield labels
    if not found:
        raise SedjaxError(f"{path}: holds no label file ({', '.join(LABEL_SUFFIXES)})")


def _by_recording(file: LabelFile) -> Annotations:
    rows: Annotations = {name: [] for name in dict.fromkeys(file.names)}
    for name, event in zip(file.names, file.events, strict=True):
        if event:
            rows[name].append(event)
    return rows


def _merge(annotations: Annotations, sources: dict[str, Path], file: LabelFile) -> None:
    """Files may share a recording, one class each; the same class twice is two versions."""
    for name, events in _by_recording(file).items():
        if file.columns.verdict is not None:
            events = [event for event in events if not isinstance(event, Absent)]
        if (known := annotations.setdefault(name, events)) is not events:
            if shared := {event.label for event in known} & {event.label for event in events}:
                raise SedjaxError(
                    f"{sources[name]} and {file.table.path}: both mark {shown(min(shared))} in "
                    f"{name}, so events could count twice; keep one, or join them in one file"
                )
            known += events
        sources.setdefault(name, file.table.path)


def warn_of_lookalikes(path: Path, labels: set[str]) -> None:
    """`Dog` beside `dog` is a slip, but birdsong is labelled with both `A` and `a`."""
    seen: dict[str, str] = {}
    for label in sorted(labels):
        plain = " ".join(unicodedata.normalize("NFKC", label).split()).rstrip(".")
        twin = seen.setdefault(plain.casefold() if len(plain) > 1 else plain, label)
        if twin != label:
            logger.warning("%s: %a and %a count as two classes", path, twin, label)
            return


def _for_recordings(path: Path, files: list[LabelFile], durations: _Seconds) -> Iterator[LabelFile]:
    names = list(dict.fromkeys(name for file in files for name in file.names))
    if not names:
        raise SedjaxError(f"{path}: mentions no recording")
    recordings = match_names(names, durations)
    if len(names) == len(durations) == 1 and isinstance(names[0], ImpliedName):
        recordings = dict(zip(names, durations, strict=True))  # such as `Label Track.txt`
    yield from (_within_audio(file, recordings, durations) for file in files)


def warn_of_left_out(recordings: Collection[str], mentioned: Collection[str]) -> None:
    if left_out := sorted(set(recordings).difference(mentioned)):
        counts = f"{len(left_out)} of {len(recordings)} recordings"
        logger.warning("left out %s, which no label mentions, such as %s", counts, left_out[0])


def _within_audio(file: LabelFile, recordings: Mapping[str, str], durations: _Seconds) -> LabelFile:
    events: list[Event | None] = []
    for row, (name, event) in enumerate(zip(file.names, file.events, strict=True)):
        if name not in recordings:
            raise file.table.error(row, why_unmatched(name, durations))
        end = durations[recordings[name]]
        if event and event.offset > end:
            if event.onset >= end:
                ending = f"{recordings[name]} ends at {round(end, 6)} s"
                raise file.table.error(row, f"the event starts at {event.onset} s, but {ending}")
            event = event._replace(offset=end)
        events.append(event)
    return file._replace(names=[recordings[name] for name in file.names], events=events)


def why_unmatched(name: str, recordings: Collection[str]) -> str:
    if isinstance(name, ImpliedName):
        return f"no recording is named {name}; give the label file its recording's name"
    if match_names([name], recordings):
        return f"{name} is listed under another name too; spell it one way"
    return f"{name} is not among the recordings"
