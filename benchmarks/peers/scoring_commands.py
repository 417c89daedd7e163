"""Score files with one official package, as its user's script would.

Prints the value, and the seconds that the library calls took once the files were read. Each job
imports only its own package. Runs in the environment of `requirements-scoring.txt`.
"""

import csv
import json
import os
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path

# Detection and ground-truth tolerance, cross-trigger tolerance, and its cost.
SCENARIOS = {"1": (0.7, None, 0.0), "2": (0.1, 0.3, 0.5)}


def read_events(path: Path) -> dict[str, list[dict]]:
    events: dict[str, list[dict]] = {}
    with path.open() as stream:
        for row in csv.DictReader(stream, delimiter="\t"):
            of_file = events.setdefault(row["filename"], [])
            if row["event_label"]:
                times = {key: float(row[key]) for key in ("onset", "offset")}
                of_file.append({"event_label": row["event_label"], **times})
    return events


def sed_eval_job(folder: Path) -> Callable[[], float]:
    from dcase_util.containers import MetaDataContainer
    from sed_eval.sound_event import EventBasedMetrics, SegmentBasedMetrics

    reference, estimate = (read_events(folder / name) for name in ("reference.tsv", "estimate.tsv"))
    labels = sorted({event["event_label"] for events in reference.values() for event in events})
    pairs = [
        (MetaDataContainer(events), MetaDataContainer(estimate.get(name, [])))
        for name, events in reference.items()
    ]

    def evaluate() -> float:
        by_event = EventBasedMetrics(labels, t_collar=0.2, percentage_of_length=0.2)
        by_segment = SegmentBasedMetrics(labels, 1.0)
        for pair in pairs:
            by_event.evaluate(*pair)
            by_segment.evaluate(*pair)
        by_segment.results()
        return by_event.results()["overall"]["f_measure"]["f_measure"]

    return evaluate


def psds_eval_job(folder: Path, scenario: str) -> Callable[[], float]:
    import pandas as pd
    from psds_eval import PSDSEval

    tolerance, cross_trigger, alpha_ct = SCENARIOS[scenario]
    paths = [folder / "reference.tsv", folder / "durations.tsv", *(folder / "points").iterdir()]
    reference, durations, *points = (pd.read_csv(path, sep="\t") for path in paths)

    def evaluate() -> float:
        evaluation = PSDSEval(
            tolerance, tolerance, cross_trigger or 0.3, ground_truth=reference, metadata=durations
        )
        for point in points:
            evaluation.add_operating_point(point)
        return evaluation.psds(alpha_ct, alpha_st=1, max_efpr=100).value

    return evaluate


def sed_scores_eval_job(folder: Path, scenario: str, reading: str = "first") -> Callable[[], float]:
    """With `reading` set to `lazy` its workers read the tables, which makes the command faster."""
    from sed_scores_eval import intersection_based, io

    tolerance, cross_trigger, alpha_ct = SCENARIOS[scenario]
    reference = io.read_ground_truth_events(folder / "reference.tsv")
    durations = io.read_audio_durations(folder / "durations.tsv")
    tables = folder / "scores" if reading == "lazy" else io.read_sed_scores(folder / "scores")
    return lambda: intersection_based.psds(
        tables,
        reference,
        durations,
        dtc_threshold=tolerance,
        gtc_threshold=tolerance,
        cttc_threshold=cross_trigger,
        alpha_ct=alpha_ct,
        alpha_st=1,
        num_jobs=os.cpu_count(),
    )[0]


JOBS = {
    "sed_eval": sed_eval_job,
    "psds_eval": psds_eval_job,
    "sed_scores_eval": sed_scores_eval_job,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    peer, folder, *arguments = sys.argv[1:]
    job = JOBS[peer](Path(folder), *arguments)
    start = time.perf_counter()
    value = job()
    print(json.dumps({"value": value, "seconds": time.perf_counter() - start}))
