"""JSON labels: a list of recordings that hold events, or a flat list of events."""

import json
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from sedjax.errors import SedjaxError
from sedjax.io.labels.dcase import CONFIDENCES, LABELS, NAMES, heading_key
from sedjax.io.labels.rows import (
    JSON_ENTRY,
    Columns,
    ImpliedName,
    LabelFile,
    NotLabelsError,
    has_extension,
    read_rows,
)
from sedjax.io.tables import MAX_CELLS, MAX_LINES, Table, check_size

_ONSETS, _OFFSETS = ("onset", "start", "starttime"), ("offset", "end", "endtime")
_COLUMNS = Columns(onset=0, offset=1, label=2, name=3, confidence=4)

_key = lru_cache(maxsize=256)(heading_key)


def read_json(path: Path, text: str, implied: ImpliedName) -> LabelFile:
    document = _parse(path, text)
    rows = list(_rows(path, document if isinstance(document, list) else [document]))
    table = Table(path, rows, range(1, len(rows) + 1), delimiter=";", unit=JSON_ENTRY)
    named = any(name for _, _, _, name, _ in rows)
    return read_rows(table, _COLUMNS if named else _COLUMNS._replace(name=None), implied)


def _parse(path: Path, text: str) -> Any:
    check_size(path, text.count("{") + text.count("["), MAX_LINES, "objects and lists")
    check_size(path, text.count(","), MAX_CELLS, "values")
    try:
        # Numbers stay text, so that a label 1 is the same as in a table.
        return json.loads(text, parse_int=str, parse_float=str, parse_constant=str)
    except json.JSONDecodeError as error:
        raise SedjaxError(f"{path}, line {error.lineno}: is not valid JSON ({error.msg})") from None
    except RecursionError:
        raise SedjaxError(f"{path}: is nested too deeply to be labels") from None


def _rows(path: Path, items: list[Any]) -> Iterator[list[str]]:
    for item in items:
        fields = _fields(path, item)
        if "events" not in fields:
            yield _event_row(path, fields, "")
            continue
        events = fields["events"] or []
        if not isinstance(events, list):
            raise SedjaxError(f'{path}: "events" must be a list')
        name = _name(path, fields)
        if not name and len(items) > 1:
            raise SedjaxError(f'{path}: each of several recordings needs a "filename"')
        if name and not events:
            yield ["", "", "", name, ""]
        for event in events:
            yield _event_row(path, _fields(path, event), name)


def _fields(path: Path, item: Any) -> dict[str, Any]:
    if not isinstance(item, dict):
        raise _not_labels(path)
    return {_key(key): value for key, value in item.items()}


def _event_row(path: Path, fields: dict[str, Any], name: str) -> list[str]:
    if fields.keys().isdisjoint(_ONSETS + _OFFSETS):
        raise _not_labels(path)
    if fields.keys().isdisjoint(LABELS):
        raise SedjaxError(f'{path}: an event has no "event_label"')
    onset, offset, label, confidence = (
        _text(path, fields, keys) for keys in (_ONSETS, _OFFSETS, LABELS, CONFIDENCES)
    )
    return [onset, offset, label, name or _name(path, fields), confidence]


def _name(path: Path, fields: dict[str, Any]) -> str:
    texts = (value for key, value in fields.items() if isinstance(value, str) and key not in LABELS)
    return _text(path, fields, NAMES) or next(filter(has_extension, texts), "")


def _text(path: Path, fields: dict[str, Any], keys: tuple[str, ...]) -> str:
    for key in keys:
        if isinstance(value := fields.get(key), str):
            return value
        if value is not None:
            raise SedjaxError(f'{path}: "{key}" must be text or a number')
    return ""


def _not_labels(path: Path) -> NotLabelsError:
    return NotLabelsError(
        f'{path}: expected JSON such as [{{"filename": "a.wav", "events": '
        '[{"onset": 0.5, "offset": 1.5, "event_label": "dog"}]}]'
    )
