import numpy as np
import pytest

from sedjax.detection.counting import References, count_hits
from sedjax.detection.soft_counting import soft_hits
from sedjax.metrics.matching import largest_matching
from tests import reference


def truth(events):
    return References(*np.int32(events).T)


def hits_on_the_host(detections, events, tolerance):
    (at, found), (onsets, offsets, labels) = np.reshape(detections, (-1, 2)).T, events.T[..., None]
    inside = (onsets - tolerance <= at) & (at < offsets + tolerance) & (labels == found)
    return len(largest_matching(*np.nonzero(inside))[0])


def count(marks, positions, events, tolerance):
    return int(count_hits(marks, positions, truth(events), tolerance))


@pytest.mark.parametrize(("position", "hits"), [(7, 0), (8, 1), (21, 1), (22, 0)])
def test_a_reference_is_half_open_and_widened_by_the_tolerance(position, hits):
    assert count(np.ones((1, 1), bool), np.int32([position]), [(10, 20, 0)], 2) == hits


def test_hard_hits_soft_hits_and_the_hosts_are_the_largest_matching():
    random = np.random.default_rng(0)
    for _ in range(400):
        classes, tolerance = random.integers(1, 4), int(random.integers(3))
        positions = np.sort(random.choice(40, 12, replace=False)).astype(np.int32)
        marks = random.random((12, 3)) < random.choice([0, 0.3, 0.6, 1])
        onsets = random.integers(0, 35, 8)
        events = np.c_[onsets, onsets + random.integers(1, 15, 8), random.integers(0, classes, 8)]
        detections = [(positions[step], label) for step, label in np.argwhere(marks)]
        expected = reference.hits(detections, events, tolerance)
        assert count(marks, positions, events, tolerance) == expected
        assert soft_hits(np.float32(marks), positions, truth(events), tolerance) == expected
        assert hits_on_the_host(detections, events, tolerance) == expected


def test_a_negative_label_is_padding():
    assert count(np.ones((1, 2), bool), np.int32([15]), [(10, 20, -1)], 0) == 0
