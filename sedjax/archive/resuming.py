"""What must stay the same for an interrupted run to be carried on."""

import hashlib
import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from sedjax.archive.outputs import Outputs
from sedjax.archive.shards import Shard
from sedjax.inference.model import Model
from sedjax.io.audio import AudioFile
from sedjax.io.journal import Journal
from sedjax.io.manifest import Written, check_redo
from sedjax.io.origins import Origin, fingerprint

logger = logging.getLogger(__name__)


def run_settings(model: Model, outputs: Outputs, shard: Shard) -> dict[str, str]:
    digest = hashlib.sha256(ascii((model.detector, model.classes)).encode())
    for leaf in jax.tree.leaves(model.weights):
        digest.update(np.asarray(leaf).tobytes())
    return {
        "another model": digest.hexdigest(),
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
    done = [name for name in earlier if all(path.exists() for path in outputs.paths(name))]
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
