"""Scenes with known events: draw a recipe, then render it."""

from sedjax.scenes.augmentation import Augmentation, Mixup, SpecAugment
from sedjax.scenes.mixtures import Mixture, mix, synthesize
from sedjax.scenes.procedural import procedural_clips
from sedjax.scenes.recipes import SceneSettings

__all__ = [
    "Augmentation",
    "Mixture",
    "Mixup",
    "SceneSettings",
    "SpecAugment",
    "mix",
    "procedural_clips",
    "synthesize",
]
