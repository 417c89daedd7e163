"""Frame scores in sed_scores_eval's format, and the table of durations that goes with them.

There is one score table for each recording. Its header is `onset`, `offset` and the classes, and
each row is a frame that starts where the one before it ends.
"""

import csv
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import TextIO

import numpy as np
from numpy.typing import ArrayLike

from sedjax.errors import SedjaxError
from sedjax.io.atomic import open_text, whole_file
from sedjax.io.labels.columns import NAMES, ONSET, Header, header_candidates, heading_key
from sedjax.io.labels.rows import has_extension, read_names
from sedjax.io.tables import Table, decoded, read_table, restore, shown, table_cell
from sedjax.metrics import ScoreTable

TIMES = ["onset", "offset"]
MAX_GAP = 1e-6  # seconds between two frames that are put down to rounding

_ROWS_PER_WRITE = 4096

MAX_HEADER_BYTES = 2**20
MAX_RESAVED_BYTES = 2**25  # cell by cell, a table takes many times its size in memory

_HEADER = "the header must be onset, offset and the classes"

_DURATIONS = ("duration", "durations", "durationsec", "durationseconds", "length", "seconds")


class ScoreWriter:
    """Appends the pieces of one recording's scores."""

    def __init__(self, stream: TextIO, classes: Sequence[str]) -> None:
        self._stream = stream
        self._classes = len(classes)
        self._end: float | None = None
        stream.write("\t".join([*TIMES, *map(table_cell, classes)]) + "\n")

    def write(self, edges: ArrayLike, scores: ArrayLike) -> None:
        """`edges` are `[n + 1]` seconds from the last piece's end; `scores` are `[n, classes]`."""
        scores = np.asarray(scores)
        times = self._continue(np.array(edges, np.float64), scores.shape)
        # The fewest digits that give every value back, so that no two thresholds merge.
        score = "\t%.9g" if scores.dtype.itemsize <= 4 else "\t%r"
        row = "%r\t%r" + score * self._classes + "\n"
        for start in range(0, len(scores), _ROWS_PER_WRITE):
            part = slice(start, start + _ROWS_PER_WRITE)
            rows = np.column_stack([times[:-1][part], times[1:][part], scores[part]])
            self._stream.write(row * len(rows) % tuple(rows.ravel().tolist()))

    def _continue(self, edges: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        if edges.ndim != 1 or shape != (edges.size - 1, self._classes):
            raise ValueError(f"scores {shape} do not fit {edges.size} edges and the classes")
        if self._end is not None:
            if abs(edges[0] - self._end) > MAX_GAP:
                raise ValueError(f"a piece starts at {edges[0]} s, the last ended at {self._end} s")
            edges[0] = self._end  # sed_scores_eval wants them equal to the last bit
        if not (np.diff(edges) > 0).all():
            raise ValueError("the edges must rise")
        self._end = float(edges[-1])
        return edges


@contextmanager
def score_writer(path: Path, classes: Sequence[str]) -> Iterator[ScoreWriter]:
    """Yield a writer; the table appears at `path` if the block ends without an error."""
    with whole_file(Path(path)) as draft, open_text(draft) as stream:
        yield ScoreWriter(stream, classes)


def read_score_table(path: Path) -> ScoreTable:
    """As programs write it, or as a spreadsheet saved it again."""
    if (table := score_table_in(Path(path))) is None:
        raise SedjaxError(f"{path}: is not a score table: {_HEADER}")
    return table


def score_table_in(path: Path) -> ScoreTable | None:
    """None if the file holds something else, such as events."""
    with path.open("rb") as stream:
        line = stream.readline(MAX_HEADER_BYTES)
        head = decoded(line + stream.read(len(line) % 2))  # a letter of UTF-16 has two bytes
    first_line = re.split(r"[\r\n]", str(head or ""), maxsplit=1)[0].rstrip()
    keys = [heading_key(cell) for cell in re.split(r"[\t,;]", first_line)]
    is_large = path.stat().st_size > MAX_RESAVED_BYTES
    if head and _first_time(keys) is not None:
        try:
            return _read_plain(path, head.encoding)
        except (ValueError, csv.Error) as error:
            if is_large:
                cause = str(error).split("; use `usecols`")[0]
                raise SedjaxError(
                    f"{path}: a score table this large must be plain tab-separated text: {cause}"
                ) from None
        return _read_resaved(header_candidates(read_table(path)))
    # The first line nearly always decides, which saves reading each table of events twice.
    if is_large or any(map(ONSET.fullmatch, keys)):
        return None
    try:
        headers = list(header_candidates(read_table(path)))
    except SedjaxError:  # no table at all
        return None
    return _read_resaved(headers)


def _first_time(keys: list[str]) -> int | None:
    """The onsets' column, if this is a header of scores. pandas' index may stand before it."""
    first = int(keys[:1] == [""])
    is_of_events = "eventlabel" in keys or "filename" in keys
    has_times = keys[first : first + 2] == TIMES
    return first if has_times and len(keys) > first + 2 and not is_of_events else None


def _read_plain(path: Path, encoding: str) -> ScoreTable:
    """Streams the file, as ten hours of frames are past the limits of `read_table`."""
    with path.open(encoding=encoding, newline="") as stream:
        header = [cell.strip() for cell in next(csv.reader(stream, delimiter="\t"), [])]
        if [heading_key(cell) for cell in header[:2]] != TIMES or len(header) < 3:
            raise ValueError(_HEADER)
        rows = np.empty((0, len(header)))
        if first := next((line for line in stream if line.strip()), None):
            rows = np.loadtxt(chain([first], stream), delimiter="\t", comments=None, ndmin=2)
    if rows.shape[1] != len(header):
        raise ValueError(f"the header has {len(header)} columns and the rows {rows.shape[1]}")
    return _from_rows(header[2:], rows, lambda row: f"{path}, line {row + 2}")


def _read_resaved(headers: Iterable[Header]) -> ScoreTable | None:
    for header in headers:
        if (first := _first_time(header.keys)) is not None:
            body, classes = header.body, header.headings[first + 2 :]
            names = [*TIMES, *(f"score of {shown(label)}" for label in classes)]
            columns = [body.numbers(index, name) for index, name in enumerate(names, first)]
            return _from_rows(classes, np.array(columns).T, body.place)
    return None


def _from_rows(classes: list[str], rows: np.ndarray, place: Callable[[int], str]) -> ScoreTable:
    if not np.isfinite(rows).all():
        frame = int(np.isfinite(rows).all(axis=1).argmin())
        raise SedjaxError(f"{place(frame)}: a score or a time is not a finite number")
    onsets, offsets = rows[:, 0], rows[:, 1]
    broken = offsets <= onsets
    broken[1:] |= np.abs(onsets[1:] - offsets[:-1]) > MAX_GAP
    if broken.any():
        raise SedjaxError(
            f"{place(int(broken.argmax()))}: "
            "a frame must have a length and start where the one before it ends"
        )
    edges = np.append(onsets, offsets[-1:]) if onsets.size else np.zeros(1)
    return ScoreTable(edges, rows[:, 2:], tuple(restore(classes)))


def read_durations(path: Path) -> dict[str, float]:
    """Seconds by file name. A row without a duration, as for a file that failed, is left out."""
    table = read_table(Path(path))
    for header in header_candidates(table):
        name, duration = header.find(NAMES), header.find(_DURATIONS)
        if name is not None and duration is not None:
            return _by_name(header.body.where(header.body.column(duration)), name, duration)
    raise SedjaxError(f"{path}: needs a header with the columns filename and duration")


def _by_name(body: Table, name: int, duration: int) -> dict[str, float]:
    files, lengths = read_names(body, name), body.numbers(duration, "duration")
    durations: dict[str, float] = {}
    for row, (file, seconds) in enumerate(zip(files, lengths, strict=True)):
        if seconds < 0:
            raise body.error(row, f"the duration {seconds} is negative")
        if durations.setdefault(file, seconds) != seconds:
            raise body.error(row, f"{file} lasts {seconds} s here and {durations[file]} s above")
    if _ends_in_total(files, lengths):
        raise body.error(-1, f"{shown(files[-1])} looks like a total, not a file; remove the row")
    return durations


def _ends_in_total(files: list[str], lengths: list[float]) -> bool:
    """As a recording, a total would halve every rate of false positives."""
    if len(files) < 2 or has_extension(files[-1]) or not has_extension(files[0]):
        return False
    return math.isclose(lengths[-1], sum(lengths[:-1]), rel_tol=0.01)
