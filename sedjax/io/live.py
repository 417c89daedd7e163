"""Live audio, from a pipe or a microphone, read on a thread of its own."""

import logging
import os
import queue
import select
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from time import monotonic
from typing import Any, NamedTuple

import numpy as np

from sedjax.errors import SedjaxError
from sedjax.events import samples_to_seconds, seconds_to_samples
from sedjax.io.audio.limits import MAX_CHANNELS
from sedjax.io.audio.mixing import Mixer

logger = logging.getLogger(__name__)

READ_BYTES = 2**16
PIPE_BLOCKS = 8  # a pipe can wait for us
MICROPHONE_SECONDS = 30  # of audio that may wait, before more is dropped
BLOCK_SECONDS = 0.02
POLL_SECONDS = 0.05


class Block(NamedTuple):
    lost: int  # the samples that were dropped before these
    samples: np.ndarray  # mono, or `[channels, samples]`


class Feed:
    """Blocks in order. After `stop`, which a signal handler may call, those already read follow."""

    def __init__(self, capacity: int) -> None:
        self.queue: queue.Queue[Block] = queue.Queue(capacity)
        self._stopped = False
        self._fault: Exception | None = None

    def stop(self, fault: Exception | None = None) -> None:
        """The first call's `fault` is raised after the last block."""
        if not self._stopped:
            self._fault, self._stopped = fault, True

    def __iter__(self) -> Iterator[Block]:
        left = self.queue.maxsize  # once stopped, even if the source runs on
        while left:
            left -= self._stopped
            with suppress(queue.Empty):
                yield self.queue.get(not self._stopped, POLL_SECONDS)
        if self._fault:
            raise self._fault


def in_mono(blocks: Iterable[Block], sample_rate: int, model_rate: int) -> Iterator[Block]:
    """Mix channels as a file's are. What the mixer holds comes out before a gap or the end."""
    mixer, fault = None, None
    try:
        for lost, samples in blocks:
            if samples.ndim == 1:
                yield Block(lost, samples)
                continue
            mixer = mixer or Mixer(len(samples), sample_rate, model_rate)
            if lost:
                yield Block(0, mixer.finish())
            yield Block(lost, mixer.push(samples))
    except SedjaxError as error:
        fault = error
    if mixer:
        yield Block(0, mixer.finish())
    if fault:
        raise fault


@contextmanager
def pipe(descriptor: int) -> Iterator[Feed]:
    """16-bit little-endian mono PCM."""
    feed = Feed(PIPE_BLOCKS)

    def read() -> None:
        data = b""
        try:
            while more := _read_when_ready(descriptor):
                data += more
                whole = len(data) // 2 * 2
                feed.queue.put(Block(0, np.frombuffer(data[:whole], "<i2")))
                data = data[whole:]
        except OSError as error:
            feed.stop(SedjaxError(f"the input failed: {error}"))
        feed.stop()

    threading.Thread(target=read, daemon=True).start()
    yield feed


def _read_when_ready(descriptor: int) -> bytes:
    """A non-blocking pipe stays so, as the program that made it may share its flags."""
    while True:
        try:
            return os.read(descriptor, READ_BYTES)
        except BlockingIOError:
            select.select([descriptor], [], [])


def _sounddevice() -> Any:
    try:
        import sounddevice
    except (ImportError, OSError) as error:  # the second if PortAudio is missing
        raise SedjaxError(
            f"cannot use a microphone ({error}); install sedjax[microphone] and PortAudio, or "
            "pipe audio to --stdin"
        ) from None
    return sounddevice


def _describe(device: str | int | None) -> dict[str, Any]:
    sounddevice = _sounddevice()
    try:
        return sounddevice.query_devices(device, "input")
    except (ValueError, sounddevice.PortAudioError) as error:
        raise SedjaxError(f"cannot find the microphone: {error}") from None


def microphone_rate(device: str | int | None) -> int:
    """The device's own rate. A name that fits no device, or several, is refused."""
    return round(_describe(device)["default_samplerate"])


@contextmanager
def microphone(device: str | int | None, sample_rate: int) -> Iterator[Feed]:
    """Every channel of an input device."""
    sounddevice = _sounddevice()
    feed = Feed(round(MICROPHONE_SECONDS / BLOCK_SECONDS))
    lost, expected = 0, None

    def arrive(samples: np.ndarray, count: int, time: Any, status: Any) -> None:
        nonlocal lost, expected
        # Windows' default host API has no clock: its buffers start at zero, or just below.
        device_time = time.inputBufferAdcTime
        clocks = np.array([device_time if device_time > 0 else np.nan, monotonic()])
        if status.input_overflow and expected is not None:  # only a clock tells how much
            by_device, by_host = clocks - expected
            lost += max(1, round((by_host if np.isnan(by_device) else by_device) * sample_rate))
        expected = clocks + samples_to_seconds(count, sample_rate)
        channels = samples[:, 0] if samples.shape[1] == 1 else samples.T
        try:
            feed.queue.put_nowait(Block(lost, channels.copy()))
            lost = 0
        except queue.Full:
            lost += count

    open_stream = partial(
        sounddevice.InputStream,
        samplerate=sample_rate,
        blocksize=seconds_to_samples(BLOCK_SECONDS, sample_rate),
        device=device,
        dtype="float32",
        callback=arrive,
        finished_callback=lambda: feed.stop(SedjaxError("the microphone stopped")),
    )
    try:
        with _with_most_channels(open_stream, _describe(device)["max_input_channels"]):
            yield feed
    except sounddevice.PortAudioError as error:
        raise SedjaxError(f"the microphone failed: {error}") from None


def _with_most_channels(open_stream: Callable[..., Any], offered: int) -> Any:
    """A device may offer more than it has, as ALSA's plugins do, or fewer at a high rate."""
    most = min(offered, MAX_CHANNELS)
    for channels in (most, *(count for count in (32, 16, 8, 6, 4, 2, 1) if count < most)):
        try:
            stream = open_stream(channels=channels)
            break
        except _sounddevice().PortAudioError:
            if channels <= 1:
                raise
    if channels < offered:
        logger.warning("using the first %d of the microphone's %d channels", channels, offered)
    return stream
