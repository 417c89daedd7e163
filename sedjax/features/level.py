"""The level of the sound around each moment, to make features independent of gain."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float

from sedjax.events import QUIETEST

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
