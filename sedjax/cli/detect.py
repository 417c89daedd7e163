"""`sedjax detect`."""

import io
import os
import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO

import typer

from sedjax.cli import options
from sedjax.cli.console import progress_bar, say
from sedjax.cli.runtime import keep_memory_flat, start_jax
from sedjax.errors import UsageError

if TYPE_CHECKING:
    from sedjax.archive import Status

SECONDS_BETWEEN_LOG_LINES = 30


def detect(
    model: options.ModelFolder,
    audio: Annotated[
        list[Path], typer.Argument(metavar="AUDIO", help="Files or folders.", readable=False)
    ],
    out: Annotated[
        str | None,  # a Path would lose the slash that marks a folder
        typer.Option(
            metavar="FILE_OR_DIR", help="One table, or a folder for a label file a recording."
        ),
    ] = None,
    format: Annotated[
        str | None,
        typer.Option(
            metavar="tsv|audacity|raven|json", help="Else by the suffix of --out, or tsv."
        ),
    ] = None,
    threshold: options.Thresholds = None,
    scores: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write score tables, as `psds` reads them.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Draw spectrogram, scores and events.")
    ] = None,
    plot_range: Annotated[
        str | None, typer.Option(metavar="START,END", help="Draw only these seconds.")
    ] = None,
    reference: Annotated[
        Path | None, typer.Option(metavar="LABELS", help="Draw these true events too.")
    ] = None,
    label_column: options.LabelColumn = None,
    ignore: options.Ignore = None,
    shard: Annotated[
        str, typer.Option(metavar="I/N", help="Do one share of the files; I is from 1 to N.")
    ] = "1/1",
    resume: options.Resume = False,
    detector: options.OwnDetector = None,
) -> None:
    """Find sounds in recordings of any length."""
    (common, named), share = options.thresholds(threshold), _shard(shard)
    span = None if plot_range is None else options.numbers("--plot-range", plot_range)
    keep_memory_flat()
    start_jax()
    from sedjax.archive import Shard, detect_files
    from sedjax.archive.pictures import check_picture_options
    from sedjax.inference.loading import load

    check_picture_options(plot, span, reference, label_column, ignore or ())
    loaded = load(model, detector).with_thresholds(common).with_thresholds(named)
    if isinstance(sys.stdout, io.TextIOWrapper):  # the same bytes as in a file, in any locale
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    on_screen = not out and sys.stdout.isatty()
    with _destination(out) as destination, _progress(on_screen) as progress:
        statuses = detect_files(
            loaded,
            audio,
            destination,
            format=format,
            scores=scores,
            plot=plot,
            plot_range=span,
            reference=reference,
            label_column=label_column,
            ignore=ignore or (),
            shard=Shard(*share),
            resume=resume,
            progress=progress,
        )
    if out or len(statuses) != 1:
        say(_summary(statuses))
    raise typer.Exit(int(any(status.error for status in statuses)))


def _destination(out: str | None) -> AbstractContextManager[str | TextIO]:
    """A pipe or a device, such as /dev/null, takes the rows as they come."""
    if out and os.path.lexists(out) and (Path(out).is_fifo() or Path(out).is_char_device()):
        return Path(out).open("w", encoding="utf-8", errors="backslashreplace")
    return nullcontext(out or sys.stdout)


def _shard(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"(\d{1,9})/(\d{1,9})", text)):
        raise UsageError(f"--shard takes I/N, from 1/N to N/N, not {text!r}")
    return int(match[1]), int(match[2])


@contextmanager
def _progress(rows_on_screen: bool) -> Iterator[Callable[[int, int], None]]:
    """A bar, or a line now and then in a log or between rows, which a bar would garble."""
    if sys.stderr.isatty() and not rows_on_screen:
        with progress_bar("detecting") as bar:
            yield bar
        return
    last = time.monotonic()

    def now_and_then(done: int, total: int) -> None:
        nonlocal last
        if time.monotonic() - last >= SECONDS_BETWEEN_LOG_LINES:
            last = time.monotonic()
            say(f"detecting: {done / total:.1%}")

    yield now_and_then


def _summary(statuses: Sequence[Status]) -> str:
    failed = sum(bool(status.error) for status in statuses)
    events = sum(status.events for status in statuses)
    return f"recordings: {len(statuses) - failed:,} done, {failed:,} failed; events: {events:,}"
