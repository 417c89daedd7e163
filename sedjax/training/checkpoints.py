"""Unfinished training, kept in `<out>.partial` until the model is whole."""

import hashlib
import json
import logging
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from sedjax import trees
from sedjax.errors import SedjaxError
from sedjax.io.atomic import PARTIAL, partial_path, whole_file

logger = logging.getLogger(__name__)


class Checkpoints:
    """The latest state of the run that `fingerprint` identifies. Without `out`, none is kept."""

    def __init__(self, out: Path | None, fingerprint: str, resume: bool) -> None:
        self.file = None if out is None else partial_path(out) / f"checkpoint{PARTIAL}"
        self.fingerprint = fingerprint
        self.history: list[dict[str, Any]] = []
        if self.file and self.file.exists() and resume:
            self._read(self.file)
            logger.info("resuming after step %d", self.history[-1]["step"])

    def _read(self, file: Path) -> None:
        try:
            with safetensors.safe_open(file, "numpy") as stored:
                fingerprint = stored.metadata()["fingerprint"]
                checksum = stored.metadata()["checksum"]
                self.history = json.loads(stored.metadata()["history"])
            self._arrays = safetensors.numpy.load(file.read_bytes())
            if checksum != _checksum(self._arrays, self.history):
                raise ValueError("its checksum is wrong")
        except (safetensors.SafetensorError, ValueError, KeyError, TypeError) as error:
            raise SedjaxError(f"{file}: is damaged ({error}); train without resuming") from None
        if fingerprint != self.fingerprint:
            raise SedjaxError(
                f"{file.parent}: comes from other sounds, settings or another seed; "
                "give the same again, or train without resuming"
            )

    def restore(self, like: Any) -> Any:
        return trees.unflatten(self._arrays, like)

    def save(self, state: Any, history: list[dict[str, Any]]) -> None:
        if self.file:
            arrays = trees.flatten(state)
            metadata = {
                "fingerprint": self.fingerprint,
                "history": json.dumps(history),
                "checksum": _checksum(arrays, history),
            }
            with whole_file(self.file) as draft:
                draft.write_bytes(safetensors.numpy.save(arrays, metadata))


def _checksum(arrays: dict[str, np.ndarray], history: list[dict[str, Any]]) -> str:
    return hashlib.sha256(safetensors.numpy.save(arrays) + json.dumps(history).encode()).hexdigest()
