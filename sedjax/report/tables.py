"""Results as text: a model's validation, a sweep's F1, and found events beside true ones."""

import math
from collections.abc import Mapping, Sequence
from types import MappingProxyType

from scipy.special import gammaincinv

from sedjax.events import Event
from sedjax.inference.model import Model
from sedjax.report.text import padded, printable
from sedjax.sweep import SweepResult
from sedjax.training.advice import f1_interval

type Published = Mapping[tuple[str, float, float | None], float]
"""Someone else's F1 by front end, kept fraction and SNR, to show beside ours."""

NOTHING_PUBLISHED: Published = MappingProxyType({})

Pair = tuple[Event | None, Event | None]


def validation_report(model: Model) -> str:
    thresholds = dict(zip(model.classes, model.thresholds.tolist(), strict=True))
    if not (figures := model.record.training.get("validation")):
        return f"{len(thresholds)} classes, threshold {model.thresholds[0]:.2f}"
    rows = [
        ["class", "threshold", "precision", "recall", "F1", "events"],
        *(
            [label, f"{thresholds[label]:.3f}", *_cells(measures)]
            for label, measures in figures["classes"].items()
        ),
        ["all", "", *_cells(figures)],
    ]
    lines = [
        f"on {figures['sounds']} validation sounds, with onsets within {figures['collar']:.2g} s:",
        *map("  ".join, padded(rows, numbers=True)),
    ]
    low, high = f1_interval(figures["f1"], figures["sounds"])
    lines.append(f"F1 on more sounds like these: {low:.2f} to {high:.2f} with 95% confidence")
    if figures["confusions"]:
        pairs = (f"{true} as {found} ({count})" for true, found, count in figures["confusions"])
        lines.append(f"commonest confusions: {printable(', '.join(pairs))}")
    if hours := figures["hours"]:
        count = figures["false_alarms"]
        most = gammaincinv(count + 1, 0.95) / hours  # Poisson's upper limit
        lines.append(
            f"false alarms: {count} in {_duration(hours)}, or {count / hours:.1f} an hour "
            f"(under {most:.1f} with 95% confidence)"
        )
    return "\n".join(lines)


def _duration(hours: float) -> str:
    return f"{hours:.3g} hours" if hours >= 0.1 else f"{3600 * hours:.3g} s"


def _cells(measures: dict[str, float]) -> list[str]:
    events = measures["events"]
    shown = (f"{measures[key]:.3f}" if events else "-" for key in ("precision", "recall", "f1"))
    return [*shown, str(events)]


def keep_name(keep: float) -> str:
    return f"{100 * keep:g}%"


def snr_name(snr: float | None) -> str:
    return "clean" if snr is None else f"{snr:g} dB"


def delay_name(seconds: float) -> str:
    return "never" if math.isinf(seconds) else f"{1000 * seconds:.0f} ms"


def delay_lines(result: SweepResult) -> str:
    """Each front end's median delays, with the most of each clip kept."""
    keep = max(result.conditions.keeps)
    return "\n".join(
        f"median delay of {front_end}: "
        + ", ".join(
            f"{delay_name(result.median_delay(front_end, keep, snr))} ({snr_name(snr)})"
            for snr in result.conditions.snrs
        )
        for front_end in result.front_ends
    )


def f1_table(
    result: SweepResult, published: Published = NOTHING_PUBLISHED, own: bool = False
) -> str:
    """A Markdown table of the best F1, or of that at the model's `own` thresholds."""

    def figure(front_end: str, keep: float, snr: float | None) -> str:
        cell = (result.own if own else result.best)(front_end, keep, snr)
        theirs = published.get(cell[:3])
        return f"{cell.f1:.3f}" + ("" if theirs is None else f" ({theirs:.3f})")

    snrs = result.conditions.snrs
    rows = [["front end", "kept", *map(snr_name, snrs)]] + [
        [front_end, keep_name(keep), *(figure(front_end, keep, snr) for snr in snrs)]
        for front_end in result.front_ends
        for keep in result.conditions.keeps
    ]
    header, *body = padded(rows)
    rule = ["-" * len(cell) for cell in header]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *body))


def side_by_side(truth: Sequence[Event], found: Sequence[Event]) -> str:
    """For the eye: a hit is any overlap with the right label. `sedjax.metrics` is for scores."""
    rows = [("true", "found", "confidence", "")]
    for true, guess in _pairs(truth, found):
        verdict = "hit" if true and guess else "missed" if true else "false alarm"
        rows.append(
            (_cell(true), _cell(guess), f"{guess.confidence:.2f}" if guess else "", verdict)
        )
    return "\n".join("    ".join(row).rstrip() for row in padded(rows))


def _pairs(truth: Sequence[Event], found: Sequence[Event]) -> list[Pair]:
    free = list(found)
    rows: list[tuple[float, Pair]] = []
    for true in truth:
        guess = next((event for event in free if _agree(true, event)), None)
        if guess:
            free.remove(guess)
        rows.append((true.onset, (true, guess)))
    rows += [(guess.onset, (None, guess)) for guess in free]
    return [pair for _, pair in sorted(rows, key=lambda row: row[0])]


def _agree(true: Event, guess: Event) -> bool:
    return true.label == guess.label and guess.onset < true.offset and true.onset < guess.offset


def _cell(event: Event | None) -> str:
    return f"{event.onset:5.2f} to {event.offset:5.2f} s  {event.label}" if event else ""
