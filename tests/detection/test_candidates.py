from functools import partial

import jax
import numpy as np
import pytest

from sedjax.detection.candidates import (
    FAINTEST_ACTIVITY,
    FAINTEST_BEGINNING,
    FOLLOWING,
    MOST_SUPPORT,
    RELEASE,
    Pace,
    follow,
    no_candidates,
)
from sedjax.detection.decoding import Scores

PACE, STEPS = Pace(step=10, beginning=3, gap=4, patience=20, support=0.1, clear=0.5), 200


def plain(activity, beginnings):
    """One class's `(first step, stop, confidence)`, from the steps that each candidate holds."""
    clearly = beginnings > PACE.clear
    highest = np.clip(activity, beginnings, MOST_SUPPORT * beginnings)
    beginnings = beginnings ** (1 - PACE.support) * highest**PACE.support
    found, first = [], 0
    while first < len(activity):
        if beginnings[first] <= FAINTEST_BEGINNING and activity[first] <= FAINTEST_ACTIVITY:
            first += 1
            continue
        confidence, stop, begun, following = 0, first, False, len(activity)
        for now in range(first, len(activity)):
            clear = beginnings[now] > max(FOLLOWING * confidence, FAINTEST_BEGINNING)
            clear |= clearly[now]
            if begun and clear and now - first >= PACE.beginning:
                following = now
                break
            held = activity[first : now + 1]
            stop = now + 1 if held[-1] >= RELEASE * held.max() else stop
            if now + 1 - stop >= PACE.gap:
                following = now + 1
                break
            lasting = held.sum() / (len(held) + PACE.patience)
            confidence = max(confidence, beginnings[now], lasting)
            begun = (begun and not clear) or beginnings[now] < max(
                confidence, FAINTEST_BEGINNING
            ) / 2
        found.append((first, stop, confidence))
        first = following
    return found


@jax.jit
def decoded(state, activity, beginnings, valid, thresholds):
    at = PACE.step * np.arange(STEPS)
    scores = Scores(activity, activity, valid, at, at, at + PACE.step, 1000, beginnings)
    state, course = follow(PACE, state, scores)
    return state, [of(thresholds) for of in (course.started, course.finished, course.unfinished)]


def rows(events):
    columns = (np.asarray(column)[np.asarray(events.valid)].tolist() for column in events[:4])
    return [
        (c, a // PACE.step, b // PACE.step, sure) for a, b, c, sure in zip(*columns, strict=True)
    ]


def found(activity, beginnings, thresholds=(0.5, 0.5), borders=()):
    """Starts and events, as `(class, first step, stop, confidence)`, over chunks of the steps."""
    state, starts, events = no_candidates(2), [], []
    for chunk in np.split(np.arange(STEPS), borders):
        valid = np.isin(np.arange(STEPS), chunk)
        state, (started, finished, still_open) = decoded(
            state, *np.float32([activity, beginnings]), valid, np.float32(thresholds)
        )
        starts, events = starts + rows(started), events + rows(finished)
    return sorted(starts), sorted(events + rows(still_open))


def ideal(events, begins=0.9):
    activity, beginnings = np.zeros((2, STEPS, 2))
    for label, first, stop in events:
        activity[first:stop, label] = 0.95
        beginnings[first : first + PACE.beginning, label] = begins
    return activity, beginnings


@pytest.mark.parametrize("seed", range(25))
def test_any_scores_in_any_chunks_give_a_plain_loops_events_and_one_start_each(seed):
    random = np.random.default_rng(seed)
    lasting = partial(np.repeat, repeats=[1, 2, 5, 8, 20][seed % 5], axis=0)
    activity = lasting(random.random((STEPS, 2)) ** 2)[:STEPS]
    beginnings = random.random((STEPS, 2)) ** random.choice([3, 30])
    thresholds, borders = random.uniform(0.05, 0.5, 2), np.sort(random.integers(1, STEPS, 3))
    starts, events = found(activity, beginnings, thresholds, borders)
    expected = [
        (label, *event)
        for label in range(2)
        for event in plain(activity[:, label], beginnings[:, label])
        if event[2] > thresholds[label]
    ]
    assert len(expected) > 2
    np.testing.assert_allclose(events, expected, rtol=1e-5)
    assert [start[:2] for start in starts] == [event[:2] for event in events]


@pytest.mark.parametrize(
    "events",
    [
        [(0, 10, 20), (0, 20, 30), (0, 30, 36)],
        [(0, 10, 60), (1, 10, 20), (1, 55, 80)],
        [(0, 0, STEPS), (1, STEPS - 1, STEPS)],
        [(0, 10, 11), (0, 16, 17)],
    ],
    ids=["touching", "overlapping", "at the ends", "clicks"],
)
def test_clear_events_come_back_as_they_were(events):
    assert [event[:3] for event in found(*ideal(events))[1]] == events


@pytest.mark.parametrize("seed", range(5))
def test_what_came_before_a_pause_does_not_change_an_event(seed):
    activity, beginnings = ideal([(0, 180, 190), (1, 180, 190)], begins=0.7)
    activity[:170, 0], beginnings[:170, 0] = np.random.default_rng(seed).random((2, 170)) / 2
    after_doubtful_sounds, after_quiet = (e for e in found(activity, beginnings)[1] if e[1] == 180)
    assert after_doubtful_sounds[1:] == after_quiet[1:]


@pytest.mark.parametrize("late", range(1, PACE.beginning))
def test_a_beginning_that_trails_the_activity_does_not_split_its_event(late):
    activity, beginnings = ideal([(0, 10, 60)])
    _, events = found(activity, np.roll(beginnings, late, axis=0))
    assert events == [(0, 10, 60, pytest.approx(0.9, abs=0.01))]


@pytest.mark.parametrize(("second", "onsets"), [(0.6, [10, 30]), (0.4, [10])])
def test_overlapping_events_stay_two_if_the_second_onset_is_more_likely_than_not(second, onsets):
    activity, beginnings = ideal([(0, 10, 60)], begins=1)
    beginnings[30:33, 0] = second
    assert [event[1] for event in found(activity, beginnings)[1]] == onsets


def test_a_sound_without_a_clear_beginning_counts_once_it_has_lasted():
    starts, events = found(*ideal([(0, 10, 150), (1, 10, 10 + PACE.patience)], begins=0))
    assert [event[:3] for event in events] == [(0, 10, 150)]
    assert PACE.patience < starts[0][2] - 10 < 1.3 * PACE.patience


@pytest.mark.parametrize(("quiet", "count"), [(PACE.gap - 1, 1), (PACE.gap, 2)])
def test_only_a_whole_gap_of_quiet_ends_an_event(quiet, count):
    activity, beginnings = ideal([(0, 10, 150)])
    activity[50 : 50 + quiet] = 0
    assert len(found(activity, beginnings)[1]) == count
