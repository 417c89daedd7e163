"""A recording's spectrogram and scores, reduced to the size of a picture as they pass."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float

from sedjax.events import Band, Event, frames_to_samples, samples_to_frames, seconds_to_samples
from sedjax.features.frontends import SHORTEST_WINDOW
from sedjax.inference.model import Model

COLUMNS, ROWS = 1280, 280  # no more than a plot has pixels, so that none is dropped in drawing
MOST_FRAMES_IN_WINDOW = 32  # closer ones would look the same
MOST_PADDING = 4  # times a window, so that a band of a few bins is no pile of blocks
BATCH_SAMPLES = 2**16  # the spectra of so many stay in cache


class Span(NamedTuple):
    """The seconds of a recording that a picture shows, as far as the recording has them."""

    start: float = 0.0
    end: float = math.inf

    def touching(self, events: Sequence[Event]) -> list[Event]:
        """Those that sound in it, and points that lie in it."""
        start, end = self
        return [e for e in events if e.onset < end and (e.offset > start or e.onset == start)]


WHOLE = Span()


class Truth(NamedTuple):
    """What a reference says of one recording. `ignored` is as in a `Segment`."""

    events: Sequence[Event] = ()
    ignored: Sequence[Event] = ()
    listed: bool = True  # else nobody said that it is empty


class Columns:
    """The largest values in each of at most `COLUMNS` equal stretches, from `first` to `stop`.

    A mean would hide a knock in an hour. The stretches begin with so many `samples` and double as
    the recording goes on, as a header's duration cannot be relied on.
    """

    def __init__(self, width: int, samples: int, first: int = 0, stop: float = math.inf) -> None:
        self.samples, self.first, self._stop = samples, first, stop
        self._peaks = np.zeros((COLUMNS, width), np.float32)
        self._used = 0

    @property
    def peaks(self) -> Float[np.ndarray, "columns width"]:
        return self._peaks[: max(self._used, 1)]

    @property
    def edges(self) -> np.ndarray:
        """The samples at which the columns of `peaks` meet, and both ends."""
        return self.first + self.samples * np.arange(len(self.peaks) + 1)

    def add(self, edges: np.ndarray, rows: Float[np.ndarray, "rows width"]) -> None:
        """Each row holds from one of the rising `edges`, in samples, to the next."""
        edges = np.clip(edges, self.first, self._stop) - self.first
        if edges[0] == edges[-1]:
            return
        inside = np.diff(edges) > 0
        if not inside.all():
            edges, rows = np.unique(edges), rows[inside]
        while edges[-1] > COLUMNS * self.samples:
            self._peaks[: COLUMNS // 2] = np.maximum(self._peaks[::2], self._peaks[1::2])
            self._peaks[COLUMNS // 2 :] = 0
            self.samples *= 2
        firsts = np.floor(edges[:-1] / self.samples).astype(int)
        stops = np.ceil(edges[1:] / self.samples).astype(int)
        self._used = stops[-1]
        columns = np.arange(firsts[0], stops[-1])
        # A column's rows run from `starts` to the next column's first, which it may share.
        starts = np.searchsorted(stops, columns, "right")
        lasts = np.searchsorted(firsts, columns, "right") - 1
        peaks = np.maximum(np.maximum.reduceat(rows, starts), rows[lasts])
        self._peaks[columns] = np.maximum(self._peaks[columns], peaks)


class Overview:
    """Takes all the audio, at `sample_rate`, and the scores in pieces of any size.

    `window` is samples. `duration` is an estimate, or 0, and only sets how close the frames lie.
    """

    def __init__(
        self,
        sample_rate: int,
        window: int,
        duration: float,
        span: Span = WHOLE,
        band: Band | None = None,
        classes: int = 0,
    ) -> None:
        self.sample_rate, self.span = sample_rate, span
        self.band = band or (0.0, sample_rate / 2)
        window = max(window, SHORTEST_WINDOW)
        first, stop = math.floor(span.start * sample_rate), np.ceil(span.end * sample_rate)
        expected = min(stop, seconds_to_samples(duration, sample_rate) or math.inf) - first
        closest = math.ceil(window / MOST_FRAMES_IN_WINDOW)
        self._hop = math.ceil(np.clip(expected / COLUMNS, closest, window // 2))

        low, high = (hertz / sample_rate for hertz in self.band)
        self._fft = window * int(np.clip(ROWS / 2 / ((high - low) * window), 1, MOST_PADDING))
        bins = np.arange(round(low * self._fft), min(round(high * self._fft), self._fft // 2) + 1)
        self._bins, self._bins_in_row = slice(bins[0], bins[-1] + 1), math.ceil(len(bins) / ROWS)
        hann = np.hanning(window + 1)[:-1]
        self._window = (2 * self._fft * hann / hann.sum()).astype(np.float32)  # a full sine gives 1

        self._frames, self._heard, self._stop = 0, 0, stop
        self._lead = first + (self._hop - window) // 2  # centres each frame on its hop
        self._pending = np.zeros(max(-self._lead, 0), np.float32)
        self.magnitudes = Columns(len(bins[:: self._bins_in_row]), self._hop, first, stop)
        self.scores = Columns(classes, 1, first, stop)

    @classmethod
    def for_model(cls, model: Model, duration: float, span: Span = WHOLE) -> Self:
        """With the model's rate, window and band."""
        window, band = model.detector.framing.window, model.detector.band
        return cls(model.sample_rate, window, duration, span, band, len(model.classes))

    @property
    def hertz(self) -> Band:
        """The lower edge of the first row of `magnitudes` and the upper edge of the last."""
        low, spacing = self._bins.start - 0.5, self.sample_rate / self._fft
        return low * spacing, (low + self._bins_in_row * self.magnitudes.peaks.shape[1]) * spacing

    def add_scores(
        self, edges: Float[np.ndarray, " edges"], rows: Float[np.ndarray, "rows classes"]
    ) -> None:
        """Each row holds from one of the rising `edges`, in seconds, to the next."""
        self.scores.add(np.round(edges * self.sample_rate), rows)

    def add_audio(self, block: Float[np.ndarray, " samples"]) -> None:
        before, self._heard = self._heard, self._heard + len(block)
        if before < self._stop + len(self._window):
            self._add_frames(block[max(self._lead - before, 0) :])

    def end_audio(self) -> None:
        """Add the frames that reach past the last sample."""
        if self._heard > self.magnitudes.first:
            # The last sample is held, as a drop to zero would draw a click.
            self._add_frames(np.repeat(self._pending[-1:], len(self._window)))

    def _add_frames(self, block: Float[np.ndarray, " samples"]) -> None:
        audio, hop, first = np.concatenate([self._pending, block]), self._hop, self.magnitudes.first
        window, batch = len(self._window), math.ceil(BATCH_SAMPLES / self._fft)
        begun = samples_to_frames(self._heard - first, hop)
        while (count := min((len(audio) - window) // hop + 1, begun - self._frames, batch)) > 0:
            frames = np.lib.stride_tricks.sliding_window_view(audio, window)[::hop][:count]
            # Without a norm, NumPy transforms in float64 and takes twice as long.
            spectra = np.fft.rfft(frames * self._window, self._fft, norm="forward")
            rows = np.abs(spectra[:, self._bins])
            if self._bins_in_row > 1:
                rows = np.maximum.reduceat(rows, range(0, rows.shape[1], self._bins_in_row), axis=1)
            borders = first + frames_to_samples(self._frames + np.arange(count + 1), hop)
            self.magnitudes.add(borders, rows)
            audio, self._frames = audio[count * hop :], self._frames + count
        self._pending = audio
