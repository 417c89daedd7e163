"""Results on standard output, as a table or JSON; messages and progress on standard error."""

import json
import logging
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from sedjax.report.text import printable


def say(message: str) -> None:
    print(*map(printable, message.split("\n")), sep="\n", file=sys.stderr)


class MessageHandler(logging.Handler):
    """Looks up standard error for each message, as a progress bar redirects it."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        say(prefix + record.getMessage())


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a function to call with the work done and the total."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(
        console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def print_json(result: dict[str, Any]) -> None:
    print(json.dumps(_without_nan(result), indent=2, allow_nan=False))


def _without_nan(value: Any) -> Any:
    """JSON has no NaN; an undefined number is null."""
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and math.isnan(value) else value


def print_table(header: Sequence[str], *sections: Iterable[Sequence[str]]) -> None:
    """Names in the first column, numbers in the others."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    # Labels are the user's text, and a narrow terminal must not cut digits off.
    console = Console(markup=False, emoji=False, highlight=False, width=10_000)
    table = Table(box=box.HORIZONTALS, pad_edge=False, show_edge=False)
    for index, heading in enumerate(header):
        table.add_column(heading, justify="right" if index else "left")
    for section in sections:
        for name, *numbers in section:
            # Escaped here, and not on the way out, a name still lines up with the others.
            escaped = printable(name).encode(console.encoding, "backslashreplace")
            table.add_row(escaped.decode(console.encoding), *numbers)
        table.add_section()
    console.print(table)
