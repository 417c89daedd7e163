"""The features of a scene at several noise levels, for much less than a transform each."""

from collections.abc import Callable
from functools import partial

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from sedjax.detection.counting import References
from sedjax.detectors.protocol import Detector, Weights, features_of
from sedjax.events import frames_to_samples
from sedjax.features.fourier import TILE_SAMPLES, Tiles

Level = Callable[[Int[Array, ""]], Float[Array, "frames width"]]
Mixer = Callable[[Float[Array, " samples"], References, Float[Array, " gains"]], Level]


def mixer(
    detector: Detector, weights: Weights, noise: Float[Array, " samples"], on_cpu: bool
) -> Mixer:
    """For a clean scene, its events and gains: the features of `clean + gains[level] * noise`.

    Spectra are linear, so those of the scene and the noise serve every gain. Between events the
    scene is silent, and features that scale are the noise's own times the gain.
    """
    most = max(1, TILE_SAMPLES // detector.framing.fft) if on_cpu else len(noise)
    noise_tiles, spectrum = (
        Tiles(noise, detector.framing, most),
        partial(detector.spectrum, weights),
    )
    count, noise_alone = noise_tiles.count, features_of(detector, weights, noise)

    def of_tile(clean: Tiles, gains: Array, tile: Array) -> Array:
        noisy = gains[:, None, None] * spectrum(noise_tiles.segment(tile))
        return detector.features(weights, spectrum(clean.segment(tile)) + noisy)

    def mix(clean: Array, events: References, gains: Array) -> Level:
        clean_tiles = Tiles(clean, detector.framing, most)
        if count == 1:
            return of_tile(clean_tiles, gains, jnp.int32(0)).__getitem__
        scales = getattr(detector, "features_scale", False)
        needed = _touched(clean_tiles, events) if scales else jnp.ones(count, bool)
        (tiles,) = jnp.nonzero(needed, size=count)

        def compute(turn: Array, parts: Array) -> Array:
            return parts.at[turn].set(of_tile(clean_tiles, gains, tiles[turn]))

        shape = count, len(gains), noise_tiles.size, noise_alone.shape[1]
        parts = lax.fori_loop(0, needed.sum(), compute, jnp.zeros(shape, noise_alone.dtype))

        def at(level: Array) -> Array:
            def place(turn: Array, image: Array) -> Array:
                first = noise_tiles.first(tiles[turn])
                return lax.dynamic_update_slice_in_dim(image, parts[turn, level], first, 0)

            return lax.fori_loop(0, needed.sum(), place, gains[level] * noise_alone)

        return at

    return mix


def _touched(tiles: Tiles, events: References) -> Bool[Array, " tiles"]:
    """The tiles with a window that overlaps an event."""
    hop, window = tiles.framing.hop, tiles.framing.window
    starts = frames_to_samples(tiles.first(jnp.arange(tiles.count)[:, None]), hop) - window // 2
    stops = starts + frames_to_samples(tiles.size - 1, hop) + window
    return ((starts < events.offsets) & (events.onsets < stops)).any(axis=1)
