"""Train each of an experiment's models once."""

from pathlib import Path
from typing import Any

import sedjax
from sedjax.cli.console import progress_bar, say


def trained(out: Path, data: Any, **how: Any) -> "sedjax.Model":
    """A finished model at `out` is used again, and an unfinished one resumed."""
    if out.exists():
        say(f"using {out}")
        return sedjax.load(out)
    with progress_bar(f"training {out}") as progress:
        return sedjax.train(data, **how, out=out, resume=True, progress=progress)
