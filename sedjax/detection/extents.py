"""From a candidate frame to the start and end of its sound."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Int

from sedjax.detection.peaks import Peaks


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
