"""Time sedjax beside sed_eval, psds_eval and sed_scores_eval on DESED, and check the values.

DESED publishes no frame scores, so they are rebuilt from its operating points: a frame scores the
share of them that detect it, plus a little seeded noise, which makes the values distinct.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sedjax import metrics
from sedjax.events import Annotations
from sedjax.io.estimates import read_operating_points, read_score_tables
from sedjax.io.labels import read_labels
from sedjax.io.score_tables import read_durations, score_writer

PEER = Path(__file__).parent / "peers" / "scoring_commands.py"
SEDJAX = Path(sys.executable).with_name("sedjax")
EDGES = (np.arange(157) * 0.064).round(3)  # the frames of DESED's baseline
SCENARIOS = {"1": metrics.SCENARIO_1, "2": metrics.SCENARIO_2}


class Task(NamedTuple):
    title: str
    call: Callable[[], float]
    command: list[Any]
    peer: list[Any]


def write_data(desed: Path, folder: Path, copies: int) -> None:
    """DESED `copies` times over, each copy under new file names."""
    prefixes = [f"{copy}_" for copy in range(copies)]
    reference = read_labels(desed / "reference.tsv")
    durations = read_durations(desed / "durations.tsv")
    points = list(read_operating_points(desed / "operating_points", durations))
    (folder / "points").mkdir()
    tables = {f"points/{index}": point for index, point in enumerate(points)}
    tables |= {"reference": reference, "estimate": read_labels(desed / "estimate.csv")}
    for name, annotations in tables.items():
        rows = [prefix + row for prefix in prefixes for row in event_rows(annotations)]
        (folder / f"{name}.tsv").write_text(
            "filename\tonset\toffset\tevent_label\n" + "".join(rows)
        )
    rows = [f"{prefix}{name}\t{durations[name]}\n" for prefix in prefixes for name in durations]
    (folder / "durations.tsv").write_text("filename\tduration\n" + "".join(rows))

    labels = sorted({event.label for events in reference.values() for event in events})
    random = np.random.default_rng(0)
    for name in reference:
        votes = np.zeros((EDGES.size - 1, len(labels)))
        for onset, offset, label, _ in (event for point in points for event in point.get(name, ())):
            votes[
                slice(*EDGES.searchsorted([onset - 1e-6, offset - 1e-6])), labels.index(label)
            ] += 1
        for prefix in prefixes:
            scores = (votes + random.random(votes.shape)) / (len(points) + 1)
            with score_writer(folder / "scores" / f"{prefix}{name[:-4]}.tsv", labels) as writer:
                writer.write(EDGES, scores.astype(np.float32))


def event_rows(annotations: Annotations) -> Iterator[str]:
    for name, events in annotations.items():
        for onset, offset, label, _ in events or [("", "", "", None)]:
            yield f"{name}\t{onset}\t{offset}\t{label}\n"


def tasks(folder: Path) -> Iterator[Task]:
    paths = [folder / f"{name}.tsv" for name in ("reference", "estimate", "durations")]
    reference, estimate = map(read_labels, paths[:2])
    durations = read_durations(paths[2])

    def event_f1() -> float:
        by_event, _ = (counts.summary for counts in metrics.score(reference, estimate))
        return by_event.micro.f1

    def psds(function: Callable[..., metrics.Psds], estimates: Any, scenario: str) -> float:
        return function(reference, estimates, durations, SCENARIOS[scenario]).value

    yield Task("events and segments", event_f1, ["score", *paths[:2]], ["sed_eval", folder])
    points = list(read_operating_points(folder / "points", durations))
    tables = read_score_tables(folder / "scores")
    for source, function, estimates, peer in (
        ("points", metrics.psds_from_events, points, "psds_eval"),
        ("scores", metrics.psds_from_scores, tables, "sed_scores_eval"),
    ):
        for scenario in SCENARIOS:
            command = ["psds", paths[0], folder / source, "--durations", paths[2]]
            yield Task(
                f"PSDS {scenario} from {source}",
                partial(psds, function, estimates, scenario),
                [*command, "--scenario", scenario],
                [peer, folder, scenario],
            )


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def run(*command: Any) -> tuple[float, Any]:
    return timed(lambda: json.loads(subprocess.check_output(command)))


def measure(task: Task, python: Path) -> tuple[list[float], list[float]]:
    """Seconds for our call, theirs, our command and theirs; and the values found."""
    our_call, our_value = timed(task.call)
    our_command, printed = run(SEDJAX, *task.command, "--json")
    their_command, theirs = run(python, PEER, *task.peer)
    if task.peer[0] == "sed_scores_eval":
        their_command = min(their_command, run(python, PEER, *task.peer, "lazy")[0])
    our_printed = printed["psds"] if "psds" in printed else printed["event"]["micro"]["f1"]
    seconds = [our_call, theirs["seconds"], our_command, their_command]
    return seconds, [our_value, our_printed, theirs["value"]]


def table_row(task: Task, copies: int, python: Path, repeats: int) -> str:
    seconds, values = zip(*(measure(task, python) for _ in range(repeats)), strict=True)
    cells = [task.title, f"{copies}x", task.peer[0]]
    for ours, theirs in np.min(seconds, axis=0).reshape(2, 2):
        cells += [f"{ours:.3g}", f"{theirs:.3g}", f"{theirs / ours:.1f}x"]
    return "| " + " | ".join([*cells, f"{values[0][0]:.6f}", f"{np.ptp(values):.0e}"]) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("desed", type=Path, help="reference, estimate, durations, operating points")
    parser.add_argument("--peers", type=Path, required=True, help="the peers' Python")
    parser.add_argument("--copies", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--repeats", type=int, default=1, help="each side's best time is shown")
    options = parser.parse_args()

    print("| Task | Data | Peer | Call, s | Peer's | Gain | Command, s | Peer's | Gain ", end="")
    print("| Value | Difference |\n|---|--:|---|" + "--:|" * 8)
    for copies in options.copies:
        with tempfile.TemporaryDirectory() as folder:
            write_data(options.desed, Path(folder), copies)
            for task in tasks(Path(folder)):
                print(table_row(task, copies, options.peers, options.repeats), flush=True)


if __name__ == "__main__":
    main()
