"""All that comes before the first step: settings that suit the sounds, and those sounds."""

import dataclasses
import hashlib
import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from typing import Any

import jax
import numpy as np

from sedjax import trees
from sedjax.config import MAX_SEED, by_path, check_range, kinds_of, settings_of, with_settings
from sedjax.data.loading import HeldOut, Inputs, Sounds
from sedjax.data.pools import Pools
from sedjax.data.statistics import WHOLE_SPECTRUM
from sedjax.detectors import DEFAULT, AnyDetector, Detector, Phase, Pipeline, Weights, as_detector
from sedjax.detectors.configuration import STANDARD
from sedjax.detectors.phases import AnyRecipe, TakesAnyData
from sedjax.errors import UsageError
from sedjax.events import Band
from sedjax.features.frontends import MelSpectrogram
from sedjax.inference.loading import load
from sedjax.inference.model import Model, Record
from sedjax.io.datasets import Backgrounds, Examples, PathLike
from sedjax.io.model_folder import fitted
from sedjax.io.recordings import Tables
from sedjax.scenes.sound_bank import DataSet
from sedjax.training.advice import warn_about
from sedjax.training.calibration import fit_thresholds
from sedjax.training.carrying import carried_over, carrying_on, warn_of_changes

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Setup:
    """A detector whose settings suit the sounds, and those sounds, read and split."""

    pipeline: Pipeline
    recipe: AnyRecipe
    pools: Pools
    held_out: HeldOut | None
    seed: int
    init: Model | None = None

    @cached_property
    def data_set(self) -> DataSet:
        """The whole of it, or the first pool of one that is streamed."""
        return self.pools.read(0).data

    @cached_property
    def phases(self) -> Sequence[Phase]:
        return self.recipe.phases(self.pipeline, self.data_set)

    def first_weights(self, key: jax.Array) -> Weights:
        """Untrained ones, or those that it carries on from."""
        fresh = jax.jit(self.pipeline.init)(key)
        if self.init is None:
            return fresh
        return carried_over(self.init, self.pipeline, self.pools.classes, fresh)

    def validate(self, weights: Weights) -> tuple[Model, dict[str, Any] | None]:
        """With thresholds chosen on the held-out sounds, if any, and its figures on them."""
        classes = tuple(self.pools.classes)
        thresholds = np.full(len(classes), self.pipeline.decoder.threshold or 0, np.float32)
        weights, thresholds = jax.device_put((weights, thresholds))
        model = Model(weights, thresholds, self.pipeline, classes)
        if self.held_out is None:
            return model, None
        return fit_thresholds(model, self.held_out, self.seed)

    def model(self, weights: Weights, history: Sequence[Mapping[str, Any]] = ()) -> Model:
        """The finished model, with its thresholds and its record."""
        model, figures = self.validate(weights)
        training: dict[str, Any] = {
            "seed": self.seed,
            "clips": self.pools.counts(),
            "versions": {package: version(package) for package in ("sedjax", "jax", "flax")},
        }
        if skipped := sum(row.get("skipped", 0) for row in history):
            training["skipped"] = skipped
            logger.warning("files that could not be read were skipped %d times", skipped)
        if figures is not None:
            warn_about(training.setdefault("validation", figures))
            history = [*history, {"phase": "validation", "f1": figures["f1"]}]
        training["fitted"] = fitted(trees.flatten(model.weights), model.thresholds)
        parts = {"recipe": type(self.recipe).__name__} | kinds_of(self.recipe, "recipe.")
        record = Record(training, history, settings_of(self.recipe), parts)
        return dataclasses.replace(model, record=record)

    def fingerprint(self) -> str:
        """The same for a run that would take the same steps."""
        clips, backgrounds, *segments, _ = self.data_set
        how = self.pipeline, kinds_of(self.recipe), settings_of(self.recipe), self.seed
        total = hashlib.sha256(ascii((how, self.pools.outline())).encode())
        recorded = [segment.audio for kind in segments for segment in kind]
        carried = trees.flatten(self.init.weights).values() if self.init else ()
        for arrays in (*clips.values(), backgrounds, recorded, carried):
            for array in arrays:
                total.update(array.tobytes())
        return total.hexdigest()


def prepare(
    data: Examples,
    *,
    detector: AnyDetector | None = None,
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
    preset: str = STANDARD,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
) -> Setup:
    """All that `train` does before its first step, for a loop of one's own."""
    tables = Tables(labels, label_column, ignore, weak, partial, spans)
    inputs = Inputs(data, tables, clips, unlabelled, backgrounds, validation)
    check_inputs(inputs, seed)
    detector, model = starting_from(init, detector)
    return set_up(
        changed(detector, [detector.preset(preset), settings or {}]), inputs, band, seed, model
    )


def check_inputs(inputs: Inputs, seed: int) -> None:
    check_range("seed", seed, 0, MAX_SEED, whole=True)
    inputs.check()


def starting_from(
    init: Model | PathLike | None, detector: AnyDetector | None
) -> tuple[Detector, Model | None]:
    """The detector to train, and any model to carry on from."""
    if init is None:
        return as_detector(DEFAULT if detector is None else detector), None
    model = init if isinstance(init, Model) else load(init, detector)
    return carrying_on(as_detector(model.detector if detector is None else detector), model), model


def changed(detector: Detector, layers: Sequence[Mapping[str, Any]]) -> Detector:
    """Of these sets of settings, later ones win. No preset is left to apply."""
    changes = {path: value for each in layers for path, value in by_path(detector, each).items()}
    return dataclasses.replace(with_settings(detector, changes), presets={})


def set_up(
    detector: Detector, inputs: Inputs, band: Band | None, seed: int, init: Model | None
) -> Setup:
    detector = changed(detector, [_hearing(detector, band)])
    if init and settings_of(init.detector.frontend) != settings_of(detector.pipeline.frontend):
        raise UsageError("a model that carries on keeps its band, rate and step; leave out --init")
    pool = detector.recipe.pool_samples if isinstance(detector.recipe, TakesAnyData) else None
    if not pool and (inputs.tables.weak is not None or inputs.unlabelled is not None):
        raise UsageError(
            f"{detector.pipeline.name} cannot learn from --weak or --unlabelled; causal can"
        )
    sounds = Sounds(inputs)
    detector = detector.configured(sounds.statistics)
    pipeline = detector.pipeline
    sounds.warn_if_crowded(pipeline.separation)
    if init is not None:
        warn_of_changes(init, sounds.classes, sounds.statistics(WHOLE_SPECTRUM))
    holds_out = pipeline.decoder.threshold is None
    pools, held_out = sounds.read(
        pipeline.sample_rate, pipeline.scale.second, holds_out, pool, seed
    )
    pipeline = pipeline.for_classes(len(sounds.classes))
    logger.info("%s: %s", pipeline.name, pipeline.summary)
    if pipeline.classes == 1 and pipeline.decoder.closed_set:
        logger.warning("with one class, any sound may be taken for it; add a class of other sounds")
    return Setup(pipeline, detector.recipe, pools, held_out, seed, init)


def _hearing(detector: Detector, band: Band | None) -> dict[str, float]:
    if band is None:
        return {}
    if not isinstance(detector.pipeline.frontend, MelSpectrogram):
        raise UsageError(f"{detector.pipeline.name} takes no band; only a MelSpectrogram does")
    if np.shape(band) != (2,):
        raise UsageError(f"a band is its lowest and its highest frequency in hertz, not {band}")
    return {"frontend.low_hz": band[0], "frontend.high_hz": band[1]}
