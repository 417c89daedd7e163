"""A user's own detector, of parts as small as they can be, and tones for it to learn."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

from sedjax.detection.counting import Marks
from sedjax.detection.decoders import Decoder
from sedjax.detection.decoding import decode_best_class, no_open_event, run_starts
from sedjax.detectors import Detector, Phase, Pipeline
from sedjax.features.fourier import Framing
from sedjax.features.frontends import Preprocessor, Spectrogram
from sedjax.io.audio import write_audio

RATE, HOP = 1000, 32
PITCHES = {"high": 375, "low": 125}
BINS = HOP // 2 + 1


def tone(label, seconds, rate=RATE):
    time = np.arange(round(seconds * rate)) / rate
    return (0.3 * np.sin(2 * np.pi * PITCHES[label] * time)).astype(np.float32)


CLIPS = {label: [tone(label, 0.4) * (1 + n / 10) for n in range(4)] for label in PITCHES}


def write_folders(root, clips, rate=RATE):
    for label, sounds in clips.items():
        for number, sound in enumerate(sounds):
            write_audio(root / label / f"{number}.wav", sound, rate)
    return root


def ToneDetector(**settings):
    """Scores every frame, and is quick to compile, train and run."""
    pipeline = Pipeline(Bins(), Head, Strongest(), preprocessor=Bias(), name="tones")
    return Detector(pipeline, ToneRecipe(), {"quick": {"steps": 30}}).with_settings(settings)


class Bins(Spectrogram):
    sample_rate: int = RATE

    @property
    def framing(self):
        return Framing(HOP, HOP, HOP)


class Bias(Preprocessor):
    """Adds a last column, which `Head` adds to every logit."""

    @nn.compact
    def __call__(self, frames, mask, grid):
        bias = self.param("bias", nn.initializers.constant(-3.0), (1,))
        return jnp.concatenate([frames, jnp.broadcast_to(bias, (*frames.shape[:2], 1))], axis=2)


class Head(nn.Module):
    """It counts the steps that it has trained for."""

    takes_batches: ClassVar = True
    rows_per_step: ClassVar = 1

    classes: int

    def reach(self):
        return 0, 0

    @nn.compact
    def __call__(self, rows, training, mask, keys=None):
        steps = self.variable("counts", "steps", jnp.int32, 0)
        steps.value += training
        head = self.param("head", nn.initializers.normal(0.01), (BINS, self.classes))
        return rows[..., :-1] @ head + rows[..., -1:]


@dataclass(frozen=True)
class Strongest(Decoder):
    """Each class has a sigmoid, and a step is the strongest one's."""

    def marks(self, scores, thresholds, wait):
        return Marks.at_steps(run_starts(scores, thresholds), scores, wait)

    def start(self, classes):
        return no_open_event()

    def decode(self, state, scores, thresholds, chunk):
        return decode_best_class(state, scores, thresholds, chunk)


@dataclass(frozen=True)
class ToneRecipe:
    """One phase trains the `Head`, and a second the `Bias` alone."""

    steps: int = 150
    learning_rate: float = 0.05

    def phases(self, pipeline, data_set):
        middles = [
            (sound[len(sound) // 2 :][:HOP], label)
            for label, sounds in enumerate(data_set.clips.values())
            for sound in sounds
        ]
        data = tuple(map(np.array, zip(*middles, strict=True)))
        optimiser = optax.adam(optax.cosine_decay_schedule(self.learning_rate, self.steps))
        loss = partial(self._loss, pipeline)
        return [
            Phase(name, data, self._example, loss, optimiser, self.steps, 4, frozen=(other,))
            for name, other in (("head", "preprocessor"), ("bias", "network"))
        ]

    def _example(self, data, key):
        segments, labels = data
        index = jax.random.randint(key, (), -2, len(labels))  # the negative ones are silence
        label = jnp.where(index >= 0, labels[index], -1)
        return segments[index] * (index >= 0), label, jax.random.key_data(key)

    def _loss(self, pipeline, weights, batch):
        segments, labels, keys = batch
        frames = pipeline.features(weights, pipeline.spectrum(segments))
        rows = pipeline.preprocess(weights, frames, jnp.ones(frames.shape[:2], bool), pipeline.grid)
        logits, statistics = pipeline.logits(weights, rows, keys=keys)
        targets = jax.nn.one_hot(labels, pipeline.classes)
        return optax.sigmoid_binary_cross_entropy(logits[0, :, 0], targets).mean(), statistics
