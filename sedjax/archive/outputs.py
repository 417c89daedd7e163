"""The files that a run writes. All are checked before any work is done."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

from sedjax.archive.naming import LIST_STEM, format_of, list_beside, means_folder, output_stems
from sedjax.archive.shards import Shard
from sedjax.errors import UsageError
from sedjax.io.datasets import PathLike
from sedjax.io.labels import FORMATS, SUFFIXES, Recording, write_labels
from sedjax.io.labels.cells import table_cell
from sedjax.io.ledger import Ledger
from sedjax.suffixes import AUDIO_SUFFIXES


class Status(NamedTuple):
    """A recording's seconds and number of events, or why it could not be read."""

    name: str
    duration: float | None = None
    events: int = 0
    error: str | None = None


class Folder:
    """One file for each recording."""

    def __init__(self, root: PathLike, suffix: str, stems: Mapping[str, str], shard: Shard) -> None:
        self.root, self.suffix, self._stems = Path(root), suffix, stems
        self.ledger = Ledger(self.root, shard.tag)

    def path(self, name: str) -> Path:
        return self.root / (self._stems[name] + self.suffix)

    def writing(self, name: str) -> AbstractContextManager[Path]:
        return self.ledger.writing(self.path(name))


class Outputs:
    """Labels go to `table`, to `labels` or to neither. `names` are those of all shards."""

    def __init__(
        self,
        names: Sequence[str],
        shard: Shard,
        out: PathLike | None,
        format: str | None,
        scores: PathLike | None,
        plot: PathLike | None,
    ) -> None:
        self.table = None if out is None or means_folder(out) else Path(out).resolve()
        self.format = format or (format_of(self.table) if self.table else "tsv")
        if self.format not in FORMATS:
            raise UsageError(f"there is no format {format!r}; there are {', '.join(FORMATS)}")
        stems = output_stems(names)

        def folder(root: PathLike | None, suffix: str) -> Folder | None:
            return None if root is None else Folder(root, suffix, stems, shard)

        self.labels = folder(None if self.table else out, SUFFIXES[self.format])
        self.scores, self.plots = folder(scores, ".tsv"), folder(plot, ".png")
        self.folders = [each for each in (self.labels, self.scores, self.plots) if each]
        self.listing: Path | None = None
        if self.table:
            self.listing = list_beside(self.table)
            self._ledger = Ledger(self.table.parent, shard.tag, shared=False)
        elif self.labels:
            self.listing = self.labels.root / f"{LIST_STEM}{shard.tag}.tsv"
            self._ledger = self.labels.ledger
        if self.format == "audacity" and not self.labels and len(names) > 1:
            raise UsageError(
                f"an Audacity track holds one recording, not {len(names)}; "
                "give --out a folder, or choose another --format"
            )

    def paths(self, name: str) -> list[Path]:
        return [folder.path(name) for folder in self.folders]

    def check(self, names: Sequence[str]) -> None:
        """Refuse outputs that would replace each other, or a file that is not ours."""
        if self.table and self.table.suffix.lower() in AUDIO_SUFFIXES:
            raise UsageError(f"{self.table}: is a name for audio, and labels are to be written")
        planned = [(folder.ledger, folder.path(name)) for folder in self.folders for name in names]
        planned += [(self._ledger, path) for path in (self.table, self.listing) if path]
        taken = set()
        for ledger, path in planned:
            if (real := path.resolve()) in taken:
                raise UsageError(f"{path}: two outputs would have this name; use another folder")
            taken.add(real)
            ledger.check(path)

    def write_own_labels(self, recording: Recording) -> None:
        if self.labels:
            with self._ledger.writing_text(self.labels.path(recording.name)) as stream:
                write_labels(stream, [recording], self.format)

    def finish(self, recordings: Iterable[Recording], statuses: Sequence[Status]) -> None:
        """Write the table and the list. If no recording could be read, earlier results stand."""
        failed = [status.name for status in statuses if status.error]
        all_failed = 0 < len(failed) == len(statuses)
        for folder in [] if all_failed else self.folders:
            for name in failed:  # what an earlier run left would pass for this run's result
                folder.ledger.remove(folder.path(name))
        if self.table and not all_failed:
            with self._ledger.writing_text(self.table) as stream:
                write_labels(stream, recordings, self.format)
        # With one list for each shard, a missing one would pass for a job that never ran.
        if self.listing and not (all_failed and self.listing.exists()):
            with self._ledger.writing_text(self.listing) as stream:
                stream.write("filename\tduration\tstatus\tmessage\n")
                stream.writelines(map(_listing_row, statuses))


def _listing_row(status: Status) -> str:
    if status.error:
        return f"{table_cell(status.name)}\t\tfailed\t{table_cell(status.error)}\n"
    return f"{table_cell(status.name)}\t{status.duration:.6f}\tok\t\n"
