"""Read the sounds, fit the weights, choose the thresholds and save."""

import dataclasses
import hashlib
import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax

from sedjax import devices, trees
from sedjax.config import (
    MAX_SEED,
    by_path,
    check_kinds,
    check_range,
    kinds_of,
    settings_of,
    with_settings,
)
from sedjax.data.loading import HeldOut, Sounds
from sedjax.data.statistics import with_point_lengths
from sedjax.detectors import (
    DEFAULT,
    AnyDetector,
    Detector,
    Optimiser,
    Phase,
    Pipeline,
    Weights,
    as_detector,
    built_in,
)
from sedjax.detectors.configuration import STANDARD
from sedjax.detectors.phases import AnyRecipe
from sedjax.errors import UsageError
from sedjax.events import Band
from sedjax.features.frontends import MelSpectrogram
from sedjax.inference.model import Model, Record
from sedjax.io.datasets import Backgrounds, Examples, PathLike, open_backgrounds, read_clips
from sedjax.io.model_folder import (
    CALIBRATION_DATA,
    TRAINING_DATA,
    check_model_folder,
    fitted,
    model_origin,
)
from sedjax.io.origins import Origin, data_sets, digest, label_set
from sedjax.io.recordings import check_label_options, open_labelled
from sedjax.io.run_config import PATHS, RunConfig, read_config, stored_paths
from sedjax.losses import Loss
from sedjax.scenes.augmentation import Augmentation, Transform
from sedjax.scenes.sound_bank import DataSet
from sedjax.training.calibration import fit_thresholds
from sedjax.training.checkpoints import Checkpoints, check_no_checkpoint
from sedjax.training.loop import fit

logger = logging.getLogger(__name__)

ROLES = dict(zip(PATHS, (TRAINING_DATA, "labels", "backgrounds", "validation data"), strict=True))


@dataclass(frozen=True)
class Setup:
    """A detector whose settings suit the sounds, and those sounds, read and split."""

    pipeline: Pipeline
    recipe: AnyRecipe
    data_set: DataSet
    held_out: HeldOut | None
    seed: int

    @cached_property
    def phases(self) -> Sequence[Phase]:
        return self.recipe.phases(self.pipeline, self.data_set)

    def model(self, weights: Weights, history: Sequence[Mapping[str, Any]] = ()) -> Model:
        """With thresholds chosen on the held-out sounds, unless the decoder has its own."""
        clips = self.data_set.clips
        thresholds = np.full(len(clips), self.pipeline.decoder.threshold or 0, np.float32)
        weights, thresholds = jax.device_put((weights, thresholds))
        model = Model(weights, thresholds, self.pipeline, tuple(clips))
        training: dict[str, Any] = {
            "seed": self.seed,
            "clips": {label: len(members) for label, members in clips.items()},
            "versions": {package: version(package) for package in ("sedjax", "jax", "flax")},
        }
        if self.held_out is not None:
            model, training["validation"] = fit_thresholds(model, self.held_out, self.seed)
            history = [*history, {"phase": "validation", "f1": training["validation"]["f1"]}]
        training["fitted"] = fitted(trees.flatten(model.weights), model.thresholds)
        parts = {"recipe": type(self.recipe).__name__} | kinds_of(self.recipe, "recipe.")
        record = Record(training, history, settings_of(self.recipe), parts)
        return dataclasses.replace(model, record=record)

    def fingerprint(self) -> str:
        """The same for a run that would take the same steps."""
        clips, backgrounds, segments = self.data_set
        sizes = {label: [len(sound) for sound in members] for label, members in clips.items()}
        events = [(segment.events, segment.ignored) for segment in segments]
        how = self.pipeline, kinds_of(self.recipe), settings_of(self.recipe), self.seed
        total = hashlib.sha256(ascii((how, sizes, events)).encode())
        for sounds in (*clips.values(), backgrounds, [segment.audio for segment in segments]):
            for sound in sounds:
                total.update(sound.tobytes())
        return total.hexdigest()


def prepare(
    data: Examples,
    *,
    detector: AnyDetector = DEFAULT,
    labels: PathLike | None = None,
    label_column: str | None = None,
    ignore: Collection[str] = (),
    backgrounds: Backgrounds | None = None,
    validation: Examples | None = None,
    band: Band | None = None,
    preset: str = STANDARD,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
) -> Setup:
    """All that `train` does before its first step, for a loop of one's own."""
    _check_options(seed, labels, label_column, ignore)
    detector = as_detector(detector)
    detector = _changed(
        detector, [detector.preset(preset), settings or {}, _hearing(detector, band)]
    )
    sounds = Sounds(data, validation, labels, label_column, ignore)
    detector = detector.configured(sounds.statistics)
    pipeline = detector.pipeline
    sounds.warn_if_crowded(pipeline.separation)
    holds_out = pipeline.decoder.threshold is None
    data_set, held_out = sounds.read(
        pipeline.sample_rate, pipeline.scale.second, backgrounds, holds_out
    )
    pipeline = pipeline.for_classes(len(data_set.clips))
    logger.info("%s: %s", pipeline.name, pipeline.summary)
    if pipeline.classes == 1 and pipeline.decoder.closed_set:
        logger.warning("with one class, any sound may be taken for it; add a class of other sounds")
    return Setup(pipeline, detector.recipe, data_set, held_out, seed)


def _check_options(
    seed: int, labels: PathLike | None, label_column: str | None, ignore: Collection[str]
) -> None:
    check_range("seed", seed, 0, MAX_SEED, whole=True)
    check_label_options(labels, label_column, ignore)


def _hearing(detector: Detector, band: Band | None) -> dict[str, float]:
    if band is None:
        return {}
    if not isinstance(detector.pipeline.frontend, MelSpectrogram):
        raise UsageError(f"{detector.pipeline.name} takes no band; only a MelSpectrogram does")
    if np.shape(band) != (2,):
        raise UsageError(f"a band is its lowest and its highest frequency in hertz, not {band}")
    return {"frontend.low_hz": band[0], "frontend.high_hz": band[1]}


def _changed(detector: Detector, layers: Sequence[Mapping[str, Any]]) -> Detector:
    """Of these sets of settings, later ones win. No preset is left to apply."""
    changes = {path: value for each in layers for path, value in by_path(detector, each).items()}
    return dataclasses.replace(with_settings(detector, changes), presets={})


def train(
    data: Examples | None = None,
    *,
    detector: AnyDetector | None = None,
    loss: Loss | None = None,
    optimiser: Optimiser | optax.GradientTransformation | None = None,
    augmentation: Augmentation | Transform | None = None,
    labels: PathLike | None = None,
    label_column: str | None = None,
    ignore: Collection[str] = (),
    backgrounds: Backgrounds | None = None,
    validation: Examples | None = None,
    band: Band | None = None,
    preset: str | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int | None = None,
    config: PathLike | None = None,
    out: PathLike | None = None,
    resume: bool = False,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Model:
    """Train on class folders, or on recordings with their `labels`.

    `band` is the hertz to listen between, in place of those in which the sounds stand out.
    `loss`, `optimiser` and `augmentation` replace the recipe's. What is not given comes from the
    `config`: a YAML file, or the folder of a model whose run is to be repeated.

    With `out`, the model is saved there, and `resume` carries on from an interrupted run. On
    several hosts, each gets the model and the first saves it.
    """
    run = RunConfig() if config is None else read_config(Path(config))
    named: dict[str, Any] = dict(zip(PATHS, (data, labels, backgrounds, validation), strict=True))
    named |= {"label_column": label_column, "ignore": list(ignore) or None, "seed": seed}
    inputs: Any = {name: getattr(run, name) if own is None else own for name, own in named.items()}
    parts = {"loss": loss, "optimiser": optimiser, "augmentation": augmentation}
    detector = _asked_for(run, config, detector, parts, preset, settings or {})
    _check_options(inputs["seed"], inputs["labels"], inputs["label_column"], inputs["ignore"])
    if inputs["data"] is None:
        raise UsageError(
            "give the sounds to train on" + (f"; {config} names none" if config else "")
        )
    if resume and out is None:
        raise UsageError("resume needs the out folder of the interrupted run")
    folder = Path(out) if out is not None and devices.is_first_host() else None

    with devices.failing_together():
        origin, stated = _described(inputs, run.digests)
        if folder:
            check_model_folder(folder, origin)
            if not resume:
                check_no_checkpoint(folder)
        setup = prepare(detector=detector, band=band, **inputs)
    fingerprint, held_out = setup.fingerprint(), setup.held_out
    validated = held_out and (list(held_out.clips), len(held_out.recordings))
    devices.require_same("sounds, settings and seed", (fingerprint, validated))

    checkpoints = Checkpoints(folder, fingerprint, resume)
    init_key, fit_key = jax.random.split(jax.random.key(setup.seed))
    weights = jax.jit(setup.pipeline.init)(init_key)
    model = setup.model(*fit(weights, setup.phases, fit_key, checkpoints, progress))
    model = _noting(model, inputs=origin.inputs, run=stated)
    with devices.failing_together():
        if folder:
            model.save(folder)
            checkpoints.discard()
    return model


def _asked_for(
    run: RunConfig,
    config: PathLike | None,
    given: AnyDetector | None,
    parts: Mapping[str, Any],
    preset: str | None,
    settings: Mapping[str, Any],
) -> Detector:
    """The arguments win over the `config`, and in each, settings win over the preset."""
    try:
        detector = as_detector(built_in(run.detector or DEFAULT) if given is None else given)
        detector = detector.with_parts(**{name: part for name, part in parts.items() if part})
        check_kinds(run.parts, kinds_of(detector))
        usual = detector.preset(preset or run.preset or STANDARD)
        stated = by_path(detector, run.settings)
    except UsageError as error:
        raise UsageError(f"{config}: {error}" if config else str(error)) from None
    return _changed(detector, [usual, stated, usual if preset else {}, settings])


def _described(inputs: Mapping[str, Any], then: Mapping[Any, str]) -> tuple[Origin, dict[str, Any]]:
    """The data, for a model's origin and for its configuration. `then` are an earlier run's."""
    sets = data_sets({name: inputs[name] for name in PATHS if name != "labels"})
    sets |= {} if inputs["labels"] is None else {"labels": label_set(inputs["labels"])}
    digests = {name: digest(each.partition(":")[2]) for name, each in sets.items()}
    for name in then:
        if name not in digests:
            raise UsageError(f"that run had {ROLES[name]}; give them again, or remove their digest")
        if digests[name] != then[name]:
            logger.warning("the %s are not those of the run that is repeated", ROLES[name])
    options = {name: inputs[name] for name in ("label_column", "ignore") if inputs[name]}
    stated = stored_paths({name: inputs[name] for name in PATHS}) | options | {"digests": digests}
    return Origin("model", {ROLES[name]: each for name, each in sets.items()}), stated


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
    _check_options(seed, labels, label_column, ignore)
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
        sounds = HeldOut(read_clips(data, model.sample_rate), [], noise)
    else:
        (recordings,) = open_labelled([data], labels, label_column, ignore)
        sounds = HeldOut({}, with_point_lengths(recordings), noise)
    model, figures = fit_thresholds(model, sounds, seed, false_alarms_per_hour, at_site=True)
    history = [*model.record.history, {"phase": "calibration", "f1": figures["f1"]}]
    model = dataclasses.replace(model, record=dataclasses.replace(model.record, history=history))
    model = _noting(model, validation=figures)
    if out is not None:
        model.save(out)
    return model


def _noting(model: Model, **training: Any) -> Model:
    record = dataclasses.replace(model.record, training={**model.record.training, **training})
    return dataclasses.replace(model, record=record)


def _origin(model: Model) -> Origin:
    record, arrays = model.record, trees.flatten(model.weights)
    return model_origin(
        model.classes, record.training, record.history, fitted(arrays, model.thresholds)
    )
