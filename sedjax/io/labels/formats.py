"""Read one label file, in whichever format its content shows: a table, Raven's, or JSON."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import Any

from sedjax.errors import SedjaxError
from sedjax.events import Event
from sedjax.io.labels.columns import (
    CONFIDENCES,
    LABELS,
    NAMES,
    OFFSET,
    ONSET,
    Header,
    header_candidates,
    header_columns,
    headerless_body,
    heading_key,
)
from sedjax.io.labels.rows import (
    JSON_ENTRY,
    MARKS,
    Absent,
    ImpliedName,
    LabelFile,
    NotLabelsError,
    has_extension,
    read_rows,
)
from sedjax.io.tables import (
    MAX_CELLS,
    MAX_LINES,
    Table,
    check_size,
    parse_table,
    read_text,
    shown,
    to_number,
    unquote,
)

_JSON = re.compile(r'\s*(\{\s*["}]|\[\s*[\[{\]])')
# Audacity and Raven quote nothing, so a quote in their labels must not open a cell.
_AUDACITY_OR_RAVEN = re.compile(r"\s*([\d.,]+\t[\d.,]+\t[^\t\r\n]*(\r|\n|\Z)|Selection\tView\t)")
# What BirdNET, Raven and people add to a recording's name. Raven adds its table's or detector's.
_ENDING = re.compile(
    r"(?<=.)(?i:\.BirdNET\..*|[._-](annotations?|labels?)|(\.Table\.\d+)?\.selections)$"
    r"|(?<=.)(\.(?!Table\.\d)[A-Z][a-z]+)+(\.\d+)?\.selections$"
)

_ADD_IN_RAVEN = "add the measurement {} in Raven and save the table again"

_EXPECTED = 'expected JSON such as [{"filename": "a.wav", "onset": 0, "offset": 1, "label": "dog"}]'


class FileListError(NotLabelsError):
    """A list of recordings and their durations, which often lies beside labels."""


def read_label_file(path: Path, folder: Path, label_column: str | None) -> LabelFile:
    """A file that names no audio labels the recording with its own path in `folder`."""
    implied = ImpliedName(path.with_name(_ENDING.sub("", path.stem)).relative_to(folder).as_posix())
    table = _parse(path, read_text(path))
    for header in header_candidates(table):
        if times := header.times():
            columns = header_columns(header, times, label_column)
            file = read_rows(header.body, columns, implied, header.is_raven)
            if header.is_raven and header.body.rows:
                file = _once_each(header, _in_own_seconds(header, file))
            return _as_marked(header, file)
    if table.rows:
        _refuse_header_without_times(Header(table, 0))
    return read_rows(*headerless_body(table), implied, is_raven=False)


def _parse(path: Path, text: str) -> Table:
    if _JSON.match(text) or (path.suffix == ".json" and "{" in text):
        return _json_table(path, text)
    table = parse_table(path, text, plain_tabs=(plain := bool(_AUDACITY_OR_RAVEN.match(text))))
    if plain and '"' in text:
        if len(set(map(len, table.rows))) > 1:  # a spreadsheet has quoted a tab or a line break
            table = parse_table(path, text)
        else:
            table = replace(table, rows=[[unquote(cell) for cell in row] for row in table.rows])
    if "#" in text:  # comments
        table = table.where([len(row) > 1 or not row[0].startswith("# ") for row in table.rows])
    return table


def _refuse_header_without_times(header: Header) -> None:
    keys, has_numbers = header.keys, any(to_number(cell) is not None for cell in header.headings)
    if len(keys) < 2 or header.find(NAMES) is None or has_numbers:
        return
    cause = str(header.error("the header needs the columns onset and offset, in seconds"))
    if any(ONSET.match(key) or OFFSET.match(key) for key in keys):
        raise SedjaxError(cause)
    raise (FileListError if "duration" in keys else NotLabelsError)(cause)


def _as_marked(header: Header, file: LabelFile) -> LabelFile:
    """Some formats also have rows for where a class is absent, or where nobody knows."""
    if "commonname" in header.keys:  # BirdNET's row for a recording without events
        file = file._replace(events=[e if e and e.label != "nocall" else None for e in file.events])
    if not file.columns.marks or not header.body.rows:
        return file
    found: list[tuple[int, Event | None]] = [(row, None) for row in range(len(file.events))]
    for column, label in file.columns.marks.items():
        for row, cell in enumerate(file.table.column(column)):
            if column == file.columns.verdict and cell.casefold() not in ("yes", "no"):
                cell = "unk"
            if cell.casefold() not in MARKS:
                raise file.table.error(row, f"{shown(cell)} is none of POS, NEG, UNK, 1 and 0")
            kind = MARKS[cell.casefold()] or (Absent if column == file.columns.verdict else None)
            if (event := file.events[row]) and kind:
                found.append((row, kind(event.onset, event.offset, label or event.label, event[3])))
    rows, events = zip(*sorted(found, key=itemgetter(0)), strict=True)
    return file.take(list(rows))._replace(events=events)


def _in_own_seconds(header: Header, file: LabelFile) -> LabelFile:
    """Raven's times run on from one file of a sequence to the next."""
    if (column := header.find(["fileoffsets"])) is None:
        if len(set(file.names)) > 1:
            cause = "covers several files, and Begin Time runs on from one to the next"
            raise header.error(f"{cause}; {_ADD_IN_RAVEN.format('File Offset')}")
        return file
    events, body = list(file.events), file.table
    for row, onset in enumerate(body.numbers(column, "file offset")):
        if onset < 0:
            raise body.error(row, f"the time {onset} is negative")
        if (event := events[row]) and abs(event.onset - onset) >= 1e-4:  # Raven rounds it more
            if file.columns.name is None:
                cause = "lies in a later file of a sequence, which the table does not name"
                raise body.error(row, f"{cause}; {_ADD_IN_RAVEN.format('Begin Path')}")
            offset = round(onset + (event.offset - event.onset), 9)
            events[row] = Event(onset, max(onset, offset), event.label, event.confidence)
    return file._replace(events=events)


def _once_each(header: Header, file: LabelFile) -> LabelFile:
    """A selection has a row for each view and channel. Joined tables reuse their numbers."""
    column = header.find(["selection"])
    numbers = [] if column is None else file.table.column(column)
    if len(set(numbers)) == len(numbers):
        return file
    first: dict[object, tuple[int, str]] = {}
    for row, (number, name, event) in enumerate(zip(numbers, file.names, file.events, strict=True)):
        label = event.label if event else ""
        earlier, known = first.setdefault((number or row, name, event and event[:2]), (row, label))
        if known != label:
            cause = f"selection {number} is {shown(label)} here and {shown(known)}"
            raise file.table.error(row, f"{cause} in line {file.table.lines[earlier]}")
    return file.take([row for row, _ in first.values()])


def _json_table(path: Path, text: str) -> Table:
    """A list of recordings that hold events, or a flat list of events, as a table.

    The fields are headings, above a row for each event and each recording without any.
    """
    check_size(path, text.count("{") + text.count("["), MAX_LINES, "objects and lists")
    check_size(path, text.count(","), MAX_CELLS, "values")
    try:
        # Numbers stay text, so that a label 1 is the same as in a table.
        document = json.loads(text, parse_int=str, parse_float=str, parse_constant=str)
    except json.JSONDecodeError as error:
        raise SedjaxError(f"{path}, line {error.lineno}: is not valid JSON ({error.msg})") from None
    except RecursionError:
        raise SedjaxError(f"{path}: is nested too deeply to be labels") from None
    entries = list(_entries(path, document if isinstance(document, list) else [document]))
    fields = list(dict.fromkeys(chain.from_iterable(entries)))
    if all("events" in entry for entry in entries):  # none has an event to show the fields
        fields += ["onset", "offset"] if entries else ["filename", "onset", "offset"]
    check_size(path, len(fields) * len(entries), MAX_CELLS, "values")
    rows = list(map(list, zip(*(_texts(path, entries, field) for field in fields), strict=True)))
    table = Table(path, [fields, *rows], [1, *range(1, len(rows) + 1)], ";", JSON_ENTRY)
    if not Header(table, 0).times():
        raise NotLabelsError(f"{path}: {_EXPECTED}")
    return table


def _entries(path: Path, items: list[Any]) -> Iterator[dict[str, Any]]:
    for item in items:
        if not isinstance(item, dict):
            raise NotLabelsError(f"{path}: {_EXPECTED}")
        if (key := next(filter(item.__contains__, ("events", "Events")), None)) is None:
            yield item
            continue
        events = item.pop(key) or []
        if not isinstance(events, list) or not all(isinstance(event, dict) for event in events):
            raise SedjaxError(f"{path}: {_EXPECTED}")
        texts = {field: value for field, value in item.items() if isinstance(value, str)}
        shared = {k: v for k, v in texts.items() if heading_key(k) in NAMES or has_extension(v)}
        if not shared and len(items) > 1:
            raise SedjaxError(f'{path}: each of several recordings needs a "filename"')
        label = {field: text for field, text in texts.items() if heading_key(field) in LABELS}
        yield from [label | event | shared for event in events] or [shared | {"events": None}]


def _texts(path: Path, entries: list[dict[str, Any]], field: str) -> list[str]:
    values = [entry.get(field, "") for entry in entries]
    kinds = set(map(type, values))
    is_read = heading_key(field) in (*NAMES, *LABELS, *CONFIDENCES, "onset", "offset")
    if is_read and kinds - {str, type(None)}:
        raise SedjaxError(f'{path}: "{field}" must be text or a number')
    return values if kinds == {str} else [str(v) if v or v is False else "" for v in values]
