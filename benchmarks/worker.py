"""Measure one group's rows for `run.py`: orders on standard input, a line of JSON for each row."""

import importlib
import json
import os
import pickle
import resource
import subprocess
import sys
import traceback
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from results import Result
from stopwatch import peak_bytes

from sedjax.cli.runtime import start_jax


def revision() -> str | None:
    """Merged rows can come from different states of the code."""
    with suppress(OSError, subprocess.CalledProcessError):
        line, here = ["git", "describe", "--always", "--dirty"], Path(__file__).parent
        return subprocess.check_output(line, cwd=here, text=True, stderr=subprocess.DEVNULL).strip()
    return None


def main() -> None:
    rows, setup = pickle.load(sys.stdin.buffer)
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever a library prints is no answer
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(setup.cache / "jax")
    start_jax()
    import jax

    jax.config.update("jax_enable_compilation_cache", setup.smoke)  # it would hide compile times
    module, code = importlib.import_module(f"rows.{rows[0].group}"), revision()
    for row in rows:
        try:
            found = getattr(module, row.function)(setup, **row.arguments)
        except Exception as error:
            traceback.print_exc()
            found = Result([], error=f"{type(error).__name__}: {error}".splitlines()[0])
        results = found if isinstance(found, list) else [found]
        for result in results:
            result.row = row.name
            result.details |= {"revision": code, "group_peak": peak_bytes(resource.RUSAGE_SELF)}
        print(json.dumps([asdict(result) for result in results]), file=answers, flush=True)


if __name__ == "__main__":
    main()
