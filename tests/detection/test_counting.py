import numpy as np
import pytest

from sedjax.detection.counting import References, count_hits
from tests import reference


def count(marks, positions, events, tolerance):
    return int(count_hits(marks, positions, References(*np.int32(events).T), tolerance))


@pytest.mark.parametrize(("position", "hits"), [(7, 0), (8, 1), (21, 1), (22, 0)])
def test_a_reference_is_half_open_and_widened_by_the_tolerance(position, hits):
    assert count(np.ones((1, 1), bool), np.int32([position]), [(10, 20, 0)], 2) == hits


def test_hits_are_the_largest_matching():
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
