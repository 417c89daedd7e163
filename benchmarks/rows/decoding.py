"""From a file to mono samples at 16 kHz."""

import data
import numpy as np
import soundfile
import soxr
from harness import Way, compare
from results import Result, Setup

import sedjax


def read(setup: Setup, kilohertz: float, channels: int, kind: str, seconds: int) -> Result:
    """sedjax also checks the file, removes any DC offset, and mixes without cancelling."""
    path = data.recording_file(setup, seconds, round(1000 * kilohertz), kind, channels)

    def plainly() -> np.ndarray:
        frames, rate = soundfile.read(path, dtype="float32")
        mono = frames if channels == 1 else frames @ np.full(channels, 1 / channels, np.float32)
        return mono if rate == data.RATE else soxr.resample(mono, rate, data.RATE)

    ours, others = Way(lambda: sedjax.open_audio(path).read(data.RATE)), [Way(plainly)]
    return compare(setup, ours, {"soundfile and soxr": others}, 0.01, audio_seconds=seconds)
