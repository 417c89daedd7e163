"""A whole detector: its parts, its presets, and the settings that it leaves to the data."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from sedjax import config
from sedjax.detectors import automatic
from sedjax.detectors.phases import AnyRecipe
from sedjax.detectors.pipeline import Pipeline
from sedjax.detectors.recipe import Recipe
from sedjax.errors import UsageError
from sedjax.events import Band, DataStatistics

STANDARD = "standard"  # the default preset, which every detector has
NEED_NO_STATISTICS = ("threshold", "context", "teacher_ramp", "teacher_floor")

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

    def configured(self, measure: Callable[[Band], DataStatistics | None] = lambda _: None) -> Self:
        """With a value for each setting that is None: one that suits the sounds and the others.

        `measure` gives the statistics of what lies within a band.
        """
        detector = self
        if _ranged(self, given=False).keys() - NEED_NO_STATISTICS:
            sounds = measure(automatic.allowed_band(_ranged(self, given=True)))
            for choose in automatic.RULES:
                given, unset = _ranged(detector, given=True), _ranged(detector, given=False)
                chosen = choose(sounds or automatic.USUAL_SOUNDS, given, detector.pipeline)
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
