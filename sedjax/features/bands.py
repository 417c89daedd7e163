"""From a complex spectrum to band magnitudes."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Complex, Float

from sedjax.features.fourier import Framing, map_clips, map_tiles, transform


@jax.custom_jvp
def safe_sqrt(x: Array) -> Array:
    """The square root, with a gradient of zero at zero, where silence would give NaN."""
    return jnp.sqrt(x)


@safe_sqrt.defjvp
def _safe_sqrt_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    root = safe_sqrt(primals[0])
    return root, tangents[0] * jnp.where(root > 0, 0.5 / jnp.where(root > 0, root, 1), 0)


def project(
    spectrum: Complex[Array, "*frames bins"], weights: Float[Array, "bins bands"]
) -> Float[Array, "*frames bands"]:
    """Weighted sums of the bins' magnitudes."""
    magnitude = safe_sqrt(spectrum.real**2 + spectrum.imag**2)
    return jnp.matmul(magnitude, weights, precision=lax.Precision.HIGHEST)


def band_spectrogram(
    audio: Float[Array, "*batch samples"], framing: Framing, weights: Float[Array, "bins bands"]
) -> Float[Array, "*batch frames bands"]:
    """`project(stft(audio))`, fused."""

    def bands(segment: Array) -> Array:
        return project(transform(segment, framing), weights)

    return map_clips(partial(map_tiles, bands, framing=framing), audio)
