"""Decode with FFmpeg: M4A, AAC, a video's sound track, and what libsndfile would cut short."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from sedjax.errors import SedjaxError
from sedjax.io.audio.arrays import BLOCK_SAMPLES, split
from sedjax.io.audio.binary import Plan, opened
from sedjax.io.audio.limits import MAX_GAP_SECONDS
from sedjax.io.audio.source import Source

logger = logging.getLogger(__name__)

_OPTIONS = {
    # Only containers that hold their own audio, and no way to open anything else.
    "format_whitelist": "aac,ac3,aiff,amr,ape,asf,au,avi,caf,eac3,flac,flv,matroska,mov,mp3,mpeg,"
    "mpegts,nistsphere,ogg,w64,wav,wv",
    "protocol_whitelist": "none",
}
_NOT_AUDIO = "is not audio in a known format, or is damaged"
TIMESTAMP_JITTER_SECONDS = 0.1  # a frame is later than this only after a dropout
START_JITTER_SECONDS = 0.001  # Matroska rounds times to milliseconds


def open_source(path: Path, plan: Plan) -> Source:
    options = _OPTIONS | ({"ignore_length": "1"} if plan.ignore_length else {})
    with _open(path, options, _NOT_AUDIO) as container:
        track = _sound_track(container, path)
        if len(container.streams.audio) > 1:
            logger.warning("%s: has several sound tracks; only the first is used", path)
        # The header of HE-AAC understates both rate and channels, so ask the decoder.
        first = next(_frames(container, track), None)
        described = first or track.codec_context
        rate, layout = described.sample_rate, described.layout
        if not rate:  # FFmpeg took the name's word for the format
            raise SedjaxError(f"{path}: {_NOT_AUDIO}")
        duration = max(container.duration or 0, 0) / av.time_base
        if plan.ignore_length and track.codec_context.bit_rate:
            duration = 8 * path.stat().st_size / track.codec_context.bit_rate
        decode = partial(_decode, path, options, plan.frames if plan.stop else None)
        return Source(str(path), rate, layout.nb_channels, duration, decode)


@contextmanager
def _open(path: Path, options: dict[str, str], fault: str) -> Iterator[InputContainer]:
    with opened(path) as file:
        try:
            with av.open(file, "r", container_options=options) as container:
                yield container
        except av.FFmpegError as error:
            raise SedjaxError(f"{path}: {fault} ({error.strerror})") from error


def _sound_track(container: InputContainer, path: Path) -> av.AudioStream:
    if not container.streams.audio:
        raise SedjaxError(f"{path}: has no sound track")
    track = container.streams.audio[0]
    if track.codec_context is None:
        raise SedjaxError(f"{path}: its sound track is in an unknown encoding")
    return track


def _decode(path: Path, options: dict[str, str], limit: int | None) -> Iterator[np.ndarray]:
    with _open(path, options, "is truncated or damaged") as container:
        track = _sound_track(container, path)
        origin = max(container.start_time or 0, 0) / av.time_base
        frames = _of_one_format(_frames(container, track), path)
        for block in _lay_out(frames, origin, _end_time(container, track), path):
            yield block[:limit]
            limit = limit and max(limit - len(block), 0)


def _frames(container: InputContainer, track: av.AudioStream) -> Iterator[av.AudioFrame]:
    for packet in container.demux(track):
        try:
            yield from track.decode(packet)
        except av.InvalidDataError:
            # Padding, and the tags between joined MP3 files, reach the decoder as if audio.
            content = bytes(packet).lstrip(b"\0")
            is_filler = not content or content.startswith((b"ID3", b"TAG", b"APETAGEX"))
            if container.format.name != "mp3" or not is_filler:
                raise


def _end_time(container: InputContainer, track: av.AudioStream) -> float:
    """Where the encoder's padding begins. MP4 records it, and FFmpeg may decode past it."""
    if "mp4" not in container.format.name or not track.duration or not track.time_base:
        return np.inf
    return float(((track.start_time or 0) + track.duration) * track.time_base)


def _of_one_format(frames: Iterable[av.AudioFrame], path: Path) -> Iterator[av.AudioFrame]:
    expected = None
    for frame in frames:
        found = frame.sample_rate, frame.layout.name, frame.format.name
        expected = expected or found
        if found != expected:
            raise SedjaxError(
                f"{path}: changes its sample rate, channels or encoding part-way; "
                "convert it to one format"
            )
        yield frame


def _lay_out(
    frames: Iterable[av.AudioFrame], origin: float, end: float, path: Path
) -> Iterator[np.ndarray]:
    """Put frames on the file's clock, with silence for a late start and for dropouts."""
    queue = av.AudioFifo()  # joins frames in C: an array for each would double the time
    position, padding, jitter = 0, 0, START_JITTER_SECONDS
    for frame in frames:
        rate, channels = frame.sample_rate, frame.layout.nb_channels
        time = origin + position / rate if frame.time is None else frame.time
        gap = time - origin - position / rate
        if gap > jitter or queue.samples * channels >= BLOCK_SAMPLES:
            yield from _drain(queue)
        if gap > jitter:
            yield from _silence(gap, rate, channels, path)
            position += round(gap * rate)
        jitter = TIMESTAMP_JITTER_SECONDS
        position += frame.samples
        padding = frame.samples - round((end - time) * rate) if time < end < np.inf else 0
        frame.pts = None  # or the queue insists on exact timestamps
        queue.write(frame)
    for block in _drain(queue):
        yield block[: len(block) - max(padding, 0)]


def _silence(seconds: float, rate: int, channels: int, path: Path) -> Iterator[np.ndarray]:
    if seconds > MAX_GAP_SECONDS:
        raise SedjaxError(
            f"{path}: its timestamps jump by {seconds:,.0f} s; the limit is {MAX_GAP_SECONDS:,}"
        )
    return split(np.broadcast_to(np.float32(0), (round(seconds * rate), channels)))


def _drain(queue: av.AudioFifo) -> Iterator[np.ndarray]:
    """All that the queue holds, as `[samples, channels]` floats."""
    frame = queue.read()
    if frame is not None:
        for packed in av.AudioResampler(format="flt").resample(frame):
            yield packed.to_ndarray().reshape(packed.samples, -1)
