import numpy as np
import pytest
from scipy.stats import binom

from sedjax.errors import SedjaxError, UsageError
from sedjax.events import Event
from sedjax.metrics import bootstrap, compare, score_events

DOG = Event(1.0, 2.0, "dog")
REFERENCE = {f"{index}.wav": [DOG] for index in range(200)}


def finds(files, extra=()):
    return score_events(REFERENCE, {f"{index}.wav": [DOG, *extra] for index in range(files)})


@pytest.mark.parametrize("confidence", [0.5, 0.95])
def test_recall_of_one_event_a_file_has_the_binomial_interval(confidence):
    value, low, high = bootstrap(finds(120), confidence=confidence, resamples=2000)
    expected = np.divide(binom.interval(confidence, 200, 0.6), 200)
    assert value.micro.recall == 0.6
    assert [low.micro.recall, high.micro.recall] == pytest.approx(expected, abs=0.006)


def test_pairing_shows_a_gain_that_separate_intervals_hide():
    better, worse = finds(130), finds(120, extra=[Event(5, 6, "cat")])
    assert bootstrap(better).low.micro.recall < bootstrap(worse).high.micro.recall
    value, low, high = compare(better, worse)
    expected = np.divide(binom.interval(0.95, 200, 0.05), 200)
    assert value.classes["dog"].recall == pytest.approx(0.05)
    assert [low.macro.recall, high.macro.recall] == pytest.approx(expected, abs=0.006)


def test_the_seed_decides_and_the_order_of_files_does_not():
    estimate = dict(list(REFERENCE.items())[:120])
    backwards = score_events(dict(reversed(REFERENCE.items())), estimate)
    assert bootstrap(backwards, resamples=50) == bootstrap(finds(120), resamples=50)
    assert bootstrap(backwards, resamples=50) != bootstrap(backwards, resamples=50, seed=1)


def test_draws_without_a_rare_class_do_not_count_against_it():
    reference = REFERENCE | {"rare.wav": [Event(0, 1, "owl")]}
    low = bootstrap(score_events(reference, reference)).low
    assert low.classes["owl"].f1 == low.macro.f1 == 1


def test_what_cannot_be_resampled_is_refused():
    single = score_events([DOG], [DOG])
    with pytest.raises(SedjaxError, match="only one"):
        bootstrap(single)
    with pytest.raises(UsageError, match="same reference"):
        compare(finds(1), single)
    with pytest.raises(UsageError, match="confidence"):
        bootstrap(finds(1), confidence=95)
