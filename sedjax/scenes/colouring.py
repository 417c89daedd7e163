"""Random changes to a spectrum, as other microphones and encoders would make."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Complex

from sedjax.events import amplitude
from sedjax.scenes.tracks import Draws


def equalise(
    key: Array, spectrum: Complex[Array, "frames bins"], decibels: float
) -> Complex[Array, "frames bins"]:
    """Colour by a smooth random curve of about `decibels` either way, at the same total power."""
    ripples = np.arange(1, 7)[:, None]
    shapes = np.cos(np.pi * ripples * np.linspace(0, 1, spectrum.shape[1]) ** 0.5) / ripples**0.5
    gains = amplitude(decibels * jax.random.uniform(key, (len(ripples),), minval=-1) @ shapes)
    power = (spectrum.real**2 + spectrum.imag**2).sum(axis=0) + 1e-20
    return spectrum * (gains * jnp.sqrt(power.sum() / (power @ gains**2)))


def sharpen(draws: Draws, spectrum: Complex[Array, "frames bins"]) -> Complex[Array, "frames bins"]:
    """Mostly, make the loud frames louder, at the same total power: drips become knocks."""
    power = (spectrum.real**2 + spectrum.imag**2).sum(axis=1, keepdims=True) + 1e-20
    gains = (power / power.mean()) ** jnp.maximum(draws.between(-0.3, 0.5), 0)
    return spectrum * (gains * jnp.sqrt(power.sum() / (power * gains**2).sum()))


def narrow(
    draws: Draws, spectrum: Complex[Array, "frames bins"], sample_rate: int, chance: float
) -> Complex[Array, "frames bins"]:
    """By `chance`, empty the upper bins, as a lower sample rate or an MP3 encoder does."""
    top = sample_rate / 2
    usual = 8000 if top > 8000 else top / 2
    cutoff = usual * (top / usual) ** jnp.maximum(draws.between(-0.7, 1), 0) * draws.between(0.9, 1)
    passes = np.linspace(0, top, spectrum.shape[1]) < cutoff
    return spectrum * (passes | ~draws.chance(chance))
