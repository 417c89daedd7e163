"""The noise floor, and how far sound stands above it."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from sedjax.detection.windows import in_blocks, sliding_max
from sedjax.events import QUIETEST

CONTRAST = 4
EDGE_FRAMES = 3  # whose windows reach past a recording's ends


@partial(jax.jit, static_argnames=("block", "reach"))
def noise_floor(
    image: Float[Array, "frames bands"],
    length: Int[Array, ""],
    block: int,
    reach: int,
    depth: float,
    isolated: Bool[Array, ""] | bool = False,
) -> Float[Array, "blocks bands"]:
    """For each `block` of frames, each band's lowest block mean within `reach` blocks.

    Only whole blocks in the first `length` frames count; with none, the floor is infinite. It is
    never under `depth` times the highest mean in reach, so that digital silence has a floor too.
    An `isolated` sound has no background to measure, and gets that least floor alone.
    """
    means = in_blocks(image, block, 0).mean(axis=1)
    whole = (jnp.arange(len(means)) < length // block)[:, None]
    lowest = -sliding_max(jnp.where(whole, -means, -jnp.finfo(image.dtype).max), reach)
    lowest = jnp.where(isolated, 0, lowest)
    highest = sliding_max(jnp.where(whole | isolated, means, 0).max(axis=1, keepdims=True), reach)
    return jnp.maximum(lowest, jnp.maximum(depth * highest, QUIETEST))


@partial(jax.jit, static_argnames="block")
def excess_energy(
    image: Float[Array, "frames bands"],
    floor: Float[Array, "blocks bands"],
    block: int,
    margin: float,
) -> Float[Array, " frames"]:
    """The mean over bands of what exceeds `margin` floors, in units of each band's floor."""
    excess = jnp.maximum(in_blocks(image, block, 0) * (1 / floor[:, None]) - margin, 0)
    bands = image.shape[1]
    # Written as a matmul, the mean takes a CPU half the time.
    mean = jnp.matmul(
        excess.reshape(-1, bands), jnp.ones(bands) / bands, precision=lax.Precision.HIGHEST
    )
    return mean[: len(image)]


@jax.jit
def is_unlike_noise(image: Float[Array, "frames bands"], length: Int[Array, ""]) -> Bool[Array, ""]:
    """Whether the first `length` frames swell or fade, or hold a tone, as no steady noise does."""
    frames = jnp.arange(len(image))
    inner = (frames >= EDGE_FRAMES) & (frames < length - EDGE_FRAMES)
    # Square roots, or the few lowest bands of a rumble would decide.
    loudness, spectrum = jnp.sqrt(image).mean(axis=1) ** 2, inner @ image
    quietest = loudness.min(where=inner, initial=jnp.inf)
    swells = loudness.max(where=inner, initial=0) > CONTRAST * quietest
    return swells | (spectrum[2:-2] > CONTRAST * jnp.maximum(spectrum[:-4], spectrum[4:])).any()
