"""The tasks of `scoring.py`, on made-up labels in DESED's layout."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import scoring
from results import OURS, Result, Setup, Timing

CLASSES, TOLERANCE = 10, 1e-6


def _write(path: Path, events: Iterable[tuple]) -> None:
    rows = [f"{file}.wav\t{on:.3f}\t{off:.3f}\tclass{label}\n" for file, on, off, label in events]
    path.write_text("filename\tonset\toffset\tevent_label\n" + "".join(rows))


def _make_up(folder: Path, files: int, points: int) -> None:
    """Four events in each 10 s file. Each operating point finds more, and more that are false."""
    random, true, guesses = np.random.default_rng(0), [], []
    for file in range(files):
        for rank, label in enumerate((file + random.permutation(CLASSES - 2)[:6]) % CLASSES):
            onset = random.uniform(0.5, 6)
            ends = np.array([onset, onset + random.uniform(1, 3)])
            if is_true := rank < 4:
                true.append((file, *ends, label))
            score = random.random() ** (0.5 if is_true else 4)
            guesses.append((score, (file, *(ends + random.uniform(-0.3, 0.3, 2)), label)))
    (folder / "operating_points").mkdir(parents=True)
    _write(folder / "reference.tsv", true)
    tables = {f"operating_points/{i}.tsv": i / points for i in range(points)}
    for name, threshold in (tables | {"estimate.csv": 0.5}).items():
        _write(folder / name, (event for score, event in guesses if score > threshold))
    durations = "".join(f"{file}.wav\t10.0\n" for file in range(files))
    (folder / "durations.tsv").write_text("filename\tduration\n" + durations)


def scores(setup: Setup, files: int, points: int) -> list[Result]:
    """Once each, as the peers take seconds."""
    results = []
    with tempfile.TemporaryDirectory() as name:
        _make_up(Path(name, "source"), files, points)
        scoring.write_data(Path(name, "source"), Path(name), copies=1)
        for task in scoring.tasks(Path(name)):
            seconds, values = scoring.measure(task, setup.scoring_peers)
            if not (difference := float(np.ptp(values))) <= TOLERANCE < values[0]:
                raise AssertionError(f"{task.title}: the values {values} differ or are zero")
            for kind, (ours, theirs) in {"call": seconds[:2], "command": seconds[2:]}.items():
                peer = Timing(task.peer[0], [theirs], is_peer=True, difference=difference)
                results.append(Result([Timing(OURS, [ours]), peer], part=f"{task.title}, {kind}"))
    return results
