"""Paper A's two ways to choose candidate frames, which it calls seeds, and their sounds' ends."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from sedjax.detection.peaks import Peaks, maxima_from_slope, pick_peaks
from sedjax.detection.windows import box_filter, first_max


@partial(jax.jit, static_argnames="hold_off")
def energy_gate(
    energy: Float[Array, " frames"], least: Float[Array, " frames"], hold_off: int
) -> Peaks:
    """The strongest frames, `hold_off` or more apart, of those with more than `least` energy."""
    return pick_peaks(energy, energy > least, hold_off)


@partial(jax.jit, static_argnames=("box", "hold_off"))
def shape_seeds(energy: Float[Array, " frames"], least: float, box: int, hold_off: int) -> Peaks:
    """For each peak above `least` of the box-filtered energy, the strongest frame in its box."""
    envelope = box_filter(energy, box)
    delayed = jnp.pad(energy, (box, 0))
    # The envelope's exact slope: differencing the rounded sums would break up its plateaus.
    slope = energy - delayed[: len(energy)]
    peaks = pick_peaks(envelope, maxima_from_slope(slope) & (envelope > least), hold_off)
    boxes = jax.vmap(lambda at: lax.dynamic_slice_in_dim(delayed, at + 1, box))(peaks.frames)
    strongest = peaks.frames - box + 1 + first_max(boxes)[1]
    return Peaks(jnp.where(peaks.valid, strongest, 0), peaks.valid)


@partial(jax.jit, static_argnames=("gap", "lead"))
def seed_extents(
    active: Bool[Array, " frames"], candidates: Peaks, gap: int, lead: int
) -> tuple[Int[Array, " capacity"], Int[Array, " capacity"]]:
    """The first and the one-past-last frame of the run of `active` frames around each candidate.

    A run bridges pauses of up to `gap` frames. Candidates in one run share it: a later one takes
    over `lead` frames before itself, or at the end of the frame of the one before.
    """
    frames = jnp.arange(len(active))
    far = len(active) + gap + 1
    active = active.at[candidates.frames].max(candidates.valid)
    previous = lax.cummax(jnp.where(active, frames, -far))
    following = lax.cummin(jnp.where(active, frames, far), reverse=True)
    opens = active & (frames - jnp.append(-far, previous[:-1]) > gap + 1)
    closes = active & (jnp.append(following[1:], far) - frames > gap + 1)
    starts = lax.cummax(jnp.where(opens, frames, 0))[candidates.frames]
    ends = lax.cummin(jnp.where(closes, frames + 1, far), reverse=True)[candidates.frames]

    shared = candidates.valid[1:] & (starts[1:] == starts[:-1])
    handover = jnp.maximum(candidates.frames[1:] - lead, candidates.frames[:-1] + 1)
    return (
        starts.at[1:].set(jnp.where(shared, handover, starts[1:])),
        ends.at[:-1].set(jnp.where(shared, handover, ends[:-1])),
    )
