import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, signal

from sedjax.detection.windows import box_filter, sliding_max

VALUES = np.random.default_rng(0).standard_normal((300, 2)).astype(np.float32)


@pytest.mark.parametrize("width", [1, 2, 7, 240, 700])
def test_box_filter_is_a_causal_sum(width):
    expected = signal.lfilter(np.ones(width), 1, VALUES, axis=0)
    assert_allclose(box_filter(VALUES, width), expected, atol=1e-4)


def test_box_filter_keeps_a_quiet_sound_after_a_loud_one():
    values = np.zeros((300, 2), np.float32)
    values[5], values[200] = 1e8, 1e-3
    assert_allclose(box_filter(values, 7), signal.lfilter(np.ones(7), 1, values, axis=0), rtol=1e-6)


@pytest.mark.parametrize("reach", [0, 1, 6, 120, 700])
def test_sliding_max_is_scipys_maximum_filter(reach):
    negative = VALUES - 10  # so that zeros beyond the ends would show
    expected = ndimage.maximum_filter1d(negative, 2 * reach + 1, axis=0, mode="nearest")
    assert_array_equal(sliding_max(negative, reach), expected)
