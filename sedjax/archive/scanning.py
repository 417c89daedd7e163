"""Stream recordings through a model, several at a time."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np

from sedjax.archive.outputs import Folder
from sedjax.errors import SedjaxError
from sedjax.events import seconds_to_samples
from sedjax.inference.chunks import CHUNK_SAMPLES, SHORTER_BY
from sedjax.inference.model import Model, Piece, pieces_of_each
from sedjax.io.atomic import open_text
from sedjax.io.audio import AudioFile, Source, open_audio
from sedjax.io.labels import Recording
from sedjax.io.score_tables import ScoreWriter
from sedjax.report.overview import Overview, Span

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


class _Job(NamedTuple):
    file: AudioFile
    source: Source
    overview: Overview | None
    future: Future[Scan]


class Scanner:
    """Writes score tables into `scores`, and makes overviews of the span that is `plotted`.

    `advance` is told a file's name and the share done.
    """

    def __init__(
        self,
        model: Model,
        scores: Folder | None = None,
        plotted: Span | None = None,
        advance: Callable[[str, float], None] = lambda name, share: None,
    ) -> None:
        self._model, self._scores = model, scores
        self._plotted, self._advance = plotted, advance
        self._stopped = threading.Event()

    def scan_all(self, files: Iterable[AudioFile]) -> Generator[Future[Scan]]:
        """A future for each file, in order. Closing the generator stops the work under way."""
        pool = ThreadPoolExecutor(WORKERS)
        pending: deque[list[Future[Scan]]] = deque()
        try:
            for futures, jobs in self._groups(files):
                pool.submit(self._scan_group, jobs)
                pending.append(futures)
                while len(pending) > WORKERS + 1 and sum(map(len, pending)) > AHEAD:
                    yield from pending.popleft()
            while pending:
                yield from pending.popleft()
        finally:
            self._stopped.set()
            pool.shutdown(cancel_futures=True)

    def scan(self, file: AudioFile) -> Scan:
        job = self._open(file, Future())
        return self._collect(job, self._model.pieces(job.source))

    def _groups(
        self, files: Iterable[AudioFile]
    ) -> Iterator[tuple[list[Future[Scan]], list[_Job]]]:
        """Neighbours that fill the devices between them, or a long recording that does alone."""
        count = jax.local_device_count()
        most = count * (1 if self._plotted else max(SHORTER_BY))  # overviews are large
        futures: list[Future[Scan]] = []
        jobs, samples = [], 0
        for file in files:
            futures.append(Future())
            try:
                jobs.append(self._open(file, futures[-1]))
                samples += seconds_to_samples(jobs[-1].source.duration, self._model.sample_rate)
            except SedjaxError as error:
                futures[-1].set_exception(error)
            if len(futures) == most or samples >= count * CHUNK_SAMPLES:
                yield futures, jobs
                futures, jobs, samples = [], [], 0
        yield futures, jobs

    def _open(self, file: AudioFile, future: Future[Scan]) -> _Job:
        opened, span = open_audio(file.path), self._plotted
        overview = Overview.for_model(self._model, opened.duration, span) if span else None
        # The model hears no gaps, so a picture with them takes a reading of its own.
        taker = None if opened.stretches else overview
        source = _Watched(**vars(opened), watch=lambda block: self._watch(block, taker))
        return _Job(file, source, overview, future)

    def _scan_group(self, jobs: Sequence[_Job]) -> None:
        try:
            rows = bool(self._scores or self._plotted)
            each = pieces_of_each(self._model, [job.source for job in jobs], rows=rows)
            for job, pieces in zip(jobs, each, strict=True):
                try:
                    job.future.set_result(self._collect(job, pieces))
                except SedjaxError as error:
                    job.future.set_exception(error)
        except BaseException as error:  # not one recording's fault, so it ends the run
            for job in jobs:
                if not job.future.done():
                    job.future.set_exception(error)

    def _collect(self, job: _Job, pieces: Iterable[Piece]) -> Scan:
        (file, source, overview, _), events = job, []
        with ExitStack() as stack:
            takers: list[Callable[..., None]] = [overview.add_scores] if overview else []
            if self._scores:
                table = open_text(stack.enter_context(self._scores.writing(file.name)))
                takers.append(ScoreWriter(stack.enter_context(table), self._model.classes).write)
            for piece in pieces:
                events += piece.events
                for rows in piece.rows:
                    for take in takers:
                        take(*rows)
                if piece.reached < source.duration:
                    self._advance(file.name, piece.reached / source.duration)
        if overview and source.stretches:
            for block in source.blocks(self._model.sample_rate):
                self._watch(block, overview)
        if overview:
            overview.end_audio()
        rate, band = source.sample_rate, self._model.detector.band
        found = Recording(file.name, sorted(events), source.duration, file.path, rate, band)
        return Scan(found, overview)

    def _watch(self, block: np.ndarray, overview: Overview | None) -> None:
        if self._stopped.is_set():
            raise CancelledError
        if overview:
            overview.add_audio(block)
