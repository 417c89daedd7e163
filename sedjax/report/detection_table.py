"""Found events beside the true ones, as text."""

from collections.abc import Sequence

from sedjax.events import Event
from sedjax.report.text import padded

Pair = tuple[Event | None, Event | None]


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
