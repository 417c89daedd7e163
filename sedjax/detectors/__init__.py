"""The built-in detectors, by name."""

from sedjax.detectors.protocol import Context, Detector, Phase, Weights
from sedjax.detectors.seed_cnn import SeedCnn
from sedjax.errors import UsageError

__all__ = ["DEFAULT", "Context", "Detector", "Phase", "SeedCnn", "Weights", "built_in"]

DETECTORS = {SeedCnn.name: SeedCnn}
DEFAULT = SeedCnn.name


def built_in(name: str) -> Detector:
    """The detector of this name, with its default settings."""
    if name not in DETECTORS:
        raise UsageError(f"there is no detector {name!r}; there is {', '.join(DETECTORS)}")
    return DETECTORS[name]()
