"""A user's own detector, as small as the protocol allows, and tones for it to learn."""

from dataclasses import dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import optax

from sedjax.detection.decoding import decode_best_class, no_open_event, run_starts
from sedjax.detection.scores import Scores
from sedjax.detectors import Context, Marks, Phase, Weights
from sedjax.features.fourier import Framing, transform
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


@dataclass(frozen=True)
class ToneDetector:
    """Scores every frame. One phase trains the `head`, and a second the `bias` alone."""

    name: ClassVar = "tones"
    variants: ClassVar = ("tones",)
    presets: ClassVar = {"standard": {}, "quick": {"steps": 30}}
    sample_rate: ClassVar = RATE
    framing: ClassVar = Framing(HOP, HOP, HOP)
    context: ClassVar = Context(HOP, HOP, HOP)

    steps: int = 150
    learning_rate: float = 0.05

    def init(self, key, classes):
        head = 0.01 * jax.random.normal(key, (BINS, classes))
        return Weights(
            {"head": head, "bias": jnp.full(classes, -3.0, float)}, {"steps": jnp.int32(0)}
        )

    def phases(self, data_set):
        middles = [
            (sound[len(sound) // 2 :][:HOP], label)
            for label, sounds in enumerate(data_set.clips.values())
            for sound in sounds
        ]
        data = tuple(map(np.array, zip(*middles, strict=True)))
        schedule = optax.cosine_decay_schedule(self.learning_rate, self.steps)
        return [
            Phase(part, data, self._example, self._loss, (part,), schedule, self.steps, 4)
            for part in ("head", "bias")
        ]

    def _example(self, data, key):
        segments, labels = data
        index = jax.random.randint(key, (), -2, len(labels))  # the negative ones are silence
        return segments[index] * (index >= 0), jnp.where(index >= 0, labels[index], -1)

    def _loss(self, weights, batch):
        segments, labels = batch
        logits = self._logits(weights, self.features(weights, self.spectrum(weights, segments)))
        targets = jax.nn.one_hot(labels, logits.shape[-1])
        loss = optax.sigmoid_binary_cross_entropy(logits[:, 0], targets).mean()
        return loss, {"steps": weights.statistics["steps"] + 1}

    def _logits(self, weights, features):
        return features @ weights.params["head"] + weights.params["bias"]

    def spectrum(self, weights, segment):
        return transform(segment, self.framing)

    def features(self, weights, spectrum):
        return jnp.abs(spectrum)

    def scores(self, weights, features, length, variant):
        logits, at = self._logits(weights, features), HOP * jnp.arange(len(features))
        ends = jnp.minimum(at + HOP, length)
        return Scores(logits, jax.nn.sigmoid(logits), at < length, at, at, ends, RATE)

    def marks(self, scores, thresholds):
        return Marks.at_steps(run_starts(scores, thresholds), scores, HOP)

    def start(self, classes):
        return no_open_event()

    def decode(self, state, scores, thresholds, chunk):
        return decode_best_class(state, scores, thresholds, chunk)
