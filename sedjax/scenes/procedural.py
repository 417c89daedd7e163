"""Made-up sounds, for trying sedjax without any recordings."""

from collections.abc import Callable

import numpy as np

from sedjax.events import samples_to_seconds, seconds_to_samples

Voice = Callable[[np.ndarray, float, np.ndarray], np.ndarray]  # of time, pitch and white noise


def _sine(cycles: np.ndarray) -> np.ndarray:
    return np.sin(2 * np.pi * cycles)


def _bell(time: np.ndarray, pitch: float, noise: np.ndarray) -> np.ndarray:
    partials = np.array([[1.0], [2.76], [5.4]])
    return (_sine(880 * pitch * partials * time) * np.exp(-4 * partials * time)).sum(axis=0)


def _buzz(time: np.ndarray, pitch: float, noise: np.ndarray) -> np.ndarray:
    harmonics = np.arange(1, 13)[:, None]
    return (_sine(220 * pitch * harmonics * time) / np.sqrt(harmonics)).sum(axis=0)


VOICES: dict[str, tuple[float, Voice]] = {  # the typical length in seconds, and the waveform
    "beep": (0.3, lambda time, pitch, noise: _sine(1900 * pitch * time)),
    "bell": (0.7, _bell),
    "buzz": (0.5, _buzz),
    "chirp": (0.25, lambda time, pitch, noise: _sine((2500 + 7000 * time) * pitch * time)),
    "hiss": (0.5, lambda time, pitch, noise: np.diff(noise, 2, prepend=[0, 0])),
    "knock": (
        0.15,
        lambda time, pitch, noise: (3 * _sine(330 * pitch * time) + noise) * np.exp(-30 * time),
    ),
}


def procedural_clips(count: int, sample_rate: int, seed: int) -> dict[str, list[np.ndarray]]:
    """`count` clips of each of six sounds, varying in pitch, length and level."""
    random = np.random.default_rng(seed)

    def clip(seconds: float, voice: Voice) -> np.ndarray:
        length = seconds_to_samples(seconds * random.uniform(0.8, 1.25), sample_rate)
        time = samples_to_seconds(np.arange(length), sample_rate)
        sound = voice(time, random.uniform(0.93, 1.07), random.standard_normal(length))
        sound *= np.minimum(1, np.minimum(time / 0.003, time[::-1] / 0.02))
        return (sound * random.uniform(0.02, 0.08) / sound.std()).astype(np.float32)

    return {name: [clip(*kind) for _ in range(count)] for name, kind in VOICES.items()}
