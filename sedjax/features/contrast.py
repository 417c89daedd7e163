"""Two views of a spectrogram that no gain changes, from the past alone."""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from sedjax.events import QUIETEST
from sedjax.features.bands import safe_sqrt

DEPTH = 1e-3  # what lies this far under the rest of the sound is taken for silence


def step_sums(
    bands: Float[Array, "steps frames bands"], heard: Bool[Array, "steps frames"]
) -> Float[Array, "steps bands+1"]:
    """The roots of each step's heard frames, and then their number, to be summed over the past.

    Roots, so that a loud event does not hide what follows it.
    """
    roots = jnp.pad(safe_sqrt(bands), ((0, 0), (0, 0), (0, 1)), constant_values=1)
    return jnp.where(heard[..., None], roots, 0).sum(axis=1)


def shape_and_contrast(
    bands: Float[Array, "steps frames bands"],
    heard: Bool[Array, "steps frames"],
    recent: Float[Array, "steps bands+1"],
) -> Float[Array, "steps bands views"]:
    """Each frame's log bands less their mean, and less each band's own `recent` level."""
    usual = (recent[:, None, :-1] / jnp.maximum(recent[:, None, -1:], 1)) ** 2
    floor = DEPTH * usual.mean(axis=-1, keepdims=True) + QUIETEST
    levels = jnp.log(bands + floor + DEPTH * bands.mean(axis=-1, keepdims=True))
    shape = (levels - levels.mean(axis=-1, keepdims=True)) / 1.5
    views = jnp.concatenate([shape, levels - jnp.log(usual + floor)], axis=1)
    return jnp.where(jnp.tile(heard, 2)[..., None], views, 0).swapaxes(1, 2)
