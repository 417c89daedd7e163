"""How `seed-cnn` learns: from the energy gate's choice of patches in each clean clip.

As in the paper, its network never hears a background.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax
from jaxtyping import Float, Int

from sedjax import losses
from sedjax.config import Checked, check_rules, ranged
from sedjax.detection.seeds import energy_gate
from sedjax.detectors.phases import Optimiser, Phase, transformation
from sedjax.detectors.pipeline import Pipeline
from sedjax.detectors.protocol import Tree, Weights
from sedjax.events import amplitude, frames_to_samples, samples_to_frames
from sedjax.features.fourier import Framing
from sedjax.features.frontends import Sif
from sedjax.features.image import SifSettings, sif
from sedjax.scenes.augmentation import Transform, transformed
from sedjax.scenes.bank import Clips, pack
from sedjax.scenes.sound_bank import DataSet, lone_clips


class Example(NamedTuple):
    patch: Float[Array, "*batch rows columns"]
    level: Float[Array, "*batch"]  # the share of its peak to subtract from it
    label: Int[Array, "*batch"]
    key: Array


class PatchSet(NamedTuple):
    """Class `c` has `counts[c]` patches, from `firsts[c]` on. A row is a frame, or a hop."""

    patches: Float[np.ndarray, "patches rows columns"]
    firsts: Int[np.ndarray, " classes"]
    counts: Int[np.ndarray, " classes"]


@dataclass(frozen=True)
class PatchAugmentation(Checked):
    """Denoising removes all under the floor, so a network must know a sound with any of it gone."""

    jitter: int = ranged(2, 0, 40)
    training_floor_db: float = ranged(50.0, 0, 160)
    transform: Transform | None = None


@dataclass(frozen=True)
class PatchRecipe(Checked):
    """Its `loss` gets logits and targets of `[batch, 1, classes]`."""

    loss: losses.Loss = optax.softmax_cross_entropy
    optimiser: Optimiser | optax.GradientTransformation = field(
        default_factory=lambda: Optimiser(0.01, 0.05, muon=False, schedule="cosine")
    )
    augmentation: PatchAugmentation = field(default_factory=PatchAugmentation)
    steps: int = ranged(4000, 1, 10**8)
    batch_size: int = ranged(128, 2, 4096)
    label_smoothing: float = ranged(0.1, 0, 0.9)
    patches_per_clip: int = ranged(9, 1, 1000)

    def phases(self, pipeline: Pipeline, data_set: DataSet) -> Sequence[Phase]:
        fits = pipeline.selects and isinstance(self.augmentation, PatchAugmentation)
        check_rules({"a PatchRecipe needs Patches, and a function or PatchAugmentation": fits})
        frontend, framing, gate = pipeline.frontend, pipeline.framing, pipeline.preprocessor.gate
        bands = frontend.bands if isinstance(frontend, Sif) else min(Sif.bands, framing.bins)
        patches = gated_patches(
            lone_clips(data_set),  # a softmax would teach any other sound in a clip as its class
            SifSettings(framing.window, framing.hop, framing.fft, bands),
            width=pipeline.preprocessor.span + 2 * self.augmentation.jitter,
            hold_off=gate.gate_hold_off,
            fraction=gate.gate_fraction,
            most=self.patches_per_clip,
            as_audio=_trains_on_audio(pipeline),
        )
        example, loss = partial(self._example, pipeline), partial(self._loss, pipeline)
        optimiser = transformation(self.optimiser, self.steps)
        phase = Phase("patches", patches, example, loss, optimiser, self.steps, self.batch_size)
        return [replace(phase, built_in=pipeline.built_in)]

    def _example(self, pipeline: Pipeline, patches: PatchSet, key: Array) -> Example:
        draws, span = jax.random.uniform(key, (4,)), pipeline.preprocessor.span
        rows = audio_rows(span, pipeline.framing) if _trains_on_audio(pipeline) else span
        patch, label = draw_patch(patches, draws[:3], rows)
        depth = self.augmentation.training_floor_db
        level = amplitude(-3 - draws[3] * depth) * (depth > 0)
        return Example(patch, level, label, jax.random.key_data(jax.random.fold_in(key, 1)))

    def _loss(self, pipeline: Pipeline, weights: Weights, batch: Example) -> tuple[Array, Tree]:
        patches = batch.patch
        if _trains_on_audio(pipeline):
            samples = pipeline.framing.span(pipeline.preprocessor.span)
            audio = patches.reshape(len(patches), -1)[:, :samples]
            patches = pipeline.features(weights, pipeline.spectrum(audio))
        noise = batch.level * patches.max(axis=(1, 2))
        rows = pipeline.preprocess(weights, patches, noise[:, None], method="denoised")
        rows = transformed(self.augmentation.transform, batch.key, rows)
        logits, statistics = pipeline.logits(weights, rows, keys=batch.key)
        targets = jax.nn.one_hot(batch.label[:, None], pipeline.classes)
        targets = optax.smooth_labels(targets, self.label_smoothing)
        logits = logits.mean(axis=2, keepdims=True)
        return losses.weighted_mean(self.loss, logits, targets, jnp.ones_like(targets)), statistics


def _trains_on_audio(pipeline: Pipeline) -> bool:
    """Paper A's features are made once. Others may change as they learn."""
    return type(pipeline.frontend) is not Sif


def gated_patches(
    clips: Clips,
    settings: SifSettings,
    width: int,
    hold_off: int,
    fraction: float,
    most: int,
    as_audio: bool = False,
) -> PatchSet:
    """Around each clip's `most` strongest frames that have over `fraction` of its peak energy.

    With `as_audio`, a patch is the samples that its frames are made of, in `audio_rows` of a hop.
    """
    # End to end, clips of any lengths take one compilation. The gaps keep them from interacting.
    gap = frames_to_samples(max(width, hold_off), settings.hop) + settings.window
    bank = pack(clips, gap=gap, grid=settings.hop)
    first_frames = samples_to_frames(bank.starts - gap // 2, settings.hop)
    image, frames, owners, chosen = jax.device_get(
        _gate(bank.samples, first_frames, settings, hold_off, fraction, most)
    )
    firsts = frames[chosen, None] - width // 2
    if as_audio:
        starts = frames_to_samples(firsts, settings.hop) - settings.window // 2
        size = frames_to_samples(audio_rows(width, settings.framing), settings.hop)
        patches = bank.samples.take(starts + np.arange(size), mode="clip")
        patches = patches.reshape(len(starts), -1, settings.hop)
    else:
        patches = image[firsts + np.arange(width)]
    counts = np.bincount(bank.labels[owners[chosen]], minlength=len(clips)).astype(np.int32)
    return PatchSet(patches, np.cumsum(counts, dtype=np.int32) - counts, counts)


def audio_rows(frames: int, framing: Framing) -> int:
    """The hops of audio that this many frames are made of."""
    return samples_to_frames(framing.span(frames), framing.hop)


@partial(jax.jit, static_argnames=("settings", "hold_off"))
def _gate(
    samples: Array,
    first_frames: Array,
    settings: SifSettings,
    hold_off: int,
    fraction: float,
    most: int,
) -> tuple[Array, Array, Array, Array]:
    image = sif(samples, settings)
    energy = image.sum(axis=1)
    owner = jnp.cumsum(jnp.zeros(len(energy), int).at[first_frames[1:]].set(1))
    peak = jax.ops.segment_max(energy, owner, len(first_frames))
    seeds = energy_gate(energy, fraction * peak[owner], hold_off)
    owners = jnp.where(seeds.valid, owner[seeds.frames], len(first_frames))
    owners, _, frames = lax.sort((owners, -energy[seeds.frames], seeds.frames), num_keys=2)
    rank = jnp.arange(len(owners)) - jnp.searchsorted(owners, owners)
    return image, frames, owners, seeds.valid & (rank < most)


def draw_patch(
    patches: PatchSet, draws: Float[Array, "3"], width: int
) -> tuple[Float[Array, "width columns"], Int[Array, ""]]:
    """From uniform numbers: any class alike, one of its patches, and `width` rows of that."""
    of_classes, of_class, of_shifts = draws
    _, stored, columns = patches.patches.shape
    label = (of_classes * len(patches.counts)).astype(int)
    index = patches.firsts[label] + (of_class * patches.counts[label]).astype(int)
    shift = (of_shifts * (stored - width + 1)).astype(int)
    return lax.dynamic_slice(patches.patches, (index, shift, 0), (1, width, columns))[0], label
