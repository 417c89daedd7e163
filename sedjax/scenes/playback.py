"""Play clips faster or slower, a block at a time: a CPU gathers single samples ten times slower."""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import ArrayLike, Float, Int

from sedjax.scenes.bank import ClipBank

BLOCK = 64  # samples played from one place; speeds are whole numbers over this
REACH = 6  # of the interpolating sinc, either way


class Track(NamedTuple):
    """Clips that do not overlap, slot by slot. An empty slot has no length."""

    clips: Int[Array, " slots"]
    firsts: Int[Array, " slots"]  # the first sample of each clip that is played
    starts: Float[Array, " slots"]  # in the mixture, rising, and on the grid of blocks
    lengths: Float[Array, " slots"]  # in the mixture
    ebrs: Float[Array, " slots"]
    advances: Int[Array, " slots"]  # all the same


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


def play_looped(
    bank: ClipBank,
    clip: Int[Array, ""],
    choose: Callable[[Array], Array],
    advance: Int[Array, ""],
    blocks: int,
    fastest: float,
) -> Float[Array, "blocks block"]:
    """A stretch of a clip, looped if need be. `choose` gives one of so many places to start."""
    length = bank.lengths[clip]
    spare = length - blocks * advance
    places = choose(jnp.where(spare > 0, spare, length)) + jnp.arange(blocks) * advance
    firsts = bank.starts[clip] + places % jnp.maximum(length - advance, 1)
    return play(bank.samples, firsts, advance, fastest)


def play_track(
    bank: ClipBank, track: Track, gains: Float[Array, " slots"], blocks: int, fastest: float
) -> Float[Array, "blocks block"]:
    """Training's `recipes.render`, which resamples. One pass plays all the slots, not one each."""
    time, advance = BLOCK * jnp.arange(blocks), track.advances[0]
    slot = jnp.maximum((time >= track.starts[:, None]).sum(axis=0) - 1, 0)
    since = time - track.starts[slot].astype(jnp.int32)
    firsts = (bank.starts[track.clips] + track.firsts)[slot] + since // BLOCK * advance
    played = play(bank.samples, jnp.maximum(firsts, 0), advance, fastest)
    left = jnp.where(since >= 0, track.lengths[slot] - since, 0)
    return jnp.where(jnp.arange(BLOCK) < left[:, None], gains[slot, None] * played, 0)
