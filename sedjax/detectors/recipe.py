"""The default recipe, which learns from clips and from strong, weak or no labels at once."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from sedjax import losses
from sedjax.config import Auto, Checked, ranged
from sedjax.detectors.automatic import STEPS_IN_EVENT
from sedjax.detectors.examples import Example, Examples, crop_frames, pack_examples
from sedjax.detectors.phases import POOL_SAMPLES, Optimiser, Phase, Teaching, transformation
from sedjax.detectors.pipeline import Pipeline
from sedjax.detectors.protocol import Tree, Weights
from sedjax.scenes.augmentation import Augmentation, Mixup, SpecAugment, transformed
from sedjax.scenes.sound_bank import DataSet

SHORTEST_CROP = 16  # steps
TAG_WEIGHT = 0.1  # of the pooled loss, beside that of its crops' steps
MASK_KEY, MIXUP_KEY = 100, 101  # folded into an example's key, as each member's number is


@dataclass(frozen=True)
class MeanTeacher(Checked):
    """Tarvainen and Valpola's running mean of the weights, which labels the unlabelled audio.

    It hears a crop as it is, and the network hears it changed and with more sounds on it.
    """

    teacher_decay: float = ranged(0.99, 0, 1)
    teacher_weight: float = ranged(1.0, 0, 100)
    teacher_ramp: float | Auto = ranged(None, 0.001, 1)  # of the steps, until it has that weight
    teacher_floor: float | Auto = ranged(None, 0, 1)  # what it is less sure of is background

    def fitting(self, data_set: DataSet) -> Self:
        """Beside labelled recordings, unlabelled audio may be as full of events as they are.

        Beside clips alone it is mostly background, which must be taught before the teacher has
        come to take its sounds for events.
        """
        ramp, floor = (0.4, 0.5) if data_set.segments or data_set.tagged else (0.2, 0.9)
        usual = {"teacher_ramp": ramp, "teacher_floor": floor}
        return replace(self, **{name: n for name, n in usual.items() if vars(self)[name] is None})

    def weight(self, progress: Array) -> Array:
        return self.teacher_weight * jnp.exp(
            -5 * jax.nn.relu(1 - progress / self.teacher_ramp) ** 2
        )


@dataclass(frozen=True)
class Recipe(Checked):
    """How a pipeline that scores every frame learns. See docs/parts.md.

    Args:
        loss: from logits and targets, both `[batch, steps, outputs]`, to a loss for each.
        optimiser: an `Optimiser`, or any Optax transformation.
        augmentation: how much the examples vary.
        steps: the number of updates.
        batch_size: the crops in each; up to twice as many, to have all kinds of data in it.
        crop_steps: an example's length. A plain network's is its pipeline's `context` instead.
        pooling: from the probabilities of a weakly labelled recording's steps to its own.
        teacher: how unlabelled audio gets its targets.
        spec_augment: masks on the network's input; by default none.
        mixup: blends of the network's inputs; by default none.
    """

    pool_samples: ClassVar[int] = POOL_SAMPLES

    loss: losses.Loss = optax.sigmoid_binary_cross_entropy
    optimiser: Optimiser | optax.GradientTransformation = field(default_factory=Optimiser)
    augmentation: Augmentation = field(default_factory=Augmentation)
    steps: int | Auto = ranged(3000, 1, 10**8)
    batch_size: int = ranged(16, 2, 4096)
    crop_steps: int = ranged(160, SHORTEST_CROP, 4096)
    pooling: losses.Pooling = losses.linear_softmax
    teacher: MeanTeacher = field(default_factory=MeanTeacher)
    spec_augment: SpecAugment = field(default_factory=partial(SpecAugment, 0, 0))
    mixup: Mixup = field(default_factory=partial(Mixup, 0))

    def phases(self, pipeline: Pipeline, data_set: DataSet) -> Sequence[Phase]:
        frames = crop_frames(pipeline, self.crop_steps)
        pack = partial(pack_examples, pipeline, frames)
        data = pack(data_set)
        examples = Examples.of(pipeline, self.augmentation, frames, data)
        taught = replace(self, teacher=self.teacher.fitting(data_set))._taught
        teaching = Teaching(self.teacher.teacher_decay, partial(taught, examples))
        # A power of two, so that devices can share the batch as evenly as ever.
        crops = 1 << examples.crops.bit_length() - 1
        phase = Phase(
            name="mixtures",
            data=data,
            example=examples,
            loss=partial(self._loss, examples),
            optimiser=transformation(self.optimiser, self.steps),
            steps=self.steps,
            batch_size=max(self.batch_size // crops, 2 if examples.tagged else 1),
            built_in=pipeline.built_in,
            pack=pack,
            teaching=teaching if examples.unlabelled else None,
        )
        return [phase]

    def _taught(self, examples: Examples, teacher: Weights, step: Array, batch: Example) -> Example:
        """With the events that the teacher hears in the unlabelled crops among their targets."""
        pipeline, kind = examples.pipeline, examples.mixtures + examples.labelled
        rows, mask = _rows(pipeline, teacher, batch.plain, batch.mask[:, kind])
        heard = jax.nn.sigmoid(pipeline.mean_logits(teacher, rows, mask))
        is_sure = heard[..., : pipeline.classes] >= self.teacher.teacher_floor
        heard *= jnp.tile(is_sure, len(pipeline.decoder.head_weights))
        return batch._replace(
            targets=batch.targets.at[:, kind].max(heard),
            weights=batch.weights.at[:, kind].multiply(self.teacher.weight(step / self.steps)),
        )

    def _loss(self, examples: Examples, weights: Weights, batch: Example) -> tuple[Array, Tree]:
        pipeline, groups = examples.pipeline, batch.mask.shape[:2]
        keys = _flat(batch.key)
        rows, mask = _rows(pipeline, weights, _flat(batch.spectrum), _flat(batch.mask))
        rows = transformed(self.augmentation.transform, keys, rows)
        if self.spec_augment.time_masks or self.spec_augment.band_masks:
            rows = jax.vmap(self.spec_augment)(_folded(keys, MASK_KEY), rows)
        if self.mixup.mixup_chance:
            shares = jax.vmap(self.mixup.share)(_folded(batch.key[:, 0], MIXUP_KEY))
            rows = _flat(_blended(shares, rows.reshape(*groups, *rows.shape[1:])))
            batch = _mixed_up(shares, batch)
        logits, statistics = pipeline.logits(weights, rows, mask, keys)

        pooled: Array | float = 0.0
        if batch.tags is not None:
            by_kind = logits.reshape(len(logits), *groups, *logits.shape[2:])
            pooled, batch = self._weak(examples, by_kind[:, :, -examples.tagged :], batch)
        mean = losses.weighted_mean(self.loss, logits, _flat(batch.targets), _flat(batch.weights))
        # A class counts alike however many there are.
        return mean * logits.shape[-1] + pooled, statistics

    def _weak(self, examples: Examples, logits: Array, batch: Example) -> tuple[Array, Example]:
        """The pooled loss; and the batch, with targets for the classes that are tagged.

        Pooling alone is satisfied by a spike at a sound's most telling moment. So near its own
        activity, such a class is taught to be on where a sound stands out, and off where none does.
        """
        assert batch.tags is not None and batch.salient is not None
        pipeline, last = examples.pipeline, slice(-examples.tagged, None)
        classes = pipeline.classes
        recordings = logits[..., :classes].reshape(*logits.shape[:2], -1, classes)
        loss = losses.pooled_loss(self.pooling, recordings, batch.tags)
        tags = batch.tags[:, None, None]
        activity = tags * lax.stop_gradient(jax.nn.sigmoid(logits[..., :classes].mean(axis=0)))
        salient, peak = batch.salient[..., None], partial(jnp.max, axis=(1, 2), keepdims=True)
        # A steady sound stands out nowhere, and must not be taught as off.
        explained = peak(activity * salient) / (peak(activity) + losses.EPSILON)
        window = 1, 1, 2 * STEPS_IN_EVENT + 1, 1
        near = lax.reduce_window(activity, 0.0, lax.max, window, (1, 1, 1, 1), "SAME")
        recorded = batch.mask[:, last, :: pipeline.step_samples // pipeline.hop, None]
        targets = (
            jax.vmap(jax.vmap(pipeline.decoder.implied))(activity)
            .at[..., :classes]
            .set(tags * salient)
        )
        batch = batch._replace(
            targets=batch.targets.at[:, last].set(targets),
            weights=batch.weights.at[:, last, :, :classes].add(near * explained * recorded),
        )
        return TAG_WEIGHT * examples.tagged / examples.crops * loss, batch


def _flat(by_kind: Array) -> Array:
    return by_kind.reshape(-1, *by_kind.shape[2:])


def _folded(keys: Array, number: int) -> Array:
    return jax.vmap(jax.random.fold_in, (0, None))(keys, number)


def _rows(pipeline: Pipeline, weights: Weights, spectrum: Tree, mask: Array) -> tuple[Array, Array]:
    """The network's input and its mask."""
    rows = pipeline.preprocess(weights, pipeline.features(weights, spectrum), mask, pipeline.grid)
    return rows, mask[:, :: pipeline.preprocessor.frames_per_row]


def _blended(shares: Array, values: Array) -> Array:
    """Each example with the one before it, of the same kind."""
    shares = jnp.expand_dims(shares, range(1, values.ndim))
    return shares * values + (1 - shares) * jnp.roll(values, 1, axis=0)


def _mixed_up(shares: Array, batch: Example) -> Example:
    """A blend's target is known only where both of its examples' are."""
    both = jnp.minimum(batch.weights, jnp.roll(batch.weights, 1, axis=0))
    return batch._replace(
        targets=_blended(shares, batch.targets),
        weights=jnp.where(shares[:, None, None, None] < 1, both, batch.weights),
        tags=None if batch.tags is None else _blended(shares, batch.tags),
        salient=None if batch.salient is None else _blended(shares, batch.salient),
    )
