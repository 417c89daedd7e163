"""Read the sounds, fit the weights, choose the thresholds and save."""

import dataclasses
import hashlib
import logging
from collections.abc import Callable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import numpy as np

from sedjax import devices
from sedjax.detectors import DEFAULT, DETECTORS, built_in
from sedjax.detectors.protocol import Detector
from sedjax.errors import UsageError
from sedjax.io.atomic import check_replaceable
from sedjax.io.datasets import Backgrounds, Examples, PathLike
from sedjax.io.model_folder import CONTENTS
from sedjax.model import Model, Record
from sedjax.scenes.ingredients import Material
from sedjax.settings import MAX_SEED, check_changes, check_range, chosen
from sedjax.training.calibration import fit_thresholds
from sedjax.training.checkpoints import Checkpoints
from sedjax.training.loop import fit
from sedjax.training.preparing import prepare
from sedjax.training.validation import Validation

logger = logging.getLogger(__name__)


def train(
    data: Examples,
    *,
    detector: str | Detector = DEFAULT,
    labels: PathLike | None = None,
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
    if resume and out is None:
        raise UsageError("resume needs the out folder of the interrupted run")
    folder = Path(out) if out is not None and devices.is_first_host() else None

    with devices.failing_together():
        if folder:
            check_replaceable(folder, CONTENTS)
        sets = [data] if validation is None else [data, validation]
        detector, material, held_out = prepare(detector, changes, sets, labels, backgrounds, seed)
    fingerprint = _fingerprint(detector, seed, material)
    validated = held_out and (list(held_out.clips), len(held_out.recordings))
    devices.require_same("sounds, settings and seed", (fingerprint, validated))
    if summary := getattr(detector, "summary", None):
        logger.info("%s: %s", detector.name, summary)
    if len(material.clips) == 1 and getattr(detector, "closed_set", False):
        logger.warning("with one class, any sound may be taken for it; add a class of other sounds")

    checkpoints = Checkpoints(folder, fingerprint, resume)
    model = _fit_model(detector, material, held_out, seed, checkpoints, progress)
    with devices.failing_together():
        if folder:
            model.save(folder)
    return model


def _fingerprint(detector: Detector, seed: int, material: Material) -> str:
    clips, backgrounds, passages = material
    sizes = {label: [len(sound) for sound in members] for label, members in clips.items()}
    events = [passage.events for passage in passages]
    digest = hashlib.sha256(ascii((detector, seed, sizes, events)).encode())
    for sounds in (*clips.values(), backgrounds, [passage.audio for passage in passages]):
        for sound in sounds:
            digest.update(sound.tobytes())
    return digest.hexdigest()


def _fit_model(
    detector: Detector,
    material: Material,
    held_out: Validation | None,
    seed: int,
    checkpoints: Checkpoints,
    progress: Callable[[int, int], None],
) -> Model:
    clips = material.clips
    init_key, fit_key = jax.random.split(jax.random.key(seed))
    weights = jax.jit(detector.init, static_argnums=1)(init_key, len(clips))
    weights, history = fit(weights, detector.phases(material), fit_key, checkpoints, progress)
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
    return dataclasses.replace(model, record=Record(training, history))
