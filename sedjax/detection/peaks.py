"""Peak picking with a hold-off."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from sedjax.detection.windows import first_max, in_blocks


class Peaks(NamedTuple):
    """Frames in time order, the valid ones first. A hold-off bounds their number: no overflow."""

    frames: Int[Array, " capacity"]
    valid: Bool[Array, " capacity"]


@jax.jit
def maxima_from_slope(slope: Float[Array, " frames"]) -> Bool[Array, " frames"]:
    """Where a curve rises and next changes by falling: a plateau's first frame.

    `slope[t]` is the curve at `t` less the curve at `t - 1`. The end counts as a fall.
    """
    count = len(slope)

    def look_further(turn: Array, change: Array) -> Array:
        """Each turn sees four times as far. A CPU would not vectorise a cumulative minimum."""
        twice = jnp.concatenate([change, change])
        for times in (1, 2, 3):
            later = lax.dynamic_slice_in_dim(twice, times << 2 * turn, count)
            change = jnp.where(change == 0, later, change)
        return change

    change = jnp.append(jnp.sign(slope[1:]), -1).astype(jnp.int8)[:count]
    return (slope > 0) & (lax.fori_loop(0, (count.bit_length() + 1) // 2, look_further, change) < 0)


@partial(jax.jit, static_argnames="hold_off")
def pick_peaks(
    heights: Float[Array, " frames"], candidates: Bool[Array, " frames"], hold_off: int
) -> Peaks:
    """Keep candidates from the highest down, unless a kept one is under `hold_off` frames away.

    Of equal heights the earliest wins. A block of `hold_off` frames holds at most one peak, so
    each round keeps, at once, every block's best that beats the best of both its neighbours.
    """
    remaining = in_blocks(
        jnp.where(candidates, lax.stop_gradient(heights), -jnp.inf), hold_off, -jnp.inf
    )
    within = jnp.arange(hold_off)

    def keep_winners(state: tuple[Array, Array]) -> tuple[Array, Array]:
        remaining, kept = state
        best, at = first_max(remaining)
        around = jnp.pad(best, 1, constant_values=-jnp.inf)
        wins = (best > around[:-2]) & (best >= around[2:])
        held_until = jnp.pad(jnp.where(wins, at, 0), (1, 0))[:-1, None]
        held_after = jnp.pad(jnp.where(wins, at, hold_off), (0, 1), constant_values=hold_off)[
            1:, None
        ]
        held = wins[:, None] | (within < held_until) | (within > held_after)
        return jnp.where(held, -jnp.inf, remaining), jnp.where(wins, at, kept)

    _, kept = lax.while_loop(
        lambda state: state[0].max() > -jnp.inf,
        keep_winners,
        (remaining, jnp.full_like(remaining[:, 0], -1, within.dtype)),
    )
    (blocks,) = jnp.nonzero(kept >= 0, size=len(kept))
    valid = jnp.arange(len(kept)) < jnp.sum(kept >= 0)
    return Peaks(jnp.where(valid, blocks * hold_off + kept[blocks], 0), valid)
