"""The files that a run writes, and their names. All are checked before any work is done."""

import errno
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from sedjax.archive.recordings import Recordings, Shard
from sedjax.errors import SedjaxError, UsageError
from sedjax.events import Band
from sedjax.io.atomic import fitted_name, longest_name, open_text
from sedjax.io.audio import AudioFile
from sedjax.io.datasets import PathLike
from sedjax.io.labels import FORMATS, SUFFIXES, Recording, read_labels, write_labels
from sedjax.io.manifest import Manifest, OutputFile
from sedjax.io.origins import Origin, fingerprint
from sedjax.io.tables import table_cell
from sedjax.suffixes import AUDIO_SUFFIXES, without_extension

LIST = Origin("list", {})  # it follows the labels, which the rule protects
BAD_NAME = (errno.ENAMETOOLONG, errno.EILSEQ, errno.EINVAL)  # FAT takes no colon, for one

TABLE_KIND = "table"

LIST_STEM = "files"


class Status(NamedTuple):
    """A recording's seconds and number of events, or why it could not be read."""

    name: str
    duration: float | None = None
    events: int = 0
    error: str | None = None


class Folder:
    """One file of a `kind` for each recording, which the manifest lists with its `note`."""

    def __init__(
        self,
        kind: str,
        manifest: Manifest,
        suffix: str,
        stems: Mapping[str, str],
        recordings: Recordings,
        note: Callable[[str], str | None],
    ) -> None:
        self.root, self.suffix, self._limit = manifest.folder, suffix, longest_name(manifest.folder)
        self._kind, self._manifest, self._note = kind, manifest, note
        self._stems, self._recordings = stems, recordings

    def path(self, name: str) -> Path:
        return self.root / output_name(self._stems[name], self.suffix, self._limit)

    def holds(self, name: str, suffix: str) -> bool:
        """Whether a recording, of this run or another, has a file here."""
        names = (output_name(stem, suffix, self._limit) for stem in (without_extension(name), name))
        return any(os.path.lexists(self.root / each) for each in names)

    def is_done(self, name: str) -> bool:
        """Whether the file is there, and not one that a run with other options has left."""
        found = self._manifest.find(path := self.path(name))
        return found.notes == self._note(name) if found else path.exists()

    def check(self, name: str) -> None:
        try:
            output = OutputFile(self.path(name), self._manifest)
            if output.exists():  # the origin takes a reading of the recording
                output.check(self._origin(name))
        except SedjaxError:
            if not self._recordings.will_fail(name):
                raise

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """A name that the drive refuses fails this recording alone."""
        path = self.path(name)
        try:
            output = OutputFile(path, self._manifest)
            with output.writing(self._origin(name), self._note(name)) as draft:
                yield draft
        except OSError as error:
            if error.errno not in BAD_NAME:
                raise
            raise SedjaxError(f"{path}: cannot be written ({error.strerror})") from error

    def _origin(self, name: str) -> Origin:
        return Origin(self._kind, {"a recording": fingerprint([self._recordings.digest(name)])})


class Entry(NamedTuple):
    """What the manifest notes of each recording in the table, as its rows do not say it."""

    digest: str
    duration: float
    sample_rate: int | None
    band: Band | None = None


class Table(OutputFile):
    """One table for all the recordings. One that fails keeps its rows of the earlier table."""

    def __init__(self, path: Path, format: str, recordings: Recordings) -> None:
        super().__init__(path)
        self._format, self._recordings = format, recordings
        self.earlier = {name: Entry(*values) for name, values in self.notes(TABLE_KIND).items()}

    def expected_origin(self) -> Origin:
        recordings = self._recordings
        digests = set(map(recordings.digest, recordings.files if self.earlier else ()))
        for name, entry in self.earlier.items():
            if entry.digest not in digests:
                if name not in recordings.files or not recordings.will_fail(name):
                    break  # the run will be refused, so the rest need not be read
                digests.add(entry.digest)
        return _table_origin(digests)

    def write(self, read: Callable[[str], Recording], failed: Collection[str]) -> None:
        """`read` gives the result of a recording that has not `failed`."""
        kept = self._earlier_rows([name for name in failed if name in self.earlier])
        entries = {}
        for name in self._recordings.files:
            if name in kept:
                entries[name] = self.earlier[name]
            elif name not in failed:
                _, _, duration, _, rate, band = read(name)
                entries[name] = Entry(self._recordings.digest(name), duration, rate, band)
        origin = _table_origin(entry.digest for entry in entries.values())
        with self.writing(origin, entries) as draft, open_text(draft) as stream:
            write_labels(stream, (kept.get(name) or read(name) for name in entries), self._format)

    def _earlier_rows(self, names: Collection[str]) -> dict[str, Recording]:
        table, kept = read_labels(self.path) if names else {}, {}
        strangers = table.keys() - map(_as_written, self.earlier)
        for name in names:
            if strangers and _as_written(name) not in table:  # Raven lists no empty recording
                raise SedjaxError(
                    f"{self.path}: is left as it was, as the rows of {name} cannot be picked out; "
                    "mend that recording and use --resume, or name another output"
                )
            _, duration, rate, band = self.earlier[name]
            events, path = table.get(_as_written(name), []), self._recordings.files[name].path
            kept[name] = Recording(name, events, duration, path, rate, band)
        return kept


class Outputs:
    """Labels go to `table`, to `labels` or to neither. `files` are those of all shards."""

    def __init__(
        self,
        files: Sequence[AudioFile],
        shard: Shard,
        out: PathLike | None,
        format: str | None,
        scores: PathLike | None,
        plot: PathLike | None,
        plot_note: Callable[[str], str | None],
    ) -> None:
        table = None if out is None or means_folder(out) else Path(out)
        self.format = format or (format_of(table) if table else "tsv")
        if self.format not in FORMATS:
            raise UsageError(f"there is no format {self.format!r}; there are {', '.join(FORMATS)}")
        if table and table.suffix.lower() in AUDIO_SUFFIXES:
            raise UsageError(f"{table}: is a name for audio, and labels are to be written")
        if self.format == "audacity" and (table or out is None) and len(files) > 1:
            raise UsageError(
                f"an Audacity track holds one recording, not {len(files)}; "
                "give --out a folder, or choose another --format"
            )
        self.recordings = Recordings(file for file in files if shard.holds(file.name))
        stems = output_stems([file.name for file in files])

        def folder(
            kind: str,
            root: PathLike | None,
            suffix: str,
            note: Callable[[str], str | None] = lambda name: None,
        ) -> Folder | None:
            if root is None:
                return None
            # sed_scores_eval refuses a folder that holds anything but score tables.
            manifest = Manifest.beside if kind == "scores" else Manifest.inside
            return Folder(
                kind, manifest(Path(root), shard.tag), suffix, stems, self.recordings, note
            )

        self.table = Table(table, self.format, self.recordings) if table else None
        self.labels = folder("labels", None if table else out, SUFFIXES[self.format])
        self.scores = folder("scores", scores, ".tsv")
        self.plots = folder("plot", plot, ".png", plot_note)
        self.folders = [each for each in (self.labels, self.scores, self.plots) if each]
        self.listing: OutputFile | None = None
        if self.table:
            self.listing = OutputFile(list_beside(self.table.path))
        elif self.labels:
            self.listing = OutputFile(self.labels.root / f"{LIST_STEM}{shard.tag}.tsv")

    def paths(self, name: str) -> list[Path]:
        return [folder.path(name) for folder in self.folders]

    def check(self) -> None:
        """Refuse outputs that would replace each other, or a file that may not be redone."""
        planned = [path for name in self.recordings.files for path in self.paths(name)]
        taken = {each.path for each in (self.table, self.listing) if each}
        for path in planned:
            if (real := path.resolve()) in taken:
                raise UsageError(f"{path}: two outputs would have this name; use another folder")
            taken.add(real)
        if self.table:
            self.table.check(self.table.expected_origin())
        for folder in self.folders:
            for name in self.recordings.files:
                folder.check(name)
        if self.listing:
            self.listing.check(LIST)

    def write_own_labels(self, recording: Recording) -> None:
        if self.labels:
            with self.labels.writing(recording.name) as draft, open_text(draft) as stream:
                write_labels(stream, [recording], self.format)

    def finish(self, read: Callable[[str], Recording], statuses: Sequence[Status]) -> None:
        """Write the table and the list. If no recording could be read, the earlier ones stand."""
        failed = {status.name for status in statuses if status.error}
        all_failed = 0 < len(failed) == len(statuses)
        if self.table and not all_failed:
            self.table.write(read, failed)
        # With one list for each shard, a missing one would pass for a job that never ran.
        if self.listing and not (all_failed and self.listing.path.exists()):
            rows = self._with_earlier(statuses, self.listing.notes(LIST.kind))
            durations = {row.name: row.duration for row in rows if row.duration is not None}
            with self.listing.writing(LIST, durations) as draft, open_text(draft) as stream:
                stream.write("filename\tduration\tstatus\tmessage\n")
                stream.writelines(map(_listing_row, rows))

    def _with_earlier(
        self, statuses: Sequence[Status], durations: Mapping[str, float]
    ) -> list[Status]:
        """Recordings whose earlier labels stand keep their place in the list."""
        rows = {status.name: status for status in statuses}
        for name, duration in durations.items():
            row = rows.get(name, Status(name))
            if row.duration is None and self._has_labels(name):
                error = row.error and f"{row.error}; its earlier results are kept"
                rows[name] = row._replace(duration=duration, error=error)
        return [rows[name] for name in sorted(rows)]

    def _has_labels(self, name: str) -> bool:
        if self.labels:
            return any(self.labels.holds(name, suffix) for suffix in SUFFIXES.values())
        return bool(self.table and name in self.table.earlier and name in self.recordings.files)


def _listing_row(status: Status) -> str:
    duration = "" if status.duration is None else f"{status.duration:.6f}"
    outcome = f"failed\t{table_cell(status.error)}" if status.error else "ok\t"
    return f"{table_cell(status.name)}\t{duration}\t{outcome}\n"


def _as_written(name: str) -> str:
    return name.encode(errors="backslashreplace").decode()


def _table_origin(digests: Iterable[str]) -> Origin:
    return Origin(TABLE_KIND, {"recordings": fingerprint(digests)})


def means_folder(out: str | os.PathLike[str]) -> bool:
    """A new name is a folder's if it ends in a slash or has no suffix, as `run-0.5` has none."""
    path = Path(out)
    if os.path.exists(path):  # noqa: PTH110 (unlike Path.exists, it takes a name of any length)
        return path.is_dir()
    is_file = path.suffix[1:].isalpha() or path.suffix.lower() in AUDIO_SUFFIXES
    return os.fspath(out).endswith(("/", os.sep)) or not is_file


def format_of(table: Path) -> str:
    endings = {".selections.txt": "raven", ".txt": "audacity", ".json": "json"}
    name = table.name.lower()
    return next((format for ending, format in endings.items() if name.endswith(ending)), "tsv")


def list_beside(table: Path) -> Path:
    stem, limit = table.name.removesuffix(".tsv"), longest_name(table.parent)
    return table.with_name(fitted_name(stem, f".{LIST_STEM}.tsv", limit))


def output_name(stem: str, suffix: str, limit: int) -> str:
    """A relative path, none of whose parts has over `limit` bytes."""
    *folders, base = stem.split("/")
    parts = [fitted_name(folder, "", limit) for folder in folders]
    return "/".join([*parts, fitted_name(base, suffix, limit)])


def output_stems(names: Sequence[str]) -> dict[str, str]:
    """Each name without its extension, or with it where two outputs would share a name."""
    stems = {
        name: name if name.lower().startswith(f"{LIST_STEM}.") else without_extension(name)
        for name in names
    }
    while True:
        uses = Counter(stem.casefold() for stem in stems.values())
        clashing = [name for name in names if uses[stems[name].casefold()] > 1]
        if all(stems[name] == name for name in clashing):
            return stems
        stems |= {name: name for name in clashing}
