"""How `two-stage` learns: each block alone, then both with the weighted multi-task loss."""

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jaxtyping import Bool, Float

from sedjax.detectors.optimisers import muon
from sedjax.detectors.protocol import NO_WEIGHTS, Phase, Weights
from sedjax.events import QUIETEST, frames_to_samples
from sedjax.features import level
from sedjax.networks.crnn import LAYERS, TIME_POOL
from sedjax.scenes.colouring import equalise
from sedjax.scenes.sound_bank import DataSet, SoundBank, sound_bank
from sedjax.scenes.tracks import Placed, Variety, draw_mixture

if TYPE_CHECKING:
    from sedjax.detectors.two_stage import TwoStage

ONSET_STEPS = 3
ERROR_SCALE = 10.0


class Example(NamedTuple):
    relative: Float[Array, "*batch frames bins"]  # the mixture, as `TwoStage.levelled` gives it
    views: tuple[Array, Array]
    noisy: Float[Array, "*batch frames bins"]  # the mixture, scaled to a mean square of 1
    clean: Float[Array, "*batch frames bins"]  # its events, on that scale
    targets: Float[Array, "*batch steps classes"]
    known: Bool[Array, "*batch steps classes"]
    dropout: Float[Array, "*batch layers widest"]


def phases(detector: "TwoStage", data_set: DataSet) -> list[Phase]:
    """Without a denoiser, the CRNN gets the same updates alone."""
    data = sound_bank(data_set, detector.sample_rate)
    plan: list[tuple[str, Callable[..., Any], tuple[str, ...], int]] = [
        ("denoiser", denoiser_loss, ("denoiser",), detector.denoiser_steps),
        ("detector", detector_loss, ("crnn",), detector.detector_steps),
        ("joint", joint_loss, ("denoiser", "crnn"), detector.joint_steps),
    ]
    if not detector.unet_levels:
        plan = [
            ("detector", detector_loss, ("crnn",), detector.detector_steps + detector.joint_steps)
        ]
    return [
        Phase(
            name=name,
            data=data,
            example=partial(example, detector),
            loss=partial(loss, detector),
            trainable=trainable,
            schedule=_schedule(detector.learning_rate, steps),
            steps=steps,
            batch_size=detector.batch_size,
            optimiser=partial(
                muon if detector.muon else optax.adamw, weight_decay=detector.weight_decay
            ),
            splits=detector.splits,
        )
        for name, loss, trainable, steps in plan
        if steps
    ]


def _schedule(rate: float, steps: int) -> Callable[[Array], Array]:
    """The paper's, with a hundredth of the steps as an epoch: level for 60, then x 0.9 each."""
    return lambda step: rate * 0.9 ** jnp.maximum(0, jnp.floor(step * (100 / steps)) - 59)


def example(detector: "TwoStage", sounds: SoundBank, key: Array) -> Example:
    framing = detector.framing
    spectrum, features = (partial(f, NO_WEIGHTS) for f in (detector.spectrum, detector.features))
    frames = level.BLOCK * math.ceil(detector.crop / detector.hop / level.BLOCK - 1e-6)
    variety = Variety(
        detector.event_chance,
        detector.distractor_chance,
        detector.layer_chance,
        detector.quiet_chance,
        (detector.lowest_ebr, detector.highest_ebr),
        detector.speed,
    )
    mixture_key, clean_key, background_key, dropout_key = jax.random.split(key, 4)
    events, background, placed = draw_mixture(mixture_key, sounds, variety, framing.span(frames))
    # Stacked, or XLA would mix them again for every slice of the framing.
    clean, rest = spectrum(jnp.stack([events, background]))
    clean = equalise(clean_key, clean, detector.equaliser_db)
    rest = equalise(background_key, rest, 1.5 * detector.equaliser_db)
    noisy = features(clean + rest)
    scale = jax.lax.rsqrt(jnp.mean(noisy**2) + QUIETEST**2)
    survives = 1 - detector.dropout
    dropout = jax.random.bernoulli(dropout_key, survives, (len(LAYERS), 2 * detector.crnn_channels))
    targets, known = _targets(detector, placed, frames // TIME_POOL)
    return Example(
        *detector.levelled(noisy, jnp.ones(frames, bool)),
        noisy=scale * noisy,
        clean=scale * features(clean),
        targets=targets,
        known=known,
        dropout=dropout / survives,
    )


def _targets(detector: "TwoStage", placed: Placed, steps: int) -> tuple[Array, Array]:
    """A step is on if an event overlaps it. A click is drawn out until it survives the median."""
    step = frames_to_samples(TIME_POOL, detector.framing.hop)
    starts = detector.framing.window // 2 + frames_to_samples(jnp.arange(steps), step)[:, None]
    offsets = jnp.maximum(placed.offsets, placed.onsets + detector.median_steps // 2 * step + 1)
    on = (placed.onsets < starts + step) & (starts < offsets) & (placed.offsets > placed.onsets)
    targets = (on[..., None] * jax.nn.one_hot(placed.labels, placed.unknown.shape[1])).max(axis=1)
    return targets, (targets > 0) | ~(on[..., None] & placed.unknown).any(axis=1)


def _error(mask: Array, batch: Example) -> Array:
    return ERROR_SCALE * jnp.mean((mask * batch.noisy - batch.clean) ** 2)


def denoiser_loss(
    detector: "TwoStage", weights: Weights, batch: Example
) -> tuple[Array, dict[str, Any]]:
    return _error(detector.mask(weights, batch.views), batch), {}


def detector_loss(
    detector: "TwoStage", weights: Weights, batch: Example
) -> tuple[Array, dict[str, Any]]:
    logits, statistics = detector.logits(weights, batch.relative, dropout=batch.dropout)
    # Frame by frame, a click would count for little beside a long cry. Every event has one onset.
    earlier = jnp.pad(batch.targets, ((0, 0), (ONSET_STEPS, 0), (0, 0)), mode="edge")[
        :, :-ONSET_STEPS
    ]
    weight = detector.event_weight * (1 + detector.onset_weight * (1 - earlier))
    emphasis = jnp.where(batch.targets > 0, weight, batch.known)
    return (emphasis * optax.sigmoid_binary_cross_entropy(logits, batch.targets)).mean(), statistics


def joint_loss(
    detector: "TwoStage", weights: Weights, batch: Example
) -> tuple[Array, dict[str, Any]]:
    mask = detector.mask(weights, batch.views)
    loss, statistics = detector_loss(
        detector, weights, batch._replace(relative=(mask + detector.mask_floor) * batch.relative)
    )
    return loss + detector.denoise_weight * _error(mask, batch), statistics
