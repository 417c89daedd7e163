"""Detectors: the built-in ones by name, and a user's by the function that makes it."""

import dataclasses
import inspect
import pkgutil
import re
import sys
from collections.abc import Callable
from pathlib import Path

from sedjax.detectors.causal import Causal
from sedjax.detectors.configuration import Detector
from sedjax.detectors.phases import Optimiser, Phase
from sedjax.detectors.pipeline import Pipeline
from sedjax.detectors.protocol import Weights
from sedjax.detectors.recipe import MeanTeacher, Recipe
from sedjax.detectors.seed_cnn import LearnedSeedCnn, SeedCnn
from sedjax.detectors.two_stage import TwoStage
from sedjax.errors import UsageError

__all__ = [
    "AnyDetector",
    "Causal",
    "Detector",
    "LearnedSeedCnn",
    "MeanTeacher",
    "Optimiser",
    "Phase",
    "Pipeline",
    "Recipe",
    "SeedCnn",
    "TwoStage",
    "Weights",
    "as_detector",
    "built_in",
]

DETECTORS: dict[str, Callable[[], Detector]] = {
    "causal": Causal,
    "seed-cnn": SeedCnn,
    "learned-seed-cnn": LearnedSeedCnn,
    "two-stage": TwoStage,
}
DEFAULT = "causal"

AnyDetector = str | Pipeline | Detector
"""A built-in's name or `MODULE:FUNCTION`; a pipeline, with its usual recipe; or both parts."""


def built_in(name: str) -> Detector:
    """The detector that a file names. It may come from anyone, so nothing is imported for it."""
    if name not in DETECTORS:
        raise UsageError(
            f"its detector {name!r} is none of {', '.join(DETECTORS)}; give one of your own with "
            "--detector MODULE:FUNCTION, or as detector= in Python"
        )
    return DETECTORS[name]()


def as_detector(given: AnyDetector) -> Detector:
    if isinstance(given, str):
        return DETECTORS[given]() if given in DETECTORS else _imported(given)
    if not isinstance(given, Pipeline | Detector):
        raise UsageError(f"a detector must be a Pipeline, a Detector or a name, not {given!r}")
    if isinstance(given, Detector):
        return given
    # A built-in one's pipeline, such as a trained model's, learns by that one's recipe.
    usual = DETECTORS[given.name]() if given.name in DETECTORS else Detector(given)
    return dataclasses.replace(usual, pipeline=given)


def _imported(name: str) -> Detector:
    module, _, function = name.partition(":")
    if not re.fullmatch(r"\w+(\.\w+)*:\w+", name) or module.endswith(".py"):
        raise UsageError(
            f"there is no detector {name!r}; there are {', '.join(DETECTORS)}, "
            "or give MODULE:FUNCTION, such as mine:detector for a function in mine.py"
        )
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # last, so that no file here hides a library
    try:
        make = vars(pkgutil.resolve_name(f"{module}:")).get(function)
    except ModuleNotFoundError as error:
        raise UsageError(f"{name}: {error}, on Python's path or in the working folder") from None
    if not callable(make):
        raise UsageError(f"{name}: {sys.modules[module]} has no function {function!r}")
    try:
        inspect.signature(make).bind()
    except TypeError as error:
        raise UsageError(f"{name}: must take no arguments, but is {error}") from None
    if not isinstance(made := make(), Pipeline | Detector):
        raise UsageError(f"{name}: must return a Pipeline or a Detector, not {made!r}")
    return as_detector(made).with_parts(name=name)
