"""Event-based, segment-based and intersection-based scores. NumPy only."""

from sedjax.metrics.counts import Counts, Interval, Metrics, Summary, Tally, bootstrap, compare
from sedjax.metrics.psds.curve import SCENARIO_1, SCENARIO_2, Psds, PsdsSettings
from sedjax.metrics.psds.events import psds_from_confidences, psds_from_events
from sedjax.metrics.psds.scores import ScoreTable, psds_from_scores
from sedjax.metrics.scoring import Scores, score, score_events, score_segments

__all__ = [
    "SCENARIO_1",
    "SCENARIO_2",
    "Counts",
    "Interval",
    "Metrics",
    "Psds",
    "PsdsSettings",
    "ScoreTable",
    "Scores",
    "Summary",
    "Tally",
    "bootstrap",
    "compare",
    "psds_from_confidences",
    "psds_from_events",
    "psds_from_scores",
    "score",
    "score_events",
    "score_segments",
]
