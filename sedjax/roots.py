"""Roots and powers whose gradients are finite on digital silence."""

import jax
import jax.numpy as jnp
from jax import Array


@jax.custom_jvp
def safe_sqrt(x: Array) -> Array:
    """The square root, with a gradient of zero at zero, where silence would give NaN."""
    return jnp.sqrt(x)


@safe_sqrt.defjvp
def _safe_sqrt_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    root = safe_sqrt(primals[0])
    return root, tangents[0] * jnp.where(root > 0, 0.5 / jnp.where(root > 0, root, 1), 0)


def safe_power(x: Array, power: Array | float) -> Array:
    """`x ** power` for `x >= 0`, with gradients of zero at zero."""
    if isinstance(power, float) and power == 0.5:  # many times faster than a general power
        return safe_sqrt(x)
    return jnp.where(x > 0, jnp.where(x > 0, x, 1) ** power, 0)
