"""Read the sounds, fit the weights, choose the thresholds and save."""

import dataclasses
import hashlib
import logging
from collections.abc import Callable, Collection, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import numpy as np

from sedjax import devices, trees
from sedjax.config import MAX_SEED, check_changes, check_range, chosen
from sedjax.detectors import DEFAULT, DETECTORS, built_in
from sedjax.detectors.protocol import Detector
from sedjax.errors import UsageError
from sedjax.inference.model import Model, Record
from sedjax.io.datasets import Backgrounds, Examples, PathLike, open_backgrounds, read_clips
from sedjax.io.model_folder import (
    CALIBRATION_DATA,
    TRAINING_DATA,
    check_model_folder,
    fitted,
    model_origin,
)
from sedjax.io.origins import Origin, data_sets, label_set
from sedjax.io.recordings import check_label_options, open_labelled
from sedjax.scenes.sound_bank import DataSet
from sedjax.training.calibration import fit_thresholds
from sedjax.training.checkpoints import Checkpoints, check_no_checkpoint
from sedjax.training.loop import fit
from sedjax.training.preparing import prepare
from sedjax.training.validation import Validation

logger = logging.getLogger(__name__)


def train(
    data: Examples,
    *,
    detector: str | Detector = DEFAULT,
    labels: PathLike | None = None,
    label_column: str | None = None,
    ignore: Collection[str] = (),
    backgrounds: Backgrounds | None = None,
    validation: Examples | None = None,
    preset: str = "standard",
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    out: PathLike | None = None,
    resume: bool = False,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Model:
    """Train on class folders, or on recordings with their `labels`.

    With `out`, the model is saved there, and `resume` carries on from an interrupted run. On
    several hosts, each gets the model and the first saves it.
    """
    detector = built_in(detector) if isinstance(detector, str) else detector
    if preset not in detector.presets:
        others = [name for name, kind in DETECTORS.items() if preset in kind.presets]
        raise UsageError(
            f"{detector.name} has no preset {preset!r}, only {', '.join(detector.presets)}"
            + (f"; these detectors have it: {', '.join(others)}" if others else "")
        )
    changes = {**detector.presets[preset], **chosen(detector), **(settings or {})}
    check_changes(detector, changes)
    check_range("seed", seed, 0, MAX_SEED, whole=True)
    check_label_options(labels, label_column, ignore)
    if resume and out is None:
        raise UsageError("resume needs the out folder of the interrupted run")
    folder = Path(out) if out is not None and devices.is_first_host() else None

    with devices.failing_together():
        roles = {TRAINING_DATA: data, "backgrounds": backgrounds, "validation data": validation}
        inputs = data_sets(roles) | ({} if labels is None else {"labels": label_set(labels)})
        if folder:
            check_model_folder(folder, Origin("model", inputs))
            if not resume:
                check_no_checkpoint(folder)
        sets = [data] if validation is None else [data, validation]
        detector, data_set, held_out = prepare(
            detector, changes, sets, labels, backgrounds, seed, label_column, ignore
        )
    fingerprint = _fingerprint(detector, seed, data_set)
    validated = held_out and (list(held_out.clips), len(held_out.recordings))
    devices.require_same("sounds, settings and seed", (fingerprint, validated))
    if summary := getattr(detector, "summary", None):
        logger.info("%s: %s", detector.name, summary)
    if len(data_set.clips) == 1 and getattr(detector, "closed_set", False):
        logger.warning("with one class, any sound may be taken for it; add a class of other sounds")

    checkpoints = Checkpoints(folder, fingerprint, resume)
    model = _fit_model(detector, data_set, held_out, seed, inputs, checkpoints, progress)
    with devices.failing_together():
        if folder:
            model.save(folder)
            checkpoints.discard()
    return model


def calibrate(
    model: Model,
    data: Examples,
    *,
    labels: PathLike | None = None,
    label_column: str | None = None,
    ignore: Collection[str] = (),
    backgrounds: Backgrounds | None = None,
    false_alarms_per_hour: float | None = None,
    seed: int = 0,
    out: PathLike | None = None,
) -> Model:
    """A copy with thresholds for the best F1 on these sounds, or for a rate of false alarms.

    With `out`, it is saved there.
    """
    check_range("seed", seed, 0, MAX_SEED, whole=True)
    check_label_options(labels, label_column, ignore)
    if false_alarms_per_hour is not None:
        check_range("the false alarms an hour", false_alarms_per_hour, 0, 10**6)
        if labels is None and backgrounds is None:
            raise UsageError("a rate of false alarms needs backgrounds or labelled recordings")
    stated = model.record.training.get("inputs", {})
    inputs = {role: each for role, each in stated.items() if not role.startswith("calibration")}
    inputs |= data_sets({CALIBRATION_DATA: data, "calibration backgrounds": backgrounds})
    inputs |= {} if labels is None else {"calibration labels": label_set(labels)}
    model = _noting(model, inputs=inputs)
    if out is not None:
        check_model_folder(Path(out), _origin(model))

    noise = [] if backgrounds is None else open_backgrounds(backgrounds)
    if labels is None:
        sounds = Validation(read_clips(data, model.sample_rate), [], noise)
    else:
        sounds = Validation({}, open_labelled([data], labels, label_column, ignore)[0], noise)
    model, figures = fit_thresholds(model, sounds, seed, false_alarms_per_hour, at_site=True)
    history = [*model.record.history, {"phase": "calibration", "f1": figures["f1"]}]
    record = Record({**model.record.training, "validation": figures}, history)
    model = dataclasses.replace(model, record=record)
    if out is not None:
        model.save(out)
    return model


def _noting(model: Model, **training: Any) -> Model:
    record = Record({**model.record.training, **training}, model.record.history)
    return dataclasses.replace(model, record=record)


def _origin(model: Model) -> Origin:
    record, arrays = model.record, trees.flatten(model.weights)
    return model_origin(
        model.classes, record.training, record.history, fitted(arrays, model.thresholds)
    )


def _fingerprint(detector: Detector, seed: int, data_set: DataSet) -> str:
    clips, backgrounds, segments = data_set
    sizes = {label: [len(sound) for sound in members] for label, members in clips.items()}
    events = [(segment.events, segment.ignored) for segment in segments]
    digest = hashlib.sha256(ascii((detector, seed, sizes, events)).encode())
    for sounds in (*clips.values(), backgrounds, [segment.audio for segment in segments]):
        for sound in sounds:
            digest.update(sound.tobytes())
    return digest.hexdigest()


def _fit_model(
    detector: Detector,
    data_set: DataSet,
    held_out: Validation | None,
    seed: int,
    inputs: Mapping[str, Any],
    checkpoints: Checkpoints,
    progress: Callable[[int, int], None],
) -> Model:
    clips = data_set.clips
    init_key, fit_key = jax.random.split(jax.random.key(seed))
    weights = jax.jit(detector.init, static_argnums=1)(init_key, len(clips))
    weights, history = fit(weights, detector.phases(data_set), fit_key, checkpoints, progress)
    weights, thresholds = jax.device_put((weights, np.zeros(len(clips), np.float32)))
    model = Model(weights, thresholds, detector, tuple(clips))
    training: dict[str, Any] = {
        "seed": seed,
        "clips": {label: len(members) for label, members in clips.items()},
        "versions": {package: version(package) for package in ("sedjax", "jax", "flax")},
    }
    if held_out is None:
        model = model.with_thresholds(detector.threshold)  # type: ignore[attr-defined]
    else:
        model, training["validation"] = fit_thresholds(model, held_out, seed)
        history.append({"phase": "validation", "f1": training["validation"]["f1"]})
    training |= {"inputs": inputs, "fitted": fitted(trees.flatten(model.weights), model.thresholds)}
    return dataclasses.replace(model, record=Record(training, history))
