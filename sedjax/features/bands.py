"""From a complex spectrum to band magnitudes."""

from functools import partial

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Complex, Float

from sedjax.roots import safe_sqrt

BAND_GROUP = 32  # neighbours that share a matmul over the bins that they reach
LARGE_MATRIX = 2**15  # weights, under which skipping zeros costs more than it saves


def magnitude(spectrum: Complex[Array, "*shape"]) -> Float[Array, "*shape"]:
    return safe_sqrt(spectrum.real**2 + spectrum.imag**2)


def project(
    spectrum: Complex[Array, "*frames bins"], weights: Float[Array | np.ndarray, "bins bands"]
) -> Float[Array, "*frames bands"]:
    """Weighted sums of the bins' magnitudes. Most zeros of NumPy weights are skipped."""
    multiply = partial(jnp.matmul, precision=lax.Precision.HIGHEST)
    values = magnitude(spectrum)
    if not isinstance(weights, np.ndarray) or weights.size < LARGE_MATRIX:
        return multiply(values, weights)
    sums = []
    for first in range(0, weights.shape[1], BAND_GROUP):
        group = weights[:, first : first + BAND_GROUP]
        used = np.count_nonzero(group, axis=1) > 0
        bins = slice(used.argmax(), len(used) - used[::-1].argmax())
        sums.append(multiply(values[..., bins], group[bins]))
    return jnp.concatenate(sums, axis=-1)


def linear_layout(bins: int, bands: int) -> tuple[np.ndarray, int]:
    """The first bin of each of the `linear_bands`, and their width."""
    width = -(-bins // bands)
    return np.round(np.linspace(0, bins - width, bands)).astype(int), width


def linear_bands(
    spectrum: Complex[Array, "*frames bins"], bands: int
) -> Float[Array, "*frames bands"]:
    """Mean magnitudes in evenly spaced bands of `ceil(bins / bands)` bins, which cover all bins."""
    starts, width = linear_layout(spectrum.shape[-1], bands)
    # Bands that abut are sums of strided slices, at a fraction of the cost of a matmul.
    values = magnitude(spectrum)
    runs = np.split(starts, np.flatnonzero(np.diff(starts) != width) + 1)
    sums = [
        sum(lax.slice_in_dim(values, run[0] + i, run[-1] + i + 1, width, -1) for i in range(width))
        for run in runs
    ]
    return jnp.concatenate(sums, axis=-1) / width
