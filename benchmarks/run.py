"""Time sedjax beside its peers, after checking that their outputs agree.

Writes results.md, results.json and results.png. It needs no data. It is written for CPU, GPU and
TPU, with the peers on CUDA where there is one, but has only been run on a CPU.
"""

import argparse
import itertools
import json
import os
import pickle
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import catalogue
import report
from results import Result, Results, Setup

HERE = Path(__file__).parent


def run_group(rows: list[catalogue.Row], setup: Setup) -> Iterator[tuple[str, list[Result]]]:
    """Each row's results as they come. If the process dies, the rows that are left have failed."""
    defaults = {
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # the peers need room on the same GPU
        "TORCHINDUCTOR_CACHE_DIR": str(setup.cache / "inductor"),
    }
    line, pipe = [sys.executable, HERE / "worker.py"], subprocess.PIPE
    with subprocess.Popen(line, stdin=pipe, stdout=pipe, env=defaults | os.environ) as worker:
        with worker.stdin as orders:
            pickle.dump((rows, setup), orders)
        for row in rows:
            if answer := worker.stdout.readline():
                yield row.name, [Result.from_json(values) for values in json.loads(answer)]
            else:
                error = f"its process ended with status {worker.wait()}"
                yield row.name, [Result([], row=row.name, error=error)]


def arguments() -> tuple[argparse.Namespace, list[catalogue.Row]]:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--rows", default="", metavar="PATTERN", help="a regular expression for the rows' names")
    add("--list", action="store_true", help="name the rows and stop")
    add("--smoke", action="store_true", help="tiny sizes, whose times mean nothing")
    add("--out", type=Path, help="default: results/benchmark, or results/benchmark-smoke")
    add("--no-compile", action="store_true", help="leave out torch.compile")
    add("--scoring-peers", type=Path, metavar="PYTHON", help="with requirements-scoring.txt")
    options = parser.parse_args()
    try:
        rows = catalogue.chosen(options.rows, options.smoke)
    except re.error as error:
        parser.error(f"--rows: {error}")
    rows = [row for row in rows if options.scoring_peers or row.group != "scoring"]
    if not rows:
        parser.error("no row matches; see --list. The scoring rows need --scoring-peers")
    return options, rows


def main() -> None:
    options, rows = arguments()
    if options.list:
        print(*(row.name for row in rows), sep="\n")
        return
    out = options.out or Path("results", "benchmark-smoke" if options.smoke else "benchmark")
    machine = json.loads(subprocess.check_output([sys.executable, HERE / "machine.py"]))
    on_cpu, cache = machine["backend"] == "cpu", out.resolve() / "cache"
    setup = Setup(options.smoke, on_cpu, not options.no_compile, cache, options.scoring_peers)
    cache.mkdir(parents=True, exist_ok=True)
    order = [row.name for row in catalogue.chosen("", options.smoke)]
    results = Results(out / "results.json", machine | {"smoke": options.smoke}, order)

    failed, start = 0, time.perf_counter()
    for _, group in itertools.groupby(rows, lambda row: row.group):
        for name, found in run_group(list(group), setup):
            results.replace(name, found)
            (out / "results.md").write_text(report.markdown(results.machine, results.all))
            failed += bool(found[0].error)
            outcome = f"FAILED: {found[0].error}" if found[0].error else "done"
            print(f"[{time.perf_counter() - start:4.0f} s] {name}: {outcome}", file=sys.stderr)
    report.plot(results.machine, results.all, out / "results.png")
    print(f"wrote {out / 'results.md'}, with results.json and results.png", file=sys.stderr)
    sys.exit(1 if failed else 0)


if __name__ == "__main__":
    main()
