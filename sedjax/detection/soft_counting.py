"""Paper A's threshold and F1 with a temperature, for detections that have weights."""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from sedjax.detection.counting import References, match
from sedjax.detection.soft_seeds import Number, soft_step

ODDS_SPREAD = 2.0  # what counts as close to the threshold at a temperature of 1, in log odds
SUREST = 1e-6  # from 0 and from 1, where the log odds are infinite


@jax.jit
def soft_marks(
    probabilities: Float[Array, "steps classes"], threshold: Number, temperature: Number
) -> Float[Array, "steps classes"]:
    """`probabilities > threshold`."""
    return soft_step(_log_odds(probabilities) - _log_odds(threshold), ODDS_SPREAD * temperature)


@jax.jit
def soft_hits(
    marks: Float[Array, "steps classes"],
    positions: Int[Array, " steps"],
    references: References,
    tolerance: int,
) -> Float[Array, ""]:
    """`count_hits`: each reference takes up to 1 of the weight inside it, the earliest first."""

    def take(marks: Array, inside: Array, used: Array) -> tuple[Array, Array]:
        free = jnp.where(inside, marks - used, 0)
        taken = jnp.diff(jnp.minimum(jnp.cumsum(free), 1), prepend=0)
        return used + taken, taken.sum()

    return match(take, marks, positions[:, None], references, tolerance).sum()


@jax.jit
def soft_f1(
    marks: Float[Array, "steps classes"],
    positions: Int[Array, " steps"],
    references: References,
    tolerance: int,
) -> Float[Array, ""]:
    """Twice the hits over detections and references. A negative label is padding."""
    total = marks.sum() + (references.labels >= 0).sum()
    return 2 * soft_hits(marks, positions, references, tolerance) / jnp.maximum(total, 1)


def _log_odds(probability: Number) -> Array:
    probability = jnp.clip(probability, SUREST, 1 - SUREST)
    return jnp.log(probability) - jnp.log1p(-probability)
