"""The model folder: `model.json`, `weights.safetensors` and `history.jsonl`."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import ArrayLike

from sedjax.errors import SedjaxError
from sedjax.io.atomic import partial_path, whole_folder
from sedjax.io.manifest import Written, check_folder
from sedjax.io.origins import Origin, array_digest, digest, fingerprint

FORMAT_VERSION = 2
DESCRIPTION, WEIGHTS, HISTORY = CONTENTS = ("model.json", "weights.safetensors", "history.jsonl")
MAX_BYTES = {DESCRIPTION: 2**24, WEIGHTS: 2**31, HISTORY: 2**27}
MAX_CLASSES = 10_000
FIELDS = {"detector": str, "parts": dict, "settings": dict}
FIELDS |= {"classes": list, "thresholds": list, "training": dict}
# safetensors' own reader for NumPy lacks bfloat16.
TYPES = {"F32": "<f4", "F16": "<f2", "BF16": ml_dtypes.bfloat16, "C64": "<c8", "BOOL": "?"}
TYPES |= {f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "IU" for size in (1, 2, 4)}
TRAINING_DATA, CALIBRATION_DATA = "training data", "calibration data"


class StoredModel(NamedTuple):
    detector: str
    parts: dict[str, str]  # the name of each class and function, by its path
    settings: dict[str, Any]
    classes: list[str]
    thresholds: list[float]
    training: dict[str, Any]
    history: list[dict[str, Any]]
    arrays: dict[str, np.ndarray]
    version: int = FORMAT_VERSION

    @property
    def current_settings(self) -> dict[str, Any]:
        """Format 1 has them by their bare names, with a `wariness` that hid clear events."""
        retired = ("wariness",) if self.version == 1 else ()
        return {name: value for name, value in self.settings.items() if name not in retired}


def is_text(label: Any) -> bool:
    """Python reads a file name that is not UTF-8 into surrogates, which nothing can print."""
    return isinstance(label, str) and not any("\ud800" <= letter <= "\udfff" for letter in label)


def write_model(path: Path, model: StoredModel) -> None:
    origin = _origin(model)
    check_model_folder(path, origin, model)
    weights = safetensors.numpy.save(model.arrays)
    description = {
        "format_version": FORMAT_VERSION,
        **{name: getattr(model, name) for name in FIELDS},
        "weights_sha256": hashlib.sha256(weights).hexdigest(),
        "digest": _digest(model),
    }
    with whole_folder(path) as folder:
        text = json.dumps(description, indent=2, ensure_ascii=False) + "\n"
        # A path that is not UTF-8 becomes JSON's own escapes.
        (folder / DESCRIPTION).write_text(text, "utf-8", errors="backslashreplace")
        (folder / WEIGHTS).write_bytes(weights)
        (folder / HISTORY).write_text("".join(json.dumps(row) + "\n" for row in model.history))


def check_model_folder(path: Path, origin: Origin, new: StoredModel | None = None) -> None:
    """Refuse to replace what is at `path` by a model of `origin`, or by `new` once that exists.

    A model is its own manifest, so it keeps its origin however it is copied.
    """
    found = None
    with suppress(SedjaxError, OSError):  # whatever is there is then not known to be ours
        old = read_model(path)
        now = _digest(old)
        edited = json.loads(_read(path / DESCRIPTION)).get("digest", now) != now
        found = Written(_origin(old), edited and not (new and _digest(new) == now))

    def find(file: Path) -> Written | None:
        if not found or file.parent != path or file.name not in CONTENTS:
            return None
        return found if file.name == DESCRIPTION else Written(origin)  # it vouches for the others

    check_folder(path, origin, find)


def fitted(arrays: Mapping[str, np.ndarray], thresholds: ArrayLike) -> dict[str, str]:
    """Kept as `training["fitted"]`, to tell what has been changed since the training."""
    return {
        "weights": array_digest(arrays[name] for name in sorted(arrays)),
        "thresholds": array_digest([np.asarray(thresholds, np.float32)]),
    }


def model_origin(
    classes: Sequence[str],
    training: Mapping[str, Any],
    history: Sequence[Mapping[str, Any]],
    now: Mapping[str, str],
) -> Origin:
    """The data in `training["inputs"]`, and what has changed since. `now` is its `fitted`."""
    stated, trained = training.get("inputs"), training.get("fitted")
    inputs = {role: str(each) for role, each in stated.items()} if isinstance(stated, dict) else {}
    # Where the data are not stated, the figures that they gave stand for them.
    steps = [row for row in history if row.get("phase") != "calibration"]
    inputs.setdefault(TRAINING_DATA, fingerprint([digest(_json([classes, steps]))]))
    if calibrated := len(steps) < len(history) or CALIBRATION_DATA in inputs:
        figures = _json(training.get("validation"))
        inputs.setdefault(CALIBRATION_DATA, fingerprint([digest(figures)]))
    if isinstance(trained, dict):
        for part in now:
            if trained.get(part) != now[part] or (calibrated and part == "thresholds"):
                inputs[f"changed {part}"] = fingerprint([])
    return Origin("model", inputs)


def _origin(model: StoredModel) -> Origin:
    now = fitted(model.arrays, model.thresholds)
    return model_origin(model.classes, model.training, model.history, now)


def _digest(model: StoredModel) -> str:
    """Of all that may be edited. The layout of the text does not count."""
    return digest(_json(model._replace(arrays={})))


def _json(value: Any) -> str:
    """The same before a value is stored and after it is read."""
    return json.dumps(json.loads(json.dumps(value)), sort_keys=True)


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
    fields = {name: description[name] for name in FIELDS}
    return StoredModel(
        **fields, history=history, arrays=arrays, version=description["format_version"]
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
    if version == 1:
        description["parts"] = {}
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
        arrays = {
            name: np.frombuffer(each["data"], TYPES[each["dtype"]]).reshape(each["shape"])
            for name, each in safetensors.deserialize(weights)
        }
    except KeyError as error:
        raise ValueError(f"it holds the unknown type {error}") from None
    _require(all(np.isfinite(array).all() for array in arrays.values()), "a weight is not finite")
    return arrays
