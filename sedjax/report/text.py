"""Users' labels and file names, made fit for a terminal or a picture."""

import re
from collections.abc import Iterable, Sequence

# A terminal obeys control characters, and no font or encoding has lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def printable(text: str) -> str:
    """On one line, with escapes for what cannot be shown."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def shortened(text: str, longest: int) -> str:
    """Printable, and cut in the middle, as names often differ only at their ends."""
    text, half = printable(text), longest // 2
    return text if len(text) <= longest else f"{text[: half - 1]}…{text[-half:]}"


def padded(rows: Iterable[Sequence[str]], numbers: bool = False) -> list[list[str]]:
    """Printable cells as wide as their columns; with `numbers`, all but the first to the right."""
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    pad = str.rjust if numbers else str.ljust
    return [
        [name.ljust(widths[0]), *map(pad, rest, widths[1:], strict=True)] for name, *rest in cells
    ]
