"""How `two-stage` learns: each block alone, then both with the weighted multi-task loss."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from jaxtyping import Float

from sedjax import losses
from sedjax.config import Checked, check_rules, ranged
from sedjax.detectors.examples import coloured, crop_frames, step_targets
from sedjax.detectors.phases import POOL_SAMPLES, Optimiser, Phase, transformation
from sedjax.detectors.pipeline import Pipeline
from sedjax.detectors.protocol import Denoising, Tree, Weights
from sedjax.detectors.recipe import SHORTEST_CROP, Recipe
from sedjax.events import QUIETEST, seconds_to_samples
from sedjax.scenes.augmentation import Augmentation, equalise, transformed
from sedjax.scenes.sound_bank import DataSet, SoundBank, sound_bank
from sedjax.scenes.tracks import draw_mixture

ERROR_SCALE = 10.0
AUGMENTATION = Augmentation(
    event_chance=0.4,
    distractor_chance=0.6,
    layer_chance=0.9,
    quiet_chance=0.15,
    cut_chance=0.0,
    lowest_ebr=-9.0,
    highest_ebr=12.0,
    speed=1.25,
    equaliser_db=6.0,
)


class Example(NamedTuple):
    """`Pipeline.features` takes the first two."""

    noisy: Array
    clean: Array  # its events alone
    targets: Float[Array, "*batch steps outputs"]
    weights: Float[Array, "*batch steps outputs"]
    key: Array


@dataclass(frozen=True)
class TwoStageRecipe(Checked):
    """`crop` is seconds. Without a denoiser, the network gets the same updates alone.

    Weak labels and unlabelled audio have no clean sound, so the default recipe teaches them last.
    """

    pool_samples: ClassVar[int] = POOL_SAMPLES

    loss: losses.Loss = field(default_factory=losses.OnsetWeighted)
    optimiser: Optimiser | optax.GradientTransformation = field(
        default_factory=lambda: Optimiser(0.003, 0.05, schedule="exponential")
    )
    augmentation: Augmentation = AUGMENTATION
    crop: float = ranged(5.12, 0.5, 60)
    batch_size: int = ranged(8, 1, 1024)
    splits: int = ranged(1, 1, 1024)
    denoiser_steps: int = ranged(500, 0, 10**8)
    detector_steps: int = ranged(400, 0, 10**8)
    joint_steps: int = ranged(1800, 1, 10**8)
    denoise_weight: float = ranged(0.2, 0, 1000)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_rules({"splits must divide batch_size": self.batch_size % self.splits == 0})

    def phases(self, pipeline: Pipeline, data_set: DataSet) -> Sequence[Phase]:
        phases = list(self._on_mixtures(pipeline, data_set)) if any(data_set.clips.values()) else []
        if data_set.tagged or data_set.unlabelled:
            steps = max(self._steps(pipeline), SHORTEST_CROP)
            parts = self.loss, self.optimiser, self.augmentation
            last = Recipe(*parts, self.joint_steps, max(self.batch_size, 2), steps)
            (phase,) = last.phases(pipeline, data_set)
            frozen = ("preprocessor",) if phases else ()
            phases.append(replace(phase, name="recordings", frozen=frozen))
        return phases

    def _steps(self, pipeline: Pipeline) -> int:
        return math.ceil(
            seconds_to_samples(self.crop, pipeline.sample_rate) / pipeline.step_samples
        )

    def _on_mixtures(self, pipeline: Pipeline, data_set: DataSet) -> Sequence[Phase]:
        sounds, denoiser = sound_bank(data_set, pipeline.scale), pipeline.preprocessor
        others = ("frontend", *pipeline.networks)
        plan: list[tuple[str, Any, int, tuple[str, ...]]] = [
            ("denoiser", self._denoiser_loss, self.denoiser_steps, others),
            ("detector", self._detector_loss, self.detector_steps, ("preprocessor",)),
            ("joint", self._joint_loss, self.joint_steps, ()),
        ]
        if not (isinstance(denoiser, Denoising) and denoiser.denoises):
            plan = [("detector", self._detector_loss, self.detector_steps + self.joint_steps, ())]
        return [
            Phase(
                name=name,
                data=sounds,
                example=partial(self._example, pipeline),
                loss=partial(loss, pipeline),
                optimiser=transformation(self.optimiser, steps),
                steps=steps,
                batch_size=self.batch_size,
                splits=self.splits,
                frozen=frozen,
                built_in=pipeline.built_in,
                pack=partial(sound_bank, scale=pipeline.scale),
            )
            for name, loss, steps, frozen in plan
            if steps
        ]

    def _example(self, pipeline: Pipeline, sounds: SoundBank, key: Array) -> Example:
        frames, framing = crop_frames(pipeline, self._steps(pipeline)), pipeline.framing
        mixture_key, clean_key, rest_key, network_key = jax.random.split(key, 4)
        *tracks, placed = draw_mixture(mixture_key, sounds, self.augmentation, framing.span(frames))

        def equalised(spectra: Array) -> Array:
            decibels = self.augmentation.equaliser_db
            clean = equalise(clean_key, spectra[0], decibels)
            return jnp.stack([clean + equalise(rest_key, spectra[1], 1.5 * decibels), clean])

        # Stacked, or XLA would mix them again for every slice of the framing.
        noisy, clean = coloured(pipeline, equalised, jnp.stack(tracks))
        targets = step_targets(pipeline, placed, framing.window // 2, frames)
        return Example(noisy, clean, *targets, jax.random.key_data(network_key))

    def _denoiser_loss(
        self, pipeline: Pipeline, weights: Weights, batch: Example
    ) -> tuple[Array, Tree]:
        return _denoised(pipeline, weights, batch)[1], {}

    def _detector_loss(
        self, pipeline: Pipeline, weights: Weights, batch: Example, by: Array | None = None
    ) -> tuple[Array, Tree]:
        inputs = _inputs(pipeline, weights, batch)
        if isinstance(pipeline.preprocessor, Denoising):
            rows = pipeline.preprocess(weights, *inputs, by, method="masked")
        else:
            rows = pipeline.preprocess(weights, *inputs)
        rows = transformed(self.augmentation.transform, batch.key, rows)
        logits, statistics = pipeline.logits(weights, rows, keys=batch.key)
        return losses.weighted_mean(self.loss, logits, batch.targets, batch.weights), statistics

    def _joint_loss(
        self, pipeline: Pipeline, weights: Weights, batch: Example
    ) -> tuple[Array, Tree]:
        spectral_mask, error = _denoised(pipeline, weights, batch)
        loss, statistics = self._detector_loss(pipeline, weights, batch, spectral_mask)
        return loss + self.denoise_weight * error, statistics


def _inputs(pipeline: Pipeline, weights: Weights, batch: Example) -> tuple[Any, ...]:
    frames = pipeline.features(weights, batch.noisy)
    return frames, jnp.ones(frames.shape[:2], bool), pipeline.grid


def _denoised(pipeline: Pipeline, weights: Weights, batch: Example) -> tuple[Array, Array]:
    """The spectral mask, and its squared error with the mixture at a fixed mean square."""
    inputs = _inputs(pipeline, weights, batch)
    spectral_mask = pipeline.preprocess(weights, *inputs, method="spectral_mask")
    # A front end that learns could else lower the error by hearing nothing of the events.
    noisy, clean = lax.stop_gradient((inputs[0], pipeline.features(weights, batch.clean)))
    errors = jnp.mean((spectral_mask * noisy - clean) ** 2, axis=(1, 2))
    powers = jnp.mean(noisy**2, axis=(1, 2)) + QUIETEST**2
    return spectral_mask, ERROR_SCALE * jnp.mean(errors / powers)
