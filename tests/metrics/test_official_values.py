"""Values kept from sed_eval 0.2.1, psds_eval 0.5.3 and sed_scores_eval 0.0.4.

`benchmarks/scoring_parity.py --cases 12 --keep` writes `official_values.json`.
"""

import json
from pathlib import Path

import pytest

from benchmarks.scoring_parity import CHECKS
from sedjax import metrics
from sedjax.io.estimates import read_labels_for, read_operating_points
from sedjax.io.labels import read_labels
from sedjax.io.score_tables import read_durations

KEPT = json.loads(Path(__file__).with_name("official_values.json").read_text())
DATA = Path(__file__).parents[3] / "shared" / "data" / "scoring"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="needs the shared data")


@pytest.mark.parametrize("peer", CHECKS)
def test_seeded_cases(peer):
    draw, evaluate = CHECKS[peer]
    for seed, expected in enumerate(KEPT[peer]):
        assert evaluate(draw(seed)) == pytest.approx(expected, abs=1e-7), seed


def test_a_share_at_the_tolerance_is_rounded_as_psds_eval_rounds_it():
    draw, evaluate = CHECKS["psds_eval"]
    assert evaluate(draw(298)) == pytest.approx([0.4390161], abs=1e-7)


@needs_data
@pytest.mark.parametrize(
    ("paths", "tally", "expected"),
    [
        (
            ("desed/reference.tsv", "desed/estimate.csv"),
            (1543, 3312, 4224),
            (0.409501, 1.029119, 0.614384, 0.754658, 0.375196),
        ),
        (
            ("sed_eval/street_fold1_reference.txt", "sed_eval/street_fold1_detected.txt"),
            (0, 218, 142),
            (0, 2.535211, 0.016667, 0.310148, 1.061670),
        ),
        (
            ("sed_eval/office_snr0_high_v2.txt", "sed_eval/office_snr0_high_v2_detected.txt"),
            (4, 78, 68),
            (0.054795, 1.911765, 0.356164, 0.433803, 0.793939),
        ),
    ],
)
def test_published_pairs(paths, tally, expected):
    reference = read_labels(DATA / paths[0])
    estimate = read_labels_for(DATA / paths[1], reference)
    event, segment = metrics.score(reference, estimate)
    onset = metrics.score_events(reference, estimate, collar=0.5, onset_only=True)
    assert event.total == tally
    found = (event.micro.f1, event.micro.error_rate, onset.micro.f1)
    assert (*found, segment.micro.f1, segment.micro.error_rate) == pytest.approx(expected, abs=5e-7)


@needs_data
def test_desed_macro_f1_and_psds():
    desed = DATA / "desed"
    reference = read_labels(desed / "reference.tsv")
    macro = metrics.score_events(reference, read_labels(desed / "estimate.csv")).macro
    assert macro.f1 == pytest.approx(0.398728, abs=5e-7)
    durations = read_durations(desed / "durations.tsv")
    points = list(read_operating_points(desed / "operating_points", durations))
    for settings, expected in ((metrics.SCENARIO_1, 0.334469), (metrics.SCENARIO_2, 0.528100)):
        result = metrics.psds_from_events(reference, points, durations, settings)
        assert result.value == pytest.approx(expected, abs=5e-7)
