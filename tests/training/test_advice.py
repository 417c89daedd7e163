import pytest
from scipy.stats import binomtest

from sedjax.training.advice import advice, f1_interval

GOOD = {"f1": 0.95, "precision": 0.95, "recall": 0.95, "events": 50}
SOUND = GOOD | {
    "sounds": 100,
    "hours": 1.0,
    "collar": 0.2,
    "heard": None,
    "classes": {"cat": GOOD, "dog": GOOD},
    "confusions": [["cat", "dog", 2]],
    "confused": 2,
    "mistimed": 1,
    "raised_for_noise": [],
}
POOR = {"f1": 0.5, "precision": 0.6, "recall": 0.4}


def test_a_good_model_on_enough_sounds_gets_no_advice():
    assert advice(SOUND) == []


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        (POOR, ["poor", "0.50", "misses", "add"]),
        (POOR | {"precision": 0.3}, ["false alarms", "--backgrounds"]),
        (POOR | {"mistimed": 40}, ["onsets within 0.2 s"]),
        (POOR | {"confused": 40}, ["cat for dog"]),
        ({"classes": {"cat": GOOD, "dog": GOOD | {"f1": 0.2}}}, ["poor at dog;"]),
        ({"classes": {"cat": GOOD, "dog": GOOD | {"f1": 0, "events": 0}}}, ["is of dog;"]),
        ({"sounds": 8}, ["thin", "8 validation sounds", "0.61 to"]),
        ({"heard": "recordings"}, ["recordings that were trained on"]),
        ({"heard": "sounds", "sounds": 3}, ["too few", "too good"]),
        ({"hours": 0}, ["made-up noise", "--backgrounds"]),
        ({"raised_for_noise": ["cat"]}, ["plain noise resembles cat"]),
    ],
)
def test_each_weakness_gets_one_sentence_with_its_cause(changes, words):
    (sentence,) = advice(SOUND | changes)
    assert all(word in sentence for word in words), sentence


@pytest.mark.parametrize(("hits", "sounds"), [(0, 5), (5, 5), (14, 22), (480, 500)])
def test_the_interval_is_wilsons(hits, sounds):
    expected = binomtest(hits, sounds).proportion_ci(method="wilson")
    assert f1_interval(hits / sounds, sounds) == pytest.approx(expected, abs=1e-4)
