"""Write labels, one recording at a time."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple, TextIO

import numpy as np

from sedjax.errors import UsageError
from sedjax.events import Band, Event
from sedjax.io.tables import as_spreadsheet_text, plain_cell, table_cell

SUFFIXES = {"tsv": ".tsv", "audacity": ".txt", "raven": ".Table.1.selections.txt", "json": ".json"}
FORMATS = tuple(SUFFIXES)

# Raven's `Begin File` has no folder and its `Begin Path` too many, so `filename` keeps our name.
_RAVEN_HEADER = (
    *("Selection", "View", "Channel", "Begin Time (s)", "End Time (s)"),
    *("Low Freq (Hz)", "High Freq (Hz)", "Begin File", "Begin Path", "File Offset (s)"),
    *("Annotation", "Confidence", "filename"),
)
_TOP_OF_HEARING = 20_000.0


class Recording(NamedTuple):
    """One audio file's events. Only Raven tables use `path`, `sample_rate` and `band`."""

    name: str
    events: Sequence[Event]
    duration: float
    path: Path | None = None
    sample_rate: int | None = None
    band: Band | None = None  # in which the events were sought, if not in the whole spectrum


def write_labels(stream: TextIO, recordings: Iterable[Recording], format: str) -> None:
    """Write and flush each recording before asking for the next."""
    if format not in FORMATS:
        raise UsageError(f"unknown label format {format!r}; choose from {', '.join(FORMATS)}")
    for text in _WRITERS[format](recordings):
        stream.write(text)
        stream.flush()


def _tsv(recordings: Iterable[Recording]) -> Iterator[str]:
    yield "filename\tonset\toffset\tevent_label\tconfidence\n"
    for recording in recordings:
        name = table_cell(recording.name)
        rows = [
            f"{name}\t{onset:.6f}\t{offset:.6f}\t{table_cell(label)}\t{confidence:.6f}\n"
            for onset, offset, label, confidence in recording.events
        ]
        yield "".join(rows) or f"{name}\t\t\t\t\n"


def _audacity(recordings: Iterable[Recording]) -> Iterator[str]:
    for count, recording in enumerate(recordings):
        if count:
            raise UsageError("an Audacity track holds one recording; write one track for each")
        rows = []
        for onset, offset, label, _ in recording.events:
            # Audacity runs no formulas, but reading takes one apostrophe off `'=x` in any format.
            text = as_spreadsheet_text(label) if label.startswith("'") else label
            rows.append(f"{onset:.6f}\t{offset:.6f}\t{plain_cell(text)}\n")
        yield "".join(rows)


def _raven(recordings: Iterable[Recording]) -> Iterator[str]:
    yield "\t".join(_RAVEN_HEADER) + "\n"
    selections, start = 0, 0.0
    for recording in recordings:
        yield "".join(_raven_rows(recording, selections + 1, start))
        selections += len(recording.events)
        start = round(start + recording.duration, 6)


def _raven_rows(recording: Recording, first_selection: int, start: float) -> Iterator[str]:
    """Raven lays a sequence's files end to end: this one begins at `start` seconds."""
    path = recording.path.absolute() if recording.path else PurePosixPath(recording.name)
    file, whole_path, name = map(_raven_cell, (path.name, str(path), recording.name))
    low, high = (np.format_float_positional(hertz, 6, trim="0") for hertz in _raven_band(recording))
    for selection, event in enumerate(recording.events, first_selection):
        onset, offset = round(float(event.onset), 6), round(float(event.offset), 6)
        yield (
            f"{selection}\tSpectrogram 1\t1\t{start + onset:.6f}\t{start + offset:.6f}\t"
            f"{low}\t{high}\t{file}\t{whole_path}\t{onset:.6f}\t"
            f"{_raven_cell(event.label)}\t{event.confidence:.6f}\t{name}\n"
        )


def _raven_band(recording: Recording) -> Band:
    """The part of the band that the recording holds. Of none, all, so that a box still shows."""
    if recording.sample_rate is None:
        return recording.band or (0.0, _TOP_OF_HEARING)
    top = recording.sample_rate / 2
    low, high = recording.band or (0.0, top)
    return low if low < top else 0.0, min(high, top)


def _raven_cell(text: str) -> str:
    return plain_cell(as_spreadsheet_text(text))


def _json(recordings: Iterable[Recording]) -> Iterator[str]:
    yield "["
    for count, recording in enumerate(recordings):
        events, seconds = list(map(_json_event, recording.events)), float(recording.duration)
        item = {"filename": recording.name, "duration": round(seconds, 6), "events": events}
        yield (",\n" if count else "\n") + json.dumps(item)
    yield "\n]\n"


def _json_event(event: Event) -> dict[str, object]:
    onset, offset, confidence = (round(float(n), 6) for n in (*event[:2], event.confidence))
    return {"onset": onset, "offset": offset, "event_label": event.label, "confidence": confidence}


_WRITERS = {"tsv": _tsv, "audacity": _audacity, "raven": _raven, "json": _json}
