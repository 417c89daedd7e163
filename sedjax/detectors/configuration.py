"""A whole detector, and how the settings that it leaves at None are chosen from the data."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from sedjax import config
from sedjax.detectors.phases import AnyRecipe
from sedjax.detectors.pipeline import Pipeline
from sedjax.detectors.recipe import Recipe
from sedjax.errors import UsageError
from sedjax.events import DataStatistics, samples_to_seconds
from sedjax.features.frontends import RATES
from sedjax.networks.stream_net import MOST_LAYERS

STANDARD = "standard"  # the default preset, which every detector has
USUAL_RATE = 16_000
USUAL_SOUNDS = DataStatistics(USUAL_RATE, 0.0, [0.3], None)
SPREAD_DB = 2.0, 3.1  # of classes whose sounds are much alike, and of varied ones
# Among sounds that are much alike, small differences may be all that tells classes apart.
ALIKE_AND_VARIED = {
    "speed": (1.06, 1.4),
    "equaliser_db": (2.0, 7.0),
    "dropout": (0.03, 0.15),
    "weight_decay": (0.1, 0.3),
    "cut_chance": (0.33, 0.1),
    "event_chance": (0.7, 0.6),
    "quiet_chance": (0.45, 0.25),
    "lowest_ebr": (-9.0, -6.0),  # or anything faint in a background may pass for a varied sound
    "support": (0.0, 0.6),
}
SINGLE = {"members": 1, "channels": 128, "stem_channels": 32, "steps": 5000}
# Varied sounds are limited by their examples, not by the network: the same time trains three.
ENSEMBLE = {"members": 3, "channels": 96, "stem_channels": 24, "steps": 3300}
NEED_NO_STATISTICS = ("threshold", "context")

Settings = Mapping[str, Any]


@dataclass(frozen=True)
class Detector:
    """A pipeline, the recipe that trains it, and named sets of changes to their settings."""

    pipeline: Pipeline
    recipe: AnyRecipe = field(default_factory=Recipe)
    presets: Mapping[str, Settings] = field(
        default_factory=lambda: {"quick": {"recipe.steps": 800}}, hash=False
    )

    def with_parts(self, **parts: Any) -> Self:
        """A copy with this `frontend`, `network`, `loss` or the like, which presets leave alone.

        A function for `augmentation` is added to the recipe's own, as its `transform`.
        """
        replaced = set(parts)
        if callable(parts.get("augmentation")) and (own := vars(self.recipe).get("augmentation")):
            parts["augmentation"] = dataclasses.replace(own, transform=parts["augmentation"])
            replaced.remove("augmentation")
        changed: dict[str, Any] = {"pipeline": self.pipeline, "recipe": self.recipe}
        for whole, value in changed.items():
            names = [each.name for each in dataclasses.fields(value) if each.name in parts]
            changed[whole] = dataclasses.replace(value, **{name: parts.pop(name) for name in names})
        if parts:
            raise UsageError(f"{self.pipeline.name} has no part {next(iter(parts))!r}")
        presets = self._presets_but(lambda path: path.split(".")[1] in replaced)
        return dataclasses.replace(self, **changed, presets=presets)

    def with_settings(self, settings: Settings) -> Self:
        """A copy with these settings, which its presets then leave alone."""
        changes = config.by_path(self, settings)
        presets = self._presets_but(changes.__contains__)
        return dataclasses.replace(config.with_settings(self, changes), presets=presets)

    def _presets_but(self, is_given: Callable[[str], bool]) -> dict[str, Settings]:
        return {
            name: {path: value for path, value in self.preset(name).items() if not is_given(path)}
            for name in self.presets
        }

    def preset(self, name: str) -> dict[str, Any]:
        """Its changes by their paths, but for those that no part has a setting for."""
        if name not in (*self.presets, STANDARD):
            known = ", ".join(sorted({*self.presets, STANDARD}))
            raise UsageError(f"{self.pipeline.name} has no preset {name!r}, only {known}")
        changes = config.flattened(self.presets.get(name, {}))
        return config.by_path(self, {k: v for k, v in changes.items() if config.paths_of(self, k)})

    def configured(self, measure: Callable[[], DataStatistics | None] = lambda: None) -> Self:
        """With a value for each setting that is None: one that suits the sounds and the others."""
        detector = self
        if _ranged(self, given=False).keys() - NEED_NO_STATISTICS:
            sounds = measure() or USUAL_SOUNDS
            for choose in (_by_spread, _framing, _timing):
                chosen, unset = choose(sounds, detector), _ranged(detector, given=False)
                changes = {unset[name]: chosen[name] for name in unset.keys() & chosen.keys()}
                detector = config.with_settings(detector, changes)
        _ = detector.pipeline.margins  # parts that do not fit each other are refused now
        return detector


def _ranged(detector: Detector, given: bool) -> dict[str, Any]:
    """By name: the values of the settings that are `given`, or else the paths of the others."""
    return {
        each.name: value if given else path
        for path, each, value in config.walk(detector)
        if "range" in each.metadata and (value is not None) == given
    }


def _by_spread(sounds: DataStatistics, detector: Detector) -> dict[str, Any]:
    spread = np.mean(SPREAD_DB) if sounds.spread is None else sounds.spread
    return {
        name: round(float(np.interp(spread, SPREAD_DB, ends)), 2)
        for name, ends in ALIKE_AND_VARIED.items()
    } | (ENSEMBLE if spread > np.mean(SPREAD_DB) else SINGLE)


def _step_and_delay(sounds: DataStatistics) -> tuple[float, float]:
    typical = float(np.median(sounds.seconds))
    if typical < 0.12:
        return 0.008, 0.12
    if typical < 0.5:
        return 0.016, 0.185
    return 0.016 if min(sounds.seconds) < 0.1 else 0.032, min(0.8 * typical, 1.0)


def _framing(sounds: DataStatistics, detector: Detector) -> dict[str, Any]:
    given = _ranged(detector, given=True)
    needed = min(max(sounds.hertz / 0.45, USUAL_RATE), sounds.sample_rate)
    rate = given.get("sample_rate", next((rate for rate in RATES if rate >= needed), RATES[-1]))
    step = max(min(_step_and_delay(sounds)[0], given.get("delay", math.inf) / 2), 0.002)
    step = given.get("resolution", step)
    window = max(min(2 * step, 0.032), step / 2, 2 * given.get("bands", 0) / rate)
    return {"sample_rate": rate, "resolution": step, "window": window}


def _timing(sounds: DataStatistics, detector: Detector) -> dict[str, Any]:
    given, pipeline = _ranged(detector, given=True), detector.pipeline
    step, window = (
        samples_to_seconds(samples, pipeline.sample_rate)
        for samples in (pipeline.step_samples, pipeline.framing.window)
    )
    delay = min(_step_and_delay(sounds)[1], step * 2 ** given.get("layers", 6))
    delay = given.get("delay", max(delay, step + window))
    layers = 6 if max(sounds.seconds) < 256 * step else 7
    return {
        "delay": round(delay, 3),
        "layers": min(max(layers, math.ceil(math.log2(delay / step))), MOST_LAYERS),
        "gap_steps": max(4, round(min(float(np.median(sounds.seconds)) / 4, 1) / step)),
        # It removes runs and gaps of under a quarter of the shortest class's usual length.
        "median_steps": min(2 * int(min(sounds.seconds) / 4 / step) + 1, 51),
    }
