"""Auto-configuration: settings from the sounds, by rules that hold no seconds and no hertz.

The same files at twice the speed get the same settings, counted in samples.
"""

import math
import statistics
from collections.abc import Mapping
from typing import Any

import numpy as np

from sedjax.detectors.pipeline import Pipeline
from sedjax.events import Band, DataStatistics, samples_to_seconds
from sedjax.features.frontends import RATES, SHORTEST_HOP, SHORTEST_WINDOW
from sedjax.networks.stream_net import MOST_LAYERS
from sedjax.scenes.scale import EVERYDAY_RATE

Settings = Mapping[str, Any]  # by name

USUAL_SOUNDS = DataStatistics(EVERYDAY_RATE, None, (1000, 4000), [0.2], math.inf, None)

HEADROOM, FOOTROOM = 1.2, 2.0  # factors on the band in which the sampled sounds stand out
STEPS_IN_EVENT, MOST_STEPS_IN_EVENT, STEPS_IN_GAP = 12, 24, 4
STEP_SAMPLES = 64, 512  # fewer are mixed coarsely, and more slow training down
WINDOW_CYCLES = 4
DELAY_STEPS = 12, 32
BEGINNING_STEPS = 2, 4
MOST_PATIENCE = 64  # steps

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
SINGLE = {"members": 1, "channels": 128, "stem_channels": 24, "steps": 4500}
# Varied sounds are limited by their examples, not by the network: the same time trains three.
ENSEMBLE = {"members": 3, "channels": 96, "stem_channels": 16, "steps": 2300}


def allowed_band(given: Settings) -> Band:
    return given.get("low_hz", 0.0), given.get("high_hz", given.get("sample_rate", math.inf) / 2)


def _typical(sounds: DataStatistics) -> float:
    return statistics.median_low(sounds.seconds)


def _octave(value: float, rounding: Any = round, unit: float = 1) -> float:
    """The unit times a power of two."""
    return unit * 2.0 ** rounding(round(math.log2(value / unit), 2))


def _rate_for(hertz: float) -> float:
    return _octave(2 * HEADROOM * hertz, math.ceil, EVERYDAY_RATE)


def _band_top(sounds: DataStatistics, given: Settings, _: Pipeline) -> Settings:
    """All that stands out. Long sounds need long steps, and give up what lies above their core."""
    if sounds.band is None:
        return {}
    affordable = STEP_SAMPLES[1] * MOST_STEPS_IN_EVENT / _typical(sounds)
    rate = max(_octave(affordable, round, EVERYDAY_RATE), _rate_for(sounds.core[1]))
    rate = min(given.get("sample_rate", rate), _rate_for(sounds.band[1]), sounds.sample_rate)
    return {"high_hz": rate / 2}


def _framing(sounds: DataStatistics, given: Settings, _: Pipeline) -> Settings:
    """Steps that resolve an event and a gap, and a window that resolves the lowest class."""
    cycle, top = 1 / sounds.core[0], given.get("high_hz", sounds.sample_rate / 2)
    seconds = max(min(_typical(sounds) / STEPS_IN_EVENT, sounds.gap / STEPS_IN_GAP), cycle)
    seconds = given.get("resolution", seconds)
    rate = _octave(max(2 * top, STEP_SAMPLES[0] / seconds, RATES[0]), math.ceil, EVERYDAY_RATE)
    rate = given.get("sample_rate", max(round(min(rate, sounds.sample_rate)), math.ceil(2 * top)))
    step = seconds * rate if "resolution" in given else _step_samples(seconds, rate, given)
    window = max(min(2 * step, STEP_SAMPLES[1]), _octave(WINDOW_CYCLES * cycle * rate))
    window = min(window, 8 * step, given.get("delay", math.inf) * rate * 2 / 3)
    window = max(window, 2 * math.ceil(step / 4), SHORTEST_WINDOW)
    return {"sample_rate": rate, "resolution": step / rate, "window": window / rate}


def _step_samples(seconds: float, rate: int, given: Settings) -> float:
    """The nearest power of two that fits any given delay and window."""
    step = min(_octave(seconds * rate), STEP_SAMPLES[1])
    for name, fewest, most in ("delay", 3, 2**MOST_LAYERS), ("window", 1, 16):
        if samples := given.get(name, 0) * rate:
            step = min(step, _octave(samples / fewest, math.floor))
            step = max(step, _octave(samples / most, math.ceil))
    return max(step, 2 * SHORTEST_HOP)


def _band_bottom(sounds: DataStatistics, given: Settings, pipeline: Pipeline) -> Settings:
    """No lower than the window resolves."""
    if sounds.band is None or pipeline.band is None:
        return {}
    low = max(
        _octave(sounds.band[0] / FOOTROOM, unit=EVERYDAY_RATE),
        pipeline.sample_rate / pipeline.framing.window,
    )
    return {"low_hz": min(low, pipeline.band[1] / 2)}


def _timing(sounds: DataStatistics, given: Settings, pipeline: Pipeline) -> Settings:
    step, window = (
        samples_to_seconds(samples, pipeline.sample_rate)
        for samples in (pipeline.step_samples, pipeline.framing.window)
    )
    typical = _typical(sounds) / step
    ahead = min(np.clip(round(0.8 * typical), *DELAY_STEPS), 2 ** given.get("layers", 6))
    delay = given.get("delay", max(ahead * step, step + window))
    layers = 6 if max(sounds.seconds) < 256 * step else 7
    return {
        "delay": float(delay),
        "layers": min(max(layers, math.ceil(math.log2(delay / step))), MOST_LAYERS),
        "gap_steps": int(np.clip(round(typical / 4), 4, 32)),
        # Two steps lie between the beginnings of the closest events.
        "beginning_steps": int(np.clip(sounds.gap / step - 2, *BEGINNING_STEPS)),
        "patience_steps": min(math.ceil(typical / 2), MOST_PATIENCE),
        # It removes runs and gaps of under a quarter of the shortest class's usual length.
        "median_steps": min(2 * int(min(*sounds.seconds, sounds.gap) / 4 / step) + 1, 51),
    }


def _by_spread(sounds: DataStatistics, given: Settings, _: Pipeline) -> Settings:
    spread = np.mean(SPREAD_DB) if sounds.spread is None else sounds.spread
    return {
        name: round(float(np.interp(spread, SPREAD_DB, ends)), 2)
        for name, ends in ALIKE_AND_VARIED.items()
    } | (ENSEMBLE if spread > np.mean(SPREAD_DB) else SINGLE)


RULES = _by_spread, _band_top, _framing, _band_bottom, _timing  # each builds on those before
