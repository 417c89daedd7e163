"""The built-in detectors, by name."""

from sedjax.detection.counting import Marks
from sedjax.detectors.causal import Causal
from sedjax.detectors.protocol import Context, Detector, Phase, Weights
from sedjax.detectors.seed_cnn import SeedCnn
from sedjax.detectors.seed_learned import LearnedSeedCnn
from sedjax.detectors.two_stage import TwoStage
from sedjax.errors import UsageError
from sedjax.scenes.sound_bank import DataSet

__all__ = [
    "DEFAULT",
    "Causal",
    "Context",
    "DataSet",
    "Detector",
    "LearnedSeedCnn",
    "Marks",
    "Phase",
    "SeedCnn",
    "TwoStage",
    "Weights",
    "built_in",
]

DETECTORS: dict[str, type[Detector]] = {
    kind.name: kind for kind in (Causal, SeedCnn, LearnedSeedCnn, TwoStage)
}
DEFAULT = Causal.name


def built_in(name: str) -> Detector:
    """The detector of this name, with its default settings."""
    if name not in DETECTORS:
        raise UsageError(f"there is no detector {name!r}; there are {', '.join(DETECTORS)}")
    return DETECTORS[name]()
