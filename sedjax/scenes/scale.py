"""How a model's sounds compare with everyday ones, in time and in pitch.

The lengths and frequencies in mixing and in made-up noises are stated for everyday sounds, and
mean the same for a bat or a whale once they are scaled.
"""

from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from sedjax.events import Band

EVERYDAY_RATE = 16_000
EVERYDAY_STEP = 0.016  # seconds; a model with finer steps has a shorter second
FILTER_ORDER, FILTER_MARGIN = 4, 1.5  # the margin keeps the band itself flat


class Scale(NamedTuple):
    second: int  # the samples that stand for a second
    pitch_rate: float  # the sample rate at which the band would end where an everyday one does
    band: Band = 0.0, 0.5  # in cycles a sample

    @classmethod
    def everyday(cls, sample_rate: int) -> Self:
        """Seconds and hertz as they are."""
        return cls(sample_rate, sample_rate)

    @classmethod
    def of(cls, band: Band, sample_rate: int, step: int | None = None) -> Self:
        """For a model with steps of so many samples. Without one, time follows the pitch."""
        low, high = (min(hertz / sample_rate, 0.5) for hertz in band)
        pitch_rate = EVERYDAY_RATE / 2 / high
        second = pitch_rate if step is None else min(step / EVERYDAY_STEP, EVERYDAY_RATE)
        return cls(round(second), pitch_rate, (low, high))

    def in_band(self, sound: np.ndarray) -> np.ndarray:
        """Without what lies well outside the band, which must count in no level and no pause."""
        low, high = self.band[0] / FILTER_MARGIN, self.band[1] * FILTER_MARGIN
        corners = {"highpass": low} if low else {}
        corners |= {"lowpass": high} if high < 0.5 else {}
        if not corners or len(sound) < 2:
            return sound
        from scipy import signal  # slow to import, and detection has no use for it

        stages = np.vstack([_butterworth(*corner) for corner in corners.items()])
        settling = min(round(FILTER_ORDER / min(corners.values())), len(sound) - 1)
        return signal.sosfiltfilt(stages, sound, padlen=settling).astype(np.float32)


@lru_cache  # designing it takes longer than filtering a clip
def _butterworth(kind: str, corner: float) -> np.ndarray:
    from scipy import signal

    return signal.butter(FILTER_ORDER, corner, kind, fs=1, output="sos")
