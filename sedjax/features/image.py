"""The spectrogram image feature (SIF) of paper A, and its patches."""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from sedjax.features.bands import linear_bands
from sedjax.features.fourier import Framing, spectrogram


@dataclass(frozen=True)
class SifSettings:
    """Lengths in samples. At 16 kHz the defaults are paper A's 25 ms windows every 5 ms."""

    window: int = 400
    hop: int = 80
    fft: int = 512
    bands: int = 52

    @property
    def framing(self) -> Framing:
        return Framing(self.window, self.hop, self.fft)


@partial(jax.jit, static_argnames="settings")
def sif(
    audio: Float[Array, "*batch samples"], settings: SifSettings
) -> Float[Array, "*batch frames bands"]:
    """STFT magnitudes averaged in linear bands. Normalising and denoising are done per patch."""
    return spectrogram(partial(linear_bands, bands=settings.bands), audio, settings.framing)


@partial(jax.jit, static_argnames="width")
def extract_patches(
    image: Float[Array, "frames bands"],
    centres: Int[Array, " patches"],
    width: int,
    length: Int[Array, ""] | int,
) -> Float[Array, "patches width bands"]:
    """Frames `centre - width // 2` onwards, with zeros outside the first `length` frames."""
    frames = centres[:, None] + jnp.arange(width) - width // 2
    inside = (frames >= 0) & (frames < length)
    return jnp.where(inside[..., None], image.at[frames].get(mode="clip"), 0)


@jax.jit
def denoise_patches(
    patches: Float[Array, "patches width bands"], noise: Float[Array, "patches #bands"]
) -> Float[Array, "patches width bands"]:
    """Subtract `noise`, and scale each patch to a peak of 1."""
    above = jnp.maximum(patches - noise[:, None], 0)
    peak = above.max(axis=(1, 2), keepdims=True)
    return above * (1 / jnp.where(peak > 0, peak, 1))
