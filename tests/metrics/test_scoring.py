import math
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from sedjax.errors import SedjaxError, UsageError
from sedjax.events import Event
from sedjax.metrics import score, score_events, score_segments

# Eighths are exact in binary, so the brute-force statements meet real ties.
events = st.lists(
    st.builds(
        lambda onset, length, label: Event(onset / 8, (onset + length) / 8, label),
        st.integers(0, 16),
        st.integers(0, 16),
        st.sampled_from("ab"),
    ),
    max_size=14,
)
two_files = st.fixed_dictionaries({"x.wav": events, "y.wav": events})
DOG = Event(1.0, 2.0, "dog")


@given(two_files, two_files, st.sampled_from([0, 0.25, 1]), st.booleans())
def test_hits_are_the_largest_matching(reference, estimate, collar, onset_only):
    def fits(true, found):
        slack = math.inf if onset_only else max(collar, 0.5 * (true.offset - true.onset))
        close = abs(true.onset - found.onset) <= collar and abs(true.offset - found.offset) <= slack
        return close and true.label == found.label

    hits = 0
    for name, truth in reference.items():
        matrix = np.array([[fits(true, found) for found in estimate[name]] for true in truth])
        if matrix.size:
            hits += matrix[linear_sum_assignment(matrix, maximize=True)].sum()
    counts = score_events(
        reference, estimate, collar=collar, offset_fraction=0.5, onset_only=onset_only
    )
    assert counts.total == (hits, *(sum(map(len, side.values())) for side in (estimate, reference)))


@given(two_files, two_files, st.sampled_from([0.125, 0.5, 1]))
def test_segments_follow_their_definition(reference, estimate, segment):
    def active(events, start):
        return {e.label for e in events if e.onset < start + segment and e.offset > start}

    pairs = [
        (active(reference[name], start), active(estimate[name], start))
        for name in reference
        for start in np.arange(0, 5, segment)
    ]
    tally = [(len(true & found), len(found), len(true)) for true, found in pairs]
    counts = score_segments(reference, estimate, segment=segment)
    assert counts.total == tuple(np.sum(tally, axis=0))
    if counts.total.references:
        errors = sum(max(len(true - found), len(found - true)) for true, found in pairs)
        assert counts.micro.error_rate == pytest.approx(errors / counts.total.references)


def test_a_greedy_matching_would_lose_a_hit():
    reference = [Event(1.0, 2.0, "a"), Event(1.3, 2.0, "a")]
    estimate = [Event(1.15, 2.0, "a"), Event(0.85, 2.0, "a")]
    assert score_events(reference, estimate).total.hits == 2


def test_the_wrong_class_at_the_right_time_is_one_error():
    counts = score_events([DOG], [DOG._replace(label="cat")])
    assert counts.micro.error_rate == 1
    assert score_events([DOG], [Event(5, 6, "cat")]).micro.error_rate == 2


def test_a_class_that_is_never_predicted_counts_in_the_macro_average():
    counts = score_events([DOG, Event(3, 4, "cat")], [DOG])
    assert counts.classes["cat"] == (0, 0, 0, 1)
    assert counts.macro.f1 == 0.5


def test_a_class_that_the_reference_lacks_is_a_false_alarm_and_a_warning(caplog):
    counts = score([DOG], [DOG, Event(3, 4, "Dog")]).event
    assert (counts.micro.precision, counts.macro.precision) == (0.5, 1)
    assert math.isnan(counts.classes["Dog"].recall)
    assert "Dog" in caplog.text


def test_empty_and_unlisted_files_differ(caplog):
    reference = {"a.wav": [DOG], "empty.wav": [], "missed.wav": [DOG]}
    estimate = {"audio/a.wav": [DOG], "audio/empty.wav": [DOG], "audio/unlisted.wav": [DOG]}
    assert score_events(reference, estimate).total == (1, 2, 2)
    assert "unlisted.wav" in caplog.text


def test_no_shared_file_is_an_error_and_no_estimate_a_warning(caplog):
    with pytest.raises(SedjaxError, match=r"share no file.*a\.wav.*b\.wav"):
        score({"a.wav": [DOG]}, {"b.wav": [DOG]})
    assert score({"a.wav": [DOG]}, {}).event.micro.f1 == 0
    assert "empty" in caplog.text


def test_a_list_is_the_other_sides_only_recording():
    assert score({"a.wav": [DOG]}, [DOG]).event.micro.f1 == 1
    with pytest.raises(UsageError, match="one recording"):
        score({"a.wav": [DOG], "b.wav": []}, [DOG])


@pytest.mark.parametrize("times", [(2, 1), (-1, 1), (math.nan, 1), (0, math.inf)])
def test_impossible_times_name_their_file(times):
    with pytest.raises(SedjaxError, match=r"c\.wav: dog"):
        score({"a.wav": [DOG], "b.wav": [], "c.wav": [Event(*times, "dog")]}, {})


@pytest.mark.parametrize(
    "rules", [{"collar": -1}, {"collar": math.nan}, {"segment": 0}, {"offset_fraction": math.inf}]
)
def test_impossible_settings(rules):
    with pytest.raises(UsageError):
        score([DOG], [DOG], **rules)


def test_one_long_chain_of_rivals_takes_neither_quadratic_time_nor_recursion():
    size = 50_000
    reference = [Event(1 + i / 4, 2 + i / 4, "a") for i in range(size)]
    estimate = [Event(onset - 0.125, offset, "a") for onset, offset, *_ in reference]
    start = time.process_time()
    # In one of these orders every estimate first takes the reference that its neighbour needs.
    for order in (reference, reference[::-1]):
        for found in (estimate, estimate[::-1]):
            assert score(order, found, onset_only=True, segment=1e-3).event.total.hits == size
    assert time.process_time() - start < 20


def test_a_crowd_of_repeated_rows_is_refused_before_it_fills_the_memory():
    with pytest.raises(SedjaxError, match="repeated rows"):
        score([DOG] * 50_000, [DOG] * 50_000)
