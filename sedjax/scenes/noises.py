"""Made-up backgrounds, and made-up sounds that are none of the user's.

Their seconds and hertz are everyday ones, which a `Scale` moves to where the user's sounds are.
"""

from collections.abc import Sequence

import numpy as np
import soxr

from sedjax.events import amplitude, samples_to_seconds, seconds_to_samples
from sedjax.scenes.scale import Scale

NOISE_SECONDS = 20
EXCERPT_SPEED = 2.5  # the most, either way: a drip becomes a clink, and a footstep a knock


class _Maker:
    def __init__(self, scale: Scale, seed: int) -> None:
        self.second, self.rate, self.top = scale.second, scale.pitch_rate, scale.band[1]
        self.random = np.random.default_rng(seed)

    def between(self, low: float, high: float) -> float:
        """Uniform in the logarithm."""
        return low * (high / low) ** self.random.uniform()

    def time(self, shortest: float, longest: float) -> np.ndarray:
        length = seconds_to_samples(self.between(shortest, longest), self.second)
        return samples_to_seconds(np.arange(length - length % 64 + 64), self.second)

    def wander(self, length: int, knots: int) -> np.ndarray:
        """A curve through `knots` standard normal values."""
        places = np.linspace(0, length, knots)
        return np.interp(np.arange(length), places, self.random.normal(size=knots))

    def hertz(self, sound: np.ndarray) -> np.ndarray:
        return np.fft.rfftfreq(len(sound), 1 / self.rate)

    def filtered(self, sound: np.ndarray, gains: np.ndarray) -> np.ndarray:
        shaped = np.fft.irfft(np.fft.rfft(sound) * gains, len(sound))
        return (0.05 * shaped / shaped.std()).astype(np.float32)

    def noise(self, slope: float) -> np.ndarray:
        """Falling by `slope` dB an octave."""
        white = self.random.normal(size=NOISE_SECONDS * self.second)
        return self.filtered(white, np.maximum(self.hertz(white), 50) ** (-slope / 6))

    def buzz(self, time: np.ndarray, pitch: float, glide: float) -> np.ndarray:
        pitches = pitch * np.exp(glide * self.wander(len(time), 3 + int(3 * time[-1])))
        return np.cumsum(pitches) / self.rate % 1 - 0.5

    def envelope(self, time: np.ndarray) -> np.ndarray:
        ramp = np.minimum(time, time[::-1]) / time[-1] / self.between(0.03, 0.5)
        swell = self.random.uniform() * self.wander(len(time), 2 + int(6 * time[-1]))
        return np.minimum(1, ramp) * np.exp(swell)

    def coloured(self, sound: np.ndarray) -> np.ndarray:
        """Dull or bright, with random peaks."""
        bins = int(len(sound) * self.top) + 1
        decibels = 8 * self.wander(bins, 20) - np.linspace(0, self.random.uniform(-30, 40), bins)
        return self.filtered(
            sound, amplitude(np.pad(decibels, (0, len(sound) // 2 + 1 - bins), "edge"))
        )

    def hum(self) -> np.ndarray:
        time = self.time(0.2, 3)
        buzz = self.buzz(time, self.between(60, 600), self.between(0.001, 0.05))
        return self.coloured(self.envelope(time) * buzz)

    def whistle(self) -> np.ndarray:
        time = self.time(0.1, 2)
        cycles = self.buzz(
            time, self.between(300, 0.5 * self.top * self.rate), self.between(0.001, 0.15)
        )
        return self.filtered(self.envelope(time) * np.sin(2 * np.pi * cycles), np.ones(1))

    def swell(self) -> np.ndarray:
        time = self.time(0.4, 3)
        return self.coloured(self.envelope(time) * self.random.normal(size=len(time)))

    def clink(self) -> np.ndarray:
        time, lowest = self.time(0.1, 0.6), self.between(60, 0.24 * self.top * self.rate)
        modes = lowest * self.random.uniform(1, 4, (5, 1))
        decays = np.exp(-self.random.uniform(4, 12, (5, 1)) * time / time[-1])
        ringing = np.sin(2 * np.pi * modes * np.arange(len(time)) / self.rate) * decays
        return self.coloured(ringing.sum(axis=0))

    def syllable(self, pitch: float) -> np.ndarray:
        time = self.time(0.08, 0.35)
        if self.random.uniform() < 0.15:
            hiss = self.envelope(time) * self.random.normal(size=len(time))
            return 0.3 * self.filtered(hiss, self.hertz(hiss))
        voice = self.envelope(time) * self.buzz(time, pitch, 0.1)
        formants = np.array(
            [[self.between(*span)] for span in ((280, 850), (850, 2300), (2300, 3400))]
        )
        peaks = formants / 500 / (1 + ((self.hertz(voice) - formants) / (60 + formants / 15)) ** 2)
        return self.filtered(voice, peaks.sum(axis=0) + 0.03)

    def phrase(self) -> np.ndarray:
        pitch, count = self.between(85, 280), self.random.integers(1, 9)
        return np.concatenate([self.between(0.3, 1) * self.syllable(pitch) for _ in range(count)])

    def babble(self, sounds: list[np.ndarray], count: int) -> np.ndarray:
        """`count` of the sounds at random times and levels, in a room."""
        scene = np.zeros(NOISE_SECONDS * self.second)
        for index in self.random.integers(len(sounds), size=count):
            start = self.random.integers(len(scene) - len(sounds[index]))
            scene[start : start + len(sounds[index])] += self.between(0.2, 1) * sounds[index]
        time = self.time(0.1, 1)
        echo = self.random.normal(size=len(time)) * np.exp(-7 * time / time[-1])
        echo[0] = self.between(0.3, 3) * np.linalg.norm(echo)
        return self.filtered(scene, np.fft.rfft(echo, len(scene)))


def coloured_noises(scale: Scale, seed: int) -> list[np.ndarray]:
    """From white through pink to brown."""
    maker = _Maker(scale, seed)
    return [maker.noise(slope) for slope in (0, 1.5, 3, 4.5, 6)]


def distractions(scale: Scale, seed: int) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Single hums, whistles, swells, clinks and talk-like phrases; and babble made of them."""
    maker = _Maker(scale, seed)
    kinds = maker.hum, maker.whistle, maker.swell, maker.clink
    phrases = [maker.phrase() for _ in range(160)]
    sounds = [make() for make in kinds for _ in range(80)] + phrases
    babbles = [
        maker.babble(among, count) for among in (phrases, sounds) for count in (30, 60, 120, 240)
    ]
    return sounds, babbles


def excerpts(
    backgrounds: Sequence[np.ndarray], scale: Scale, seed: int, count: int
) -> list[np.ndarray]:
    """The backgrounds' most sudden moments, at other speeds, faded and recoloured to stand out."""
    maker, cell, sounds = _Maker(scale, seed), scale.second // 20, []
    for _ in range(count if backgrounds else 0):
        source, time = backgrounds[int(maker.random.integers(len(backgrounds)))], maker.time(0.1, 2)
        stretch = source[maker.random.integers(len(source)) :][: 4 * scale.second]
        stretch = soxr.resample(stretch, maker.between(1 / EXCERPT_SPEED, EXCERPT_SPEED), 1)
        if len(stretch) < len(time) + 2 * cell:
            continue
        cells = np.diff(stretch[: (len(stretch) - len(time)) // cell * cell + 1]).reshape(-1, cell)
        sound = stretch[cell * np.diff(cells.std(axis=1), prepend=np.inf).argmax() :][: len(time)]
        if sound.std() > 0:
            sounds.append(maker.coloured(maker.envelope(time) * sound))
    return sounds
