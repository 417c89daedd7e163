"""Unfinished training, kept in `<out>.partial` until the model is whole."""

import hashlib
import json
import logging
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from sedjax import devices, trees
from sedjax.errors import SedjaxError
from sedjax.io.atomic import PARTIAL, partial_path, whole_file

logger = logging.getLogger(__name__)


class Checkpoints:
    """The latest state of the run that `fingerprint` identifies. Without `out`, none is kept.

    Only the first host is given `out`. It passes on what it reads, so they need no common disk.
    """

    def __init__(self, out: Path | None, fingerprint: str, resume: bool) -> None:
        self.file = partial_path(out) / f"checkpoint{PARTIAL}" if out else None
        self.fingerprint = fingerprint
        self.history: list[dict[str, Any]] = []
        self._stored = b""
        with devices.failing_together():
            if self.file and self.file.exists() and resume:
                self._read(self.file)
                logger.info("resuming after step %d", self.history[-1]["step"])
        self.history = json.loads(devices.gather(json.dumps(self.history).encode())[0])
        self._stored = devices.gather(self._stored)[0]

    def _read(self, file: Path) -> None:
        try:
            with safetensors.safe_open(file, "numpy") as stored:
                fingerprint = stored.metadata()["fingerprint"]
                checksum = stored.metadata()["checksum"]
                self.history = json.loads(stored.metadata()["history"])
            self._stored = file.read_bytes()
            if checksum != _checksum(safetensors.numpy.load(self._stored), self.history):
                raise ValueError("its checksum is wrong")
        except (safetensors.SafetensorError, ValueError, KeyError, TypeError) as error:
            raise SedjaxError(f"{file}: is damaged ({error}); train without resuming") from None
        if fingerprint != self.fingerprint:
            raise SedjaxError(
                f"{file.parent}: comes from other sounds, settings or another seed; "
                "give the same again, or train without resuming"
            )

    def restore(self, like: Any) -> Any:
        return trees.unflatten(safetensors.numpy.load(self._stored), like)

    def save(self, state: Any, history: list[dict[str, Any]]) -> None:
        with devices.failing_together():
            if self.file:
                self._write(self.file, trees.flatten(state), history)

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


def _checksum(arrays: dict[str, np.ndarray], history: list[dict[str, Any]]) -> str:
    return hashlib.sha256(safetensors.numpy.save(arrays) + json.dumps(history).encode()).hexdigest()
