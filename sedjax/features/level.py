"""The level of the sound around each moment, and views of a spectrogram that no gain changes."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float

from sedjax.events import QUIETEST
from sedjax.roots import safe_sqrt

BLOCK = 8  # frames that share a value
DEPTH = 1e-3  # what lies this far under the rest of the sound is taken for silence
ROUNDING = 1e-4  # about the STFT magnitude that 16 bits leave


def silence_under(level: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """The magnitude that stands for silence: 16-bit rounding, or less beside a faint `level`."""
    return jnp.clip(DEPTH * level, QUIETEST, ROUNDING)


def local_mean(
    values: Float[Array, "frames width"], mask: Bool[Array, " frames"], reach: int
) -> Float[Array, "frames width"]:
    """The mean of the frames in `mask`, under a triangle of `reach` blocks either way."""
    weighted = jnp.where(mask[:, None], jnp.pad(values, ((0, 0), (0, 1)), constant_values=1), 0)
    blocks = weighted.reshape(-1, BLOCK, weighted.shape[1]).sum(axis=1)
    padded = jnp.pad(blocks, ((reach, reach), (0, 0)))
    sums: Any = sum(
        (reach + 1 - abs(shift)) * padded[reach + shift :][: len(blocks)]
        for shift in range(-reach, reach + 1)
    )
    return jnp.repeat(sums[:, :-1] / jnp.maximum(sums[:, -1:], 1), BLOCK, axis=0)


def local_level(
    magnitudes: Float[Array, "frames bins"], mask: Bool[Array, " frames"], reach: int
) -> Float[Array, "frames 1"]:
    """A geometric mean over time, so that a short loud event hardly moves it."""
    loudness = magnitudes.mean(axis=1, keepdims=True)
    peaks = jnp.where(mask[:, None], loudness, 0).reshape(-1, BLOCK).max(axis=1)
    loudest = lax.reduce_window(peaks, -jnp.inf, lax.max, (2 * reach + 1,), (1,), "SAME")
    floor = jnp.repeat(silence_under(loudest), BLOCK)[:, None]
    return jnp.exp(local_mean(jnp.log(loudness + floor), mask, reach))


def step_sums(
    bands: Float[Array, "steps frames bands"], mask: Bool[Array, "steps frames"]
) -> Float[Array, "steps bands+1"]:
    """The roots of each step's frames in `mask`, and then their number, to be summed over the past.

    Roots, so that a loud event does not hide what follows it.
    """
    roots = jnp.pad(safe_sqrt(bands), ((0, 0), (0, 0), (0, 1)), constant_values=1)
    return jnp.where(mask[..., None], roots, 0).sum(axis=1)


def relative_views(
    bands: Float[Array, "steps frames bands"],
    mask: Bool[Array, "steps frames"],
    recent: Float[Array, "steps bands+1"],
    highest: Float[Array, "steps bands+1"],
) -> Float[Array, "steps bands views"]:
    """From the total and the maximum of `step_sums` over the past, in log units:

    - each frame's shape, which is its bands less their mean;
    - each frame's contrast, which is its bands less their usual levels;
    - how far the past's peaks stood over those levels, and how far the step passes them. They
      tell a sound that stands out from one more of many.
    """
    usual = (recent[:, None, :-1] / jnp.maximum(recent[:, None, -1:], 1)) ** 2
    usual_level = usual.mean(axis=-1, keepdims=True)
    level = bands.mean(axis=(1, 2), keepdims=True)
    # In digital silence the floor must not sink with a fading past, whose end would seem an onset.
    silence = jnp.where(level > 0, silence_under(jnp.maximum(level, usual_level)), ROUNDING)
    floor = DEPTH * usual_level + silence
    levels = jnp.log(bands + floor + DEPTH * bands.mean(axis=-1, keepdims=True))
    shape = (levels - levels.mean(axis=-1, keepdims=True)) / 1.5
    base = jnp.log(usual + floor)
    contrast = levels - base
    peaks = jnp.maximum(jnp.log((highest[:, None, :-1] / bands.shape[1]) ** 2 + floor) - base, 0)
    novelty = jnp.maximum(contrast.max(axis=1, keepdims=True) - peaks, 0)
    views = jnp.concatenate([shape, contrast, peaks / 2, novelty], axis=1)
    whole = mask.all(axis=1, keepdims=True)
    known = jnp.concatenate([mask, mask, whole, whole], axis=1)
    return jnp.where(known[..., None], views, 0).swapaxes(1, 2)
