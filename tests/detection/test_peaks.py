import jax
import numpy as np
import pytest
from scipy import signal

from sedjax.detection.peaks import maxima_from_slope, pick_peaks
from sedjax.detection.seeds import energy_gate, shape_seeds
from tests.reference import greedy_peaks

FRAMES = 61


def curves():
    """Whole numbers, so that sums are exact and ties and plateaus abound."""
    random, ramp = np.random.default_rng(0), np.arange(FRAMES)
    special = [0 * ramp, 0 * ramp + 2, ramp, ramp[::-1], ramp % 2 * ramp, *np.eye(FRAMES) * 3]
    drawn = [
        np.repeat(random.integers(1, levels + 1, FRAMES) * (random.random(FRAMES) < filled), run)
        for levels in (1, 3, 1000)
        for filled in (0.1, 0.5, 1)
        for run in (1, 2, 5) * 8
    ]
    return np.array([curve[:FRAMES] for curve in special + drawn], np.float32)


CURVES = curves()


def frames_of(peaks):
    valid = np.asarray(peaks.valid)
    assert (valid[:-1] >= valid[1:]).all(), "the valid peaks come first"
    return np.asarray(peaks.frames)[valid].tolist()


def maxima(curve):
    """The first frame of each plateau, with a curve that starts from zero and falls at the end."""
    _, found = signal.find_peaks(np.r_[0, curve, -1], plateau_size=1)
    return np.isin(np.arange(len(curve)), found["left_edges"] - 1)


def test_maxima_are_the_left_edges_of_scipys_plateaus():
    for curve in CURVES:
        found = maxima_from_slope(np.diff(curve, prepend=np.float32(0)))
        assert found.tolist() == maxima(curve).tolist(), curve


@pytest.mark.parametrize("hold_off", [1, 2, 7, 100])
def test_peaks_are_kept_greedily_from_the_highest_and_earliest(hold_off):
    masks = np.random.default_rng(1).random(CURVES.shape) < 0.6
    for curve, mask in zip(CURVES - 2, masks, strict=True):
        for candidates in (mask, np.ones(FRAMES, bool), curve > -2):
            found = frames_of(pick_peaks(curve, candidates, hold_off))
            assert found == greedy_peaks(curve, candidates, hold_off), curve


def test_peaks_agree_with_scipy_where_nothing_ties():
    for curve in np.random.default_rng(2).uniform(1, 2, (30, FRAMES)).astype(np.float32):
        expected = signal.find_peaks(np.pad(curve, 1), distance=7)[0] - 1
        assert frames_of(pick_peaks(curve, maxima(curve), 7)) == expected.tolist()


def test_a_batch_gives_each_curve_its_own_peaks():
    frames, valid = jax.device_get(jax.vmap(pick_peaks, (0, 0, None))(CURVES, CURVES > 0, 7))
    found = [row[kept].tolist() for row, kept in zip(frames, valid, strict=True)]
    assert found == [greedy_peaks(curve, curve > 0, 7) for curve in CURVES]


def test_energy_gate_takes_the_strongest_frames_above_their_limit():
    limits = np.random.default_rng(3).integers(0, 3, CURVES.shape).astype(np.float32)
    for energy, least in zip(CURVES, limits, strict=True):
        assert frames_of(energy_gate(energy, least, 7)) == greedy_peaks(energy, energy > least, 7)


@pytest.mark.parametrize(("box", "hold_off"), [(1, 4), (6, 6), (5, 11)])
def test_shape_seeds_are_the_strongest_frames_in_the_boxes_of_envelope_peaks(box, hold_off):
    for energy in CURVES:
        envelope = np.convolve(energy, np.ones(box))[:FRAMES]
        for least in (0.0, 3.0):
            peaks = greedy_peaks(envelope, maxima(envelope) & (envelope > least), hold_off)
            boxes = [range(max(0, peak - box + 1), peak + 1) for peak in peaks]
            expected = [max(frames, key=energy.__getitem__) for frames in boxes]
            assert frames_of(shape_seeds(energy, least, box, hold_off)) == expected, energy


def test_rounding_does_not_split_the_plateau_of_a_short_sound():
    """The envelope stays level for 19 frames, longer than the hold-off."""
    for sound in np.random.default_rng(4).uniform(0.1, 1, (30, 6)).astype(np.float32):
        energy = np.pad(sound, (10, FRAMES - 16))
        assert frames_of(shape_seeds(energy, 0.0, 24, 4)) == [energy.argmax()]


@pytest.mark.parametrize("frames", [1, 2, 3, 4, 5, 16, 17, 1025])
def test_a_plateau_of_any_length_peaks_only_if_no_rise_follows(frames):
    slope = np.float32(np.arange(frames) == 0)
    assert np.flatnonzero(maxima_from_slope(slope)).tolist() == [0]
    slope[-1] = 1
    assert np.flatnonzero(maxima_from_slope(slope)).tolist() == [frames - 1]
