"""A sweep's F1 as text."""

import math
from collections.abc import Mapping
from types import MappingProxyType
from typing import TypeAlias

from sedjax.report.text import padded
from sedjax.sweep import SweepResult

Published: TypeAlias = Mapping[tuple[str, float, float | None], float]
"""Someone else's F1 by front end, kept fraction and SNR, to show beside ours."""

NOTHING_PUBLISHED: Published = MappingProxyType({})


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
