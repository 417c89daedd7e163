"""The features of a scene at several noise levels, for much less than a transform each."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float

from sedjax.detection.counting import References
from sedjax.detectors.protocol import Detector, Weights, features_of
from sedjax.events import frames_to_samples
from sedjax.features.fourier import Tiles

CPU_TILE_SAMPLES = 2**15  # small, to fit closely around short events

Mixer = Callable[
    [Float[Array, " samples"], References, Float[Array, " gains"]],
    Float[Array, "gains frames width"],
]


def mixer(
    detector: Detector, weights: Weights, noise: Float[Array, " samples"], on_cpu: bool
) -> Mixer:
    """A function of a clean scene, its events and gains: the features of `clean + gain * noise`.

    Spectra are linear, so those of the scene and the noise serve every gain. Between events the
    scene is silent, and features that scale are the noise's own times the gain.
    """
    most = max(1, CPU_TILE_SAMPLES // detector.framing.fft) if on_cpu else len(noise)
    noise_tiles = Tiles(noise, detector.framing, most)
    skip = on_cpu and getattr(detector, "features_scale", False)

    def spectrum(segment: Array) -> Array:
        return detector.spectrum(weights, segment)

    count, size, frames = noise_tiles.count, noise_tiles.size, noise_tiles.frames
    noise_alone = features_of(detector, weights, noise)

    def mix(clean: Array, events: References, gains: Array) -> Array:
        clean_tiles, gains = Tiles(clean, detector.framing, most), gains[:, None, None]
        needed = _touched(clean_tiles, events) if skip else jnp.ones(count, bool)
        (tiles,) = jnp.nonzero(needed, size=count)

        def fill(turn: Array, images: Array) -> Array:
            tile = tiles[turn]
            mixed = spectrum(clean_tiles.segment(tile)) + gains * spectrum(
                noise_tiles.segment(tile)
            )
            return lax.dynamic_update_slice_in_dim(
                images, detector.features(weights, mixed), tile * size, 1
            )

        images = gains * jnp.pad(noise_alone, ((0, count * size - frames), (0, 0)))
        return lax.fori_loop(0, needed.sum() if skip else count, fill, images)[:, :frames]

    return mix


def _touched(tiles: Tiles, events: References) -> Bool[Array, " tiles"]:
    """The tiles with a window that overlaps an event."""
    hop, window = tiles.framing.hop, tiles.framing.window
    starts = frames_to_samples(jnp.arange(tiles.count)[:, None] * tiles.size, hop) - window // 2
    stops = starts + frames_to_samples(tiles.size - 1, hop) + window
    return ((starts < events.offsets) & (events.onsets < stops)).any(axis=1)
