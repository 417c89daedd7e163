"""The shape detector with a temperature, differentiable in the energy and in its own settings.

Where the hard form chooses frames, this gives every frame a weight from 0 to 1. As the temperature
falls the weights become the hard form's choices, except that exact ties share theirs. Lengths are
frames and need not be whole. `reach` is static, and must be at least `needed_reach` of each.
"""

import math
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from sedjax.detection.windows import in_blocks

type Number = Array | float

# What counts as close at a temperature of 1, as a share of the length or the height.
LENGTH_SPREAD = 0.2
HEIGHT_SPREAD = 0.05
SLIGHT = 1e-3  # the least weight to divide by
TINY = 1e-9  # keeps the logarithm of silence finite


def soft_step(value: Number, spread: Number) -> Array:
    """Rises smoothly from 0 at `-spread` to 1 at `spread`.

    A sigmoid's tail would let a loud sound count from far outside a box.
    """
    across = jnp.clip(0.5 + 0.5 * value / spread, 0, 1)
    return across**2 * (3 - 2 * across)


def needed_reach(length: float, temperature: float) -> int:
    """The frames that a box or a hold-off spans, with its soft edge."""
    return math.ceil(length * (1 + LENGTH_SPREAD * temperature))


@partial(jax.jit, static_argnames="reach")
def soft_box_filter(
    values: Float[Array, " frames"], box: Number, temperature: Number, reach: int
) -> Float[Array, " frames"]:
    """`box_filter`, with a far edge that fades."""
    return _filter(values, _box(_lags(reach), box, temperature))


@jax.jit
def soft_maxima(
    slope: Float[Array, " frames"], heights: Float[Array, " frames"], temperature: Number
) -> Float[Array, " frames"]:
    """`maxima_from_slope`: the chance of a rise, times the chance that the next change is a fall.

    A slope that is slight for its height counts partly as level, so a hill has a weight of 1 in
    all, however it ripples.
    """
    change = jnp.clip(slope / (HEIGHT_SPREAD * temperature * (heights + TINY)), -1, 1)
    level, falls = jnp.append(1 - jnp.abs(change[1:]), 0), jnp.append(jax.nn.relu(-change[1:]), 1)

    def look_back(later: Array, frame: tuple[Array, Array]) -> tuple[Array, Array]:
        chance = frame[1] + frame[0] * later
        return chance, chance

    _, next_is_fall = lax.scan(look_back, jnp.zeros_like(level[0]), (level, falls), reverse=True)
    return jax.nn.relu(change) * next_is_fall


@partial(jax.jit, static_argnames=("reach", "rounds"))
def soft_peaks(
    heights: Float[Array, " frames"],
    candidates: Float[Array, " frames"],
    hold_off: Number,
    temperature: Number,
    reach: int,
    rounds: int = 4,
) -> Float[Array, " frames"]:
    """`pick_peaks`, for heights that are not negative: how much of each candidate is kept.

    Each round keeps what no remaining neighbour beats, and holds off the neighbours of that. So
    `rounds` is the most peaks that are kept of a chain in which each waits on a higher one.
    """
    near = _shorter(jnp.abs(_lags(reach)), hold_off, temperature)
    spread, levels = HEIGHT_SPREAD * temperature, jnp.log(heights + TINY)
    lead = _around(levels, reach)[:, None] - in_blocks(levels, reach, 0)[..., None]
    beaten_by = near * soft_step(lead - spread, spread)

    def keep_winners(kept: Array, _: None) -> tuple[Array, None]:
        room, rest = jax.nn.relu(1 - _filter(kept, near)), candidates - kept
        # A hill that is partly kept must not hold off its own rest.
        remaining = rest * jnp.minimum(room / jnp.clip(_filter(rest, near), SLIGHT, 1), 1)
        beaten = (beaten_by * _around(remaining, reach)[:, None]).sum(axis=2).ravel()
        wins = remaining * jax.nn.relu(1 - beaten[: len(heights)])
        return kept + wins * jnp.minimum(room / jnp.maximum(_filter(wins, near), SLIGHT), 1), None

    return lax.scan(keep_winners, jnp.zeros_like(candidates), length=rounds)[0]


@partial(jax.jit, static_argnames="reach")
def soft_strongest(
    energy: Float[Array, " frames"],
    peaks: Float[Array, " frames"],
    box: Number,
    temperature: Number,
    reach: int,
) -> Float[Array, " frames"]:
    """The patch's position: each peak's weight, shared among the strongest frames in its box."""
    inside = _box(_lags(reach)[:, : 2 * reach], box, temperature)
    levels = _around(jnp.log(energy + TINY), reach, math.log(TINY))[:, None, : 2 * reach]
    levels = jnp.where(inside > 0, levels, math.log(TINY))
    below = levels - lax.stop_gradient(levels.max(axis=2, keepdims=True))
    odds = inside * jnp.exp(below / (HEIGHT_SPREAD * temperature))
    shares = in_blocks(peaks, reach, 0) / (odds.sum(axis=2) + TINY)
    before, own = jnp.split((odds * shares[..., None]).sum(axis=1), 2, axis=1)
    return own.at[:-1].add(before[1:]).ravel()[: len(energy)]


@partial(jax.jit, static_argnames="reach")
def soft_shape_seeds(
    energy: Float[Array, " frames"],
    least: Number,
    box: Number,
    hold_off: Number,
    temperature: Number,
    reach: int,
) -> Float[Array, " frames"]:
    """`shape_seeds`: how much of a candidate each frame is."""
    lags = _lags(reach + 1)
    envelope = soft_box_filter(energy, box, temperature, reach)
    slope = _filter(energy, _box(lags, box, temperature) - _box(lags - 1, box, temperature))
    margin = jnp.log(envelope + TINY) - jnp.log(least + TINY)
    # Few peaks lie near `least`, so a narrow edge would seldom give it a gradient.
    high = soft_step(margin, LENGTH_SPREAD * temperature)
    candidates = high * soft_maxima(slope, envelope, temperature)
    peaks = soft_peaks(envelope, candidates, hold_off, temperature, reach)
    return soft_strongest(energy, peaks, box, temperature, reach)


def _shorter(lags: Array, length: Number, temperature: Number) -> Array:
    return soft_step(length - 0.5 - lags, LENGTH_SPREAD * temperature * length)


def _box(lags: Array, box: Number, temperature: Number) -> Array:
    return jnp.where(lags >= 0, _shorter(lags, box, temperature), 0)


# Frames go in blocks of `reach`, each beside its two neighbours, so that a filter is a matmul.


def _around(
    values: Float[Array, " frames"], reach: int, fill: float = 0.0
) -> Float[Array, "blocks three_reaches"]:
    blocks = jnp.pad(in_blocks(values, reach, fill), ((1, 1), (0, 0)), constant_values=fill)
    return jnp.concatenate([blocks[:-2], blocks[1:-1], blocks[2:]], axis=1)


def _lags(reach: int) -> Array:
    """How long before each frame of a block each frame of `_around` lies."""
    return jnp.arange(reach)[:, None] + reach - jnp.arange(3 * reach)


def _filter(values: Float[Array, " frames"], taps: Array) -> Float[Array, " frames"]:
    blocks = jnp.matmul(_around(values, len(taps)), taps.T, precision=lax.Precision.HIGHEST)
    return blocks.ravel()[: len(values)]
