"""The log-mel spectrogram."""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from sedjax.errors import UsageError
from sedjax.features.bands import project
from sedjax.features.fourier import Framing, spectrogram

CORNER = 700  # hertz, under which the mel scale is nearly linear


@dataclass(frozen=True)
class MelSettings:
    """Paper B's front end. Lengths are samples and frequencies are hertz."""

    sample_rate: int = 44_100
    window: int = 1764
    hop: int = 882
    fft: int = 1764
    bands: int = 128
    lowest: float = 300.0
    highest: float | None = None  # half the sample rate
    floor: float = 1e-5  # added before the logarithm


def mel_bands(settings: MelSettings) -> Float[np.ndarray, "bins bands"]:
    """Triangles of peak 1, evenly spaced in mel = 2595 log10(1 + f / 700)."""
    top = settings.sample_rate / 2
    highest = top if settings.highest is None else settings.highest
    if not 0 <= settings.lowest < highest <= top:
        raise UsageError(f"mel bands must lie between 0 and {top:g} Hz, lowest first")
    edges = np.geomspace(CORNER + settings.lowest, CORNER + highest, settings.bands + 2) - CORNER
    hertz = np.fft.rfftfreq(settings.fft, 1 / settings.sample_rate)
    return _triangles(hertz, edges[:-2], edges[1:-1], edges[2:])


def _triangles(
    at: np.ndarray, lower: np.ndarray, centres: np.ndarray, upper: np.ndarray
) -> np.ndarray:
    rising, falling = (
        (at[:, None] - lower) / (centres - lower),
        (upper - at[:, None]) / (upper - centres),
    )
    return np.maximum(0, np.minimum(rising, falling)).astype(np.float32)


def mel_means(settings: MelSettings) -> Float[np.ndarray, "bins bands"]:
    """The triangles as means, not sums, so that one floor suits every band."""
    triangles = mel_bands(settings)
    return triangles / np.maximum(triangles.sum(axis=0), 1)


def band_means(low: float, high: float, bins: int, bands: int) -> Float[np.ndarray, "bins bands"]:
    """Mel triangles as they lie under 8 kHz, scaled to end at the bin `high` instead.

    Those narrower than a bin interpolate, so none is empty, and none reaches a DC offset's bins.
    """
    corner = high * CORNER / 8000
    edges = np.geomspace(corner + max(low, 1), corner + max(high, 2), bands + 2) - corner
    centres = np.maximum(edges[1:-1], 2)
    lower, upper = np.minimum(edges[:-2], centres - 1), np.maximum(edges[2:], centres + 1)
    triangles = _triangles(np.arange(bins), lower, centres, upper)
    return triangles / triangles.sum(axis=0)


@partial(jax.jit, static_argnames="settings")
def log_mel(
    audio: Float[Array, "*batch samples"], settings: MelSettings
) -> Float[Array, "*batch frames bands"]:
    """The natural logarithm of mel-weighted STFT magnitudes."""
    framing = Framing(settings.window, settings.hop, settings.fft)
    bands = spectrogram(partial(project, weights=mel_bands(settings)), audio, framing)
    return jnp.log(bands + settings.floor)
