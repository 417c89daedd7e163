"""Paper A's two ways to choose the candidate frames that get classified, which it calls seeds."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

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
    boxes = jax.vmap(lambda at: jax.lax.dynamic_slice_in_dim(delayed, at + 1, box))(peaks.frames)
    strongest = peaks.frames - box + 1 + first_max(boxes)[1]
    return Peaks(jnp.where(peaks.valid, strongest, 0), peaks.valid)
