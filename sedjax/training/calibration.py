"""Fit a model's thresholds to sounds that it was not trained on, and say how it does there."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from sedjax.data.loading import HeldOut
from sedjax.errors import SedjaxError
from sedjax.events import samples_to_seconds
from sedjax.inference.model import Model
from sedjax.io.audio import Source, open_audio
from sedjax.io.recordings import Labelled, cut, onset_gaps
from sedjax.metrics import Metrics
from sedjax.scenes import SceneSettings, mix
from sedjax.scenes.bank import Clips, split_at_pauses
from sedjax.scenes.noises import coloured_noises, distractions
from sedjax.training.threshold_search import (
    GRID,
    Detections,
    detect_at_every_threshold,
    for_best_f1,
    for_false_alarms,
)

COLLAR = 0.02, 0.2  # seconds: half the usual gap between onsets, within these limits
CONFUSIONS = 5
# F0.5: new places raise more false alarms than a few backgrounds that resemble training's.
ELSEWHERE = 4
NOTHING = Metrics(0.0, 0.0, 0.0, 0.0)

# Of the scenes that held-out clips are mixed into.
EBRS = (-6.0, 0.0, 6.0, 12.0, 30.0)
USES = 16  # of each validation clip, within the limits below
ALL_SCENES_SECONDS = 180, 2400
SCENE_SECONDS = 30, 600
EVENTS = 1, 6
OCCUPIED = 0.15  # of a scene
MIXED_SECONDS = 3600  # of the backgrounds are held in memory, to mix scenes from


def fit_thresholds(
    model: Model,
    validation: HeldOut,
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
        search |= detect_at_every_threshold(model, validation_scenes(validation, model, seed))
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


def validation_scenes(held_out: HeldOut, model: Model, seed: int) -> Iterator[Labelled]:
    """The clips over the backgrounds, or over made-up ones if there are none."""
    rate, clips = model.sample_rate, held_out.clips
    noises = _to_mix(held_out.backgrounds, rate) or _made_up(model, seed + 1)  # not training's
    for mixture in mix(clips, noises, rate, _scenes_for(clips, rate, seed), EBRS):
        yield Labelled(open_audio(mixture.audio, rate), mixture.events)


def _to_mix(backgrounds: Sequence[Source], rate: int) -> list[np.ndarray]:
    span = [(0, MIXED_SECONDS / max(len(backgrounds), 1))]
    sounds = (cut(source, span, rate)[0] for source in backgrounds)
    return [sound for sound in sounds if sound.any()]


def _made_up(model: Model, seed: int) -> list[np.ndarray]:
    noises = coloured_noises(model.sample_rate, seed)
    if model.detector.decoder.closed_set:  # it would name every voice in babble
        return noises
    _, babbles = distractions(model.sample_rate, seed)
    return noises + babbles[:2]


def _scenes_for(clips: Clips, rate: int, seed: int) -> SceneSettings:
    lengths = [len(sound) for sounds in split_at_pauses(clips, rate).values() for sound in sounds]
    mean, longest = (samples_to_seconds(of(lengths), rate) for of in (np.mean, np.max))
    seconds = float(np.clip(2 * longest, *SCENE_SECONDS))
    events = int(np.clip(OCCUPIED * seconds / mean, *EVENTS))
    wanted = np.clip(USES * len(lengths) / events * seconds, *ALL_SCENES_SECONDS) / seconds
    return SceneSettings(max(round(wanted), 4), seconds, events, seed=seed)
