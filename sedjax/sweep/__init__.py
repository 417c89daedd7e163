"""Score a model over scenes, for every earliness, noise level and threshold in one run."""

from sedjax.sweep.results import Cell, SweepResult
from sedjax.sweep.run import Conditions, run_sweep

__all__ = ["Cell", "Conditions", "SweepResult", "run_sweep"]
