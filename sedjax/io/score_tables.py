"""Frame scores in sed_scores_eval's format, and the table of durations that goes with them.

A score table is tab-separated UTF-8, one for each recording. Its header is `onset`, `offset` and
the classes, and each row is a frame that starts where the one before it ends.
"""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import TextIO

import numpy as np
from numpy.typing import ArrayLike

from sedjax.errors import SedjaxError
from sedjax.io.atomic import whole_file
from sedjax.io.labels.cells import restore, table_cell
from sedjax.io.labels.dcase import NAMES, find_column, heading_key
from sedjax.io.labels.rows import read_names
from sedjax.io.tables import read_table
from sedjax.metrics import ScoreTable

MAX_GAP = 1e-6  # seconds between two frames that are put down to rounding

_TIMES = ["onset", "offset"]
_DURATIONS = ("duration", "durations", "durationsec", "durationseconds", "length", "seconds")
_ROWS_PER_WRITE = 4096


def is_score_table(path: Path) -> bool:
    """Whether the header is that of scores, as opposed to one of events."""
    with path.open(encoding="utf-8-sig", errors="replace") as stream:
        keys = [heading_key(cell) for cell in re.split(r"[\t,;]", stream.readline(2**20))]
    return keys[:2] == _TIMES and len(keys) > 2 and {"eventlabel", "filename"}.isdisjoint(keys)


def read_score_table(path: Path) -> ScoreTable:
    """Streams the file, as ten hours of frames are past the limits for label tables."""
    try:
        with Path(path).open(encoding="utf-8-sig", newline="") as stream:
            header = next(csv.reader(stream, delimiter="\t"), [])
            if [heading_key(cell) for cell in header[:2]] != _TIMES or len(header) < 3:
                raise ValueError("the header must be onset, offset and the classes, between tabs")
            rows = _read_rows(stream, len(header))
    except (ValueError, csv.Error) as error:
        cause = str(error).split("; use `usecols`")[0]
        raise SedjaxError(f"{path}: cannot be read as a score table: {cause}") from None
    return ScoreTable(_edges(path, rows), rows[:, 2:], tuple(restore(header[2:])))


def _read_rows(stream: TextIO, width: int) -> np.ndarray:
    first = next((line for line in stream if line.strip()), None)
    if first is None:
        return np.empty((0, width))
    rows = np.loadtxt(chain([first], stream), delimiter="\t", comments=None, ndmin=2)
    if rows.shape[1] != width:
        raise ValueError(f"the header has {width} columns and the rows have {rows.shape[1]}")
    return rows


def _edges(path: Path, rows: np.ndarray) -> np.ndarray:
    if not np.isfinite(rows).all():
        frame = np.isfinite(rows).all(axis=1).argmin()
        raise SedjaxError(f"{path}, line {frame + 2}: a score or a time is not a finite number")
    onsets, offsets = rows[:, 0], rows[:, 1]
    broken = offsets <= onsets
    broken[1:] |= np.abs(onsets[1:] - offsets[:-1]) > MAX_GAP
    if broken.any():
        raise SedjaxError(
            f"{path}, line {broken.argmax() + 2}: "
            "a frame must have a length and start where the one before it ends"
        )
    return np.append(onsets, offsets[-1:]) if onsets.size else np.zeros(1)


class ScoreWriter:
    """Appends the pieces of one recording's scores."""

    def __init__(self, stream: TextIO, classes: Sequence[str]) -> None:
        self._stream = stream
        self._classes = len(classes)
        self._end: float | None = None
        stream.write("\t".join([*_TIMES, *map(table_cell, classes)]) + "\n")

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
    with whole_file(Path(path)) as draft, draft.open("w", encoding="utf-8", newline="") as stream:
        yield ScoreWriter(stream, classes)


def read_durations(path: Path) -> dict[str, float]:
    """Seconds by file name. A row without a duration, as for a file that failed, is left out."""
    table = read_table(Path(path))
    keys = [heading_key(cell) for cell in table.cells(0)] if table.rows else []
    name, duration = (find_column(table, 0, keys, wanted) for wanted in (NAMES, _DURATIONS))
    if name is None or duration is None:
        raise SedjaxError(f"{path}: needs a header with the columns filename and duration")
    body = table.below(0)
    body.check_width(len(keys))
    body = body.where(body.column(duration))
    durations: dict[str, float] = {}
    rows = zip(read_names(body, name), body.numbers(duration, "duration"), strict=True)
    for row, (file, seconds) in enumerate(rows):
        if seconds < 0:
            raise body.error(row, f"the duration {seconds} is negative")
        if durations.setdefault(file, seconds) != seconds:
            raise body.error(row, f"{file} lasts {seconds} s here and {durations[file]} s above")
    return durations
