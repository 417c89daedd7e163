"""`sedjax score`."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sedjax.cli import options
from sedjax.cli.console import print_json, print_table

if TYPE_CHECKING:
    from sedjax.metrics import Counts, Interval, Metrics, Summary

HEADINGS = ("F1", "precision", "recall", "error rate")


def score(
    reference: options.Reference,
    estimate: Annotated[
        Path, typer.Argument(metavar="ESTIMATE", help="The detected events, in any label format.")
    ],
    collar: Annotated[
        float, typer.Option(metavar="S", help="Seconds by which an onset may be off.")
    ] = 0.2,
    offset_fraction: Annotated[
        float,
        typer.Option(
            metavar="F", help="An offset may be off by this share of the length, or by the collar."
        ),
    ] = 0.2,
    onset_only: Annotated[bool, typer.Option("--onset-only", help="Ignore the offsets.")] = False,
    segment: Annotated[float, typer.Option(metavar="S", help="Seconds in a segment.")] = 1.0,
    ci: Annotated[bool, typer.Option("--ci", help="Add bootstrap intervals over files.")] = False,
    against: Annotated[
        Path | None,
        typer.Option(
            metavar="ESTIMATE", help="Another estimate: add the difference, with a paired interval."
        ),
    ] = None,
    confidence: Annotated[
        float, typer.Option(metavar="P", help="The level of the intervals.")
    ] = 0.95,
    resamples: Annotated[
        int, typer.Option(metavar="N", help="How often the files are drawn.")
    ] = 1000,
    seed: Annotated[int, typer.Option(metavar="N", help="The seed of the draws.")] = 0,
    label_column: options.LabelColumn = None,
    ignore: options.Ignore = None,
    json: options.Json = False,
) -> None:
    """Event-based and segment-based F1, precision, recall and error rate."""
    from sedjax import metrics
    from sedjax.io.estimates import LabelReader

    reader = LabelReader(label_column, ignore or ())
    truth, ignored = reader.read_reference(reference)
    systems = {path: reader.read_estimate(path, truth) for path in (estimate, against) if path}
    reader.check_label_column()
    rules: dict[str, Any] = {"collar": collar, "offset_fraction": offset_fraction}
    rules |= {"onset_only": onset_only, "segment": segment}
    draws: dict[str, Any] = {"confidence": confidence, "resamples": resamples, "seed": seed}

    def counts_of(path: Path) -> dict[str, Counts]:
        return metrics.score(truth, systems[path], ignored=ignored, **rules)._asdict()

    counts = counts_of(estimate)
    others = counts_of(against) if against else {}
    intervals = {kind: metrics.bootstrap(counts[kind], **draws) for kind in counts if ci}
    gaps = {kind: metrics.compare(counts[kind], others[kind], **draws) for kind in others}

    if json:
        result = {kind: _as_json(c.summary, intervals.get(kind), c) for kind, c in counts.items()}
        if gaps:
            result["difference"] = {kind: _as_json(gap.value, gap) for kind, gap in gaps.items()}
        settings = rules | (draws if ci or against else {})
        print_json(result | {"files": len(truth), "settings": settings})
        return
    offsets = f"offsets within that or {100 * offset_fraction:g}% of the length"
    titles = {
        "event": f"Events: onsets within {collar:g} s, {'any offset' if onset_only else offsets}",
        "segment": f"Segments of {segment:g} s",
    }
    for kind, title in titles.items():
        print(title + (f"; {100 * confidence:g}% intervals over files" if ci else ""))
        _print_counts(counts[kind], intervals.get(kind))
        if against:
            print(f"{estimate} minus {against}; {100 * confidence:g}% paired intervals over files")
            _print_rows(HEADINGS, _interval_rows(gaps[kind], sign="+"))


def _rows(summary: Summary) -> list[tuple[str, Metrics]]:
    return [("micro", summary.micro), ("macro", summary.macro), *summary.classes.items()]


def _as_json(
    summary: Summary, interval: Interval | None, counts: Counts | None = None
) -> dict[str, Any]:
    classes = {label: each._asdict() for label, each in summary.classes.items()}
    micro, macro = summary.micro._asdict(), summary.macro._asdict()
    if counts:
        micro |= counts.total._asdict()
        for label, tally in counts.tallies.items():
            classes[label] |= tally._asdict()
    if interval:
        entries = [micro, macro, *(classes[label] for label in interval.low.classes)]
        bounds = zip(entries, _rows(interval.low), _rows(interval.high), strict=True)
        for entry, (_, low), (_, high) in bounds:
            entry["ci"] = {name: [low[i], high[i]] for i, name in enumerate(low._fields)}
    return {"micro": micro, "macro": macro, "classes": classes}


def _print_counts(counts: Counts, interval: Interval | None) -> None:
    if interval:
        _print_rows(HEADINGS, _interval_rows(interval))
        return
    tallies = [counts.total, ("", "", ""), *counts.tallies.values()]
    rows = (
        [name, *map(_number, values), *map(str, tally)]
        for (name, values), tally in zip(_rows(counts.summary), tallies, strict=True)
    )
    _print_rows((*HEADINGS, *counts.total._fields), rows)


def _interval_rows(interval: Interval, sign: str = "") -> Iterator[list[str]]:
    for (name, values), (_, lows), (_, highs) in zip(*map(_rows, interval), strict=True):
        cells = (
            "{} [{}, {}]".format(*(_number(number, sign) for number in numbers))
            for numbers in zip(values, lows, highs, strict=True)
        )
        yield [name, *cells]


def _print_rows(headings: tuple[str, ...], rows: Iterator[list[str]]) -> None:
    micro, macro, *classes = rows
    print_table(["", *headings], [micro, macro], classes)
    print()


def _number(value: float, sign: str = "") -> str:
    return "-" if math.isnan(value) else f"{value:{sign}.4f}"
