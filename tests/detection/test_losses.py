import dataclasses

import jax
import numpy as np
import pytest
from scipy.special import log_expit, log_softmax

from sedjax import Event
from sedjax.detection.decoders import BestClass, Onsets, Runs
from sedjax.detection.decoding import Scores
from sedjax.detection.losses import event_arrays
from sedjax.errors import UsageError
from sedjax.losses import detection_loss

CLASSES, RATE = ("a", "b"), 100
LOGITS = np.float32([[2, -1], [0.5, 1], [-3, 0], [90, -90]])
STARTS = np.int32([0, 100, 200, 300])
SCORES = Scores(LOGITS, LOGITS, STARTS < 300, STARTS + 50, STARTS, STARTS + 100, RATE)
EVENTS = [Event(0, 1.25, "a"), Event(0.8, 1, "b")]

loss = jax.jit(detection_loss, static_argnums=2)


def arrays(events, **options):
    return event_arrays(events, CLASSES, RATE, **options)


def test_sigmoids_aim_at_the_share_of_each_valid_step_that_a_class_covers():
    targets, logits = np.array([[1, 0.2], [0.25, 0], [0, 0]]), LOGITS[:3]
    expected = -np.mean(targets * log_expit(logits) + (1 - targets) * log_expit(-logits))
    assert loss(SCORES, arrays(EVENTS), Runs()) == pytest.approx(expected)


def test_beginnings_aim_at_the_first_steps_from_each_onset_and_a_point_covers_one_step():
    scores = dataclasses.replace(SCORES, onset_logits=-LOGITS)
    events = arrays([Event(0.4, 3, "a"), Event(0.6, 0.6, "b")], capacity=3)
    active, begun = np.array([[1, 0], [1, 1], [1, 0]]), np.array([[1, 0], [1, 1], [0, 1]])

    def error(targets, logits):
        return -np.mean(targets * log_expit(logits) + (1 - targets) * log_expit(-logits))

    expected = error(active, LOGITS[:3]) + 3 * error(begun, -LOGITS[:3])
    assert loss(scores, events, Onsets(beginning_steps=2)) == pytest.approx(expected)


def test_a_softmax_aims_at_the_event_at_the_seed_then_in_its_span_then_at_no_class():
    targets = np.array([[1, 0], [1, 0], [0.5, 0.5]])
    expected = -np.sum(targets * log_softmax(LOGITS[:3], axis=1)) / 3
    assert loss(SCORES, arrays(EVENTS), BestClass()) == pytest.approx(expected)


@pytest.mark.parametrize("decoder", [Runs(), BestClass()], ids=["sigmoids", "softmax"])
def test_a_batch_is_the_mean_of_its_clips_whatever_the_padding(decoder):
    batch = jax.tree.map(lambda leaf: np.stack([leaf, leaf]), SCORES)
    each = [loss(SCORES, arrays(events), decoder) for events in (EVENTS, [])]
    padded = arrays([EVENTS, []], capacity=5)
    assert padded.labels.shape == (2, 5)
    assert loss(batch, padded, decoder) == pytest.approx(np.mean(each))


@pytest.mark.parametrize(
    ("events", "message"),
    [
        ([Event(0, 1, "c")], "no class 'c'"),
        ([Event(2, 1, "a")], "onset <= offset"),
        ([Event(0, np.nan, "a")], "onset <= offset"),
        ([(0, 1, "a")], "list of Event"),
        (EVENTS * 2, "capacity of 3"),
        ([EVENTS, EVENTS], "do not fit"),
    ],
)
def test_wrong_events_are_refused(events, message):
    with pytest.raises(UsageError, match=message):
        loss(SCORES, arrays(events, capacity=3), Runs())
