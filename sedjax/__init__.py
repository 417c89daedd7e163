"""Sound event detection in JAX and Flax. JAX is imported when something first needs it."""

import importlib
from typing import TYPE_CHECKING, Any

from sedjax.errors import SedjaxError
from sedjax.events import Event

if TYPE_CHECKING:
    from sedjax.detectors import Detector, Pipeline, Recipe
    from sedjax.inference.loading import load
    from sedjax.inference.model import Model
    from sedjax.inference.streams import Listener
    from sedjax.io.audio import open_audio
    from sedjax.io.datasets import read_clips
    from sedjax.training import calibrate, train

__all__ = [
    "Detector",
    "Event",
    "Listener",
    "Model",
    "Pipeline",
    "Recipe",
    "SedjaxError",
    "calibrate",
    "load",
    "open_audio",
    "read_clips",
    "train",
]

_HOMES = {
    "Detector": "detectors",
    "Pipeline": "detectors",
    "Recipe": "detectors",
    "Model": "inference.model",
    "Listener": "inference.streams",
    "calibrate": "training",
    "load": "inference.loading",
    "open_audio": "io.audio",
    "read_clips": "io.datasets",
    "train": "training",
}
_PACKAGES = ("detection", "detectors", "features", "metrics", "scenes", "sweep", "training")


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"sedjax.{_HOMES[name]}"), name)
    if name in _PACKAGES:
        return importlib.import_module(f"sedjax.{name}")
    raise AttributeError(f"module 'sedjax' has no attribute {name!r}")
