"""Roots and powers whose derivatives are finite on digital silence, and on a fade into it."""

import jax.numpy as jnp
from jax import Array

LEAST = 2.0**-60  # what lies under this counts as zero, as its second derivative would overflow


def safe_sqrt(x: Array) -> Array:
    """The root, less 1e-9. A `custom_jvp` would not do: the gradient of a loop drops its rule."""
    return jnp.sqrt(jnp.maximum(x, LEAST)) - LEAST**0.5


def safe_power(x: Array, power: Array | float) -> Array:
    """`x ** power` for `x >= 0`."""
    if isinstance(power, float) and power == 0.5:  # many times faster than a general power
        return safe_sqrt(x)
    return jnp.where(x > LEAST, jnp.maximum(x, LEAST) ** power, 0)
