import time
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.scoring_parity import detections
from sedjax.errors import SedjaxError, UsageError
from sedjax.events import Event
from sedjax.metrics import SCENARIO_1, PsdsSettings, ScoreTable, psds_from_events, psds_from_scores

LABELS = ["a", "b", "c"]
HOUR = {"x.wav": 3600.0}
DOG = Event(1.0, 2.0, "dog")


def shared(span, others):
    return sum(max(0, min(span[1], other[1]) - max(span[0], other[0])) for other in others)


def brute_force_psds(reference, points, durations, rules):
    """Bilen et al. (2020), an event and a threshold at a time."""

    def of(annotations, label):
        return [(name, e) for name in annotations for e in annotations[name] if e[2] == label]

    def covered(name, span, others, tolerance):
        return shared(span, [e for n, e in others if n == name]) >= tolerance * (span[1] - span[0])

    def rates(point, label):
        truth, found = of(reference, label), of(point, label)
        right = [each for each in found if covered(*each, truth, rules.detection_tolerance)]
        wrong = [each for each in found if each not in right]
        cross = [
            sum(covered(*each, events, rules.cross_trigger_tolerance) for each in wrong)
            / sum(e[1] - e[0] for _, e in events)
            for events in (of(reference, other) for other in LABELS if other != label)
        ]
        efpr = 3600 * (len(wrong) / sum(durations.values()) + rules.alpha_ct * np.mean(cross))
        return efpr, np.mean([covered(*e, right, rules.ground_truth_tolerance) for e in truth])

    curves = [[(0, 0)] + [rates(point, label) for point in points] for label in LABELS]
    grid = sorted({min(x, rules.max_efpr) for curve in curves for x, _ in curve})
    best = np.array([[max(y for x, y in curve if x <= at) for curve in curves] for at in grid])
    height = np.maximum(best.mean(axis=1) - rules.alpha_st * best.std(axis=1), 0)
    return height @ np.diff([*grid, rules.max_efpr]) / rules.max_efpr


tolerances = st.sampled_from([0.125, 0.5, 0.75, 1.0])
settings = st.builds(
    PsdsSettings,
    *(tolerances, tolerances, tolerances),
    *(st.sampled_from([0.0, 0.5]), st.sampled_from([0.0, 1.0]), st.just(4000.0)),
)


@given(st.integers(0, 2**32), settings)
def test_both_sources_give_the_definition(seed, rules):
    random = np.random.default_rng(seed)
    durations = {"x.wav": 6.0, "y.wav": 6.0}
    reference = {
        name: [
            Event(onset / 8, offset / 8, label)
            for label in LABELS
            for onset, offset in np.sort(random.choice(52, 6, replace=False)).reshape(3, 2)
        ]
        for name in durations
    }
    edges = np.arange(25) / 4
    tables = {
        name: ScoreTable(edges, random.integers(6, size=(24, 3)), LABELS) for name in durations
    }
    points = [
        {name: detections(*table, threshold) for name, table in tables.items()}
        for threshold in range(-1, 5)
    ]
    expected = pytest.approx(brute_force_psds(reference, points, durations, rules), abs=1e-9)
    assert psds_from_events(reference, points, durations, rules).value == expected
    assert psds_from_scores(reference, tables, durations, rules).value == expected


def test_a_worked_example():
    reference = {"x.wav": [DOG, Event(3, 4, "dog")]}
    false_alarms = [Event(10 + 2 * i, 11 + 2 * i, "dog") for i in range(40)]
    points = [{"x.wav": [DOG]}, {"x.wav": reference["x.wav"] + false_alarms}, {}]
    result = psds_from_events(reference, points, HOUR)
    assert result.value == pytest.approx(0.4 * 0.5 + 0.6 * 1)
    assert result.efpr.tolist() == pytest.approx([0, 40, 100])
    assert result.etpr.tolist() == [0.5, 1, 1]


def test_overlapping_events_of_a_class_are_joined(caplog):
    overlapping = {"x.wav": [Event(2, 3, "dog"), Event(1, 5, "dog"), Event(4, 6, "dog")]}
    joined = {"x.wav": [Event(1, 6, "dog")]}
    exact = replace(SCENARIO_1, detection_tolerance=1, ground_truth_tolerance=1)
    assert psds_from_events(overlapping, [joined], HOUR, exact).value == 1
    assert "3 events count as 1" in caplog.text
    assert psds_from_events(joined, [overlapping], HOUR, exact).value == 1


def test_the_durations_decide_which_files_count(caplog):
    durations = {"audio/x.wav": 1800, "audio/quiet.wav": 1800}
    point = {"x.wav": [DOG, Event(7, 8, "cat")], "quiet.wav": [DOG], "other.wav": [DOG]}
    assert psds_from_events({"x": [DOG]}, [point], durations).value == pytest.approx(0.99)
    assert all(word in caplog.text for word in ("quiet.wav", "other.wav", "cat"))


@pytest.mark.parametrize(
    ("reference", "points", "durations", "message"),
    [
        ({"x.wav": [DOG], "y.wav": []}, [{}], HOUR, "durations lack.*y.wav"),
        ({"x.wav": [DOG]}, [{"z.wav": [DOG]}], HOUR, "share no file"),
        ({"x.wav": [DOG]}, [], HOUR, "at least one"),
        ({"x.wav": []}, [{}], HOUR, "no event"),
        ({"x.wav": [DOG]}, [{}], {"x.wav": 0}, "0 s"),
        ({"x.wav": [DOG]}, [{}], {"x.wav": np.nan}, "impossible"),
    ],
)
def test_inputs_that_do_not_fit(reference, points, durations, message):
    with pytest.raises(SedjaxError, match=message):
        psds_from_events(reference, points, durations)


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({}, "no score table for y.wav"),
        ({"y": ScoreTable([0, 1], [[np.nan]], ["dog"])}, "y: .*finite"),
        ({"y": ScoreTable([1, 0], [[1]], ["dog"])}, "y: .*rise"),
        ({"y": ScoreTable([0, 1], [[1], [1]], ["dog"])}, "y: .*shape"),
        ({"y": ScoreTable([0, 1], [[1]], ["cat"])}, "y: .*cat"),
    ],
)
def test_tables_that_do_not_fit(tables, message):
    tables = {"x": ScoreTable([0, 1], [[1]], ["dog"])} | tables
    with pytest.raises(SedjaxError, match=message):
        psds_from_scores({"x.wav": [DOG], "y.wav": []}, tables, HOUR | {"y.wav": 1})


def test_columns_in_any_order_a_table_without_frames_and_a_missing_class(caplog):
    reference = {"x": [DOG], "y": [Event(0, 1, "cat"), Event(0, 1, "owl")], "z": []}
    tables = {
        "x": ScoreTable([0, 1, 2], [[0, 0], [1, 0]], ["dog", "cat"]),
        "y": ScoreTable([0, 1, 2], [[1, 0], [0, 0]], ["cat", "dog"]),
        "z": ScoreTable([0], np.empty((0, 2)), ["cat", "dog"]),
    }
    result = psds_from_scores(reference, tables, dict.fromkeys(tables, 2))
    assert result.classes == {"cat": 1, "dog": 1, "owl": 0}
    assert "owl" in caplog.text


@pytest.mark.parametrize("change", [{"detection_tolerance": 70}, {"alpha_st": -1}, {"max_efpr": 0}])
def test_impossible_settings(change):
    with pytest.raises(UsageError):
        PsdsSettings(**change)


def test_deeply_nested_detections_in_a_long_file_do_not_take_quadratic_time():
    frames = 400_000
    hill = -np.abs(np.arange(frames) - frames / 2 + 0.25)
    table = ScoreTable(np.arange(frames + 1) / 10, hill[:, None], ["dog"])
    reference = {"x": [Event(i, i + 0.9, "dog") for i in range(frames // 10)]}
    start = time.process_time()
    assert psds_from_scores(reference, {"x": table}, {"x": frames / 10}).value == pytest.approx(1)
    assert time.process_time() - start < 10
