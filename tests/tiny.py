"""A `two-stage` that is quick to compile, and sounds for it."""

import jax
import numpy as np

from sedjax.config import flattened, paths_of, settings_of
from sedjax.detectors import TwoStage, as_detector
from sedjax.inference.model import Model
from sedjax.io.audio import open_audio

RATE, HOP, STEP = 4000, 80, 320
SETTINGS = {
    "sample_rate": RATE,
    "hop": 0.02,
    "level_reach": 0.64,
    "mel_bands": 32,
    "lowest_hertz": 100.0,
    "unet_levels": 2,
    "unet_fold": 4,
    "unet_channels": 8,
    "lstm_units": 8,
    "crnn_channels": 4,
    "gru_units": 8,
    "median_steps": 3,
    "threshold": 0.5,
    "reach": 1.26,
    "crop": 1.28,
    "batch_size": 10,
    "splits": 1,
    "denoiser_steps": 100,
    "detector_steps": 200,
    "joint_steps": 150,
    "learning_rate": 0.01,
    "dropout": 0.02,
    "denoise_weight": 0.2,
    "event_chance": 0.6,
    "distractor_chance": 0.0,
    "quiet_chance": 0.2,
    "lowest_ebr": 0.0,
    "highest_ebr": 15.0,
    "speed": 1.1,
    "equaliser_db": 2.0,
}
PITCHES = {"high": 1400, "low": 600}


def detector(**changes):
    return TwoStage(**SETTINGS | changes)


def settings(part, *keys):
    """The values of its settings, by the keys that `--set` takes."""
    values = flattened(settings_of(part))
    return tuple(values[path] for key in keys for path in paths_of(part, key))


def tone(hertz, seconds, rate=RATE):
    time = np.arange(round(seconds * rate)) / rate
    return (0.2 * np.sin(2 * np.pi * hertz * time)).astype(np.float32)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


CLIPS = {label: [tone(hertz, 0.3), tone(hertz, 0.6)] for label, hertz in PITCHES.items()}


def sources(clips=CLIPS, rate=RATE):
    return {label: [open_audio(sound, rate) for sound in clips[label]] for label in clips}


def random_like(shapes):
    """Weights without compiling an initialiser. No bias is zero, so that padding would show."""
    random = np.random.default_rng(0)

    def draw(path, leaf):
        if path[-1].key in ("var", "scale"):
            return random.uniform(0.5, 1.5, leaf.shape).astype(np.float32)
        spread = np.prod(leaf.shape[:-1]) ** -0.5 if leaf.ndim > 1 else 0.3
        return random.normal(0, spread, leaf.shape).astype(np.float32)

    return jax.tree_util.tree_map_with_path(draw, shapes)


def untrained(detector, classes=tuple(PITCHES)):
    pipeline = as_detector(detector).configured().pipeline.for_classes(len(classes))
    shapes = jax.eval_shape(pipeline.init, jax.random.key(0))
    return Model(random_like(shapes), np.full(len(classes), 0.5, np.float32), pipeline, classes)
