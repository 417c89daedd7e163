"""Read the sounds, fit the weights, choose the threshold and save."""

import dataclasses
import hashlib
import logging
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import numpy as np

from sedjax import devices
from sedjax.detectors import DEFAULT, built_in
from sedjax.detectors.protocol import Detector
from sedjax.errors import SedjaxError, UsageError
from sedjax.io.atomic import check_replaceable
from sedjax.io.datasets import (
    Backgrounds,
    Examples,
    PathLike,
    cut_labelled_clips,
    read_backgrounds,
    read_clips,
)
from sedjax.io.model_folder import CONTENTS
from sedjax.model import Model, Record
from sedjax.scenes.bank import Clips
from sedjax.settings import MAX_SEED, check_range, with_changes
from sedjax.training.checkpoints import Checkpoints
from sedjax.training.loop import fit
from sedjax.training.validation import calibrate, hold_out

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
        raise UsageError(f"there is no preset {preset!r}; there are {', '.join(detector.presets)}")
    detector = with_changes(detector, {**detector.presets[preset], **(settings or {})})
    check_range("seed", seed, 0, MAX_SEED, whole=True)
    if resume and out is None:
        raise UsageError("resume needs the out folder of the interrupted run")
    folder = Path(out) if out is not None and devices.is_first_host() else None

    with devices.failing_together():
        if folder:
            check_replaceable(folder, CONTENTS)
        clips, *held = _read([data] if validation is None else [data, validation], labels, detector)
        noise = [] if backgrounds is None else read_backgrounds(backgrounds, detector.sample_rate)
    held_out = held[0] if held else {}
    if not held and not hasattr(detector, "threshold"):
        clips, held_out = hold_out(clips, seed)
    fingerprint = _fingerprint(detector, seed, clips, noise)
    devices.require_same("sounds, settings and seed", (fingerprint, list(held_out)))
    if unknown := sorted(held_out.keys() - clips.keys()):
        raise SedjaxError(f"the validation class {unknown[0]!r} has no training clips")
    if len(clips) == 1 and getattr(detector, "closed_set", False):
        logger.warning("with one class, any sound may be taken for it; add a class of other sounds")

    checkpoints = Checkpoints(folder, fingerprint, resume)
    model = _fit_model(detector, clips, held_out, noise, seed, checkpoints, progress)
    with devices.failing_together():
        if folder:
            model.save(folder)
    return model


def _read(sets: Sequence[Any], labels: PathLike | None, detector: Detector) -> Sequence[Clips]:
    rate = detector.sample_rate
    if labels is None:
        return [read_clips(examples, rate) for examples in sets]
    if any(isinstance(examples, Mapping) for examples in sets):
        raise UsageError("labels go with a folder of recordings, not with clips by class")
    return cut_labelled_clips(sets, labels, rate, getattr(detector, "separation", 0.0))


def _fingerprint(detector: Detector, seed: int, clips: Clips, noise: Sequence[np.ndarray]) -> str:
    sizes = {label: [len(sound) for sound in members] for label, members in clips.items()}
    digest = hashlib.sha256(ascii((detector, seed, sizes)).encode())
    for sounds in (*clips.values(), noise):
        for sound in sounds:
            digest.update(sound.tobytes())
    return digest.hexdigest()


def _fit_model(
    detector: Detector,
    clips: Clips,
    held_out: Clips,
    backgrounds: Sequence[np.ndarray],
    seed: int,
    checkpoints: Checkpoints,
    progress: Callable[[int, int], None],
) -> Model:
    init_key, fit_key = jax.random.split(jax.random.key(seed))
    weights = jax.jit(detector.init, static_argnums=1)(init_key, len(clips))
    weights, history = fit(
        weights, detector.phases(clips, backgrounds), fit_key, checkpoints, progress
    )
    weights, thresholds = jax.device_put((weights, np.zeros(len(clips), np.float32)))
    model = Model(weights, thresholds, detector, tuple(clips))
    training = {
        "seed": seed,
        "clips": {label: len(members) for label, members in clips.items()},
        "versions": {package: version(package) for package in ("sedjax", "jax", "flax")},
    }
    threshold = getattr(detector, "threshold", 0.0)
    if held_out:
        training["validation"] = figures = calibrate(model, held_out, backgrounds, seed)
        history.append({"phase": "validation", **figures})
        threshold = figures["threshold"]
    return dataclasses.replace(model.with_thresholds(threshold), record=Record(training, history))
