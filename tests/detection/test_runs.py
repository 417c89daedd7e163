import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage

from sedjax.detection.decoding import Chunk, Scores, decode_runs, no_open_event, run_starts
from sedjax.detection.windows import sliding_median
from tests.tiny import noise

STEPS, STEP = 24, 5
STARTS = STEP * np.arange(STEPS, dtype=np.int32)
THRESHOLDS = np.float32([0.5, 0.0, 0.75])


def recordings():
    """Classes that overlap and often tie with a threshold, and lengths that end inside a step."""
    random = np.random.default_rng(0)
    yield np.ones((STEPS, 3), np.float32), STEPS * STEP
    yield np.zeros((STEPS, 3), np.float32), STEPS * STEP
    for _ in range(25):
        probabilities = random.integers(0, 5, (STEPS, 3)) / 4
        yield probabilities.astype(np.float32), int(random.integers(1, STEPS * STEP))


def plain_events(probabilities, length):
    for label, values in enumerate(probabilities[length > STARTS].T):
        for (run,) in ndimage.find_objects(ndimage.label(values > THRESHOLDS[label])[0]):
            yield run.start * STEP, min(run.stop * STEP, length), label, values[run].max()


def scores_of(probabilities, length, first=0, advance=1000, origin=0):
    """As a window sees them that starts at `origin` and owns the steps from `first` on."""
    owned = (first <= STARTS) & (min(first + advance, length) > STARTS)
    times = STARTS - origin, STARTS - origin, np.minimum(STARTS + STEP, length) - origin
    return Scores(probabilities, probabilities, owned, *times, sample_rate=100)


@pytest.mark.parametrize("before", [0, 2 * STEP])
@pytest.mark.parametrize("advance", [1000, 4 * STEP, STEP])
def test_events_are_the_runs_of_each_class_whatever_the_chunks(advance, before):
    for probabilities, length in recordings():
        state, events = no_open_event((3,)), []
        for first in range(0, length, advance):
            origin = first - before
            scores = scores_of(probabilities, length, first, advance, origin)
            chunk = Chunk(np.int32(advance), np.bool(first + advance >= length))
            state, found = decode_runs(state, scores, THRESHOLDS, chunk)
            rows = zip(*map(np.ravel, jax.device_get(found)), strict=True)
            events += [(a + origin, b + origin, *rest) for a, b, *rest, kept in rows if kept]
        assert sorted(events) == sorted(plain_events(probabilities, length))


def test_the_marks_are_the_first_steps_of_those_events():
    starts = jax.jit(run_starts)
    for probabilities, length in recordings():
        marks = np.asarray(starts(scores_of(probabilities, length), THRESHOLDS))
        events = plain_events(probabilities, length)
        assert np.argwhere(marks).tolist() == sorted([e[0] // STEP, e[2]] for e in events)


@pytest.mark.parametrize("reach", [0, 1, 4])
def test_the_median_repeats_the_ends_and_ignores_padding(reach):
    values = noise(30, 2)
    for length in (30, 17, 2, 1):
        padded = np.pad(values[:length], ((reach, reach), (0, 0)), mode="edge")
        expected = [np.median(padded[i : i + 2 * reach + 1], axis=0) for i in range(length)]
        assert_array_equal(np.asarray(sliding_median(values, length, reach))[:length], expected)
