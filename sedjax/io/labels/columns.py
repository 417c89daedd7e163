"""Which column of a table is which, with or without a header. In doubt, the user is asked."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property
from itertools import islice, pairwise

from sedjax.errors import SedjaxError
from sedjax.io.labels.rows import MARKS, Columns, NotLabelsError, has_extension
from sedjax.io.tables import Table, shown, to_number

MAX_TITLE_ROWS, MAX_COLUMNS = 50, 1000

# Headings as `heading_key` spells them, the likeliest first.
NAMES = (
    *("filename", "beginpath", "beginfile", "infile", "filepath", "audiofilename", "audiofile"),
    *("audiopath", "file", "path", "fname", "audio", "audioid", "wav", "soundfile", "soundfiles"),
    "recording",
)
LABELS = (
    *("eventlabel", "label", "annotation", "class", "classname", "eventclass", "event", "species"),
    *("commonname", "speciescode", "scientificname", "calltype", "category", "tag", "tags"),
    *("manualid", "autoid", "top1match"),
)
CONFIDENCES = ("confidence", "score", "probability", "prob")

_SECONDS = r"(time)?(in)?(s|secs?|seconds)?"
ONSET = re.compile(r"(event|time)?(onset|start|begin)" + _SECONDS)
OFFSET = re.compile(r"(event|time)?(offset|end|stop)" + _SECONDS)
DURATION = re.compile(r"(event)?(duration|dur|length|deltatime)" + _SECONDS)

_CLIP_NAMES = ("segmentid", "clip", "clipid", "clipname", "recordingid", "recordingname", "fileid")
_PLACES = ("folder", "directory", "dir", "indir", "path", "filepath", "site", "station", "recorder")
_REMARKS = ("note", "notes", "comment", "comments", "remark", "remarks", "annotator", "analyst")
# What Raven, warbleR and others fill in themselves; most measurements end in a unit.
_MEASUREMENT = re.compile(
    r"selec(tion)?|view|channel|occupancy|duration|length|scene(.label)?|(max|min) bearing"
    r"|(begin|end) (file|path|date|hour|clock time|date time)|.* (rel\.|relative|slope|num inf pts)"
    r"|.*\((s|ms|k?hz|db|k?u|[uµm]?pa|bits|samples|frames|deg)\b(?!\.).*\)|f(min|mean|max)"
    r"|(low|high|bottom|top|min|max).?f(req.*)?",
    re.IGNORECASE,
)
# Kaleidoscope keeps a person's label beside its own, and BirdNET names a species in three ways.
_OUTRANKS = {"manualid": LABELS, "commonname": ("speciescode", "scientificname")}
_ANY_USE = ("annotation", "tags")
_NAME = "give each row's recording in a column named filename"
_LABEL = "say which with --label-column, or add a column event_label"

_ROWS_SEARCHED, _COLUMNS_SEARCHED = 10_000, 20  # so that a big file of other data fails quickly
_HEADER = "header `filename onset offset event_label`"
_SHARE = re.compile(r"0?[.,]\d+|1[.,]0+|[\d.]+[eE]-\d+|[\d.,]+ ?%")


def heading_key(cell: str) -> str:
    """`Event Label`, `event_label` and `eventLabel` are one heading."""
    return re.sub(r"[\W_]", "", cell.casefold())


class Header:
    """A row taken as the headings of the rows below it."""

    def __init__(self, table: Table, row: int) -> None:
        self.table, self.row, self.headings = table, row, table.cells(row)
        if len(self.headings) > MAX_COLUMNS:
            raise self.error(f"has more than {MAX_COLUMNS:,} columns")
        self.keys = [heading_key(heading) for heading in self.headings]
        self.is_raven = "begintimes" in self.keys and "endtimes" in self.keys
        self.is_few_shot = self.keys[:3] == ["audiofilename", "starttime", "endtime"]

    @cached_property
    def body(self) -> Table:
        return self.table.body(self.row)

    @cached_property
    def values(self) -> Callable[[int], set[str]]:
        body = self.body  # holding `self` would make a cycle, which keeps the rows in memory
        return cache(lambda column: set(body.column(column)))

    def error(self, cause: str) -> SedjaxError:
        return self.table.error(self.row, cause)

    def find(self, wanted: Sequence[str]) -> int | None:
        """The column of the first of these keys that the header has."""
        column = next((self.keys.index(key) for key in wanted if key in self.keys), None)
        if column is not None and self.keys.count(self.keys[column]) > 1:
            raise self.error(f"two columns are named {self.headings[column]}")
        return column

    def times(self) -> tuple[int, int] | None:
        """The columns of the onsets, and of the offsets or else the durations."""
        starts, ends, lengths = (
            [index for index, key in enumerate(self.keys) if pattern.fullmatch(key)]
            for pattern in (ONSET, OFFSET, DURATION)
        )
        if "infile" in self.keys and not starts:  # Kaleidoscope's OFFSET is from the file's start
            starts, ends = ends, []
        if not (starts and (ends := ends or lengths)):
            return None
        # Beside `start` and `end`, a column `offset` means something else, so only pairs decide.
        for pair in (("begintimes", "endtimes"), ("onset", "offset")):
            if all(self.keys.count(key) == 1 for key in pair):
                return self.keys.index(pair[0]), self.keys.index(pair[1])
        if rivals := next((found for found in (starts, ends) if len(found) > 1), None):
            first, second = (self.headings[index] for index in rivals[:2])
            raise self.error(f"both {first} and {second} could hold the times; rename one")
        return starts[0], ends[0]


def header_candidates(table: Table) -> Iterator[Header]:
    """The first rows, as titles may stand above a header."""
    return (Header(table, row) for row in range(min(len(table.rows), MAX_TITLE_ROWS)))


def header_columns(header: Header, times: tuple[int, int], label_column: str | None) -> Columns:
    keys, confidence = header.keys, header.find(CONFIDENCES)
    label = chosen = header.find([heading_key(label_column)] if label_column else [])
    verdict = header.find(["verdict"] if chosen is None or keys[chosen] != "verdict" else [])
    folder = header.find(["folder"] if "infile" in keys else [])
    spare = [c for c in range(len(keys)) if c not in (*times, confidence, chosen, verdict, folder)]
    spare = [c for c in spare if not _MEASUREMENT.fullmatch(header.headings[c])]
    if (name := _name(header, spare, folder)) is not None:
        spare = [c for c in spare if c != name and keys[c] not in NAMES]
    spare = [c for c in spare if header.body.is_filled(c) or (header.is_few_shot and keys[c])]
    indexes = ("", "index", "unnamed0", "id" if "detprob" in keys else "")  # pandas, BatDetect2
    spare = [c for c in spare if not (keys[c] in indexes and "".join(header.values(c)).isdigit())]
    if chosen is None and (ours := header.find(["eventlabel"])) in spare:
        label = ours
    marks = _classes(header, spare if label is None else [label], label is None)
    if marks or label is None:
        label = None if marks else _label(header, spare)
    said = header.find(["present"]) if verdict is None and label is not None else verdict
    if said is not None and not marks:  # about the row's own label; `present` is AudioSet's
        marks = {said: ""}
    if name is None:
        _refuse_hidden_names(header, [c for c in spare if c != label and c not in marks])
    flags = bool(DURATION.fullmatch(keys[times[1]])), chosen is not None
    return Columns(*times, label, name, confidence, folder, verdict, marks, *flags)


def _name(header: Header, spare: list[int], folder: int | None) -> int | None:
    if header.is_raven:
        return header.find(NAMES[:3])
    keys, body = header.keys, header.body
    first = enumerate(body.cells(0) if body.rows else [])
    files = [c for c, cell in first if c in spare and keys[c] not in LABELS and has_extension(cell)]
    if (name := header.find(NAMES)) is None:
        name = files[0] if len(files) == 1 else header.find(_CLIP_NAMES)
    if name is None:
        return None
    # Rows that share a name, but not a place or an audio file, are not one recording.
    rivals = [] if name in files or keys[name] in ("filename", "infile") else files
    for rival in [c for c in spare if c != name and (c in rivals or keys[c] in _PLACES)]:
        names = list(zip(*(body.column(c) for c in (folder, name) if c is not None), strict=True))
        if sum(map(all, set(zip(names, body.column(rival), strict=True)))) > len(set(names)):
            raise header.error(f"{_listed(header, [name, rival])} could name recordings; {_NAME}")
    return name


def _classes(header: Header, columns: list[int], allow_numbers: bool) -> dict[int, str]:
    """The columns that each mark one class, as in DCASE's few-shot task and OpenSoundscape."""
    columns = [c for c in columns if header.keys[c] not in _REMARKS]
    if header.is_raven or any(header.keys[c] in LABELS for c in columns):
        return {}
    # Under another header, a lone column of 0 and 1 may number two classes or flag a review.
    allow_numbers &= len(columns) > 1 or {"file", "starttime"} <= set(header.keys)
    marked = [c for c in columns if all(cell.casefold() in MARKS for cell in header.values(c))]
    if marked != columns or not (allow_numbers or header.is_few_shot):
        # Other columns may stand beside those that plainly mark a class.
        marked = [c for c in columns if (v := header.values(c)) & {"POS", "NEG"} or v == {"UNK"}]
    return {c: header.headings[c] for c in marked}


def _label(header: Header, spare: list[int]) -> int | None:
    """The one with a usual heading, or else the only one of text. None means a single class."""
    keys, values = header.keys, header.values
    for best in [c for c in spare if keys[c] in _OUTRANKS and all(values(c))]:
        spare = [c for c in spare if c == best or keys[c] not in _OUTRANKS[keys[best]]]
    usual = [c for c in spare if keys[c] in LABELS]
    if len(usual) == 1 and (usual == spare or not header.is_raven):
        return usual[0]
    others = [c for c in spare if keys[c] not in (*LABELS, *_REMARKS, "id")]
    words = [c for c in others if _is_text(values(c))]
    unused = [c for c in spare if len(values(c)) > 1]
    numbered = [c for c in others if c in unused and "".join(values(c)).isdigit()]
    options = usual or (words and words + numbered)
    if header.is_raven:
        unused = [c for c in spare if not _is_measured(values(c))]
        options = options or [c for c in unused if all(values(c))]
        # A column with gaps, or one that Raven offers for any use, may hold mere remarks.
        if len(usual) == 1 and (not all(values(usual[0])) or keys[usual[0]] in _ANY_USE):
            options = usual + [c for c in words if len(values(c)) > 1 or "" in values(usual[0])]
    elif any(key in LABELS for key in keys):  # that it is empty is no reason to take another
        options = usual
    if len(options) > 1 or (unused and not options):
        raise header.error(f"the labels could be in {_listed(header, options or unused)}; {_LABEL}")
    return options[0] if options else None


def _refuse_hidden_names(header: Header, unused: list[int]) -> None:
    """Read as one recording, a table of several would let wrong answers score."""
    for column in unused:
        key, cells = header.keys[column], header.values(column) - {""}
        is_plain = key in LABELS + _REMARKS or header.is_raven or _is_measured(cells)
        if len(cells) > 1 and (key in NAMES or all(map(has_extension, cells)) or not is_plain):
            raise header.error(f"{_listed(header, [column])} could name recordings; {_NAME}")


def _is_text(cells: set[str]) -> bool:
    return any(to_number(cell) is None for cell in cells - {"", "NA", "nan"})


def _is_measured(cells: set[str]) -> bool:
    """Numbers with fractions name neither a class nor a recording."""
    return not _is_text(cells) and not "".join(cells).isdigit()


def _listed(header: Header, columns: list[int]) -> str:
    return " or ".join(shown(header.headings[column]) for column in columns[:5])


def headerless_body(table: Table) -> tuple[Table, Columns]:
    """The rows of data, and their columns as the first row with two times shows them."""
    wide = islice((row for row, cells in enumerate(table.rows) if any(cells[1:])), _ROWS_SEARCHED)
    first = next((row for row in wide if _times_at(table.rows[row]) is not None), None)
    if first is None:
        rows = map(table.cells, range(len(table.rows)))
        if all(len(cells) == 1 and has_extension(cells[0]) for cells in rows):
            return table, Columns(1, 2, name=0 if table.rows else None)
        raise NotLabelsError(f"{table.path}: holds no labels: no {_HEADER}, nor two times in a row")
    columns = _columns(table, first)
    body = table.below(_last_title(table, first, columns))
    if columns.name is None:  # Audacity puts a label's frequencies in a row of their own
        body = body.where([cell != "\\" for cell in body.column(0)])
    body.check_width(max(len(table.rows[first]), (columns.label or 0) + 1))
    return body, columns


def _times_at(cells: list[str]) -> int | None:
    numeric = (to_number(cell) is not None for cell in cells[:_COLUMNS_SEARCHED])
    return next((index for index, pair in enumerate(pairwise(numeric)) if all(pair)), None)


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
    is_rated = len(after) == 2 and any(map(_SHARE.fullmatch, table.column(after[1])))
    if after and to_number(cells[after[0]]) is None:
        is_clear = name is not None or is_rated
    else:  # a number after the times may be a class, or a third time
        is_class = len(after) == 1 and cells[after[0]].isdigit()
        is_clear = name is not None and (is_class if after else len(words) <= 1)
    if not is_clear:
        raise table.error(row, f"cannot tell which column is which; add the {_HEADER}")
    label = [*after, *words, len(cells)][0]
    return Columns(onset, onset + 1, label, name, after[1] if is_rated else None)


def _last_title(table: Table, first: int, columns: Columns) -> int:
    """Above the first event stand titles, then the names of files without events."""
    for row, cells in enumerate(map(table.cells, range(first))):
        if columns.name is not None and columns.name < len(cells):
            name, usual = cells[columns.name], table.cells(first)[columns.name]
            is_lone_word = len(cells) == columns.name + 1 and " " not in name
            if has_extension(name) if has_extension(usual) else is_lone_word:
                return row - 1
        if len(cells) > columns.offset or to_number(cells[0]) is not None:
            # Skipping it could drop an event, or take a column of milliseconds for seconds.
            cause = f"{shown(' '.join(cells))} is neither an event nor a known header"
            raise table.error(row, f"{cause}; the times must be seconds, under the {_HEADER}")
    return first - 1
