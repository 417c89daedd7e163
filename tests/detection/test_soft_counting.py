import jax
import numpy as np
import pytest

from sedjax.detection.counting import References, count_hits
from sedjax.detection.soft_counting import soft_f1, soft_hits, soft_marks

RANDOM = np.random.default_rng(0)
POSITIONS = np.sort(RANDOM.integers(0, 1000, 40, np.int32))
ONSETS = RANDOM.integers(0, 900, 30, np.int32)
TRUTH = References(
    ONSETS, ONSETS + RANDOM.integers(1, 200, 30, np.int32), RANDOM.integers(0, 3, 30, np.int32)
)
PROBABILITIES = np.float32(RANDOM.dirichlet(np.ones(3), 40))


@jax.jit
@jax.value_and_grad
def f1(threshold, temperature):
    return soft_f1(soft_marks(PROBABILITIES, threshold, temperature), POSITIONS, TRUTH, 5)


@pytest.mark.parametrize("threshold", [0.0, 0.2, 0.55, 1.0])
def test_the_threshold_and_the_f1_tend_to_the_hard_ones(threshold):
    marks = threshold < PROBABILITIES
    hard = 2 * count_hits(marks, POSITIONS, TRUTH, 5) / (marks.sum() + 30)
    hot, cold = (abs(f1(threshold, temperature)[0] - hard) for temperature in (10.0, 1e-5))
    assert hot > 1e-3 and cold < 1e-6


def test_a_reference_takes_a_weight_of_one_at_most_and_leaves_the_rest():
    marks, positions = np.float32([[0.7], [0.7], [0.2]]), np.int32([10, 20, 90])
    for labels, hits in [([0, -1], 1), ([0, 0], 1.4)]:
        truth = References(*np.int32([[0, 0], [30, 30], labels]))
        assert soft_hits(marks, positions, truth, 0) == pytest.approx(hits)


def test_the_thresholds_gradient_is_a_finite_difference():
    rise = f1(0.601, 1.0)[0] - f1(0.599, 1.0)[0]
    assert f1(0.6, 1.0)[1] == pytest.approx(float(rise) / 0.002, rel=0.02)
    assert abs(rise) > 1e-5
