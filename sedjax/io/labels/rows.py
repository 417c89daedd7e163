"""From the rows of any format to checked events."""

import logging
import posixpath
import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import compress, count, repeat
from operator import add, gt, not_
from typing import NamedTuple

from sedjax.errors import SedjaxError
from sedjax.events import Event
from sedjax.io.tables import Table, restore, shown, to_number
from sedjax.suffixes import without_extension

logger = logging.getLogger(__name__)

UNNAMED = "event"  # the class of an event that has no label
JSON_ENTRY = "entry"  # what a message counts in JSON, whose lines mean nothing
MISSING = frozenset({"", "-", "NA", "N/A", "n/a", "#N/A", "nan", "NaN", "None", "null", "NULL"})


class ImpliedName(str):
    """A recording's name taken from a label file's own name, as its content gives none."""


class Unknown(Event):
    """A span in which its class may or may not sound."""


class Absent(Event):
    """A span that a verdict says is not of its class."""


# What a cell says of a class in its row's time.
MARKS: dict[str, type[Event] | None] = {
    **dict.fromkeys(("pos", "1", "1.0", "true", "yes", "present"), Event),
    **dict.fromkeys(("neg", "0", "0.0", "false", "no", "not_present"), None),
    **dict.fromkeys(("unk", ""), Unknown),
}


class NotLabelsError(SedjaxError):
    """A file that holds something else, as opposed to labels with a mistake."""


class Columns(NamedTuple):
    """Where each field stands in a row."""

    onset: int
    offset: int
    label: int | None = None
    name: int | None = None
    confidence: int | None = None
    folder: int | None = None
    verdict: int | None = None  # among the marks, unless classes have columns
    marks: Mapping[int, str] = {}  # columns of `MARKS`, and their classes
    has_durations: bool = False  # in place of offsets
    is_chosen: bool = False  # whether the user named the labels' column


class LabelFile(NamedTuple):
    """For each row of `table`, a recording's name and an event, or None in a name-only row."""

    table: Table
    names: Sequence[str]
    events: Sequence[Event | None]
    columns: Columns

    def take(self, rows: list[int]) -> LabelFile:
        names, events = [self.names[row] for row in rows], [self.events[row] for row in rows]
        return LabelFile(self.table.take(rows), names, events, self.columns)


def has_extension(cell: str) -> bool:
    return without_extension(cell) != cell


def read_rows(table: Table, columns: Columns, implied: ImpliedName, is_raven: bool) -> LabelFile:
    """Read a table that starts at its first row of data."""
    if not table.rows and (columns.name is None or is_raven):
        return LabelFile(Table(table.path, [[]], [1]), [implied], [None], columns)
    names = [implied] * len(table.rows) if columns.name is None else read_names(table, columns.name)
    if columns.label is None and names[1:] and "." not in (last := names[-1]):
        is_odd = last.casefold() == "total" or all(map(has_extension, names[:-1]))
        if is_odd and last != names[0]:  # in a table with labels, it is refused for lacking one
            raise table.error(-1, f"{shown(last)} looks like a total, not a file; remove the row")
    if columns.folder is not None:
        names = list(map(posixpath.join, table.column(columns.folder), names, strict=True))
    allow_unnamed = is_raven or columns.name is None or columns.is_chosen
    if columns.name is None or MISSING.isdisjoint(table.column(columns.onset)):
        return LabelFile(table, names, _events(table, columns, allow_unnamed), columns)
    timed = _has_times(table, columns, names)
    events = iter(_events(table.where(timed), columns, allow_unnamed))
    return LabelFile(table, names, [next(events) if each else None for each in timed], columns)


def read_names(table: Table, column: int) -> list[str]:
    names = _texts(table, column)
    if "" in names:
        raise table.error(names.index(""), "the file name is missing")
    return names


def _events(table: Table, columns: Columns, allow_unnamed: bool) -> list[Event]:
    onsets = table.numbers(columns.onset, "onset")
    offsets = table.numbers(columns.offset, "duration" if columns.has_durations else "offset")
    if columns.has_durations:
        offsets = [round(end, 9) for end in map(add, onsets, offsets, strict=True)]
    _check_times(table, onsets, offsets)
    labels = _labels(table, columns.label, allow_unnamed)
    fields = zip(onsets, offsets, labels, _confidences(table, columns.confidence), strict=True)
    # Twice as fast as calling Event, whose constructor is Python code.
    return list(map(tuple.__new__, repeat(Event), fields))


def _texts(table: Table, column: int) -> list[str]:
    if table.unit == JSON_ENTRY:  # JSON holds any text as it is
        return [row[column] for row in table.rows]
    return restore(table.column(column))


def _has_times(table: Table, columns: Columns, names: Sequence[str]) -> list[bool]:
    """The other rows name files without events, unless they are slips."""
    onsets, offsets = table.column(columns.onset), table.column(columns.offset)
    timed = [a not in MISSING or b not in MISSING for a, b in zip(onsets, offsets, strict=True)]
    lone = list(compress(count(), map(not_, timed)))
    labels = [] if columns.label is None else table.take(lone).column(columns.label)
    for row, label in zip(lone, labels, strict=False):
        if label not in MISSING:
            raise table.error(row, f"the label {shown(label)} has no onset and offset")
    for odd in [row for row in lone if not has_extension(names[row])][:1]:
        if len(table.rows[odd]) == 1 and len(re.findall(r"[\s;,]\d", names[odd])) > 1:
            raise table.error(odd, f"its cells are not separated by {table.delimiter!r}")
        if any(map(has_extension, compress(names, timed))):  # then this may be a footer
            logger.warning("%s: taking %s for a file's name", table.place(odd), shown(names[odd]))
    return timed


def _check_times(table: Table, onsets: list[float], offsets: list[float]) -> None:
    if min(onsets, default=0) >= 0 and not any(map(gt, onsets, offsets, strict=True)):
        return
    for row, (onset, offset) in enumerate(zip(onsets, offsets, strict=True)):
        if min(onset, offset) < 0:
            raise table.error(row, f"the time {min(onset, offset)} is negative")
        if offset < onset:
            raise table.error(row, f"the offset {offset} is before the onset {onset}")


def _labels(table: Table, column: int | None, allow_unnamed: bool) -> list[str]:
    if column is None:
        return [UNNAMED] * len(table.rows)
    # One object for each class takes less memory, and is hashed once.
    labels = list(map(sys.intern, _texts(table, column)))
    if "" in labels and any(labels):
        if not allow_unnamed:
            raise table.error(labels.index(""), "the label is missing")
        place = table.place(labels.index(""))
        logger.warning("%s: events without a label get the class %r", place, UNNAMED)
    return [label or UNNAMED for label in labels] if "" in labels else labels


def _confidences(table: Table, column: int | None) -> list[float]:
    if column is None:
        return [1.0] * len(table.rows)
    with suppress(SedjaxError):
        return table.numbers(column, "confidence")
    return [_confidence(table, row, cell) for row, cell in enumerate(table.column(column))]


def _confidence(table: Table, row: int, cell: str) -> float:
    if (value := to_number(cell.removesuffix("%"))) is not None:
        return value / 100 if cell.endswith("%") else value
    if re.search(r"\d", cell):
        raise table.error(row, f"the confidence {shown(cell)} is not a plain number")
    return 1.0  # people also fill such a column with words, or leave it empty
