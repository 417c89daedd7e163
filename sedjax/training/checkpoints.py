"""Unfinished training, kept in `<out>.partial` until the model is whole."""

import hashlib
import json
import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from sedjax import devices, trees
from sedjax.errors import SedjaxError
from sedjax.io.atomic import partial_path, whole_file
from sedjax.suffixes import PARTIAL

logger = logging.getLogger(__name__)


def check_no_checkpoint(out: Path) -> None:
    """Refuse to start afresh over training that could be carried on."""
    try:
        _, history, _ = _read(_file(out))
    except FileNotFoundError, SedjaxError:  # a damaged one holds nothing to lose
        return
    raise SedjaxError(
        f"{_file(out).parent}: holds a checkpoint of unfinished training, at step "
        f"{history[-1]['step']:,}; carry on with --resume, name another output, or delete it"
    )


class Checkpoints:
    """The latest state of the run that `fingerprint` identifies. Without `out`, none is kept.

    Only the first host is given `out`. It passes on what it reads, so they need no common disk.
    """

    def __init__(self, out: Path | None, fingerprint: str, resume: bool) -> None:
        self.file = _file(out) if out else None
        self.fingerprint = fingerprint
        self.history: list[dict[str, Any]] = []
        self._stored = b""
        with devices.failing_together():
            if self.file and self.file.exists() and resume:
                self._resume(self.file)
                logger.info("resuming after step %d", self.history[-1]["step"])
        self.history = json.loads(devices.gather(json.dumps(self.history).encode())[0])
        self._stored = devices.gather(self._stored)[0]

    def _resume(self, file: Path) -> None:
        fingerprint, self.history, self._stored = _read(file)
        if fingerprint != self.fingerprint:
            raise SedjaxError(
                f"{file.parent}: comes from other sounds, settings or another seed; "
                "give the same again, name another output, or delete it"
            )

    def restore(self, like: Any) -> Any:
        return trees.unflatten(safetensors.numpy.load(self._stored), like)

    def save(self, state: Any, history: list[dict[str, Any]]) -> None:
        with devices.failing_together():
            if self.file:
                self._write(self.file, trees.flatten(state), history)

    def discard(self) -> None:
        """For when the model has been saved."""
        if self.file:
            self.file.unlink(missing_ok=True)
            with suppress(OSError):  # whatever else is in there is not ours
                self.file.parent.rmdir()

    def _write(
        self, file: Path, arrays: dict[str, np.ndarray], history: list[dict[str, Any]]
    ) -> None:
        metadata = {
            "fingerprint": self.fingerprint,
            "history": json.dumps(history),
            "checksum": _checksum(arrays, history),
        }
        with whole_file(file) as draft:
            draft.write_bytes(safetensors.numpy.save(arrays, metadata))


def _file(out: Path) -> Path:
    return partial_path(out) / f"checkpoint{PARTIAL}"


def _read(file: Path) -> tuple[str, list[dict[str, Any]], bytes]:
    """The run's fingerprint, its history and the file's content."""
    content = file.read_bytes()
    try:
        with safetensors.safe_open(file, "numpy") as stored:
            metadata = stored.metadata()
        history = json.loads(metadata["history"])
        if metadata["checksum"] != _checksum(safetensors.numpy.load(content), history):
            raise ValueError("its checksum is wrong")
        return metadata["fingerprint"], history, content
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError) as error:
        raise SedjaxError(f"{file}: is damaged ({error}); train without resuming") from None


def _checksum(arrays: dict[str, np.ndarray], history: list[dict[str, Any]]) -> str:
    return hashlib.sha256(safetensors.numpy.save(arrays) + json.dumps(history).encode()).hexdigest()
