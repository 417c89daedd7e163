"""Play clips faster or slower, a block at a time: a CPU gathers single samples ten times slower."""

import math
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import ArrayLike, Float, Int

BLOCK = 64  # samples played from one place; speeds are whole numbers over this
REACH = 6  # of the interpolating sinc, either way


def advance_at(speed: Float[Array, ""]) -> Int[Array, ""]:
    """The samples of a clip that one block uses up."""
    return jnp.round(speed * BLOCK).astype(jnp.int32)


@cache
def _kernels(most: int) -> Float[np.ndarray, "advances inputs block"]:
    speeds = np.arange(most + 1)[:, None, None] / BLOCK
    distance = np.arange(most + 2 * REACH)[:, None] - REACH - np.arange(BLOCK) * speeds
    band = 1 / np.maximum(speeds, 1)
    taper = np.cos(np.pi / 2 * np.clip(distance / REACH, -1, 1)) ** 2
    return (band * np.sinc(band * distance) * taper).astype(np.float32)


def play(
    samples: Float[ArrayLike, " samples"],
    firsts: Int[Array, " blocks"],
    advance: Int[Array, ""],
    fastest: float,
) -> Float[Array, "blocks block"]:
    """Band-limited resampling of the `advance` samples from each of `firsts` to one block."""
    samples = jnp.asarray(samples)
    kernel = jnp.asarray(_kernels(math.ceil(fastest * BLOCK)))[advance]
    rows = jax.vmap(lambda first: lax.dynamic_slice_in_dim(samples, first - REACH, len(kernel)))
    # Rounded as an accelerator would by default, clean sounds would gain a noise floor.
    return jnp.matmul(rows(firsts), kernel, precision=lax.Precision.HIGHEST)
