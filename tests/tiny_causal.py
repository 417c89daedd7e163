"""A `causal` that is quick to compile, for the sounds of `tiny`, and a scene for it to hear."""

import numpy as np

from sedjax import Event
from sedjax.detectors import Causal
from tests import tiny

SETTINGS = {
    "sample_rate": tiny.RATE,
    "resolution": 0.016,
    "window": 0.032,
    "bands": 16,
    "memory_steps": 32,
    "delay": 0.11,
    "layers": 3,
    "channels": 16,
    "stem_channels": 4,
    "beginning_steps": 4,
    "gap_steps": 4,
    "patience_steps": 10,
    "steps": 300,
    "batch_size": 8,
    "crop_steps": 96,
    "learning_rate": 0.02,
    "weight_decay": 0.01,
    "dropout": 0.0,
    "event_chance": 0.6,
    "distractor_chance": 0.0,
    "layer_chance": 0.2,
    "quiet_chance": 0.3,
    "cut_chance": 0.1,
    "lowest_ebr": 3.0,
    "highest_ebr": 20.0,
    "speed": 1.05,
    "equaliser_db": 2.0,
}
SECONDS = 8.005  # no whole number of steps
EVENTS = [
    Event(0.0, 0.5, "low"),
    Event(1.5, 1.9, "high"),
    Event(3.0, 5.5, "low"),
    Event(4.0, 4.5, "high"),
    Event(7.5, SECONDS, "high"),
]


def detector(**changes):
    return Causal(**SETTINGS | {"members": 1, "support": 0.0} | changes)


def scene(rate=tiny.RATE, events=EVENTS, seconds=SECONDS, noise=0.01):
    """`EVENTS` start it, end it and overlap."""
    audio = noise * tiny.noise(round(seconds * rate), seed=3)
    for onset, offset, label, _ in events:
        first, stop = round(onset * rate), round(offset * rate)
        audio[first:stop] += tiny.tone(tiny.PITCHES[label], (stop - first) / rate, rate)
    return audio.astype(np.float32)
