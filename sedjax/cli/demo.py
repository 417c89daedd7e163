"""`sedjax demo`."""

import shlex
from pathlib import Path

from sedjax.cli import options
from sedjax.cli.console import say
from sedjax.cli.runtime import start_jax


def demo(out: options.OutFolder = Path("sedjax-demo")) -> None:
    """Make up some sounds, train on them, and find them in a noisy scene."""
    start_jax()
    from sedjax import demo as tour
    from sedjax.report.sweep_page import REPORT
    from sedjax.report.tables import f1_table, side_by_side

    result = tour.run_demo(out, say)
    print(f"\n{side_by_side(result.truth, result.found)}\n")
    print(f"F1 by the share of each sound that is kept, and by noise\n\n{f1_table(result.sweep)}\n")

    def command(name: str, *files: str) -> str:
        return shlex.join(["sedjax", name, *(str(out / file) for file in files)])

    say(f"wrote {out / tour.PICTURE} and {out / tour.SWEEP / REPORT}. Now try:")
    say(f"  {command('detect', tour.MODEL, tour.SCENE)}")
    say(f"  {command('score', tour.REFERENCE, tour.DETECTIONS)}")
    say(f"  {command('train', tour.CLIPS)} --preset quick --out my-model")
