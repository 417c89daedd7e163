"""The built-in detectors, by name."""

from sedjax.detectors.protocol import Context, Detector, Phase, Weights
from sedjax.detectors.seed_cnn import SeedCnn
from sedjax.detectors.two_stage import TwoStage
from sedjax.errors import UsageError

__all__ = ["DEFAULT", "Context", "Detector", "Phase", "SeedCnn", "TwoStage", "Weights", "built_in"]

DETECTORS: dict[str, type[Detector]] = {SeedCnn.name: SeedCnn, TwoStage.name: TwoStage}
DEFAULT = SeedCnn.name


def built_in(name: str) -> Detector:
    """The detector of this name, with its default settings."""
    if name not in DETECTORS:
        raise UsageError(f"there is no detector {name!r}; there are {', '.join(DETECTORS)}")
    return DETECTORS[name]()
