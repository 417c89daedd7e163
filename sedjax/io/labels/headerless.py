"""Audacity tracks and DCASE tables without a header: which column is which."""

from itertools import islice, pairwise

from sedjax.io.labels.rows import Columns, NotLabelsError, has_extension
from sedjax.io.tables import Table, shown, to_number

_ROWS_SEARCHED, _COLUMNS_SEARCHED = 10_000, 20  # so that a big file of other data fails quickly
_ADD_HEADER = "the header `filename onset offset event_label`"


def headerless_body(table: Table) -> tuple[Table, Columns]:
    """The rows of data, and their columns as the first event shows them."""
    first = _first_event(table)
    if first is None:
        return _names_alone(table)
    columns = _columns(table, first)
    body = table.below(_last_title(table, first, columns))
    if columns.name is None:
        # Audacity puts a label's frequencies in a row of their own.
        body = body.where([cell != "\\" for cell in body.column(0)])
    body.check_width(max(len(table.rows[first]), (columns.label or 0) + 1))
    return body, columns


def _first_event(table: Table) -> int | None:
    """The first row with two numbers side by side."""
    wide = (row for row, cells in enumerate(table.rows) if any(cells[1:]))
    searched = islice(wide, _ROWS_SEARCHED)
    return next((row for row in searched if _times_at(table.rows[row]) is not None), None)


def _times_at(cells: list[str]) -> int | None:
    numeric = (to_number(cell) is not None for cell in cells[:_COLUMNS_SEARCHED])
    return next((index for index, pair in enumerate(pairwise(numeric)) if all(pair)), None)


def _names_alone(table: Table) -> tuple[Table, Columns]:
    rows = range(len(table.rows))
    if all(len(table.cells(row)) == 1 and has_extension(table.cells(row)[0]) for row in rows):
        return table, Columns(1, 2, name=0 if table.rows else None)
    raise NotLabelsError(
        f"{table.path}: holds no labels: found neither {_ADD_HEADER} nor rows with two times "
        "in seconds"
    )


def _columns(table: Table, row: int) -> Columns:
    cells = table.cells(row)
    onset = _times_at(cells) or 0
    if onset == 0 and len(cells) <= 3:
        return Columns(0, 1, label=2)
    spare = [index for index in range(len(cells)) if index not in (onset, onset + 1)]
    name = next((index for index in spare if has_extension(cells[index])), None)
    if name is None and 0 < onset < len(cells) - 2:
        name = onset - 1 if to_number(cells[0]) is not None else 0  # after an index column
    after = [index for index in spare if index > onset and index != name]
    words = [i for i in spare if i < onset and i != name and to_number(cells[i]) is None]
    label = after[0] if after else words[0] if words else max(len(cells), onset + 2)
    if not _is_clear(cells, name, after, words):
        raise table.error(row, f"cannot tell which column is which; add {_ADD_HEADER}")
    confidence = after[1] if len(after) == 2 and _is_probability(cells[after[1]]) else None
    return Columns(onset, onset + 1, label, name, confidence)


def _is_clear(cells: list[str], name: int | None, after: list[int], words: list[int]) -> bool:
    """`after` are the unclaimed cells after the times, and `words` the text before them."""
    if not after:
        return name is not None and len(words) <= 1
    if to_number(cells[after[0]]) is not None:  # a numbered class, or a third time
        return name is not None and len(after) == 1 and cells[after[0]].isdigit()
    return name is not None or (len(after) == 2 and _is_probability(cells[after[1]]))


def _is_probability(cell: str) -> bool:
    value = to_number(cell)
    return value is not None and 0 <= value <= 1 and not cell.isdigit()


def _is_name(cells: list[str], column: int, event: list[str]) -> bool:
    """Whether a row names a file in the way that the row `event` does."""
    if has_extension(event[column]):
        return column < len(cells) and has_extension(cells[column])
    return len(cells) == column + 1 and " " not in cells[column]


def _last_title(table: Table, first: int, columns: Columns) -> int:
    """Above the first event stand titles, then the names of files without events."""
    last = -1
    for row in range(first):
        cells = table.cells(row)
        if columns.name is not None and _is_name(cells, columns.name, table.cells(first)):
            break
        if len(cells) > columns.offset or to_number(cells[0]) is not None:
            # Skipping it could drop an event, or take a column of milliseconds for seconds.
            raise table.error(
                row,
                f"{shown(' '.join(cells))} is neither an event nor a known header; the times "
                "must be seconds, in columns named onset and offset",
            )
        last = row
    return last
