"""Views of a spectrogram that no gain changes, from the past alone."""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from sedjax.features.level import DEPTH, ROUNDING, silence_under
from sedjax.roots import safe_sqrt


def step_sums(
    bands: Float[Array, "steps frames bands"], mask: Bool[Array, "steps frames"]
) -> Float[Array, "steps bands+1"]:
    """The roots of each step's frames in `mask`, and then their number, to be summed over the past.

    Roots, so that a loud event does not hide what follows it.
    """
    roots = jnp.pad(safe_sqrt(bands), ((0, 0), (0, 0), (0, 1)), constant_values=1)
    return jnp.where(mask[..., None], roots, 0).sum(axis=1)


def relative_views(
    bands: Float[Array, "steps frames bands"],
    mask: Bool[Array, "steps frames"],
    recent: Float[Array, "steps bands+1"],
    highest: Float[Array, "steps bands+1"],
) -> Float[Array, "steps bands views"]:
    """From the total and the maximum of `step_sums` over the past, in log units:

    - each frame's shape, which is its bands less their mean;
    - each frame's contrast, which is its bands less their usual levels;
    - how far the past's peaks stood over those levels, and how far the step passes them. They
      tell a sound that stands out from one more of many.
    """
    usual = (recent[:, None, :-1] / jnp.maximum(recent[:, None, -1:], 1)) ** 2
    usual_level = usual.mean(axis=-1, keepdims=True)
    level = bands.mean(axis=(1, 2), keepdims=True)
    # In digital silence the floor must not sink with a fading past, whose end would seem an onset.
    silence = jnp.where(level > 0, silence_under(jnp.maximum(level, usual_level)), ROUNDING)
    floor = DEPTH * usual_level + silence
    levels = jnp.log(bands + floor + DEPTH * bands.mean(axis=-1, keepdims=True))
    shape = (levels - levels.mean(axis=-1, keepdims=True)) / 1.5
    base = jnp.log(usual + floor)
    contrast = levels - base
    peaks = jnp.maximum(jnp.log((highest[:, None, :-1] / bands.shape[1]) ** 2 + floor) - base, 0)
    novelty = jnp.maximum(contrast.max(axis=1, keepdims=True) - peaks, 0)
    views = jnp.concatenate([shape, contrast, peaks / 2, novelty], axis=1)
    whole = mask.all(axis=1, keepdims=True)
    known = jnp.concatenate([mask, mask, whole, whole], axis=1)
    return jnp.where(known[..., None], views, 0).swapaxes(1, 2)
