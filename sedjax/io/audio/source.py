"""A sound as a stream: scale, check, centre, resample and mix, in constant memory."""

import functools
import logging
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
import soxr

from sedjax.errors import SedjaxError
from sedjax.io.audio import arrays, limits
from sedjax.io.audio.mixing import mix_to_mono

logger = logging.getLogger(__name__)

SHORTEST_SECOND = 16_000  # samples: at lower rates sounds are slower, and so are the times below
SEGMENT_SECONDS = 2
MAX_SEGMENT_SAMPLES = 2**21  # over all channels, before or after resampling

CELL_SECONDS = 0.02
FADE_SECONDS = 0.25
SLOW_SHARE = 0.4  # of a segment; a taper of 0.8 s passes under a thousandth of 4 Hz and above


class Stretch(NamedTuple):
    """What a triggered recorder kept between two gaps: 16-bit mono, counted in samples."""

    first: int
    length: int
    decode: Callable[[], Iterable[np.ndarray]]


@dataclass
class Source:
    """A sound that can be streamed any number of times. It holds no open file in between.

    `duration` is the header's estimate in seconds (0 if it has none), and exact once `blocks` is
    exhausted. `decode` yields `[samples, channels]` arrays of any length, as floats or PCM.
    Where the format can seek, `decode_between` yields those from a first sample up to a stop.
    """

    name: str
    sample_rate: int
    channels: int
    duration: float
    decode: Callable[[], Iterable[np.ndarray]] = field(repr=False)
    stretches: Sequence[Stretch] = field(default=(), repr=False, kw_only=True)  # if it has gaps
    decode_between: Callable[[int, int], Iterable[np.ndarray]] | None = field(
        default=None, repr=False, kw_only=True
    )

    def __post_init__(self) -> None:
        limits.check_format(self.name, self.sample_rate, self.channels)
        limits.check_duration(self.name, self.duration)

    @property
    def _second(self) -> int:
        return max(self.sample_rate, SHORTEST_SECOND)

    def blocks(self, sample_rate: int) -> Iterator[np.ndarray]:
        """Mono float32 blocks, none empty; sample `i` of the whole is at `i / sample_rate` s."""
        rate = limits.checked_rate(sample_rate)
        blocks = _remove_offset(self._segments(), self._second)
        if rate > self.sample_rate:
            warn_of_empty_bands(self.sample_rate, rate)
        if rate != self.sample_rate:
            blocks = _resample(blocks, self.channels, self.sample_rate, rate)
        return (block for block in mix_to_mono(blocks, self.channels, rate) if len(block))

    def recorded(self) -> list[tuple[float, Self]]:
        """The start in seconds and the sound of each stretch without a gap; usually the whole.

        A detector hears them apart, or it would take the return of the background for an event.
        """
        rate = self.sample_rate
        return [
            (first / rate, replace(self, duration=length / rate, decode=decode, stretches=()))
            for first, length, decode in self.stretches
        ] or [(0.0, self)]

    def between(self, first: int, stop: int) -> Source:
        """These of its own samples. Unless it can seek, those before them are decoded too."""
        decode = functools.partial(self.decode_between or self._decode_through, first, stop)
        duration = min((stop - first) / self.sample_rate, self.duration)
        return Source(self.name, self.sample_rate, self.channels, duration, decode)

    def _decode_through(self, first: int, stop: int) -> Iterator[np.ndarray]:
        position = 0
        for block in self.decode():
            if position + len(block) > first:
                yield block[max(first - position, 0) : stop - position]
            if (position := position + len(block)) >= stop:
                return

    def read(self, sample_rate: int) -> np.ndarray:
        """All of `blocks` as one array."""
        stream = self.blocks(sample_rate)
        self._check_fits_in_memory(self.duration * sample_rate)
        blocks, length = [np.zeros(0, np.float32)], 0
        for block in stream:
            blocks.append(block)
            length += len(block)
            self._check_fits_in_memory(length)
        return np.concatenate(blocks)

    def _check_fits_in_memory(self, samples: float) -> None:
        if samples > limits.MAX_READ_SAMPLES:
            raise SedjaxError(
                f"{self.name}: is too long to hold in memory "
                f"(over {limits.MAX_READ_SAMPLES:,} samples); split it into shorter files"
            )

    def _segments(self) -> Iterator[np.ndarray]:
        """Checked `[channels, samples]` floats, cut at times that no read size affects."""
        size = min(SEGMENT_SECONDS * self._second, MAX_SEGMENT_SAMPLES // self.channels)
        position = 0
        for frames in _regroup(self.decode(), size):
            segment = arrays.to_float(frames.T)
            if frames.dtype.kind not in "iu":
                self._check_values(segment, position)
            elif frames.itemsize > 1 and _is_only_rounding(frames):  # a step of 8 bits is audible
                segment[:] = np.median(segment, axis=1, keepdims=True)
            position += len(frames)
            limits.check_duration(self.name, position / self.sample_rate)
            yield segment
        self.duration = position / self.sample_rate

    def _check_values(self, segment: np.ndarray, position: int) -> None:
        if segment.min() >= -limits.MAX_MAGNITUDE and segment.max() <= limits.MAX_MAGNITUDE:
            return
        peaks = np.abs(segment).max(axis=0)
        first = int(np.argmin(peaks <= limits.MAX_MAGNITUDE))
        fault = "NaN or infinite samples"
        if np.isfinite(peaks[first]):
            fault = f"samples as large as {peaks[first]:.3g}, where full scale is 1"
        seconds = (position + first) / self.sample_rate
        raise SedjaxError(f"{self.name}: holds {fault}, first at {seconds:.3f} s")


def _is_only_rounding(frames: np.ndarray) -> bool:
    """Whether PCM stays within a step of one value, as a muted input does.

    No gain changes what a detector hears, so it would take such flickers for sounds.
    """
    # A glance at the first few settles it for any real sound.
    return all(
        (part.max(axis=0) - part.min(axis=0).astype(int) <= 2).all()
        for part in (frames[:64], frames)
    )


def _regroup(blocks: Iterable[np.ndarray], size: int) -> Iterator[np.ndarray]:
    """Pieces of `size` rows. The last takes the remainder too, so it is never a scrap."""
    pending: list[np.ndarray] = []
    length = 0
    for block in blocks:
        pending.append(block)
        length += len(block)
        while length >= 2 * size:
            yield _take(pending, size)
            length -= size
    if length:
        yield _take(pending, length)


def _take(pending: list[np.ndarray], count: int) -> np.ndarray:
    """Remove the first `count` rows from a queue of arrays."""
    parts = []
    while count > len(pending[0]):
        parts.append(pending.pop(0))
        count -= len(parts[-1])
    last, pending[0] = pending[0][:count], pending[0][count:]
    return np.concatenate([*parts, last]) if parts else last


def _resample(
    blocks: Iterable[np.ndarray], channels: int, old_rate: int, new_rate: int
) -> Iterator[np.ndarray]:
    # One stream a channel keeps the rows contiguous; soxr's own layout is interleaved.
    streams = [soxr.ResampleStream(old_rate, new_rate, 1) for _ in range(channels)]
    step = MAX_SEGMENT_SAMPLES * old_rate // (new_rate * channels)
    for block in blocks:
        for start in range(0, block.shape[1], step):
            rows = zip(streams, block[:, start : start + step], strict=True)
            yield np.array([stream.resample_chunk(row) for stream, row in rows])
    nothing = np.zeros(0, np.float32)
    yield np.array([stream.resample_chunk(nothing, last=True) for stream in streams])


@functools.cache  # once a process for each pair of rates
def warn_of_empty_bands(own_rate: int, asked_rate: int) -> None:
    logger.warning(
        "audio at %d Hz is used at %d Hz, so its upper bands, above %d Hz, are empty",
        own_rate,
        asked_rate,
        own_rate // 2,
    )


def _remove_offset(segments: Iterable[np.ndarray], second: int) -> Iterator[np.ndarray]:
    """Remove each channel's DC offset from `[channels, samples]` segments, in place.

    A high-pass filter would ring into the silence after every sound. Instead one constant is taken
    from each segment of a few seconds, measured where the segment is quietest.
    """
    held = None
    for segment in segments:
        offset, doubt = _resting_level(segment, round(CELL_SECONDS * second))
        segment -= offset
        if held is not None:
            earlier, earlier_offset, earlier_doubt = held
            fade = min(round(FADE_SECONDS * second), earlier.shape[1] // 2)
            _smooth_step(earlier, segment, offset - earlier_offset, earlier_doubt > doubt, fade)
            yield earlier
        held = segment, offset, doubt
    if held is not None:
        yield held[0]


def _resting_level(segment: np.ndarray, cell: int) -> tuple[np.ndarray, np.ndarray]:
    """The offset and how unsure it is, each `[channels, 1]`. Silence is surest, at -1.

    It is the average of short cells' means, weighted by 1 / doubt, or exactly the value of
    digital silence where there is some. A cell is doubtful if it is loud or lies far from the
    others, as a clipped plateau does. Infrasound is slower than a cell, and its flattest part
    would pass for rest, so the offset must also be a level that the segment has on the whole.
    """
    length = segment.shape[1]
    starts = np.arange(0, max(length - cell + 1, 1), cell)
    highs = np.maximum.reduceat(segment, starts, axis=1)
    lows = np.minimum.reduceat(segment, starts, axis=1)
    spans = highs - lows
    means = np.add.reduceat(segment, starts, axis=1) / np.float64(cell)
    means[:, -1] *= cell / (length - starts[-1])  # the last cell takes the remainder
    median = np.sort(means, axis=1)[:, len(starts) // 2, None]
    doubts = spans + np.abs(means - median) + 1e-30
    weights = 1 / doubts  # on real clips, its square lets a few cells of rumble decide
    average = (weights * means).sum(axis=1) / weights.sum(axis=1)
    surest = np.arange(len(segment)), doubts.argmin(axis=1)
    lowest, highest = _slow_levels(means)
    level = highs[surest]
    # A clipped wave is flat too, but half its swing away from its middle.
    leeway = (highs.max(axis=1) - lows.min(axis=1)) / 4
    silent = (spans[surest] == 0) & (lowest - leeway <= level) & (level <= highest + leeway)
    offset = np.where(silent, level, np.clip(average, lowest, highest))
    return offset.astype(np.float32)[:, None], np.where(silent, -1, spans[surest])[:, None]


def _slow_levels(means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each channel's lowest and highest level, with its waves smoothed out of its cells' means."""
    taper = np.blackman(math.ceil(SLOW_SHARE * means.shape[1]) + 2)[1:-1]
    levels = np.array([np.convolve(row, taper / taper.sum(), "valid") for row in means])
    return levels.min(axis=1), levels.max(axis=1)


def _smooth_step(
    earlier: np.ndarray, later: np.ndarray, step: np.ndarray, in_earlier: np.ndarray, fade: int
) -> None:
    """Spread the change of offset over the noisier side of the border, so silence stays exact."""
    ramp = np.arange(fade, dtype=np.float32) / fade
    earlier[:, -fade:] -= step * in_earlier * ramp
    later[:, :fade] += step * ~in_earlier * ramp[::-1]
