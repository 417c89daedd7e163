"""How far a sound stands out from its own background, in bands of a third of an octave."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import fft
from scipy.special import gammaincinv

from sedjax.events import Band

EDGES = 1000 * 2.0 ** (np.arange(-45, 28) / 3)  # hertz; the same set at twice or half the speed
WINDOW_SAMPLES = 16, 2**15
LOWEST_BIN = 2  # a DC offset reaches those below
QUIET = 0.2  # the share of a sound's surroundings that is taken for background, however crowded
DEPTH_DB = 40  # under a sound's strongest band, a contrast is only the depth of the silence
CODEC_DB = 55  # under the strongest band, what comes and goes is an encoder's doing
STRONG_DB = 10
# Of a brief sound in a long clip. Only wide bands are steady enough to tell one from noise.
BURST_DB, BURST_DEPTH_DB, BURST_BINS = 10, 30, 12
FAINTEST_DB, FAINTEST_PART = 1.0, 0.1  # of a contrast that counts; the latter of the highest

Decibels = Float[np.ndarray, " bands"]


class Profile(NamedTuple):
    """NaN in the bands that the rate and the window do not reach."""

    level: Decibels  # beside the strongest band
    contrast: Decibels  # over the background
    burst: Decibels  # the contrast of each band's loudest frame
    power: Float[np.ndarray, " bands"]  # the level, whose mean keeps a call of varying pitch


def window_for(samples: float) -> int:
    """The longest power of two that fits."""
    return int(2 ** np.floor(np.log2(np.clip(samples, *WINDOW_SAMPLES))))


def profile(audio: np.ndarray, sound: slice, rate: int, window: int) -> Profile:
    """The `sound` within the audio, beside the audio's quiet moments."""
    hop, audio = window // 2, np.pad(audio, (0, max(window - len(audio), 0)), "edge")
    frames = np.lib.stride_tricks.sliding_window_view(audio, window)[::hop]
    spectra = fft.rfft(frames * np.hanning(window + 1)[:-1])
    ends = np.clip(np.ceil(EDGES * window / rate), LOWEST_BIN, hop).astype(int)
    (reached,) = np.nonzero(bins := np.diff(ends))
    powers = np.add.reduceat(np.abs(spectra) ** 2, ends, axis=1)[:, reached]
    first = min(max(sound.start // hop - 1, 0), len(powers) - 1)
    during = powers[first : max(sound.stop // hop, first + 1)]
    power = during.mean(axis=0)
    loudest = np.where(bins[reached] < BURST_BINS, power, during.max(axis=0))
    # Steady noise has a gamma distribution, whose quantile tells its mean. Hann joins 1.5 bins.
    freedom = np.maximum(bins[reached] / 1.5, 1)
    background = np.quantile(powers, QUIET, axis=0) * freedom / gammaincinv(freedom, QUIET)
    tiny = 1e-10 * power.max() + 1e-300

    def over(power: np.ndarray, reference: np.ndarray | float) -> Decibels:
        decibels = np.minimum(10 * np.log10((power + tiny) / (reference + tiny)), DEPTH_DB)
        # Low bands are narrower than a bin, and take after their neighbours.
        return np.interp(np.arange(len(bins)), reached, decibels, np.nan, np.nan)

    level = over(power, power.max())
    return Profile(level, over(power, background), over(loudest, background), 10 ** (level / 10))


def mean_profile(profiles: Sequence[Profile]) -> Profile:
    """What comes and goes in a background averages out. A band that none reaches is -inf."""
    return Profile(*np.ma.masked_invalid(profiles).mean(axis=0).filled(-np.inf))


def salience(mean: Profile, within: Band, clear_db: float) -> Decibels:
    """How far a class's sounds stand out in each band `within`, or else 0.

    Sounds that nowhere do so by `clear_db` have no background, or are a small part of their
    clips. They are known by their level and their bursts.
    """
    allowed = (within[0] < EDGES[1:]) & (within[1] > EDGES[:-1]) & np.isfinite(mean.level)
    if not allowed.any():
        return np.zeros(len(allowed))
    level, contrast, burst, power = (np.where(allowed, row, -np.inf) for row in mean)
    contrast = np.where(level > level.max() - CODEC_DB, contrast, -np.inf)
    if contrast.max() <= max(clear_db, FAINTEST_DB):
        level = 10 * np.log10(np.maximum(power / power.max(), 1e-12))
        bursts = (burst > BURST_DB) & (level > -BURST_DEPTH_DB)
        return np.maximum(level + STRONG_DB, np.where(bursts, burst, 0))
    stands_out = contrast > max(FAINTEST_DB, FAINTEST_PART * contrast.max())
    height = np.minimum(contrast, level - level[stands_out].max() + DEPTH_DB)
    return np.where(stands_out, np.maximum(height, 0), 0)


def quantiles(heights: Decibels, shares: Sequence[float]) -> Float[np.ndarray, " shares"]:
    """The frequencies under which these shares of a `salience` lie, with every octave alike."""
    reached = np.append(0, np.cumsum(heights)) / heights.sum()
    return np.exp(np.interp(shares, reached, np.log(EDGES)))
