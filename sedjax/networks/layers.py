"""What several networks share."""

import jax.numpy as jnp
from jax import Array

BATCH_AXIS = "devices"  # a training batch is split over this mapped axis


def softplus(x: Array) -> Array:
    """`log1p` takes a CPU ten times as long as `log`, and no network needs such precision."""
    return jnp.where(x > 20, x, jnp.log(1 + jnp.exp(jnp.minimum(x, 20))))
