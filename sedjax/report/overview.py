"""A recording's spectrogram and scores, reduced to the width of a picture as they pass."""

import numpy as np
from jaxtyping import Float

from sedjax.events import frames_to_samples, samples_to_seconds

COLUMNS = 1280  # no more than a plot has pixels, so that none is dropped in drawing
WINDOW_SECONDS = 0.032
BATCH_FRAMES = 128  # their spectra stay in cache


class Columns:
    """The largest values in each of at most `COLUMNS` equal stretches of time.

    A mean would hide a knock in an hour. The stretches double as the recording goes on, as a
    header's duration cannot be relied on.
    """

    def __init__(self, width: int) -> None:
        self.seconds = 2.0**-10
        self._peaks = np.zeros((COLUMNS, width), np.float32)
        self._used = 0

    @property
    def peaks(self) -> Float[np.ndarray, "columns width"]:
        return self._peaks[: max(self._used, 1)]

    def add(
        self, edges: Float[np.ndarray, " edges"], rows: Float[np.ndarray, "rows width"]
    ) -> None:
        """Each row holds from one of the rising `edges`, in seconds, to the next."""
        if not len(rows):
            return
        while edges[-1] > COLUMNS * self.seconds:
            self._peaks[: COLUMNS // 2] = np.maximum(self._peaks[::2], self._peaks[1::2])
            self._peaks[COLUMNS // 2 :] = 0
            self.seconds *= 2
        firsts = np.floor(edges[:-1] / self.seconds).astype(int)
        stops = np.ceil(edges[1:] / self.seconds).astype(int)
        self._used = stops[-1]
        columns = np.arange(firsts[0], stops[-1])
        # A column's rows run from `starts` to the next column's first, which it may share.
        starts = np.searchsorted(stops, columns, "right")
        lasts = np.searchsorted(firsts, columns, "right") - 1
        peaks = np.maximum(np.maximum.reduceat(rows, starts), rows[lasts])
        self._peaks[columns] = np.maximum(self._peaks[columns], peaks)


class Overview:
    """Takes the audio, at `sample_rate`, and the scores in pieces of any size."""

    def __init__(self, sample_rate: int, classes: int) -> None:
        self.sample_rate = sample_rate
        self._hop = 2 ** round(np.log2(WINDOW_SECONDS * sample_rate / 2))
        window = np.hanning(2 * self._hop + 1)[:-1]
        self._window = (2 * window / window.mean()).astype(np.float32)  # a full-scale sine gives 1
        self._pending = np.zeros(self._hop // 2, np.float32)  # centres each frame on its hop
        self._frames = 0
        self.magnitudes, self.scores = Columns(self._hop + 1), Columns(classes)

    def add_audio(self, block: Float[np.ndarray, " samples"]) -> None:
        audio, hop = np.concatenate([self._pending, block]), self._hop
        while (count := min(len(audio) // hop - 1, BATCH_FRAMES)) > 0:
            frames = np.lib.stride_tricks.sliding_window_view(audio, 2 * hop)[::hop][:count]
            borders = frames_to_samples(self._frames + np.arange(count + 1), hop)
            # Without a norm, NumPy transforms in float64 and takes twice as long.
            magnitudes = np.abs(np.fft.rfft(frames * self._window, norm="forward"))
            self.magnitudes.add(samples_to_seconds(borders, self.sample_rate), magnitudes)
            audio, self._frames = audio[count * hop :], self._frames + count
        self._pending = audio
