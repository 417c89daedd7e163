"""Carry on from a trained model, whose classes may differ from the new ones."""

import dataclasses
import logging
from collections.abc import Sequence

import jax
import numpy as np

from sedjax import config, trees
from sedjax.detectors import Detector, Pipeline, Weights, as_detector, automatic
from sedjax.detectors.configuration import STANDARD
from sedjax.errors import UsageError
from sedjax.events import DataStatistics
from sedjax.inference.model import Model

logger = logging.getLogger(__name__)

STEPS_SHARE = 1 / 6  # of a fresh model's
NAMED = 5


def carrying_on(detector: Detector, model: Model) -> Detector:
    """The model's pipeline with the detector's recipe, whose presets take fewer steps."""
    config.check_kinds(config.kinds_of(model.detector), config.kinds_of(detector.pipeline))
    usual = config.flattened(config.settings_of(as_detector(model.detector).recipe))
    automatically = automatic.ENSEMBLE if model.detector.members > 1 else automatic.SINGLE
    fewer = {
        f"recipe.{name}": int(np.ceil(STEPS_SHARE * (automatically[name] if n is None else n)))
        for name, n in config.flattened(config.settings_of(detector.recipe)).items()
        if name.endswith("steps") and name != "crop_steps" and n == usual.get(name, -1)
    }

    def preset(name: str) -> dict:
        own = {k: v for k, v in detector.preset(name).items() if k.startswith("recipe.")}
        return own | {path: min(n, own.get(path, n)) for path, n in fewer.items()}

    presets = {name: preset(name) for name in {*detector.presets, STANDARD}}
    return dataclasses.replace(detector, pipeline=model.detector, presets=presets)


def warn_of_changes(model: Model, classes: Sequence[str], sounds: DataStatistics | None) -> None:
    if dropped := [label for label in model.classes if label not in classes]:
        logger.warning(
            "the new model will lack %d of the classes, as the data has none of them: %s",
            *(len(dropped), ", ".join(dropped[:NAMED])),
        )
    low, high = model.detector.band or (0, model.sample_rate / 2)
    if sounds and not (low <= sounds.core[0] and sounds.core[1] <= high * automatic.HEADROOM):
        logger.warning(
            "the model hears %g to %g Hz, but the sounds lie from %.3g to %.3g Hz; "
            "train without --init to hear them all",
            *(low, high, *sounds.core),
        )


def carried_over(
    model: Model, pipeline: Pipeline, classes: Sequence[str], fresh: Weights
) -> Weights:
    """The model's weights, but `fresh` ones for the outputs of the new `classes`."""
    old, new = trees.flatten(model.weights), trees.flatten(fresh)
    # An axis runs over the outputs if it grows with them.
    wider = jax.eval_shape(pipeline.for_classes(len(classes) + 1).init, jax.random.key(0))
    wider = trees.by_name(wider)
    heads, known = len(pipeline.decoder.head_weights), {c: n for n, c in enumerate(model.classes)}
    shared = np.array([(n, known[c]) for n, c in enumerate(classes) if c in known], int).reshape(
        -1, 2
    )

    def outputs(size: int, count: int, chosen: np.ndarray) -> np.ndarray:
        """The places of these of `count` classes, on an axis that has a block for each head."""
        return (np.arange(size // count)[:, None] * count + chosen).ravel()

    for name, array in new.items():
        before = old.get(name, np.zeros(0))
        by_class = np.not_equal(array.shape, wider[name].shape)
        fits = before.ndim == array.ndim and np.equal(before.shape, array.shape)[~by_class].all()
        if not fits or old.keys() != new.keys():
            raise UsageError(f"these settings change the model's array {name}; leave out --init")
        if any(size != heads * len(classes) for size in np.compress(by_class, array.shape)):
            if list(classes) == list(model.classes):  # else nothing says which part is whose
                array[...] = before
            continue
        to, of = (
            [
                outputs(size, count, chosen) if is_by_class else np.arange(size)
                for size, is_by_class in zip(each.shape, by_class, strict=True)
            ]
            for each, count, chosen in zip(
                (array, before), (len(classes), len(known)), shared.T, strict=True
            )
        )
        array[np.ix_(*to)] = before[np.ix_(*of)]
    return trees.unflatten(new, fresh)
