"""sedjax against sed_eval, psds_eval and sed_scores_eval on seeded random cases.

Half of the cases put their times on a coarse grid, so that many comparisons are exact ties.
"""

import argparse
import json
import logging
import subprocess
import sys
from itertools import pairwise
from pathlib import Path
from random import Random
from typing import Any

import numpy as np

from sedjax import metrics

Case = dict[str, Any]
Row = tuple[float, float, str]

PEER = Path(__file__).parent / "peers" / "scoring_values.py"
TOLERANCE = 5e-7
LABELS = ["a", "b", "c"]
FILES = ["one", "two", "three", "silent"]
SECONDS = 10.0


def event_case(seed: int) -> Case:
    """Crowded, unsorted events that overlap within a class, so that matchings have rivals."""
    random = Random(seed)
    digits, span = random.choice([1, 6]), random.choice([1.0, 3.0, 10.0])

    def draw(label: str) -> Row:
        onset = random.uniform(0, span)
        return round(onset, digits), round(onset + random.uniform(0.1, 1.2), digits), label

    def side() -> dict[str, list[Row]]:
        labels = {name: random.choices(LABELS, k=random.randrange(25)) for name in FILES}
        labels["one"] += LABELS  # sed_eval has no value for a class that is never used
        return {name: [draw(label) for label in labels[name]] for name in FILES}

    settings = {
        "collar": random.choice([0.1, 0.2, 0.5]),
        "offset_fraction": random.choice([0.2, 0.5]),
        "onset_only": random.random() < 0.5,
        "segment": random.choice([0.1, 0.25, 1.0]),
    }
    reference = side() | {"silent": []}
    return {"reference": reference, "estimate": side(), "labels": LABELS, "settings": settings}


def score_case(seed: int) -> Case:
    """Scores that follow the reference loosely; in some cases, with many equal values."""
    random = Random(seed)
    digits, score_digits = random.choice([1, 6]), random.choice([1, 9])
    reference = {name: _separate_events(random, digits) for name in FILES} | {"silent": []}
    tables = {}
    for name, events in reference.items():
        hop = random.choice([0.1, 0.2] if digits == 1 else [0.064, 1 / 7])
        edges = [frame * hop for frame in range(int(SECONDS / hop) + 1)]
        columns = [_noisy_scores(random, edges, events, label) for label in LABELS]
        tables[name] = edges, np.transpose(columns).round(score_digits).tolist()
    settings = {
        "detection_tolerance": random.choice([0.1, 0.5, 0.7, 1.0]),
        "ground_truth_tolerance": random.choice([0.1, 0.5, 0.7, 1.0]),
        "cross_trigger_tolerance": random.choice([0.1, 0.3, 0.5]),
        "alpha_ct": random.choice([0.0, 0.5, 1.0]),
        "alpha_st": random.choice([0.0, 0.5, 1.0]),
        "max_efpr": random.choice([1000.0, 5000.0]),
    }
    case = {"reference": reference, "durations": dict.fromkeys(FILES, SECONDS), "labels": LABELS}
    return case | {"tables": tables, "settings": settings}


def _separate_events(random: Random, digits: int) -> list[Row]:
    events = []
    for label in LABELS:
        draws = {round(random.uniform(0, SECONDS + 0.2), digits) for _ in range(8)}
        times = sorted(draws)[: 2 * random.randint(1, 4)]
        events += [(*span, label) for span in zip(times[::2], times[1::2], strict=False)]
    return events


def _noisy_scores(random: Random, edges: list[float], events: list[Row], label: str) -> list[float]:
    scores, level = [], 0.0
    for time in edges[:-1]:
        active = any(onset <= time < offset and name == label for onset, offset, name in events)
        level = 0.5 * level + 0.15 * active + 0.35 * random.random()
        scores.append(level)
    return scores


def operating_point_case(seed: int) -> Case:
    case = score_case(seed)
    tables = case.pop("tables")
    points = [
        {name: detections(*table, LABELS, threshold) for name, table in tables.items()}
        for threshold in (0.25, 0.35, 0.45, 0.5, 0.6, 0.7)
    ]
    return case | {"points": points}


def detections(edges: Any, scores: Any, labels: list[str], threshold: float) -> list[Row]:
    """The runs of frames that score above the threshold."""
    events = []
    for label, column in zip(labels, np.transpose(scores), strict=True):
        changes = np.flatnonzero(np.diff(column > threshold, prepend=False, append=False))
        events += [(edges[start], edges[stop], label) for start, stop in pairwise(changes)][::2]
    return events


def event_values(case: Case) -> list[float]:
    scores = metrics.score(case["reference"], case["estimate"], **case["settings"])
    rows = [row for each in scores for row in (each.micro, each.macro, *each.classes.values())]
    return [value for row in rows for value in row]


def operating_point_values(case: Case) -> list[float]:
    rules = metrics.PsdsSettings(**case["settings"])
    result = metrics.psds_from_events(case["reference"], case["points"], case["durations"], rules)
    return [result.value]


def score_values(case: Case) -> list[float]:
    rules = metrics.PsdsSettings(**case["settings"])
    tables = {name: metrics.ScoreTable(*table, LABELS) for name, table in case["tables"].items()}
    result = metrics.psds_from_scores(case["reference"], tables, case["durations"], rules)
    return [result.value, *result.classes.values()]


CHECKS = {
    "sed_eval": (event_case, event_values),
    "psds_eval": (operating_point_case, operating_point_values),
    "sed_scores_eval": (score_case, score_values),
}


def official_values(python: Path, peer: str, cases: list[Case]) -> list[list[float]]:
    command = [python, PEER, peer]
    return json.loads(subprocess.check_output(command, input=json.dumps(cases), text=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, required=True, help="the peers' Python")
    parser.add_argument("--cases", type=int, default=300)
    parser.add_argument("--keep", type=Path, help="write the official values here, for the tests")
    options = parser.parse_args()
    logging.disable(logging.WARNING)

    print("| Package | Cases | Values | Largest difference | Seeds that differ |")
    print("|---|--:|--:|--:|---|")
    kept, failed = {}, False
    for peer, (draw, evaluate) in CHECKS.items():
        cases = [draw(seed) for seed in range(options.cases)]
        official = np.array(official_values(options.peers, peer, cases))
        gaps = np.abs([evaluate(case) for case in cases] - official).max(axis=1)
        differing = np.flatnonzero(~(gaps < TOLERANCE)).tolist()
        seeds = ", ".join(map(str, differing)) or "none"
        print(f"| {peer} | {len(cases)} | {official.size:,} | {gaps.max():.0e} | {seeds} |")
        kept[peer], failed = official.round(8).tolist(), failed or bool(differing)
    if options.keep:
        options.keep.write_text(json.dumps(kept).replace("],", "],\n") + "\n")
    sys.exit(failed)


if __name__ == "__main__":
    main()
