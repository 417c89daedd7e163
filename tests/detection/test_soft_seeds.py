"""Each soft form tends to its hard form as the temperature falls."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from sedjax.detection import soft_seeds as soft
from sedjax.detection.peaks import maxima_from_slope
from sedjax.detection.seeds import shape_seeds
from sedjax.detection.windows import box_filter
from tests import reference

FRAMES, BOX, HOLD_OFF, LEAST = 400, 12, 20, 1.0
TEMPERATURES = np.float32([2, 0.2, 1e-5])
REACH = soft.needed_reach(HOLD_OFF, TEMPERATURES[0])
RANDOM = np.random.default_rng(0)
# Bursts of very different levels, with silence between them to give the envelope plateaus.
ENERGY = np.float32(RANDOM.lognormal(0, 2, FRAMES) * (RANDOM.random(FRAMES) < 0.12))


def assert_tends_to(function, hard):
    found = jax.jit(jax.vmap(function))(TEMPERATURES)
    hot, warm, cold = np.abs(found - np.float32(hard)).sum(axis=1) / np.sum(hard)
    assert hot > 0.01 and hot > warm >= cold and cold < 1e-5


def ones_at(frames):
    return np.bincount(frames, minlength=FRAMES)


def test_the_box_filter():
    assert_tends_to(lambda t: soft.soft_box_filter(ENERGY, BOX, t, REACH), box_filter(ENERGY, BOX))


def test_the_maxima():
    curve = np.float32(RANDOM.integers(95, 100, FRAMES))
    slope = np.diff(curve, prepend=np.float32(0))
    assert_tends_to(lambda t: soft.soft_maxima(slope, curve, t), maxima_from_slope(slope))


def test_peak_picking_with_a_hold_off():
    heights = np.float32(RANDOM.permutation(FRAMES) + 1)
    candidates = RANDOM.random(FRAMES) < 0.4
    assert_tends_to(
        lambda t: soft.soft_peaks(heights, np.float32(candidates), HOLD_OFF, t, REACH),
        ones_at(reference.greedy_peaks(heights, candidates, HOLD_OFF)),
    )


def test_the_patch_position():
    energy, peaks = np.float32(RANDOM.uniform(1, 2, FRAMES)), np.arange(BOX, FRAMES, 31)
    strongest = [at - np.argmax(energy[at : at - BOX : -1]) for at in peaks]
    assert_tends_to(
        lambda t: soft.soft_strongest(energy, np.float32(ones_at(peaks)), BOX, t, REACH),
        ones_at(strongest),
    )


def test_the_whole_shape_detector():
    frames, valid = jax.device_get(shape_seeds(ENERGY, LEAST, BOX, HOLD_OFF))
    assert_tends_to(
        lambda t: soft.soft_shape_seeds(ENERGY, LEAST, BOX, HOLD_OFF, t, REACH),
        ones_at(frames[valid]),
    )


def test_equal_neighbours_share_one_peak():
    heights = np.float32(ones_at([100, 105]))
    kept = soft.soft_peaks(heights, heights, HOLD_OFF, 1.0, REACH)
    assert_allclose(kept, heights / 2, atol=1e-6)


def test_the_settings_gradients_are_finite_differences_and_finite_on_silence():
    @jax.jit
    @jax.value_and_grad
    def total(settings, energy):
        return soft.soft_shape_seeds(energy, *settings, 1.5, REACH) @ np.cos(np.arange(FRAMES) / 9)

    settings = np.float32([3.0, 11.3, 17.6])
    rises = [
        total(settings + h, ENERGY)[0] - total(settings - h, ENERGY)[0] for h in np.eye(3) / 200
    ]
    assert min(np.abs(rises)) > 1e-5
    assert total(settings, ENERGY)[1] == pytest.approx(100 * np.array(rises), rel=0.03)
    value, gradient = total(settings, 0 * ENERGY)
    assert value == 0 and not gradient.any()
