"""`sedjax listen`."""

import json
import logging
import select
import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Annotated

import typer

from sedjax.cli import options
from sedjax.cli.console import say
from sedjax.cli.runtime import answer_at_once, start_jax
from sedjax.errors import UsageError

if TYPE_CHECKING:
    from sedjax.inference.streams import Notice

logger = logging.getLogger(__name__)


def listen(
    model: options.ModelFolder,
    device: Annotated[
        str | None, typer.Option(metavar="NAME", help="A microphone's number, or part of its name.")
    ] = None,
    stdin: Annotated[
        bool, typer.Option("--stdin", help="Read 16-bit little-endian mono PCM.")
    ] = False,
    rate: Annotated[int | None, typer.Option(metavar="HZ", help="The input's sample rate.")] = None,
    threshold: options.Thresholds = None,
    detector: options.OwnDetector = None,
) -> None:
    """Print a line of JSON as each event in live audio starts and ends."""
    if stdin and (rate is None or device is not None):
        raise UsageError("--stdin needs --rate, and takes no --device")
    if stdin and sys.stdin is None:
        raise UsageError("--stdin needs a standard input, and it is closed")
    common, named = options.thresholds(threshold)
    start_jax(spread_over_cores=False)
    answer_at_once()
    from sedjax.config import check_range
    from sedjax.inference.loading import load
    from sedjax.inference.streams import Listener
    from sedjax.io import live
    from sedjax.io.audio.limits import MAX_SAMPLE_RATE, MIN_SAMPLE_RATE

    loaded = load(model, detector).with_thresholds(common).with_thresholds(named)
    loaded.start()  # a model that cannot stream is refused before any microphone is sought
    chosen = int(device) if device and device.isdecimal() else device
    usual = 0 if stdin else live.microphone_rate(chosen)  # which also refuses a missing device
    rate = usual if rate is None else rate
    check_range("--rate", rate, MIN_SAMPLE_RATE, MAX_SAMPLE_RATE, whole=True)
    listener = Listener(loaded, rate)
    source = live.pipe(sys.stdin.fileno()) if stdin else live.microphone(chosen, rate)
    with source as feed, _on_signals(feed.stop):
        say(f"listening at {rate} Hz")
        try:
            for lost, samples in live.in_mono(feed, rate, loaded.sample_rate):
                if lost:
                    logger.warning(
                        "dropped %.3f s of audio at %.3f s", lost / rate, listener.seconds
                    )
                _print([*listener.skip(lost), *listener.push(samples)])
        finally:
            _print(listener.close())


@contextmanager
def _on_signals(stop: Callable[[], None]) -> Iterator[None]:
    kinds = signal.SIGINT, signal.SIGTERM
    before = [signal.signal(kind, lambda *_: stop()) for kind in kinds]
    try:
        yield
    finally:
        for kind, handler in zip(kinds, before, strict=True):
            signal.signal(kind, handler)


def _print(notices: Iterable[Notice]) -> None:
    for kind, event, decided_at in notices:
        line = {
            "type": kind,
            "onset": round(event.onset, 6),
            **({"offset": round(event.offset, 6)} if kind == "end" else {}),
            "event_label": event.label,
            "confidence": round(event.confidence, 6),
            "decided_at": round(decided_at, 6),
        }
        # A full pipe that is non-blocking would refuse the line. Not every output can be asked.
        with suppress(OSError, TypeError, ValueError):
            select.select([], [sys.stdout], [])
        print(json.dumps(line) + "\n", end="", flush=True)
