"""From a model folder, of any format version, to a `Model`."""

from collections.abc import Collection, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import jax
import numpy as np

from sedjax import config, trees
from sedjax.detectors import AnyDetector, Detector, Pipeline, as_detector, built_in
from sedjax.errors import SedjaxError
from sedjax.inference.model import Model, Record
from sedjax.io.model_folder import StoredModel, read_model

FORMAT_1_NETWORKS = ("cnn", "crnn")
FORMAT_1_IMPLIED = {"clear_onset": 1.0}  # what its decoder did, without a setting


def load(path: str | PathLike[str], detector: AnyDetector | None = None) -> Model:
    """Read a model folder. Give a `detector` of your own again: no file causes an import."""
    stored = read_model(Path(path))
    given = None if detector is None else as_detector(detector)
    try:
        return _model(stored, (given or built_in(stored.detector)).pipeline)
    except SedjaxError as error:
        raise SedjaxError(f"{path}: cannot be loaded: {error}") from None


def _model(stored: StoredModel, pipeline: Pipeline) -> Model:
    recipe_parts = {path: kind for path, kind in stored.parts.items() if path.startswith("recipe")}
    config.check_kinds(stored.parts, config.kinds_of(pipeline, "pipeline.") | recipe_parts)
    settings, recipe = _settings(stored, pipeline)
    # A setting that is newer than the model has its default.
    pipeline = Detector(config.with_settings(pipeline, settings)).configured().pipeline
    pipeline = pipeline.for_classes(len(stored.classes))
    like = jax.eval_shape(pipeline.init, jax.ShapeDtypeStruct((2,), np.uint32))
    arrays = _renamed(stored.arrays, trees.by_name(like)) if stored.version == 1 else stored.arrays
    weights = trees.unflatten(arrays, like)
    weights, thresholds = jax.device_put((weights, np.array(stored.thresholds, np.float32)))
    record = Record(stored.training, stored.history, recipe, recipe_parts)
    return Model(weights, thresholds, pipeline, tuple(stored.classes), record)


def _settings(stored: StoredModel, pipeline: Pipeline) -> tuple[dict[str, Any], dict[str, Any]]:
    """The pipeline's and the recipe's."""
    settings = stored.current_settings
    if stored.version == 1:
        stated = FORMAT_1_IMPLIED | settings
        own = {name: value for name, value in stated.items() if config.paths_of(pipeline, name)}
        return own, {name: value for name, value in settings.items() if name not in own}
    if not all(isinstance(settings.get(name), dict) for name in ("pipeline", "recipe")):
        raise SedjaxError("its settings must hold a pipeline and a recipe")
    return settings["pipeline"], settings["recipe"]


def _renamed(arrays: Mapping[str, np.ndarray], wanted: Collection[str]) -> dict[str, np.ndarray]:
    """Format 1 did not say which part an array is of, so it goes to the one that has its name."""

    def renamed(name: str) -> str:
        kind, first, *rest = [*name.split("/"), ""]
        if first in FORMAT_1_NETWORKS:
            first = "network/batch_stats" if kind == "statistics" else "network"
        first = {"compression": "compressor"}.get(first, first)
        ending = "/".join([first, *rest]).removesuffix("/")
        parts = ("", "frontend/", "preprocessor/", "network/")
        return next((new for part in parts if (new := f"{kind}/{part}{ending}") in wanted), name)

    # A network of the user's own kept its number of classes as an array.
    return {renamed(name): each for name, each in arrays.items() if name != "statistics/classes"}
