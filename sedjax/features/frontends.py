"""Front ends, from a waveform to frames, and preprocessors, from those to a network's input."""

import math
from functools import partial
from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Complex, Float

from sedjax.config import Auto, check_range, check_rules, ranged
from sedjax.errors import UsageError
from sedjax.events import Band, frames_to_samples, seconds_to_samples
from sedjax.features import level
from sedjax.features.bands import linear_bands, magnitude, project
from sedjax.features.fourier import Framing, transform
from sedjax.features.mel import MelSettings, band_means, mel_means
from sedjax.networks.calling import Part, as_static

RATES = 100, 1_000_000
SHORTEST_HOP, SHORTEST_WINDOW, LONGEST_WINDOW = 2, 16, 2**18  # samples


class Spectrogram(Part):
    """A front end that starts with the STFT, and gives magnitudes.

    The STFT is linear, so training and sweeps mix and colour their sounds after it. A subclass
    that keeps `scales_with_audio` says so again: sweeps then skip the stretches of noise alone.
    """

    scales_with_audio: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.scales_with_audio = vars(cls).get("scales_with_audio", False)

    @property
    def framing(self) -> Framing:
        raise NotImplementedError

    def of_spectrum(
        self, spectrum: Complex[Array, "*batch frames bins"]
    ) -> Float[Array, "*batch frames bands"]:
        """Frame by frame, so that it runs while the spectrum is still in cache."""
        return magnitude(spectrum)

    def __call__(self, audio: Float[Array, " samples"]) -> Float[Array, "frames bands"]:
        return self.of_spectrum(transform(audio, self.framing))


class Stft(Spectrogram):
    """Paper B's: every bin of windows that last two hops. `hop` is seconds."""

    scales_with_audio = True

    sample_rate: int = ranged(16_000, 4000, 192_000)
    hop: float = ranged(0.02, 0.002, 0.1)

    @property
    def framing(self) -> Framing:
        hop = seconds_to_samples(self.hop, self.sample_rate)
        return Framing(window=2 * hop, hop=hop, fft=2 * hop)


class Sif(Spectrogram):
    """Paper A's: means of evenly spaced bins. Lengths are samples."""

    scales_with_audio = True

    sample_rate: int = ranged(16_000, 4000, 192_000)
    window: int = ranged(400, 32, 8192)
    hop: int = ranged(80, 16, 2048)
    fft: int = ranged(512, 32, 8192)
    bands: int = ranged(52, 16, 256)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_rules(
            {
                "the settings must keep hop <= window <= fft <= 64 hops": (
                    self.hop <= self.window <= self.fft <= 64 * self.hop
                ),
                f"an fft of {self.fft} has too few bins for {self.bands} bands": (
                    self.bands <= self.framing.bins
                ),
            }
        )

    @property
    def framing(self) -> Framing:
        return Framing(self.window, self.hop, self.fft)

    def of_spectrum(
        self, spectrum: Complex[Array, "*batch frames bins"]
    ) -> Float[Array, "*batch frames bands"]:
        return linear_bands(spectrum, self.bands)


class MelSpectrogram(Spectrogram):
    """Mel bands, with two frames in each `resolution`. Lengths are seconds.

    With a band from `low_hz` to `high_hz`, the mel scale is stretched to end there. Without one, it
    covers the whole spectrum. The two lowest bins are left out, as a DC offset reaches them.
    """

    scales_with_audio = True

    sample_rate: int | Auto = ranged(None, *RATES)
    low_hz: float | None = ranged(None, 0, RATES[1] // 2)
    high_hz: float | None = ranged(None, 0.01, RATES[1] // 2)
    resolution: float | Auto = ranged(None, 4e-6, 60)
    window: float | Auto = ranged(None, 16e-6, 600)
    bands: int = ranged(64, 16, 256)

    def __post_init__(self) -> None:
        super().__post_init__()
        top = (self.sample_rate or RATES[1]) / 2
        if not (self.low_hz or 0) < (self.high_hz or top) <= top:
            raise UsageError(
                f"the band must lie between 0 and {top:g} Hz, with low_hz under high_hz"
            )
        if None not in (self.sample_rate, self.resolution, self.window):
            window, hop = self.framing.window, self.framing.hop
            check_rules(
                {
                    f"resolution must hold at least {2 * SHORTEST_HOP} samples": hop
                    >= SHORTEST_HOP,
                    f"window must hold from {SHORTEST_WINDOW} to {LONGEST_WINDOW:,} samples": (
                        SHORTEST_WINDOW <= window <= LONGEST_WINDOW
                    ),
                    "window must be from half of resolution to 16 times it": (
                        hop <= window <= 32 * hop
                    ),
                }
            )

    @property
    def band(self) -> Band | None:
        if self.low_hz is None and self.high_hz is None:
            return None
        return self.low_hz or 0.0, self.high_hz or self.sample_rate / 2

    @property
    def framing(self) -> Framing:
        hop = seconds_to_samples(self.resolution / 2, self.sample_rate)
        window = 2 * seconds_to_samples(self.window / 2, self.sample_rate)
        return Framing(window, hop, window, holds_ends=True)

    def of_spectrum(
        self, spectrum: Complex[Array, "*batch frames bins"]
    ) -> Float[Array, "*batch frames bands"]:
        window, hop, fft = self.framing.window, self.framing.hop, self.framing.fft
        if self.band:
            low, high = (hertz * fft / self.sample_rate for hertz in self.band)
            return project(spectrum, band_means(low, high, self.framing.bins, self.bands))
        mel = MelSettings(self.sample_rate, window, hop, fft, self.bands, self.sample_rate / fft)
        return project(spectrum, mel_means(mel))


def as_front_end(given: Any) -> nn.Module:
    frontend = given() if isinstance(given, type | partial) else given
    try:
        if not isinstance(frontend, Spectrogram):
            for name in ("sample_rate", "window", "hop"):
                check_range(name, getattr(frontend, name), 1, 10**6, whole=True)
    except AttributeError as error:
        raise UsageError(f"a front end states its sample_rate, window and hop: {error}") from None
    if not isinstance(frontend, nn.Module):
        raise UsageError(f"a front end must be a Flax module, not {frontend!r}")
    return as_static(frontend)


class Grid(NamedTuple):
    """Where a front end's frames lie. `hop` and `window` are samples."""

    sample_rate: int
    hop: int
    window: int


class Context(NamedTuple):
    """In samples: the audio that a chunk needs either side, and the grid its borders keep."""

    before: int
    after: int
    stride: int


Frames = Float[Array, "batch frames bands"]
Mask = Bool[Array, "batch frames"]  # False where a frame is padding


class Preprocessor(Part):
    """What comes between a front end and a network, and may look along time. This does nothing."""

    frames_per_row: ClassVar[int] = 1

    def context(self, grid: Grid) -> Context:
        return Context(0, 0, grid.hop)

    def __call__(self, frames: Frames, mask: Mask, grid: Grid) -> Float[Array, "batch rows *width"]:
        return frames


def levelled(magnitudes: Frames, mask: Mask, reach: int, floor: float) -> tuple[Frames, ...]:
    """Magnitudes over the level within `reach` frames, their logarithm, and its local means."""
    frames, blocks = mask.shape[1], math.ceil(reach / level.BLOCK)

    def of_one(magnitudes: Array, mask: Array) -> tuple[Array, ...]:
        spare = 0, -frames % level.BLOCK
        magnitudes, mask = jnp.pad(magnitudes, (spare, (0, 0))), jnp.pad(mask, spare)
        relative = magnitudes / level.local_level(magnitudes, mask, blocks)
        logarithm = jnp.log(relative + floor)
        views = relative, logarithm, level.local_mean(logarithm, mask, blocks)
        return tuple(view[:frames] for view in views)

    return jax.vmap(of_one)(magnitudes, mask)


class LogContrast(Preprocessor):
    """Log magnitudes over the level within `level_frames`, then the same less each band's mean.

    No gain changes them. The second half hides a steady background, and so a long sound too.
    """

    level_frames: int = ranged(256, 8, 4096)
    floor: float = ranged(0.01, 1e-6, 10)  # of the local level, added before the logarithm

    def context(self, grid: Grid) -> Context:
        block = frames_to_samples(level.BLOCK, grid.hop)
        reach = 3 * (frames_to_samples(self.level_frames, grid.hop) + 2 * block)
        return Context(reach, reach, block)

    def __call__(
        self, frames: Frames, mask: Mask, grid: Grid
    ) -> Float[Array, "batch frames width"]:
        _, logarithm, mean = levelled(frames, mask, self.level_frames, self.floor)
        return jnp.concatenate([logarithm, logarithm - mean], axis=-1)
