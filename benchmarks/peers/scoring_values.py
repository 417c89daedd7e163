"""The official packages' values for the parity cases: JSON in, JSON out.

Runs in the environment of `requirements-scoring.txt`.
"""

import json
import sys
import warnings
from typing import Any

import numpy as np
import pandas as pd
import sed_eval
from psds_eval import PSDSEval
from sed_scores_eval import intersection_based
from sed_scores_eval.base_modules.scores import create_score_dataframe

Case = dict[str, Any]
COLUMNS = ["filename", "onset", "offset", "event_label"]


def sed_eval_values(case: Case) -> list[float]:
    """Micro, macro and each class, for events and then segments."""
    rules, labels = case["settings"], case["labels"]
    by_event = sed_eval.sound_event.EventBasedMetrics(
        labels,
        evaluate_offset=not rules["onset_only"],
        t_collar=rules["collar"],
        percentage_of_length=rules["offset_fraction"],
        empty_system_output_handling="zero_score",
    )
    by_segment = sed_eval.sound_event.SegmentBasedMetrics(labels, rules["segment"])
    by_segment.empty_system_output_handling = "zero_score"
    values = []
    for metrics in (by_event, by_segment):
        for name in case["reference"]:
            metrics.evaluate(*(as_dicts(case[side][name]) for side in ("reference", "estimate")))
        results = metrics.results()
        classes = [results["class_wise"][label] for label in labels]
        for part in (results["overall"], results["class_wise_average"], *classes):
            values += [part["f_measure"][key] for key in ("f_measure", "precision", "recall")]
            values.append(part["error_rate"]["error_rate"])
    return values


def as_dicts(events: list[list[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(COLUMNS[1:], event, strict=True)) for event in events]


def as_frame(annotations: dict[str, list[list[Any]]]) -> pd.DataFrame:
    rows = [[name, *event] for name, events in annotations.items() for event in events]
    return pd.DataFrame(rows, columns=COLUMNS)


def psds_eval_values(case: Case) -> list[float]:
    rules = case["settings"]
    evaluation = PSDSEval(
        rules["detection_tolerance"],
        rules["ground_truth_tolerance"],
        rules["cross_trigger_tolerance"],
        ground_truth=as_frame(case["reference"]),
        metadata=pd.DataFrame(case["durations"].items(), columns=["filename", "duration"]),
    )
    for point in case["points"]:
        evaluation.add_operating_point(as_frame(point))
    return [evaluation.psds(rules["alpha_ct"], rules["alpha_st"], rules["max_efpr"]).value]


def sed_scores_eval_values(case: Case) -> list[float]:
    """The PSDS, then each class's area."""
    rules, labels = case["settings"], case["labels"]
    tables = {
        name: create_score_dataframe(np.array(scores), np.array(edges), labels)
        for name, (edges, scores) in case["tables"].items()
    }
    value, classes, *_ = intersection_based.psds(
        tables,
        case["reference"],
        case["durations"],
        dtc_threshold=rules["detection_tolerance"],
        gtc_threshold=rules["ground_truth_tolerance"],
        cttc_threshold=rules["cross_trigger_tolerance"] if rules["alpha_ct"] else None,
        alpha_ct=rules["alpha_ct"],
        alpha_st=rules["alpha_st"],
        max_efpr=rules["max_efpr"],
    )
    return [value, *(classes[label] for label in labels)]


PEERS = {
    "sed_eval": sed_eval_values,
    "psds_eval": psds_eval_values,
    "sed_scores_eval": sed_scores_eval_values,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    json.dump([PEERS[sys.argv[1]](case) for case in json.load(sys.stdin)], sys.stdout)
