"""The model folder: `model.json`, `weights.safetensors` and `history.jsonl`."""

import hashlib
import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from sedjax.errors import SedjaxError
from sedjax.io.atomic import partial_path, whole_folder

FORMAT_VERSION = 1
DESCRIPTION, WEIGHTS, HISTORY = CONTENTS = ("model.json", "weights.safetensors", "history.jsonl")
MAX_BYTES = {DESCRIPTION: 2**24, WEIGHTS: 2**31, HISTORY: 2**27}
MAX_CLASSES = 10_000
FIELDS = {"detector": str, "settings": dict, "classes": list, "thresholds": list, "training": dict}


class StoredModel(NamedTuple):
    detector: str
    settings: dict[str, Any]
    classes: list[str]
    thresholds: list[float]
    training: dict[str, Any]
    history: list[dict[str, Any]]
    arrays: dict[str, np.ndarray]


def is_text(label: Any) -> bool:
    """Python reads a file name that is not UTF-8 into surrogates, which nothing can print."""
    return isinstance(label, str) and not any("\ud800" <= letter <= "\udfff" for letter in label)


def write_model(path: Path, model: StoredModel) -> None:
    weights = safetensors.numpy.save(model.arrays)
    description = {
        "format_version": FORMAT_VERSION,
        **{name: getattr(model, name) for name in FIELDS},
        "weights_sha256": hashlib.sha256(weights).hexdigest(),
    }
    with whole_folder(path, CONTENTS) as folder:
        text = json.dumps(description, indent=2, ensure_ascii=False)
        (folder / DESCRIPTION).write_text(text + "\n", "utf-8")
        (folder / WEIGHTS).write_bytes(weights)
        (folder / HISTORY).write_text("".join(json.dumps(row) + "\n" for row in model.history))


def read_model(path: Path) -> StoredModel:
    if not path.is_dir():
        unfinished = "; its training is unfinished" if partial_path(path).is_dir() else ""
        raise SedjaxError(f"{path}: no such model folder{unfinished}")
    name = DESCRIPTION
    try:
        description = _check_description(json.loads(_read(path / name)), path)
        name = HISTORY
        history = [json.loads(line) for line in _read(path / name).splitlines() if line.strip()]
        _require(all(isinstance(row, dict) for row in history), "a line is not an object")
        name = WEIGHTS
        arrays = _check_weights(_read(path / name), description.get("weights_sha256"))
    except (ValueError, RecursionError, safetensors.SafetensorError) as error:
        raise SedjaxError(f"{path / name}: is damaged: {error}") from None
    return StoredModel(
        **{name: description[name] for name in FIELDS}, history=history, arrays=arrays
    )


def _read(file: Path) -> bytes:
    if not file.is_file():
        raise SedjaxError(f"{file.parent}: is not a whole model: it has no {file.name}")
    if file.stat().st_size > MAX_BYTES[file.name]:
        raise SedjaxError(f"{file}: is over the limit of {MAX_BYTES[file.name]:,} bytes")
    return file.read_bytes()


def _require(condition: bool, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def _check_description(description: Any, path: Path) -> dict[str, Any]:
    version = description.get("format_version") if isinstance(description, dict) else None
    if not isinstance(version, int) or version < 1:
        raise ValueError("it has no format_version")
    if version > FORMAT_VERSION:
        raise SedjaxError(
            f"{path}: has format version {version}, and this sedjax reads up to "
            f"{FORMAT_VERSION}; upgrade sedjax"
        )
    for name, kind in FIELDS.items():
        _require(isinstance(description.get(name), kind), f"{name} is not a {kind.__name__}")
    classes, thresholds = description["classes"], description["thresholds"]
    _require(0 < len(classes) <= MAX_CLASSES, f"it needs 1 to {MAX_CLASSES:,} classes")
    _require(all(map(is_text, classes)), "a class name is not text")
    _require(len(set(classes)) == len(classes), "two classes share a name")
    _require(len(thresholds) == len(classes), "it needs one threshold for each class")
    _require(
        all(isinstance(value, int | float) and 0 <= value <= 1 for value in thresholds),
        "a threshold is not a number from 0 to 1",
    )
    return description


def _check_weights(weights: bytes, checksum: Any) -> dict[str, np.ndarray]:
    _require(
        hashlib.sha256(weights).hexdigest() == checksum, f"its checksum is not {DESCRIPTION}'s"
    )
    try:
        arrays = safetensors.numpy.load(weights)
    except KeyError as error:
        raise ValueError(f"it holds the unknown type {error}") from None
    _require(all(np.isfinite(array).all() for array in arrays.values()), "a weight is not finite")
    return arrays
