"""Framing and the short-time Fourier transform."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Complex, Float

from sedjax.events import frames_to_samples, samples_to_frames

TILE_SAMPLES = 2**16  # FFT input of one tile on a CPU: it and its spectrum stay in cache


@dataclass(frozen=True)
class Framing:
    """Periodic Hann windows of `window` samples every `hop`, each padded with zeros to `fft`."""

    window: int
    hop: int
    fft: int

    @property
    def bins(self) -> int:
        return self.fft // 2 + 1


def transform(segment: Float[Array, "*batch samples"], framing: Framing) -> Complex[Array, "..."]:
    """The spectra `[*batch, frames, bins]` of the frames of one `map_tiles` segment."""
    rows = segment.reshape(*segment.shape[:-1], -1, framing.hop)
    span = samples_to_frames(framing.window, framing.hop)
    count = rows.shape[-2] - span + 1
    frames = jnp.concatenate([rows[..., i : i + count, :] for i in range(span)], axis=-1)
    hann = np.hanning(framing.window + 1)[:-1].astype(segment.dtype)
    return jnp.fft.rfft(frames[..., : framing.window] * hann, n=framing.fft)


def map_tiles(
    function: Callable[[Array], Array], audio: Float[Array, "*channels samples"], framing: Framing
) -> Float[Array, "..."] | Complex[Array, "..."]:
    """Apply a frame-wise `function` to centred frames, a stretch of time at once.

    `function` turns a segment `[*channels, samples]` into `[..., frames, width]`, by way of
    `transform`. The whole spectrogram never exists, which makes a CPU several times faster.
    """
    frames = samples_to_frames(audio.shape[-1], framing.hop)
    overlap = samples_to_frames(framing.window, framing.hop) - 1

    def in_tiles(audio: Array, most: int) -> Array:
        tiles = max(1, -(-frames // most))
        tile = max(1, -(-frames // tiles))
        before = framing.window // 2
        after = frames_to_samples(tiles * tile + overlap, framing.hop) - before - audio.shape[-1]
        padded = lax.pad(audio, 0.0, [(0, 0, 0)] * (audio.ndim - 1) + [(before, after, 0)])
        length = frames_to_samples(tile + overlap, framing.hop)
        starts = frames_to_samples(jnp.arange(tiles) * tile, framing.hop)
        parts = lax.map(
            lambda at: function(lax.dynamic_slice_in_dim(padded, at, length, -1)), starts
        )
        parts = jnp.moveaxis(parts, 0, -3)
        return parts.reshape(*parts.shape[:-3], tiles * tile, parts.shape[-1])[..., :frames, :]

    return lax.platform_dependent(
        audio,
        cpu=partial(in_tiles, most=max(1, TILE_SAMPLES // framing.fft)),
        default=partial(in_tiles, most=max(1, frames)),
    )


def map_clips(function: Callable[[Array], Any], audio: Float[Array, "*batch samples"]) -> Any:
    """Apply a function of one clip over the leading axes."""
    clips = audio.reshape(int(np.prod(audio.shape[:-1])), audio.shape[-1])
    result = lax.platform_dependent(
        clips, cpu=partial(lax.map, function), default=jax.vmap(function)
    )
    return jax.tree.map(lambda leaf: leaf.reshape(*audio.shape[:-1], *leaf.shape[1:]), result)


@partial(jax.jit, static_argnames="framing")
def stft(
    audio: Float[Array, "*batch samples"], framing: Framing
) -> Complex[Array, "*batch frames bins"]:
    """Frame `i` is centred on sample `i * hop`, with zeros beyond the ends."""
    return map_clips(
        partial(map_tiles, partial(transform, framing=framing), framing=framing), audio
    )
