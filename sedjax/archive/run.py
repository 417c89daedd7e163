"""Detect in files and folders, and write the results."""

import logging
import os
import threading
from collections.abc import Callable, Collection, Generator, Sequence
from contextlib import closing
from pathlib import Path
from typing import TextIO

from sedjax.archive import resuming
from sedjax.archive.outputs import Outputs, Status
from sedjax.archive.pictures import Pictures, check_picture_options, read_truths
from sedjax.archive.recordings import EVERYTHING, Shard
from sedjax.archive.resuming import open_journal
from sedjax.archive.scanning import Scan, Scanner
from sedjax.errors import SedjaxError, UsageError
from sedjax.inference.model import Model
from sedjax.io.atomic import partial_path
from sedjax.io.audio import find_audio
from sedjax.io.datasets import PathLike
from sedjax.io.estimates import LabelReader
from sedjax.io.labels import Recording, write_labels

logger = logging.getLogger(__name__)

STEPS_PER_FILE = 1000  # of progress, so that it moves during a long file


def detect_files(
    model: Model,
    audio: PathLike | Sequence[PathLike],
    out: PathLike | TextIO,
    *,
    format: str | None = None,
    scores: PathLike | None = None,
    plot: PathLike | None = None,
    plot_range: Sequence[float] | None = None,
    reference: PathLike | None = None,
    label_column: str | None = None,
    ignore: Collection[str] = (),
    shard: Shard = EVERYTHING,
    resume: bool = False,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> list[Status]:
    """Write the events in `audio`, files or folders, to a file, a folder or an open stream.

    A recording that cannot be read is logged and has its `error` set; the others are still done.
    The pictures in `plot` show `plot_range`, a start and an end in seconds, and the true events
    in `reference`.
    """
    check_picture_options(plot, plot_range, reference, label_column, ignore)
    path = out if isinstance(out, str | os.PathLike) else None
    if resume and path is None:
        raise UsageError("--resume needs the --out of the interrupted run")
    named = [audio] if isinstance(audio, str | os.PathLike) else audio
    everything = find_audio([Path(each) for each in named])
    truths = None
    if reference is not None:
        names, reader = [file.name for file in everything], LabelReader(label_column, ignore)
        truths = read_truths(Path(reference), reader, names, shard, model)
    pictures = Pictures(plot_range, truths)
    outputs = Outputs(everything, shard, path, format, scores, plot, pictures.note)
    run = _Run(model, outputs, pictures, progress)
    if isinstance(out, str | os.PathLike):
        run.to_files(shard, resume)
    else:
        run.to_stream(out)
    return run.statuses()


class _Run:
    def __init__(
        self,
        model: Model,
        outputs: Outputs,
        pictures: Pictures,
        progress: Callable[[int, int], None],
    ) -> None:
        self._model, self._outputs, self._pictures = model, outputs, pictures
        self._files = list(outputs.recordings.files.values())
        self._statuses: dict[str, Status] = {}
        self._progress, self._lock = progress, threading.Lock()
        self._steps: dict[str, int] = {}
        self._all_steps = 0

    def statuses(self) -> list[Status]:
        return [self._statuses[file.name] for file in self._files]

    def to_stream(self, stream: TextIO) -> None:
        self._outputs.check()
        with closing(self._recordings()) as recordings:
            write_labels(stream, recordings, self._outputs.format)

    def to_files(self, shard: Shard, resume: bool) -> None:
        outputs, files = self._outputs, self._outputs.recordings.files
        stamps = {name: resuming.stamp(file, outputs) for name, file in files.items()}
        assert outputs.listing is not None
        work = partial_path((outputs.table or outputs.listing).path)
        if not (interrupted := work.exists()):
            outputs.check()  # a run that is refused leaves nothing behind
        with open_journal(work) as journal:
            settings = resuming.run_settings(self._model, outputs, shard)
            if resume:
                journal.begin(settings, resume)
                for name in resuming.finished(journal, stamps, outputs):
                    self._succeed(journal.recording(files[name]))
            if interrupted:
                outputs.check()
            if not resume:
                resuming.check_restart(work, journal, outputs)
                journal.begin(settings, resume)
            with closing(self._recordings()) as recordings:
                for recording in recordings:
                    name = recording.name
                    journal.add(recording, [stamps[name], outputs.recordings.digest(name)])
            outputs.finish(lambda name: journal.recording(files[name]), self.statuses())

    def _recordings(self) -> Generator[Recording]:
        """Those still to do that can be read, in order, each with its own files written."""
        files = [file for file in self._files if file.name not in self._statuses]
        plotted = self._pictures.span if self._outputs.plots else None
        scanner = Scanner(self._model, self._outputs.scores, plotted, self._advance)
        with closing(scanner.scan_all(files)) as futures:
            for file, future in zip(files, futures, strict=True):
                try:
                    scan = future.result()
                    self._outputs.write_own_labels(scan.recording)
                    self._plot(scan)
                except SedjaxError as error:
                    logger.error("%s", error)
                    self._settle(Status(file.name, error=str(error)))
                    continue
                yield scan.recording
                self._succeed(scan.recording)

    def _plot(self, scan: Scan) -> None:
        """Here and not in the workers, as matplotlib is not thread-safe."""
        if self._outputs.plots and scan.overview:
            from sedjax.report.detection import plot_detection  # slow to import

            truth = self._pictures.truth(scan.recording.name)
            with self._outputs.plots.writing(scan.recording.name) as draft:
                plot_detection(draft, self._model, scan.recording, scan.overview, truth)

    def _succeed(self, recording: Recording) -> None:
        self._settle(Status(recording.name, recording.duration, len(recording.events)))

    def _settle(self, status: Status) -> None:
        self._statuses[status.name] = status
        self._advance(status.name, 1)

    def _advance(self, name: str, share: float) -> None:
        with self._lock:
            steps = int(share * STEPS_PER_FILE)
            self._all_steps += steps - self._steps.get(name, 0)
            self._steps[name] = steps
            self._progress(self._all_steps, len(self._files) * STEPS_PER_FILE)
