"""Fit a model's thresholds to sounds that it was not trained on, and say how it does there."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sedjax.errors import SedjaxError, UsageError
from sedjax.io.audio import Source
from sedjax.io.datasets import Backgrounds, Examples, PathLike, open_backgrounds, read_clips
from sedjax.io.recordings import Labelled, cut, onset_gaps, open_labelled
from sedjax.model import Model, Record
from sedjax.scenes.bank import Clips
from sedjax.settings import MAX_SEED, check_range
from sedjax.training.thresholds import for_best_f1, for_false_alarms
from sedjax.training.trials import GRID, Trials, run_trials, scenes_of

COLLAR = 0.02, 0.2  # seconds: half the usual gap between onsets, within these limits
CONFUSIONS = 5
MIXED_SECONDS = 3600  # of the backgrounds are held in memory, to mix scenes from


class Validation(NamedTuple):
    """Clips to mix over the backgrounds, or else labelled recordings."""

    clips: Clips
    recordings: Sequence[Labelled]
    backgrounds: Sequence[Source]


def calibrate(
    model: Model,
    data: Examples,
    *,
    labels: PathLike | None = None,
    backgrounds: Backgrounds | None = None,
    false_alarms_per_hour: float | None = None,
    seed: int = 0,
) -> Model:
    """A copy with thresholds for the best F1 on these sounds, or for a rate of false alarms."""
    check_range("seed", seed, 0, MAX_SEED, whole=True)
    if false_alarms_per_hour is not None:
        check_range("the false alarms an hour", false_alarms_per_hour, 0, 10**6)
        if labels is None and backgrounds is None:
            raise UsageError("a rate of false alarms needs backgrounds or labelled recordings")
    noise = [] if backgrounds is None else open_backgrounds(backgrounds)
    if labels is None:
        validation = Validation(read_clips(data, model.sample_rate), [], noise)
    else:
        validation = Validation({}, open_labelled([data], labels)[0], noise)
    model, figures = fit_thresholds(
        model, validation, seed, false_alarms_per_hour, keep_unheard=True
    )
    history = [*model.record.history, {"phase": "calibration", "f1": figures["f1"]}]
    record = Record({**model.record.training, "validation": figures}, history)
    return dataclasses.replace(model, record=record)


def fit_thresholds(
    model: Model,
    validation: Validation,
    seed: int,
    false_alarms_per_hour: float | None = None,
    keep_unheard: bool = False,
) -> tuple[Model, dict[str, Any]]:
    """With `keep_unheard`, a class that the sounds lack keeps its threshold, but for a rate."""
    clips, recordings, backgrounds = validation
    classes = model.classes
    named: Clips = {event.label: [] for recording in recordings for event in recording.events}
    model.in_class_order({**clips, **named})  # refuses a class that the model lacks
    real = run_trials(model, [*recordings, *(Labelled(source, []) for source in backgrounds)])
    if false_alarms_per_hour is not None and not real.hours:
        raise SedjaxError("the backgrounds hold no audio to count false alarms in")
    trials, sounds = real, sum(len(recording.events) for recording in recordings)
    if not recordings:
        scenes = scenes_of(model, clips, _to_mix(backgrounds, model.sample_rate), seed)
        trials, sounds = real | run_trials(model, scenes), sum(map(len, clips.values()))
    gaps = onset_gaps(recordings)
    collar = float(np.clip(np.median(gaps) / 2, *COLLAR)) if len(gaps) else COLLAR[1]
    tallies, false_alarms = trials.tallies(classes, collar), real.false_alarms(classes)

    places = for_best_f1(GRID, tallies, uses=tallies[2, 0].sum() / sounds)
    unheard = keep_unheard & (tallies[2, 0] == 0)
    own = np.asarray(model.thresholds)
    places = np.where(unheard, np.abs(GRID[:, None] - own).argmin(axis=0), places)
    thresholds = np.where(unheard, own, GRID[places])
    if false_alarms_per_hour is not None:
        moved = for_false_alarms(
            places, tallies[0], false_alarms, false_alarms_per_hour * real.hours
        )
        if moved is None:
            least = false_alarms[-1].sum() / real.hours
            raise SedjaxError(
                f"even at the threshold {GRID[-1]} there are {least:.3g} false alarms an hour; "
                "train again with these recordings among the backgrounds"
            )
        places, thresholds = moved, GRID[moved]

    chosen = places, np.arange(len(classes))
    figures = _figures(
        trials, dict(zip(classes, places.tolist(), strict=True)), tallies[:, *chosen], collar
    )
    figures |= {
        "sounds": sounds,
        "hours": real.hours,
        "false_alarms": int(false_alarms[chosen].sum()),
    }
    return model.with_thresholds(dict(zip(classes, thresholds.tolist(), strict=True))), figures


def _to_mix(backgrounds: Sequence[Source], sample_rate: int) -> list[np.ndarray]:
    span = [(0, MIXED_SECONDS / max(len(backgrounds), 1))]
    sounds = (cut(source, span, sample_rate)[0] for source in backgrounds)
    return [sound for sound in sounds if sound.any()]


def _figures(
    trials: Trials, places: dict[str, int], tallies: np.ndarray, collar: float
) -> dict[str, Any]:
    def measures(hits: int, detections: int, references: int) -> dict[str, Any]:
        return {
            "f1": 2 * hits / max(detections + references, 1),
            "precision": hits / max(detections, 1),
            "recall": hits / max(references, 1),
            "events": references,
        }

    commonest = trials.confusions(places, collar).most_common(CONFUSIONS)
    return {
        **measures(*tallies.sum(axis=1).tolist()),
        "collar": collar,
        "classes": {
            label: measures(*row) for label, row in zip(places, tallies.T.tolist(), strict=True)
        },
        "confusions": [[true, found, count] for (true, found), count in commonest],
    }
