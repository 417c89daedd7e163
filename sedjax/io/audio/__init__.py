"""Find sounds, stream them as mono float32 at any rate, and write them."""

from sedjax.io.audio.files import open_audio, open_raw
from sedjax.io.audio.finding import AudioFile, find_audio
from sedjax.io.audio.source import Source
from sedjax.io.audio.writing import write_audio

__all__ = ["AudioFile", "Source", "find_audio", "open_audio", "open_raw", "write_audio"]
