"""Read the sounds, fit the weights, choose the thresholds and save."""

import dataclasses
import logging
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import jax
import optax

from sedjax import devices, trees
from sedjax.config import by_path, check_kinds, check_range, kinds_of
from sedjax.data.loading import HeldOut, Inputs
from sedjax.data.statistics import with_point_lengths
from sedjax.detectors import AnyDetector, Detector, Optimiser, built_in
from sedjax.detectors.configuration import STANDARD
from sedjax.errors import UsageError
from sedjax.events import Band
from sedjax.inference.model import Model
from sedjax.io.datasets import Backgrounds, Examples, PathLike, open_backgrounds, read_clips
from sedjax.io.model_folder import (
    CALIBRATION_DATA,
    TRAINING_DATA,
    check_model_folder,
    fitted,
    model_origin,
)
from sedjax.io.origins import Origin, array_digest, data_sets, digest, fingerprint, label_set
from sedjax.io.recordings import Tables, open_labelled
from sedjax.io.run_config import PATHS, RunConfig, read_config, stored_paths
from sedjax.losses import Loss
from sedjax.scenes.augmentation import Augmentation, Transform
from sedjax.training.advice import warn_about
from sedjax.training.calibration import fit_thresholds
from sedjax.training.checkpoints import Checkpoints, check_no_checkpoint
from sedjax.training.loop import fit
from sedjax.training.monitoring import Callback, Monitor
from sedjax.training.setup import changed, check_inputs, set_up, starting_from

logger = logging.getLogger(__name__)

ROLES = {name: name for name in PATHS} | {
    "data": TRAINING_DATA,
    "validation": "validation data",
    "weak": "weak labels",
    "unlabelled": "unlabelled recordings",
    "init": "first weights",
}
TABLES = "labels", "weak", "spans"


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
    partial: bool = False,
    spans: PathLike | None = None,
    weak: PathLike | None = None,
    clips: Examples | None = None,
    unlabelled: Backgrounds | None = None,
    backgrounds: Backgrounds | None = None,
    validation: Examples | None = None,
    init: Model | PathLike | None = None,
    band: Band | None = None,
    preset: str | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int | None = None,
    config: PathLike | None = None,
    out: PathLike | None = None,
    resume: bool = False,
    log: PathLike | None = None,
    callback: Callback | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Model:
    """Train on class folders, or on recordings with their `labels` or `weak` ones.

    Labels may be `partial`, or cover only some `spans`. `clips` adds class folders to recordings,
    and `unlabelled` adds audio in which anything may sound. `init` is a model to carry on from.

    `band` is the hertz to listen between, in place of those in which the sounds stand out.
    `loss`, `optimiser` and `augmentation` replace the recipe's. What is not given comes from the
    `config`: a YAML file, or the folder of a model whose run is to be repeated.

    With `out`, the model is saved there, and `resume` carries on from an interrupted run. On
    several hosts, each gets the model and the first saves it. `callback` gets the metrics of
    every hundred steps, and `log` is a folder in which TensorBoard finds them.
    """
    run = RunConfig() if config is None else read_config(Path(config))
    named: dict[str, Any] = {"data": data, "clips": clips, "unlabelled": unlabelled}
    named |= {"backgrounds": backgrounds, "validation": validation, "init": init, "seed": seed}
    named |= {"labels": labels, "label_column": label_column, "ignore": list(ignore) or None}
    named |= {"weak": weak, "partial": partial or None, "spans": spans}
    given: Any = {name: getattr(run, name) if own is None else own for name, own in named.items()}
    parts = {"loss": loss, "optimiser": optimiser, "augmentation": augmentation}
    detector, first = _asked_for(
        run, config, detector, given["init"], parts, preset, settings or {}
    )
    given["tables"] = Tables(*(given[name] for name in Tables._fields))
    inputs = Inputs(*(given[name] for name in Inputs._fields))
    check_inputs(inputs, given["seed"])
    if inputs.data is None:
        raise UsageError(
            "give the sounds to train on" + (f"; {config} names none" if config else "")
        )
    if resume and out is None:
        raise UsageError("resume needs the out folder of the interrupted run")
    if log and out and Path(log).resolve().is_relative_to(Path(out).resolve()):
        raise UsageError(
            f"{log}: lies in the model's folder, which is written whole; put it beside"
        )
    folder, log = (
        Path(p) if p is not None and devices.is_first_host() else None for p in (out, log)
    )

    with devices.failing_together():
        origin, stated = _described(given, first, run.digests)
        if folder:
            check_model_folder(folder, origin)
            if not resume:
                check_no_checkpoint(folder)
        setup = set_up(detector, inputs, band, given["seed"], first)
        init_key, fit_key = jax.random.split(jax.random.key(setup.seed))
        weights, identity = setup.first_weights(init_key), setup.fingerprint()
    held_out = setup.held_out
    validated = held_out and (list(held_out.clips), len(held_out.recordings))
    devices.require_same("sounds, settings and seed", (identity, validated))

    checkpoints = Checkpoints(folder, identity, resume)
    done = checkpoints.history[-1]["step"] if checkpoints.history else 0
    with Monitor(setup, done, progress, callback, log) as monitor:
        weights, history = fit(
            weights, setup.phases, fit_key, checkpoints, monitor.watch, setup.pools
        )
        model = _noting(setup.model(weights, history), inputs=origin.inputs, run=stated)
        with devices.failing_together():
            if folder:
                model.save(folder)
                checkpoints.discard()
        monitor.report(history[-1], model.record.training.get("validation"))
    return model


def _asked_for(
    run: RunConfig,
    config: PathLike | None,
    given: AnyDetector | None,
    init: Model | PathLike | None,
    parts: Mapping[str, Any],
    preset: str | None,
    settings: Mapping[str, Any],
) -> tuple[Detector, Model | None]:
    """The arguments win over the `config`, and in each, settings win over the preset."""
    try:
        given = built_in(run.detector) if given is None and run.detector else given
        detector, model = starting_from(init, given)
        detector = detector.with_parts(**{name: part for name, part in parts.items() if part})
        check_kinds(run.parts, kinds_of(detector))
        usual = detector.preset(preset or run.preset or STANDARD)
        stated = by_path(detector, run.settings)
    except UsageError as error:
        raise UsageError(f"{config}: {error}" if config else str(error)) from None
    return changed(detector, [usual, stated, usual if preset else {}, settings]), model


def _described(
    given: Mapping[str, Any], init: Model | None, then: Mapping[Any, str]
) -> tuple[Origin, dict[str, Any]]:
    """The data, for a model's origin and for its configuration. `then` are an earlier run's."""
    sets = data_sets({name: given[name] for name in PATHS if name not in (*TABLES, "init")})
    sets |= {name: label_set(given[name]) for name in TABLES if given[name] is not None}
    if init is not None:
        sets["init"] = fingerprint([array_digest(trees.flatten(init.weights).values())])
    digests = {name: digest(each.partition(":")[2]) for name, each in sets.items()}
    for name in then:
        if name not in digests:
            raise UsageError(f"that run had {ROLES[name]}; give them again, or remove their digest")
        if digests[name] != then[name]:
            logger.warning("the %s are not those of the run that is repeated", ROLES[name])
    options = {name: given[name] for name in ("label_column", "ignore", "partial") if given[name]}
    stated = stored_paths({name: given[name] for name in PATHS}) | options | {"digests": digests}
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
    check_inputs(Inputs(data, Tables(labels, label_column, ignore)), seed)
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
    warn_about(figures)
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
