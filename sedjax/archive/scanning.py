"""Stream recordings through a model, several at a time."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sedjax.archive.outputs import Folder
from sedjax.io.audio import AudioFile, Source, open_audio
from sedjax.io.labels import Recording
from sedjax.io.score_tables import ScoreWriter
from sedjax.model import Model
from sedjax.report.detection_overview import Overview

WORKERS = 3  # decoding and XLA release the interpreter's lock, but more would only queue for it
AHEAD = 32  # files; their results wait in memory, so that they come out in order


class Scan(NamedTuple):
    recording: Recording
    overview: Overview | None


@dataclass
class _Watched(Source):
    """Shows each block to `watch`, so that a plot needs no second reading."""

    watch: Callable[[np.ndarray], None]

    def blocks(self, sample_rate: int) -> Iterator[np.ndarray]:
        for block in super().blocks(sample_rate):
            self.watch(block)
            yield block


class Scanner:
    """Writes score tables into `scores`. `advance` is told a file's name and the share done."""

    def __init__(
        self,
        model: Model,
        scores: Folder | None = None,
        overviews: bool = False,
        advance: Callable[[str, float], None] = lambda name, share: None,
    ) -> None:
        self._model, self._scores = model, scores
        self._overviews, self._advance = overviews, advance
        self._stopped = threading.Event()

    def scan_all(self, files: Iterable[AudioFile]) -> Generator[Future[Scan], None, None]:
        """A future for each file, in order. Closing the generator stops the work under way."""
        pool = ThreadPoolExecutor(WORKERS)
        pending: deque[Future[Scan]] = deque()
        try:
            for file in files:
                pending.append(pool.submit(self.scan, file))
                if len(pending) > AHEAD:
                    yield pending.popleft()
            while pending:
                yield pending.popleft()
        finally:
            self._stopped.set()
            pool.shutdown(cancel_futures=True)

    def scan(self, file: AudioFile) -> Scan:
        model, events = self._model, []
        overview = Overview(model.sample_rate, len(model.classes)) if self._overviews else None
        source = _Watched(**vars(open_audio(file.path)), watch=lambda b: self._watch(b, overview))
        with ExitStack() as stack:
            takers: list[Callable[..., None]] = [overview.scores.add] if overview else []
            if self._scores:
                table = self._scores.ledger.writing_text(self._scores.path(file.name))
                takers.append(ScoreWriter(stack.enter_context(table), model.classes).write)
            for piece in model.pieces(source):
                events += piece.events
                for take in takers:
                    take(piece.edges, piece.probabilities)
                if piece.edges[-1] < source.duration:
                    self._advance(file.name, piece.edges[-1] / source.duration)
        found = Recording(file.name, sorted(events), source.duration, file.path, source.sample_rate)
        return Scan(found, overview)

    def _watch(self, block: np.ndarray, overview: Overview | None) -> None:
        if self._stopped.is_set():
            raise CancelledError
        if overview:
            overview.add_audio(block)
