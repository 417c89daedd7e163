"""How much training examples vary, and the changes that other microphones and encoders make."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Complex, Float

from sedjax.config import Auto, Checked, ranged
from sedjax.events import amplitude

DRAWS = 64
LEAST_LEFT = 0.25  # of the power of events

type Transform = Callable[[Array, Array], Array]
"""From a random key and one example's input to the network, to a changed input."""


@dataclass(frozen=True)
class Augmentation(Checked):
    """Chances are from 0 to 1, and levels are dB."""

    event_chance: float | Auto = ranged(None, 0.01, 1)  # for each slot of two tracks
    distractor_chance: float = ranged(0.5, 0, 1)  # for each slot of a third
    layer_chance: float = ranged(0.7, 0, 1)  # for each of two more backgrounds
    quiet_chance: float | Auto = ranged(None, 0, 1)  # of a background up to 80 dB weaker still
    cut_chance: float | Auto = ranged(None, 0, 1)  # of an event that stops early
    lowest_ebr: float | Auto = ranged(None, -60, 120)
    highest_ebr: float = ranged(15.0, -60, 120)
    speed: float | Auto = ranged(None, 1, 4)  # the largest factor, faster or slower
    equaliser_db: float | Auto = ranged(None, 0, 24)
    transform: Transform | None = None


@dataclass(frozen=True)
class SpecAugment(Checked):
    """Park et al.'s masks, which zero random runs of rows and of bands. It is a `Transform`."""

    time_masks: int = ranged(2, 0, 16)
    band_masks: int = ranged(2, 0, 16)
    widest_time: float = ranged(0.05, 0, 1)  # of an example's rows
    widest_band: float = ranged(0.15, 0, 1)  # of its bands

    def __call__(
        self, key: Array, rows: Float[Array, "rows *width"]
    ) -> Float[Array, "rows *width"]:
        draws = Draws(key)
        masks = [(0, self.widest_time)] * self.time_masks + [
            (1, self.widest_band)
        ] * self.band_masks
        for axis, widest in masks:
            place = lax.broadcasted_iota(float, rows.shape, axis) / rows.shape[axis]
            width = draws.between(0, widest)
            first = draws.between(0, 1 - width)
            rows = jnp.where((place >= first) & (place < first + width), 0, rows)
        return rows


@dataclass(frozen=True)
class Mixup(Checked):
    """Zhang et al.'s blend of two examples and their targets, by shares from Beta(alpha, alpha)."""

    mixup_chance: float = ranged(0.5, 0, 1)
    mixup_alpha: float = ranged(0.2, 0.01, 10)

    def share(self, key: Array) -> Float[Array, ""]:
        """An example's own in the blend; 1 if it is left alone."""
        chance_key, share_key = jax.random.split(key)
        share = jax.random.beta(share_key, self.mixup_alpha, self.mixup_alpha)
        return jnp.where(jax.random.bernoulli(chance_key, self.mixup_chance), share, 1)


class Draws:
    """Hands out uniform numbers from one draw; a draw each would cost more than the mixing."""

    def __init__(self, key: Array, shape: tuple[int, ...] = ()) -> None:
        self._values = iter(jax.random.uniform(key, (DRAWS, *shape)))

    def between(self, low: float | Array = 0.0, high: float | Array = 1.0) -> Array:
        return low + (high - low) * next(self._values)

    def chance(self, chance: float | Array) -> Array:
        return self.between() < chance

    def below(self, count: int | Array) -> Array:
        return jnp.minimum(self.between(0, count).astype(jnp.int32), count - 1)

    def factor(self, most: float | Array) -> Array:
        return most ** self.between(-1, 1)

    def mild_factor(self, most: float) -> Array:
        """Often near 1, as pitch may be all that tells two classes apart."""
        return self.factor(most) ** jnp.sqrt(self.between())


def transformed(transform: Transform | None, keys: Array, inputs: Array) -> Array:
    """A batch's `inputs` to the network, each changed with a key of its own."""
    if transform is None:
        return inputs
    return jax.vmap(lambda key, rows: transform(jax.random.split(key)[0], rows))(keys, inputs)


def _power(spectrum: Complex[Array, "frames bins"]) -> Float[Array, "frames bins"]:
    """Fused into a sum over frames, it is ten times slower on a CPU, and leaks memory in a loop."""
    return lax.optimization_barrier(spectrum.real**2 + spectrum.imag**2)


def equalise(
    key: Array, spectrum: Complex[Array, "frames bins"], decibels: float, top: float = 0.5
) -> Complex[Array, "frames bins"]:
    """Colour by a smooth random curve of about `decibels` either way, at the same total power.

    It is level above the `top` of the band, in cycles a sample.
    """
    ripples = np.arange(1, 7)[:, None]
    places = np.minimum(np.linspace(0, 0.5 / top, spectrum.shape[1]), 1)
    shapes = np.cos(np.pi * ripples * places**0.5) / ripples**0.5
    gains = amplitude(decibels * jax.random.uniform(key, (len(ripples),), minval=-1) @ shapes)
    power = _power(spectrum).sum(axis=0) + 1e-20
    return spectrum * (gains * jnp.sqrt(power.sum() / (power @ gains**2)))


def sharpen(draws: Draws, spectrum: Complex[Array, "frames bins"]) -> Complex[Array, "frames bins"]:
    """Mostly, make the loud frames louder, at the same total power: drips become knocks."""
    power = _power(spectrum).sum(axis=1, keepdims=True) + 1e-20
    gains = (power / power.mean()) ** jnp.maximum(draws.between(-0.3, 0.5), 0)
    return spectrum * (gains * jnp.sqrt(power.sum() / (power * gains**2).sum()))


def narrowing(
    draws: Draws, events: Complex[Array, "frames bins"], top: float, chance: float
) -> Bool[Array, " bins"]:
    """The bins that are left when, by `chance`, a lower rate or an MP3 encoder empties the highest.

    `top` is the band's, in cycles a sample. Often half of it is left, and at times a third, but
    never so little that the `events` would be lost.
    """
    kept = jnp.clip(draws.between(0, 1), 0.5, 1) * draws.between(0.7, 1)
    passes, power = jnp.linspace(0, 0.5, events.shape[1]) < top * kept, _power(events).sum(axis=0)
    return passes | ~(draws.chance(chance) & (power @ passes >= LEAST_LEFT * power.sum()))
