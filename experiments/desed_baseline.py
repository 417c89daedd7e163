"""The baseline of DCASE 2023 task 4, as a sedjax detector. docs/desed.md gives each value's source.

The default `Recipe` mixes and colours its examples, and has no attention or consistency loss, so
this has a recipe of its own.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from sedjax.config import Checked, ranged
from sedjax.detection.decoders import Runs
from sedjax.detection.decoding import Scores
from sedjax.detectors import Detector, Phase, Pipeline, Weights
from sedjax.detectors.phases import Teaching
from sedjax.detectors.protocol import Tree
from sedjax.events import Segment
from sedjax.features.bands import project
from sedjax.features.fourier import Framing
from sedjax.features.frontends import Preprocessor, Spectrogram
from sedjax.features.mel import MelSettings, mel_bands
from sedjax.networks.recurrent import Bidirectional
from sedjax.scenes.augmentation import Mixup
from sedjax.scenes.sound_bank import DataSet

DECIBELS = -50, 80
TIME_POOLS = 2  # the first blocks, which halve the time as well as the bands
STRONG, WEAK = 0, 1  # places in a group, whose other two clips are unlabelled
TINY = 1e-7


class Hamming(Framing):
    @property
    def hann(self) -> np.ndarray:
        return np.hamming(self.window)


class Mel(Spectrogram):
    """Magnitudes summed under mel triangles of peak 1. Lengths are samples."""

    sample_rate: int = 16_000
    window: int = 2048
    hop: int = 256
    bands: int = 128

    @property
    def framing(self) -> Framing:
        return Hamming(self.window, self.hop, self.window)

    def of_spectrum(self, spectrum: Array) -> Array:
        mel = MelSettings(self.sample_rate, self.window, self.hop, self.window, self.bands, 0)
        return project(spectrum, mel_bands(mel))


def scaled(mel: Array) -> Array:
    """A window's decibels, from -1 at the least to 1 at the most. Padding sets no least."""
    levels = 20 * jnp.log10(jnp.clip(mel, *(10 ** (limit / 20) for limit in DECIBELS)))
    most = levels.max()
    least = jnp.where(mel.any(axis=1, keepdims=True), levels, most).min()
    return 2 * jax.nn.relu(levels - least) / (most - least + 1e-8) - 1


class Crnn(nn.Module):
    """From mel magnitudes to each class's logits, and after them its attention's."""

    classes: int
    filters: tuple[int, ...] = (16, 32, 64, 128, 128, 128, 128)
    units: int = 128
    layers: int = 2
    dropout: float = 0.5

    @nn.compact
    def __call__(self, mel: Array, training: bool) -> Array:
        drop = nn.Dropout(self.dropout, deterministic=not training)
        x = scaled(mel)[..., None]
        for block, filters in enumerate(self.filters):
            # PyTorch's momentum of 0.99 is the share of the new batch, and Flax's that of the past.
            x = nn.BatchNorm(not training, momentum=0.01, epsilon=1e-3)(nn.Conv(filters, (3, 3))(x))
            x = drop(nn.Dense(filters)(x) * nn.sigmoid(x))
            pool = 2 if block < TIME_POOLS else 1, 2
            x = nn.avg_pool(x, pool, pool)
        x = x.reshape(1, len(x), -1)
        for _ in range(self.layers):
            x = Bidirectional("gru", self.units)(x)
        return nn.Dense(self.classes)(drop(x[0]))


@dataclass(frozen=True)
class AttendedRuns(Runs):
    """`Runs` for a network whose second half of outputs is attention, which only training uses."""

    head_weights = (1.0, 0.0)

    def scored(self, scores: Scores) -> Scores:
        logits, _ = jnp.split(scores.logits, 2, axis=-1)
        return super().scored(replace(scores, logits=logits, probabilities=logits))


def probabilities(outputs: Array) -> tuple[Array, Array]:
    """Those of each step, and of each clip. The attention's softmax runs over the classes."""
    logits, attention = jnp.split(outputs, 2, axis=-1)
    steps, shares = nn.sigmoid(logits), jnp.maximum(nn.softmax(attention, axis=-1), TINY)
    return steps, jnp.average(steps, axis=-2, weights=shares)


class Clips(NamedTuple):
    """Those of one kind. In a streamed pool, zeros follow the first `size`."""

    samples: np.ndarray  # [clips, samples]
    targets: np.ndarray  # [clips, steps, classes]
    size: np.ndarray


class Packed(NamedTuple):
    strong: Clips
    weak: Clips
    unlabelled: Clips


class Group(NamedTuple):
    """A strongly labelled clip, a weakly labelled one and two unlabelled ones."""

    mel: Array  # [4, frames, bands]
    targets: Array  # [4, steps, classes]; a weak label fills its clip
    key: Array


class Lesson(NamedTuple):
    """A batch of groups after mixup, with what the teacher makes of it."""

    mel: Array
    targets: Array
    keys: Array
    heard: tuple[Array, Array]
    weight: Array


def pack(pipeline: Pipeline, data_set: DataSet) -> Packed:
    """Each clip from its start, cut or padded to the network's window."""
    classes, frames = list(data_set.clips), pipeline.window_rows
    first, per_second = pipeline.framing.window // 2, pipeline.sample_rate / pipeline.step_samples

    def clips(segments: Sequence[Segment]) -> Clips:
        samples = np.zeros((len(segments), pipeline.framing.span(frames)), np.float32)
        targets = np.zeros((len(segments), frames // pipeline.rows_per_step, len(classes)), bool)
        for row, marks, segment in zip(samples, targets, segments, strict=True):
            audio = segment.audio[: frames * pipeline.hop]
            row[first : first + len(audio)] = audio
            for onset, offset, label, _ in segment.events:
                steps = slice(int(onset * per_second), math.ceil(offset * per_second))
                marks[steps, classes.index(label)] = True
        return Clips(samples, targets, np.asarray(len(segments), np.int32))

    return Packed(*map(clips, (data_set.segments, data_set.tagged, data_set.unlabelled)))


def draw_group(pipeline: Pipeline, data: Packed, key: Array) -> Group:
    key, *keys = jax.random.split(key, 5)
    drawn = [
        (clips, jax.random.randint(own, (), 0, clips.size))
        for clips, own in zip((*data, data.unlabelled), keys, strict=True)
    ]
    audio = jnp.stack([jnp.asarray(clips.samples)[number] for clips, number in drawn])
    targets = jnp.stack([jnp.asarray(clips.targets)[number] for clips, number in drawn])
    mel = pipeline.features(Weights({}, {}), pipeline.spectrum(audio))
    return Group(mel, targets.astype(float), key)


def _outputs(pipeline: Pipeline, weights: Weights, mel: Array, keys: Array) -> tuple[Array, Tree]:
    """Of groups, with dropout and the batch's own statistics."""
    (outputs,), statistics = pipeline.logits(weights, mel.reshape(-1, *mel.shape[2:]), None, keys)
    return outputs.reshape(*mel.shape[:2], *outputs.shape[1:]), statistics


@dataclass(frozen=True)
class Baseline(Checked):
    """A mean teacher on whole clips. Its learning rate and the teacher's weight rise together."""

    pool_samples: int = ranged(64_000_000, 1, 10**9)  # 200 clips of each of the three kinds

    steps: int = ranged(200 * 118, 1, 10**8)
    batch_size: int = ranged(12, 1, 1024)  # groups of four clips
    learning_rate: float = ranged(0.001, 1e-8, 1)
    ramp: float = ranged(50 / 200, 0.001, 1)  # of the steps
    teacher_decay: float = ranged(0.999, 0, 1)
    teacher_weight: float = ranged(2.0, 0, 100)
    mixup: Mixup = field(default_factory=partial(Mixup, 0.5, 0.2))

    def phases(self, pipeline: Pipeline, data_set: DataSet) -> Sequence[Phase]:
        phase = Phase(
            name="mean teacher",
            data=pack(pipeline, data_set),
            example=partial(draw_group, pipeline),
            loss=partial(self.loss, pipeline),
            optimiser=optax.adam(lambda step: self.learning_rate * self.risen(step)),
            steps=self.steps,
            batch_size=self.batch_size,
            pack=partial(pack, pipeline),
            teaching=Teaching(self.teacher_decay, partial(self.lesson, pipeline)),
        )
        return [phase]

    def risen(self, step: Array) -> Array:
        return jnp.exp(-5 * jax.nn.relu(1 - (step + 1) / (self.ramp * self.steps)) ** 2)

    def mixed_up(self, batch: Group) -> Group:
        """The strong clips among themselves and the weak ones likewise, by one share each."""
        mel, targets = batch.mel, batch.targets
        targets = targets.at[:, WEAK].max(targets[:, WEAK].max(axis=1, keepdims=True))
        for kind in STRONG, WEAK:
            share_key, order_key = jax.random.split(jax.random.fold_in(batch.key[0], kind))
            share, others = self.mixup.share(share_key), jax.random.permutation(order_key, len(mel))
            mel, targets = (
                each.at[:, kind].set(share * each[:, kind] + (1 - share) * each[others, kind])
                for each in (mel, targets)
            )
        return Group(mel, targets, batch.key)

    def lesson(self, pipeline: Pipeline, teacher: Weights, step: Array, batch: Group) -> Lesson:
        """The teacher hears just what the student will, so only their dropout differs."""
        mel, targets, keys = self.mixed_up(batch)
        keys = jax.vmap(lambda key: jax.random.split(jax.random.fold_in(key, 2), (2, 4)))(keys)
        outputs, _ = _outputs(pipeline, teacher, mel, keys[:, 0].ravel())
        weight = self.teacher_weight * self.risen(step)
        return Lesson(mel, targets, keys[:, 1].ravel(), probabilities(outputs), weight)

    def loss(self, pipeline: Pipeline, weights: Weights, lesson: Lesson) -> tuple[Array, Tree]:
        outputs, statistics = _outputs(pipeline, weights, lesson.mel, lesson.keys)
        return total_loss(outputs, lesson), statistics


def total_loss(outputs: Array, lesson: Lesson) -> Array:
    """Cross-entropy on the labelled clips, and the squared distance to the teacher on all."""
    said = probabilities(outputs)
    logits = outputs[:, STRONG, :, : lesson.targets.shape[-1]]
    strong = optax.sigmoid_binary_cross_entropy(logits, lesson.targets[:, STRONG])
    tags, pooled = lesson.targets[:, WEAK, 0], jnp.clip(said[1][:, WEAK], TINY, 1 - TINY)
    weak = -tags * jnp.log(pooled) - (1 - tags) * jnp.log1p(-pooled)
    apart = sum(optax.squared_error(*pair).mean() for pair in zip(said, lesson.heard, strict=True))
    return strong.mean() + weak.mean() + lesson.weight * apart


def baseline() -> Detector:
    """With a threshold of its own, so that training holds nothing out to choose one."""
    decoder = AttendedRuns(threshold=0.5, median_steps=7)
    pipeline = Pipeline(Mel(), Crnn, decoder, 10, Preprocessor(), name="desed_baseline:baseline")
    return Detector(pipeline, Baseline(), presets={})
