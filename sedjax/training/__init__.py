"""From example sounds to a model: one loop for every detector."""

from sedjax.training.calibration import calibrate
from sedjax.training.pipeline import train

__all__ = ["calibrate", "train"]
