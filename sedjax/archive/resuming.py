"""The journal of what an unfinished `detect` has done, and what `--resume` needs to be the same.

SQLite keeps each entry whole through a kill or a full disk, and its lock keeps a second run out.
"""

import json
import logging
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import jax
import numpy as np

from sedjax.archive.outputs import Outputs
from sedjax.archive.recordings import Shard
from sedjax.errors import SedjaxError
from sedjax.events import Event
from sedjax.inference.model import Model
from sedjax.io.audio import AudioFile
from sedjax.io.labels import Recording
from sedjax.io.manifest import Written, check_redo
from sedjax.io.origins import Origin, array_digest, fingerprint

logger = logging.getLogger(__name__)

_SET_UP = """
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS run (settings);
    CREATE TABLE IF NOT EXISTS finished (name PRIMARY KEY, stamp, result);
"""


class Journal:
    """Values are stored as JSON, which holds any file name and gives floats back exactly."""

    def __init__(self, folder: Path, database: sqlite3.Connection) -> None:
        self._folder, self._database = folder, database

    def begin(self, settings: Mapping[str, str], resume: bool) -> None:
        """`settings` say what the results depend on, under the words for a difference in each."""
        earlier = self._database.execute("SELECT settings FROM run").fetchone()
        if resume and earlier:
            for difference, value in json.loads(earlier[0]).items():
                if settings.get(difference) != value:
                    raise self.refusal(f"the interrupted run had {difference}")
            return
        with self._database:
            self._database.execute("DELETE FROM finished")
            self._database.execute("DELETE FROM run")
            self._database.execute("INSERT INTO run VALUES (?)", [json.dumps(settings)])

    def refusal(self, cause: str) -> SedjaxError:
        return SedjaxError(f"{self._folder}: cannot resume, as {cause}; run without --resume")

    def stamps(self) -> dict[str, Any]:
        """What `add` was told of each file's state, by name."""
        rows = self._database.execute("SELECT name, stamp FROM finished")
        return {json.loads(name): json.loads(stamp) for name, stamp in rows}

    def add(self, recording: Recording, stamp: Any) -> None:
        result = recording.events, recording.duration, recording.sample_rate, recording.band
        row = [json.dumps(value) for value in (recording.name, stamp, result)]
        with self._database:
            self._database.execute("REPLACE INTO finished VALUES (?, ?, ?)", row)

    def recording(self, file: AudioFile) -> Recording:
        query = "SELECT result FROM finished WHERE name = ?"
        [(result,)] = self._database.execute(query, [json.dumps(file.name)])
        rows, duration, *rate_and_band = json.loads(result)
        events = [Event(*row) for row in rows]
        return Recording(file.name, events, duration, file.path, *rate_and_band)


@contextmanager
def open_journal(folder: Path) -> Iterator[Journal]:
    """`folder` holds the journal, and goes when the block ends without an error."""
    folder.mkdir(parents=True, exist_ok=True)
    file = folder / "journal.sqlite"
    try:
        with closing(sqlite3.connect(file, timeout=0)) as database:
            database.executescript(_SET_UP)
            yield Journal(folder, database)
    except sqlite3.DatabaseError as error:
        raise SedjaxError(f"{folder}: {_explained(error)}") from None
    file.unlink()
    with suppress(OSError):  # whatever else is in there is not ours
        folder.rmdir()


def _explained(error: sqlite3.DatabaseError) -> str:
    if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
        return "another run is writing the same output; give each its own, or shards one folder"
    if isinstance(error, sqlite3.OperationalError):
        return f"cannot be written ({error})"
    return f"is damaged ({error}); delete it to start again"


def run_settings(model: Model, outputs: Outputs, shard: Shard) -> dict[str, str]:
    weights = array_digest(map(np.asarray, jax.tree.leaves(model.weights)))
    return {
        "another model": ascii((model.detector, model.classes, weights)),
        "other thresholds": repr(np.asarray(model.thresholds).tolist()),
        "another --shard": shard.tag,
        "another --format, --scores or --plot": ascii(
            [(str(folder.root.resolve()), folder.suffix) for folder in outputs.folders]
        ),
    }


def stamp(file: AudioFile, outputs: Outputs) -> list[Any] | None:
    """Changes when the file does, or when a new neighbour makes its outputs change their names."""
    try:
        state = file.path.stat()
    except OSError:  # reading it will tell the cause
        return None
    return [state.st_size, state.st_mtime_ns, *(path.name for path in outputs.paths(file.name))]


def finished(journal: Journal, stamps: dict[str, Any], outputs: Outputs) -> Sequence[str]:
    """The recordings that need no more work. `stamps` are those of the files as they are now."""
    earlier = journal.stamps()
    for name, (then, digest) in earlier.items():
        if stamps.get(name) != then:
            raise journal.refusal(f"{name} has changed or gone since it was done")
        outputs.recordings.digests[name] = digest  # which saves reading it again
    done = [name for name in earlier if all(folder.is_done(name) for folder in outputs.folders)]
    if done:
        logger.info("resuming after %d of %d recordings", len(done), len(stamps))
    return done


def check_restart(folder: Path, journal: Journal, outputs: Outputs) -> None:
    """Refuse to discard the unfinished work in `folder` if it was on another archive."""

    def origin(digests: Iterable[str]) -> Origin:
        # As a data set: a run that cannot resume over a changed recording must be able to restart.
        return Origin("journal", {"recordings": fingerprint(digests, "archive")})

    if earlier := [digest for _, digest in journal.stamps().values()]:
        now = map(outputs.recordings.digest, outputs.recordings.files)
        check_redo(folder, Written(origin(earlier)), origin(now))
