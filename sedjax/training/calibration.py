"""Fit a model's thresholds to sounds that it was not trained on, and say how it does there."""

import math
from typing import Any

import numpy as np

from sedjax.errors import SedjaxError
from sedjax.inference.model import Model
from sedjax.io.recordings import Labelled, onset_gaps
from sedjax.metrics import Metrics
from sedjax.training.threshold_search import (
    GRID,
    Detections,
    detect_at_every_threshold,
    for_best_f1,
    for_false_alarms,
)
from sedjax.training.validation import Validation

COLLAR = 0.02, 0.2  # seconds: half the usual gap between onsets, within these limits
CONFUSIONS = 5
# F0.5: new places raise more false alarms than a few backgrounds that resemble training's.
ELSEWHERE = 4
NOTHING = Metrics(0.0, 0.0, 0.0, 0.0)


def fit_thresholds(
    model: Model,
    validation: Validation,
    seed: int,
    false_alarms_per_hour: float | None = None,
    at_site: bool = False,
) -> tuple[Model, dict[str, Any]]:
    """`at_site`, a class that the sounds lack keeps its threshold, but for a rate."""
    classes, (_, recordings, backgrounds) = model.classes, validation
    model.in_class_order({label: [] for label in sorted(validation.labels)})  # refuses a new class
    real = detect_at_every_threshold(
        model, [*recordings, *(Labelled(source, []) for source in backgrounds)]
    )
    if false_alarms_per_hour is not None and not real.hours:
        raise SedjaxError("the backgrounds hold no audio to count false alarms in")
    search = real
    if not recordings:
        search |= detect_at_every_threshold(model, validation.scenes(model, seed))
    gaps = onset_gaps(recordings)
    collar = float(np.clip(np.median(gaps) / 2, *COLLAR)) if len(gaps) else COLLAR[1]
    tallies, false_alarms = search.tallies(classes, collar), real.false_alarms(classes)
    hits, references = tallies[0], tallies[2, 0]

    cost = ELSEWHERE if backgrounds and not recordings and not at_site else 1
    places = for_best_f1(GRID, tallies, references.sum() / validation.sounds, cost)
    absent = at_site & (references == 0)
    own = np.asarray(model.thresholds)
    places = np.where(absent, np.abs(GRID[:, None] - own).argmin(axis=0), places)
    thresholds = np.where(absent, own, GRID[places])
    if false_alarms_per_hour is not None:
        places = _within_rate(places, hits, false_alarms, false_alarms_per_hour, real.hours)
        thresholds = GRID[places]

    figures = _figures(search, dict(zip(classes, places.tolist(), strict=True)), collar) | {
        "sounds": validation.sounds,
        "hours": real.hours,
        "false_alarms": int(false_alarms[places, np.arange(len(classes))].sum()),
    }
    return model.with_thresholds(dict(zip(classes, thresholds.tolist(), strict=True))), figures


def _within_rate(
    places: np.ndarray, hits: np.ndarray, false_alarms: np.ndarray, per_hour: float, hours: float
) -> np.ndarray:
    moved = for_false_alarms(places, hits, false_alarms, per_hour * hours)
    if moved is None:
        least = false_alarms[-1].sum() / hours
        raise SedjaxError(
            f"even at the threshold {GRID[-1]} there are {least:.3g} false alarms an hour; "
            "train again with these recordings among the backgrounds"
        )
    return moved


def _figures(search: Detections, places: dict[str, int], collar: float) -> dict[str, Any]:
    counts = search.counts(search.at(places), collar)
    measured = {
        label: _measures(counts.classes[label], tally.references)
        for label, tally in counts.tallies.items()
    }
    commonest = search.confusions(places, collar).most_common(CONFUSIONS)
    return {
        **_measures(counts.micro, counts.total.references),
        "collar": collar,
        "classes": {label: measured.get(label) or _measures(NOTHING, 0) for label in places},
        "confusions": [[true, found, count] for (true, found), count in commonest],
    }


def _measures(metrics: Metrics, events: int) -> dict[str, Any]:
    """An undefined figure is 0, as JSON has no NaN."""
    f1, precision, recall, _ = (0.0 if math.isnan(value) else value for value in metrics)
    return {"f1": f1, "precision": precision, "recall": recall, "events": events}
