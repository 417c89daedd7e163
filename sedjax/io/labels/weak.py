"""Weak labels: which classes sound in each recording, but not when."""

from collections.abc import Collection
from pathlib import Path

from sedjax.errors import SedjaxError, UsageError
from sedjax.io.labels.columns import LABELS, NAMES, Header, header_candidates, heading_key
from sedjax.io.labels.reading import warn_of_lookalikes, why_unmatched
from sedjax.io.labels.rows import MISSING, has_extension, read_names
from sedjax.io.tables import Table, read_table, restore, shown
from sedjax.metrics.pairing import match_names

TAGS = ("eventlabels", "labels", "classes", *LABELS)
EXPECTED = "weak labels need the columns filename and event_labels, with commas between classes"


def read_tags(
    path: Path, recordings: Collection[str], label_column: str | None = None
) -> dict[str, set[str]]:
    """By the names of the `recordings` that the table lists. An empty cell means no class."""
    body, name_column, tag_column = _columns(read_table(path), label_column)
    if not body.rows:
        raise SedjaxError(f"{path}: mentions no recording")
    names = read_names(body, name_column)
    matches = match_names(names, recordings)
    tags: dict[str, set[str]] = {}
    for row, (name, cell) in enumerate(zip(names, restore(body.column(tag_column)), strict=True)):
        if name not in matches:
            raise body.error(row, why_unmatched(name, recordings))
        if ";" in cell or "|" in cell or cell.startswith("["):
            raise body.error(row, f"{shown(cell)} looks like a list; {EXPECTED}")
        classes = () if cell in MISSING else filter(None, map(str.strip, cell.split(",")))
        tags.setdefault(matches[name], set()).update(classes)
    warn_of_lookalikes(path, set().union(*tags.values()))
    return tags


def _columns(table: Table, label_column: str | None) -> tuple[Table, int, int]:
    """The rows of data, and where the names and the classes stand in them."""
    if table.rows and has_extension(Header(table, 0).headings[0]):
        table.check_width(2)
        return table, 0, 1
    wanted = [heading_key(label_column)] if label_column else TAGS
    for header in header_candidates(table):
        name, tags = header.find(NAMES), header.find(wanted)
        if name is not None and tags is not None:
            if header.find(["verdict", "present"]) is not None:
                raise header.error("weak labels list what sounds; keep only the rows that say yes")
            return header.body, name, tags
    if label_column:
        raise UsageError(f"--label-column: {table.path} has no column {shown(label_column)}")
    raise SedjaxError(f"{table.path}: {EXPECTED}")
