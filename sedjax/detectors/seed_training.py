"""How `seed-cnn` learns: from clean patches. As in the paper, its CNN never hears a background."""

from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import optax
from jax import Array
from jaxtyping import Float, Int

from sedjax.detectors.protocol import Phase, Weights
from sedjax.detectors.seed_patches import PatchSet, audio_rows, draw_patch, gated_patches
from sedjax.events import amplitude
from sedjax.features.image import SifSettings
from sedjax.scenes.sound_bank import DataSet, lone_clips

if TYPE_CHECKING:
    from sedjax.detectors.seed_cnn import SeedCnn


class Example(NamedTuple):
    patch: Float[Array, "*batch rows columns"]
    level: Float[Array, "*batch"]  # the share of its peak to subtract from it
    label: Int[Array, "*batch"]


def phase(detector: "SeedCnn", data_set: DataSet) -> Phase:
    patches = gated_patches(
        lone_clips(data_set),  # a softmax would teach any other sound in a clip as its class
        SifSettings(detector.window, detector.hop, detector.fft, detector.bands),
        width=detector.span + 2 * detector.jitter,
        hold_off=detector.gate_hold_off,
        fraction=detector.gate_fraction,
        most=detector.patches_per_clip,
        as_audio=_trains_on_audio(detector),
    )
    weights = jax.eval_shape(partial(detector.init, classes=len(data_set.clips)), jax.random.key(0))
    steps = detector.steps
    return Phase(
        name="patches",
        data=patches,
        example=partial(example, detector),
        loss=partial(loss, detector),
        trainable=tuple(weights.params),
        schedule=optax.warmup_cosine_decay_schedule(0, detector.learning_rate, steps // 8, steps),
        steps=steps,
        batch_size=detector.batch_size,
        optimiser=partial(optax.adamw, weight_decay=detector.weight_decay),
    )


def _trains_on_audio(detector: "SeedCnn") -> bool:
    """Paper A's features are made once. Others may change as they learn."""
    return detector.replaces("spectrum", "features")


def example(detector: "SeedCnn", patches: PatchSet, key: Array) -> Example:
    """Denoising removes all under the floor, so the CNN must know a sound with any of it gone."""
    draws, span = jax.random.uniform(key, (4,)), detector.span
    rows = audio_rows(span, detector.framing) if _trains_on_audio(detector) else span
    patch, label = draw_patch(patches, draws[:3], rows)
    level = amplitude(-3 - draws[3] * detector.training_floor_db)
    return Example(patch, level if detector.training_floor_db else 0 * level, label)


def loss(detector: "SeedCnn", weights: Weights, batch: Example) -> tuple[Array, dict[str, Any]]:
    patches = batch.patch
    if _trains_on_audio(detector):
        segments = patches.reshape(len(patches), -1)[:, : detector.framing.span(detector.span)]
        patches = detector.features(weights, detector.spectrum(weights, segments))
    noise = batch.level * patches.max(axis=(1, 2))
    logits, statistics = detector.logits(weights, patches, noise[:, None], True)
    return detector.patch_loss(logits, batch.label), statistics
