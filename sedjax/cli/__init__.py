"""The `sedjax` command. Each command imports what it needs when it runs, so `--help` is quick."""

import logging
import sys

import typer

from sedjax.cli.console import MessageHandler, say
from sedjax.cli.psds import psds
from sedjax.cli.score import score
from sedjax.errors import SedjaxError, UsageError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(score)
app.command()(psds)


@app.callback()
def sedjax() -> None:
    """Sound event detection in JAX and Flax."""


def main(arguments: list[str] | None = None) -> None:
    """Exit 0 on success, 1 when some input failed and 2 on wrong usage."""
    logger = logging.getLogger("sedjax")
    logger.handlers = [MessageHandler()]
    logger.setLevel(logging.INFO)
    try:
        app(arguments, prog_name="sedjax")
    except (SedjaxError, OSError) as error:
        say(f"error: {error}")
        sys.exit(2 if isinstance(error, UsageError) else 1)
