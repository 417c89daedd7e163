"""Delimited text: files as rows that know their line numbers, and any text as one cell."""

import csv
import io
import math
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate, compress
from operator import itemgetter
from pathlib import Path

from charset_normalizer import CharsetMatch, from_bytes

from sedjax.errors import SedjaxError
from sedjax.suffixes import LABEL_SUFFIXES, is_litter

ENCODINGS = ["utf_8", "utf_16", "cp1252"]
MAX_BYTES = 256 * 2**20
MAX_LINES = 2_000_000
MAX_CELLS = 25_000_000

_DELIMITERS = "\t;, "  # a line that holds several is split at the first of these
_SAMPLE_LENGTH = 10_000
_QUOTED = re.compile(r'"[^"]*"|["\']')
_LINE_BREAK = re.compile(r"\r\n?|\n")
_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")

# A spreadsheet runs these as formulas. AudioSet's names, such as `-0RW_30.wav`, can call
# nothing, and other tools have to match them, so they stay as they are.
_FORMULA = re.compile(r"'*(?:[=+@]|-(?![\w.-]*\Z))")
_OUTER_SPACE = re.compile(r"\A[ \t\r\n]|[ \t\r\n]\Z")
_NEEDS_QUOTES = re.compile(r'[\t\r\n"]')
_QUOTED_CELL = re.compile(r'"((?:[^"]|"")*)"')

_BREAKS_TO_SYMBOLS = str.maketrans("\t\r\n", "␉␍␊")
_TO_SYMBOLS = str.maketrans(" \t\r\n", "␠␉␍␊")
_FROM_SYMBOLS = str.maketrans("␠␉␍␊", " \t\r\n")


@dataclass(frozen=True)
class Table:
    """The rows that are not blank. Cells are as saved; `column` and `cells` trim them."""

    path: Path
    rows: list[list[str]]
    lines: Sequence[int]
    delimiter: str = "\t"
    unit: str = "line"

    def place(self, row: int) -> str:
        return f"{self.path}, {self.unit} {self.lines[row]}"

    def error(self, row: int, cause: str) -> SedjaxError:
        return SedjaxError(f"{self.place(row)}: {cause}")

    def below(self, row: int) -> Table:
        return replace(self, rows=self.rows[row + 1 :], lines=self.lines[row + 1 :])

    def body(self, header: int) -> Table:
        """The rows below the header, less its repeats where tables were joined end to end."""
        body, headings = self.below(header), self.rows[header]
        if headings in body.rows:
            body = body.where([row != headings for row in body.rows])
        body.check_width(len(self.cells(header)))
        return body

    def where(self, keep: Sequence[object]) -> Table:
        """The rows for which `keep` is true."""
        rows, lines = compress(self.rows, keep), compress(self.lines, keep)
        return self if all(keep) else replace(self, rows=list(rows), lines=list(lines))

    def take(self, rows: list[int]) -> Table:
        return replace(self, rows=[self.rows[r] for r in rows], lines=[self.lines[r] for r in rows])

    def cells(self, row: int) -> list[str]:
        """One row, without the empty cells at its end."""
        cells = [cell.strip() for cell in self.rows[row]]
        while cells and not cells[-1]:
            cells.pop()
        return cells

    def column(self, index: int) -> list[str]:
        """One column, with an empty cell for each row that ends before it."""
        try:
            return list(map(str.strip, map(itemgetter(index), self.rows)))
        except IndexError:
            return [row[index].strip() if index < len(row) else "" for row in self.rows]

    def is_filled(self, index: int) -> bool:
        return any(index < len(row) and row[index] for row in self.rows)

    def numbers(self, index: int, what: str) -> list[float]:
        """One column as finite numbers, with decimal points or decimal commas."""
        with suppress(ValueError, IndexError):  # the usual case, without a Python call per cell
            values = list(map(float, map(itemgetter(index), self.rows)))
            if math.isfinite(sum(values)):
                return values
        cells = self.column(index)
        values = [self._number(row, cell, what) for row, cell in enumerate(cells)]
        self._check_commas_are_decimal(cells, what)
        return values

    def check_width(self, width: int) -> None:
        """Refuse rows of over `width` cells: a stray delimiter has shifted their columns."""
        if max(map(len, self.rows), default=0) <= width:
            return
        for row in range(len(self.rows)):
            if (count := len(self.cells(row))) > width:
                remedy = f"put quotes around a cell that holds {self.delimiter!r}"
                raise self.error(row, f"has {count} cells where {width} are expected; {remedy}")

    def _number(self, row: int, cell: str, what: str) -> float:
        if not cell:
            raise self.error(row, f"the {what} is missing")
        if (value := to_number(cell)) is None:
            raise self.error(row, f"the {what} is {shown(cell)}, not a plain number such as 12.5")
        return value

    def _check_commas_are_decimal(self, cells: list[str], what: str) -> None:
        commas = [row for row, cell in enumerate(cells) if "," in cell]
        doubtful = [row for row in commas if _THOUSANDS.fullmatch(cells[row])]
        unproven = self.delimiter != ";" and len(doubtful) == len(commas)
        if doubtful and (unproven or any("." in cell for cell in cells)):
            cause = f"the comma in the {what} {cells[doubtful[0]]} may mark decimals or thousands"
            raise self.error(doubtful[0], f"{cause}; use a point, and no separator for thousands")


def to_number(cell: str) -> float | None:
    """The finite number in a cell, if it holds one."""
    try:
        value = float(cell.replace(",", "."))
    except ValueError:
        return None
    return value if math.isfinite(value) and "_" not in cell else None


def shown(cell: str) -> str:
    """A cell as a message quotes it."""
    return repr(cell if len(cell) <= 80 else cell[:80] + "...")


def find_tables(folder: Path, *, nested: bool = True) -> Iterator[Path]:
    """The files that may hold labels or scores, in a fixed order."""
    if not folder.is_dir():
        raise SedjaxError(f"{folder}: is not a folder")
    for parent, folders, names in os.walk(folder, onerror=_refuse):
        folders[:] = sorted(name for name in folders if nested and not is_litter(name))
        for name in sorted(names):
            if name.lower().endswith(LABEL_SUFFIXES) and not is_litter(name):
                yield Path(parent, name)


def _refuse(error: OSError) -> None:
    raise SedjaxError(f"{error.filename}: cannot be read ({error.strerror})")


def read_table(path: Path) -> Table:
    return parse_table(path, read_text(path))


def read_text(path: Path) -> str:
    match = decoded(_read_bytes(path))
    if match is None or "\0" in (text := str(match)):
        raise SedjaxError(f"{path}: is not a text file; save it as UTF-8 text, such as CSV")
    return text


def decoded(data: bytes) -> CharsetMatch | None:
    """The text and its encoding, if that is one of `ENCODINGS`."""
    # Sampling one byte turns off the guess at a language: the first encoding that fits is taken.
    return from_bytes(
        data, steps=1, chunk_size=1, cp_isolation=ENCODINGS, preemptive_behaviour=False
    ).best()


def check_size(path: Path, count: int, limit: int, what: str) -> None:
    if count > limit:
        raise SedjaxError(f"{path}: has more than {limit:,} {what}; split it into several files")


def parse_table(path: Path, text: str, *, plain_tabs: bool = False) -> Table:
    """Split text into rows. With `plain_tabs`, tabs delimit and quotes are ordinary text."""
    check_size(path, max(text.count("\n"), text.count("\r")), MAX_LINES, "lines")
    delimiter = "\t" if plain_tabs else _delimiter(text)
    check_size(path, text.count(delimiter), MAX_CELLS, "cells")
    reader = csv.reader(
        io.StringIO(text, newline=""),
        delimiter=delimiter,
        quoting=csv.QUOTE_NONE if plain_tabs else csv.QUOTE_MINIMAL,
        skipinitialspace=True,
        strict=True,  # or one unclosed quote would swallow the rows after it
    )
    rows: list[list[str]] = []
    try:
        rows.extend(reader)  # keeps the rows before an error
    except csv.Error as error:
        line = 1 + sum(map(_lines_spanned, rows))
        cause = f"a quote is not closed or a cell is too long ({error})"
        raise SedjaxError(f"{path}, line {line}: {cause}") from None
    lines: Sequence[int] = range(1, len(rows) + 1)
    if len(rows) < reader.line_num:
        lines = list(accumulate(map(_lines_spanned, rows[:-1]), initial=1))
    table = Table(path, rows, lines, delimiter)
    return table if all(table.column(0)) else table.where([*map(str.strip, map("".join, rows))])


def _lines_spanned(row: list[str]) -> int:
    return 1 + len(_LINE_BREAK.findall(" ".join(row)))


def _read_bytes(path: Path) -> bytes:
    try:
        check_size(path, size := path.stat().st_size, MAX_BYTES, "bytes")
        with path.open("rb") as stream:
            data = stream.read() if size else stream.read(MAX_BYTES + 1)  # a pipe has no size
    except OSError as error:
        raise SedjaxError(f"{path}: cannot be read ({error.strerror})") from None
    check_size(path, len(data), MAX_BYTES, "bytes")
    return data


def _delimiter(text: str) -> str:
    # The sniffer wants equal rows, which titles and name-only rows are not, so it gets one.
    head = re.findall(r"[^\r\n]+", _QUOTED.sub("", text[:_SAMPLE_LENGTH]))[:30]
    counted = sorted((sum(map(line.count, "\t;,")), line) for line in head)
    lines = [line for count, line in counted if count] or head or [""]
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_DELIMITERS)
    with suppress(csv.Error):  # a single column
        return sniffer.sniff(lines[len(lines) // 2], _DELIMITERS).delimiter
    return "\t"


def table_cell(text: str) -> str:
    """For a reader that knows CSV quoting."""
    text = _keep_outer_space(as_spreadsheet_text(text))
    return _quote(text) if _NEEDS_QUOTES.search(text) else text


def plain_cell(text: str) -> str:
    """For Audacity and Raven, which end a cell at any tab or line break, quoted or not."""
    text = _keep_outer_space(text).translate(_BREAKS_TO_SYMBOLS)
    return _quote(text) if text.startswith('"') else text


def as_spreadsheet_text(text: str) -> str:
    return "'" + text if _FORMULA.match(text) else text


def restore(cells: list[str]) -> list[str]:
    """Undo what the functions above do to a column, quotes aside."""
    if (text := "".join(cells)).isascii() and "'" not in text:
        return cells
    suspects = (cell for cell in set(cells) if not cell.isascii() or cell.startswith("'"))
    restored = {cell: _restore(cell) for cell in suspects}
    return list(map(restored.get, cells, cells, strict=True)) if restored else cells


def unquote(cell: str) -> str:
    quoted = cell.startswith('"') and _QUOTED_CELL.fullmatch(cell)
    return quoted[1].replace('""', '"') if quoted else cell


def _restore(cell: str) -> str:
    text = cell.translate(_FROM_SYMBOLS)
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def _keep_outer_space(text: str) -> str:
    """Readers trim cells, as people leave stray spaces in them."""
    return _OUTER_SPACE.sub(lambda space: space[0].translate(_TO_SYMBOLS), text)


def _quote(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'
