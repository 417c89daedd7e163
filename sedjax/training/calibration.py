"""Fit a model's thresholds to sounds that it was not trained on, and say how it does there."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from jaxtyping import Int

from sedjax.data.loading import HeldOut
from sedjax.errors import SedjaxError
from sedjax.events import Event, samples_to_seconds
from sedjax.inference.model import Model
from sedjax.io.audio import Source, open_audio
from sedjax.io.recordings import Labelled, onset_gaps
from sedjax.io.segments import cut
from sedjax.metrics import Metrics
from sedjax.scenes import SceneSettings, mix
from sedjax.scenes.bank import Clips, split_at_pauses
from sedjax.scenes.noises import coloured_noises, distractions
from sedjax.training.threshold_search import (
    GRID,
    LOG_ODDS,
    TIES,
    Detections,
    detect_at_every_threshold,
    for_best_f1,
    for_false_alarms,
    for_other_recordings,
)

# Seconds here are everyday ones; see `scenes.scale`.
COLLAR = 0.02, 0.2  # half the usual gap between onsets, within these limits
ROUGHLY = 3  # collars, within which a miss is one of timing
CONFUSIONS = 5
WIDEST_TIES = 0.05  # in F1; under that, a tie is what one held-out sound can change
# F0.5: new places raise more false alarms than a few backgrounds that resemble training's.
ELSEWHERE = 4
NOISE_SEEDS = 2, 3  # not those of training or of the scenes
NOISE_MARGIN = 0.5  # in log odds, as an hour of noise reaches higher than a few minutes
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
    classes, (clips, recordings, backgrounds, heard, tagged) = model.classes, validation
    model.in_class_order({label: [] for label in sorted(validation.labels)})  # refuses a new class
    real = detect_at_every_threshold(
        model, [*recordings, *(Labelled(source, []) for source in backgrounds)]
    )
    if tagged:
        real |= detect_at_every_threshold(model, tagged).by_recording()
    if false_alarms_per_hour is not None and not real.hours:
        raise SedjaxError("the backgrounds hold no audio to count false alarms in")
    search = real
    if any(clips.values()):
        search |= detect_at_every_threshold(model, validation_scenes(validation, model, seed))
    collar = _collar(model, recordings)
    tallies, false_alarms = search.tallies(classes, collar), real.false_alarms(classes)
    hits, references = tallies[0], tallies[2, 0]

    cost = ELSEWHERE if backgrounds and not (recordings or tagged or at_site) else 1
    ties = TIES if at_site else float(np.clip(1 / validation.sounds, TIES, WIDEST_TIES))
    best = for_best_f1(GRID, tallies, references.sum() / validation.sounds, cost, ties)
    if (recordings or tagged) and not at_site:
        marked = sum(bool(each.events) for each in (*recordings, *tagged))
        best = for_other_recordings(best, marked + sum(map(len, clips.values())))
    lowest = _above_noise(model)
    places = np.maximum(best, lowest)
    absent = at_site & (references == 0)
    own = np.asarray(model.thresholds)
    places = np.where(absent, np.abs(GRID[:, None] - own).argmin(axis=0), places)
    thresholds = np.where(absent, own, GRID[places])
    if false_alarms_per_hour is not None:
        places = _within_rate(places, hits, false_alarms, false_alarms_per_hour, real.hours)
        places = np.maximum(places, lowest)
        thresholds = GRID[places]

    figures = _figures(search, dict(zip(classes, places.tolist(), strict=True)), collar) | {
        "sounds": validation.sounds,
        "hours": real.hours,
        "false_alarms": int(false_alarms[places, np.arange(len(classes))].sum()),
        "heard": heard,
        "raised_for_noise": [classes[index] for index in np.flatnonzero((lowest > best) & ~absent)],
    }
    return model.with_thresholds(dict(zip(classes, thresholds.tolist(), strict=True))), figures


def _seconds(model: Model, everyday: float) -> float:
    return samples_to_seconds(everyday * model.detector.scale.second, model.sample_rate)


def _collar(model: Model, recordings: Sequence[Labelled]) -> float:
    least, most = (_seconds(model, limit) for limit in COLLAR)
    gaps = onset_gaps(recordings)
    return float(np.clip(np.median(gaps) / 2, least, most)) if len(gaps) else most


def _above_noise(model: Model) -> Int[np.ndarray, " classes"]:
    """Each class's lowest place in the grid that plain noise, from white to brown, stays under."""
    noises = (each for seed in NOISE_SEEDS for each in coloured_noises(model.detector.scale, seed))
    recordings = (Labelled(open_audio(noise, model.sample_rate), []) for noise in noises)
    fires = detect_at_every_threshold(model, recordings).false_alarms(model.classes) > 0
    highest = np.where(fires, LOG_ODDS[:, None], -np.inf).max(axis=0)
    return np.minimum(np.searchsorted(LOG_ODDS, highest + NOISE_MARGIN), len(GRID) - 1)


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
    confusions = search.confusions(places, collar)
    commonest = confusions.most_common(CONFUSIONS)
    roughly = search.counts(search.at(places), ROUGHLY * collar)
    return {
        **_measures(counts.micro, counts.total.references),
        "collar": collar,
        "classes": {label: measured.get(label) or _measures(NOTHING, 0) for label in places},
        "confusions": [[true, found, count] for (true, found), count in commonest],
        "confused": confusions.total(),
        "mistimed": roughly.total.hits - counts.total.hits,
    }


def _measures(metrics: Metrics, events: int) -> dict[str, Any]:
    """An undefined figure is 0, as JSON has no NaN."""
    f1, precision, recall, _ = (0.0 if math.isnan(value) else value for value in metrics)
    return {"f1": f1, "precision": precision, "recall": recall, "events": events}


def validation_scenes(held_out: HeldOut, model: Model, seed: int) -> Iterator[Labelled]:
    """The clips over the backgrounds, or over made-up ones if there are none."""
    rate, scale = model.sample_rate, model.detector.scale
    clips = {label: list(map(scale.in_band, own)) for label, own in held_out.clips.items()}
    noises = _to_mix(held_out.backgrounds, model) or _made_up(model, seed + 1)  # not training's
    settings, unit = _scenes_for(clips, scale.second, seed), scale.second / rate
    for mixture in mix(clips, list(map(scale.in_band, noises)), scale.second, settings, EBRS):
        events = [Event(unit * e.onset, unit * e.offset, e.label) for e in mixture.events]
        yield Labelled(open_audio(mixture.audio, rate), events)


def _to_mix(backgrounds: Sequence[Source], model: Model) -> list[np.ndarray]:
    span = [(0, _seconds(model, MIXED_SECONDS) / max(len(backgrounds), 1))]
    sounds = (cut(source, span, model.sample_rate)[0] for source in backgrounds)
    return [sound for sound in sounds if sound.any()]


def _made_up(model: Model, seed: int) -> list[np.ndarray]:
    noises = coloured_noises(model.detector.scale, seed)
    if model.detector.decoder.closed_set:  # it would name every voice in babble
        return noises
    _, babbles = distractions(model.detector.scale, seed)
    return noises + babbles[:2]


def _scenes_for(clips: Clips, second: int, seed: int) -> SceneSettings:
    lengths = [len(sound) for own in split_at_pauses(clips, second).values() for sound in own]
    mean, longest = (samples_to_seconds(of(lengths), second) for of in (np.mean, np.max))
    seconds = float(np.clip(2 * longest, *SCENE_SECONDS))
    events = int(np.clip(OCCUPIED * seconds / mean, *EVENTS))
    wanted = np.clip(USES * len(lengths) / events * seconds, *ALL_SCENES_SECONDS) / seconds
    return SceneSettings(max(round(wanted), 4), seconds, events, seed=seed)
