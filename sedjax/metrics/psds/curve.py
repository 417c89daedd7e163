"""The settings of a PSDS, and its curve from each class's counts."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from sedjax.errors import UsageError
from sedjax.metrics.arrays import Floats


@dataclass(frozen=True)
class PsdsSettings:
    """The defaults are DCASE's scenario 1. A tolerance of 0 asks for any overlap at all."""

    detection_tolerance: float = 0.7
    """The share of a detection that must lie on its class's events, or it is a false positive."""
    ground_truth_tolerance: float = 0.7
    """The share of an event that such detections must cover for it to be found."""
    cross_trigger_tolerance: float = 0.3
    """The share of a false positive that must lie on another class to be a cross-trigger."""
    alpha_ct: float = 0.0
    """The cost of cross-triggers."""
    alpha_st: float = 1.0
    """The cost of differences between classes."""
    max_efpr: float = 100.0
    """Where the curve ends, in effective false positives an hour."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name.endswith("tolerance") and not 0 <= value <= 1:
                raise UsageError(f"the {name.replace('_', ' ')} must be from 0 to 1, not {value}")
            if not 0 <= value < math.inf:
                raise UsageError(f"{name} must be a number from 0 up, not {value}")
        if self.max_efpr == 0:
            raise UsageError("max_efpr must be above 0")

    def describe(self) -> str:
        """One line, in the abbreviations that papers use."""
        return (
            f"DTC {self.detection_tolerance:g}, GTC {self.ground_truth_tolerance:g}, "
            + (f"CTTC {self.cross_trigger_tolerance:g}, " if self.alpha_ct else "")
            + f"alpha_ct {self.alpha_ct:g}, alpha_st {self.alpha_st:g}, "
            + f"up to {self.max_efpr:g} false positives an hour"
        )


SCENARIO_1 = PsdsSettings()
"""DCASE's scenario that rewards exact timing."""

SCENARIO_2 = PsdsSettings(detection_tolerance=0.1, ground_truth_tolerance=0.1, alpha_ct=0.5)
"""DCASE's scenario that forgives timing and punishes confusing the classes."""


class Points(NamedTuple):
    """One class at each of its thresholds, in any order."""

    efpr: Floats
    tpr: Floats


@dataclass(frozen=True, eq=False)
class Psds:
    """A score and its curve, a staircase: each ratio holds from its rate up to the next one."""

    value: float
    classes: dict[str, float]
    """The area under each class's own curve."""
    settings: PsdsSettings = field(repr=False)
    efpr: Floats = field(repr=False)
    """Effective false positives an hour, rising from 0 to `settings.max_efpr`."""
    etpr: Floats = field(repr=False)
    """The mean of the classes' ratios less `alpha_st` standard deviations, and at least 0."""
    tpr: dict[str, Floats] = field(repr=False)
    """The best share of each class's events found within each rate."""


def psds_from_points(points: Mapping[str, Points], settings: PsdsSettings) -> Psds:
    stairs = [_staircase(of_class, settings.max_efpr) for of_class in points.values()]
    efpr = np.unique(np.concatenate([*(stair.efpr for stair in stairs), [settings.max_efpr]]))
    tpr = np.stack([stair.tpr[stair.efpr.searchsorted(efpr, "right") - 1] for stair in stairs])
    etpr = np.maximum(tpr.mean(axis=0) - settings.alpha_st * tpr.std(axis=0), 0)
    widths = np.diff(efpr, append=settings.max_efpr) / settings.max_efpr
    areas = dict(zip(points, (tpr @ widths).tolist(), strict=True))
    curves = dict(zip(points, tpr, strict=True))
    return Psds(float(etpr @ widths), areas, settings, efpr, etpr, curves)


def _staircase(points: Points, max_efpr: float) -> Points:
    """The points that beat all those with fewer false positives, after that of a silent system."""
    within = points.efpr <= max_efpr
    efpr, tpr = (np.append(0.0, values[within]) for values in points)
    order = efpr.argsort(kind="stable")
    best = np.maximum.accumulate(tpr[order])
    rises = np.diff(best, prepend=-1) > 0
    return Points(efpr[order][rises], best[rises])
