"""The settings of `causal` that follow from the sounds."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from sedjax.events import DataStatistics

RATES = (4000, 8000, 16_000, 32_000, 48_000, 96_000, 192_000, 384_000)
USUAL_RATE = 16_000
MOST_LAYERS = 10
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
# Varied sounds are limited by their examples, not by the network: the same time trains three.
COMMITTEE = {"members": 3, "channels": 96, "stem_channels": 24, "steps": 3300}


def variety_for(survey: DataStatistics) -> dict[str, Any]:
    spread = np.mean(SPREAD_DB) if survey.spread is None else survey.spread
    return {
        name: round(float(np.interp(spread, SPREAD_DB, ends)), 2)
        for name, ends in ALIKE_AND_VARIED.items()
    } | (COMMITTEE if spread > np.mean(SPREAD_DB) else {})


def framing_for(survey: DataStatistics, given: Mapping[str, Any], bands: int) -> dict[str, Any]:
    """The rate and the times, which must fit any of them that are `given`."""
    needed = min(max(survey.hertz / 0.45, USUAL_RATE), survey.sample_rate)
    rate = given.get("sample_rate", next((rate for rate in RATES if rate >= needed), RATES[-1]))
    typical = float(np.median(survey.seconds))
    if typical < 0.12:
        step, delay = 0.008, 0.12
    elif typical < 0.5:
        step, delay = 0.016, 0.185
    else:
        step, delay = 0.016 if min(survey.seconds) < 0.1 else 0.032, min(0.8 * typical, 1.0)
    step = given.get("resolution", max(min(step, given.get("delay", math.inf) / 2), 0.002))
    window = max(min(2 * step, 0.032), step / 2, 2 * given.get("bands", bands) / rate)
    delay = given.get("delay", max(min(delay, step * 2 ** given.get("layers", 6)), step + window))
    layers = 6 if max(survey.seconds) < 256 * step else 7
    return {
        "sample_rate": rate,
        "resolution": step,
        "window": window,
        "delay": round(delay, 3),
        "layers": min(max(layers, math.ceil(math.log2(delay / step))), MOST_LAYERS),
        "gap_steps": max(4, round(min(typical / 4, 1) / step)),
    }
