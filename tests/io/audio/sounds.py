"""Small sounds and files for the audio tests."""

import av
import numpy as np
import soundfile

from sedjax.io.audio import open_audio

RATE = 16_000


def chirps(rate, seconds=2.0):
    """The same sweep at any rate, from 0.5 to 0.7 s of every second, amid digital silence."""
    t = np.arange(round(seconds * rate)) / rate % 1 - 0.5
    envelope = np.where((t > 0) & (t < 0.2), np.sin(np.pi * t / 0.2) ** 2, 0)
    return (0.5 * envelope * np.sin(2 * np.pi * (500 * t + 4000 * t**2))).astype(np.float32)


def noise(*shape, level=0.1, seed=0):
    return (level * np.random.default_rng(seed).standard_normal(shape)).astype(np.float32)


def tone(hertz, seconds=1.0, phase=0.0):
    return np.sin(2 * np.pi * hertz * np.arange(round(seconds * RATE)) / RATE + phase)


def load(audio, sample_rate=None):
    """At `RATE`."""
    return open_audio(audio, sample_rate).read(RATE)


def error_db(found, expected):
    """Relative to `expected`. A shift of one sample takes `chirps` above -10 dB."""
    return 10 * np.log10(np.sum((found - expected) ** 2) / np.sum(expected**2) + 1e-30)


def write(path, samples, rate=RATE, **options):
    soundfile.write(path, samples, rate, **options)
    return path


def encode(path, samples, rate, codec, *, layout="mono", video=False, times=None, options=None):
    """Write with FFmpeg. `times` maps a sample's position to its timestamp, in samples."""
    with av.open(str(path), "w", options=options or {}) as container:
        picture = container.add_stream("mpeg4", rate=10, width=32, height=32) if video else None
        track = container.add_stream(codec, rate=rate, layout=layout) if codec else None
        if picture:
            for index in range(20):
                frame = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))
                frame.pts = index
                container.mux(picture.encode(frame))
            container.mux(picture.encode())
        if track:
            for start in range(0, len(samples), 1024):
                block = samples[start : start + 1024].reshape(1, -1)
                frame = av.AudioFrame.from_ndarray(block, "flt", layout)
                frame.sample_rate, frame.pts = rate, times(start) if times else start
                container.mux(track.encode(frame))
            container.mux(track.encode())
    return path


def patch(path, position, replacement):
    data = bytearray(path.read_bytes())
    data[position : position + len(replacement)] = replacement
    path.write_bytes(data)
    return path
