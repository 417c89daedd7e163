import numpy as np
import pytest

from sedjax.events import Event
from sedjax.training import threshold_search
from sedjax.training.threshold_search import Detections, for_best_f1, for_false_alarms

GRID = np.linspace(0.1, 0.9, 17)


def tallies(*classes):
    """Each class is the confidences of its true detections, then those of its false ones."""
    true, false = (
        np.transpose([(np.reshape(each[side], (-1, 1)) > GRID).sum(axis=0) for each in classes])
        for side in range(2)
    )
    return np.array([true, true + false, np.broadcast_to(true[0], true.shape)])


def test_easy_sounds_get_the_middle_of_the_thresholds_that_are_perfect():
    easy = [0.82] * 9, [0.28] * 9
    assert GRID[for_best_f1(GRID, tallies(easy, easy), uses=1)] == pytest.approx([0.55] * 2)


@pytest.mark.parametrize("seed", range(5))
def test_with_much_evidence_no_pair_of_thresholds_has_a_better_f1(seed):
    random = np.random.default_rng(seed)
    counts = tallies(
        *(random.normal([[m + 0.12], [m - 0.12]], 0.08, (2, 9000)) for m in (0.4, 0.6))
    )
    hits, detections, references = counts[:, :, None, 0] + counts[:, None, :, 1]
    f1 = 2 * hits / (detections + references)
    assert f1[*for_best_f1(GRID, counts, uses=1)] > f1.max() - 0.005 > f1.diagonal().max()


def test_on_few_sounds_wide_ties_give_a_steadier_threshold_that_does_as_well():
    def drawn(seed, sounds):
        return tallies(np.random.default_rng(seed).normal([[0.65], [0.35]], 0.2, (2, sounds)))

    hits, detections, references = drawn(99, 100_000)[..., 0]
    f1 = 2 * hits / (detections + references)
    narrow, wide = (
        [for_best_f1(GRID, drawn(seed, 25), 1000, ties=ties).item() for seed in range(60)]
        for ties in (0.005, 0.04)
    )
    assert np.std(wide) < 0.9 * np.std(narrow) and f1[wide].mean() > f1[narrow].mean()


def test_a_class_keeps_the_common_threshold_if_it_is_unheard_or_is_one_sound_heard_often():
    counts = tallies(([0.82] * 9000, [0.58] * 9000), ([0.32] * 40, []), ([], []))
    common, faint, unheard = GRID[for_best_f1(GRID, counts, uses=1)]
    assert faint < 0.32 and 0.58 < common == unheard < 0.82
    assert GRID[for_best_f1(GRID, counts, uses=40)].tolist() == [common] * 3


@pytest.mark.parametrize("seed", range(10))
def test_a_rate_is_kept_to_with_the_most_hits_that_a_common_move_gives(seed):
    random = np.random.default_rng(seed)
    hits, detections, _ = tallies(*random.uniform(0, 0.9, (3, 2, 30)))
    alarms, places, allowed = detections - hits, random.integers(0, 17, 3), random.uniform(0, 60)
    moves = [(np.clip(places + move, 0, 16), range(3)) for move in range(-17, 18)]
    chosen = for_false_alarms(places, hits, alarms, allowed), range(3)
    assert alarms[chosen].sum() <= allowed
    assert hits[chosen].sum() == max(hits[at].sum() for at in moves if alarms[at].sum() <= allowed)


def test_false_alarms_that_merge_at_low_thresholds_do_not_pass_for_few():
    hits, alarms = np.c_[[9, 8, 7, 6, 5]], np.c_[[1, 1, 20, 2, 1]]
    assert for_false_alarms(np.array([1]), hits, alarms, 2).tolist() == [3]
    assert for_false_alarms(np.array([1]), hits, alarms, 0.9) is None


@pytest.mark.parametrize(
    ("recordings", "expected"), [(1, [0.75, 0.3]), (3, [0.875, 0.2]), (999, [0.99, 0.1])]
)
def test_few_recordings_cannot_choose_an_extreme_threshold(recordings, expected):
    grid = threshold_search.GRID
    places = threshold_search.for_other_recordings(grid.searchsorted([0.99, 0.1]), recordings)
    assert grid[places].tolist() == expected


def test_dearer_wrong_detections_raise_the_threshold():
    grid, hits, wrong = np.array([0.3, 0.5, 0.7]), np.array([90, 80, 50]), np.array([16, 8, 0])
    tallies = np.stack([hits, hits + wrong, np.full(3, 100)])[..., None]
    assert [for_best_f1(grid, tallies, 100, cost).item() for cost in (1, 2, 10)] == [0, 1, 2]


def test_a_false_alarm_overlaps_no_event_of_its_class_and_no_time_ignored_for_it():
    truth, ignored = [Event(1, 2, "a"), Event(4, 4, "a")], [Event(6, 7, ""), Event(8, 9, "b")]
    spans = (0, 1), (1.5, 3), (3.5, 4.5), (6.9, 7.5), (8, 9)
    found = [Event(*span, label) for span in spans for label in "ab"]
    each = [found] + [[]] * (len(threshold_search.GRID) - 1)
    search = Detections([truth, []], [each, each], 1.0, [ignored, []])
    assert search.false_alarms("bca")[:2].tolist() == [[3 + 5, 0, 2 + 5], [0, 0, 0]]
    assert not Detections([], [], 0.0, []).false_alarms("ab").any()
