import numpy as np
import pytest

from sedjax.detection.decoding import Chunk, Scores, decode_best_class, no_open_event

STEPS = 24
THRESHOLDS = np.float32([0.5, 0.25, 0.75])


def draw_steps(random):
    """Steps that often touch, and probabilities that often tie with each other or a threshold."""
    lengths = random.integers(1, 6, STEPS)
    ends = np.cumsum(lengths + random.choice([0, 0, 0, 1, 30], STEPS)).astype(np.int32)
    probabilities = np.repeat(random.integers(0, 5, (STEPS // 2, 3)), 2, axis=0) / 4
    probabilities[random.random(STEPS) < 0.3] *= 0.75
    valid = random.random(STEPS) < random.choice([0, 0.8, 0.8, 1])
    return probabilities.astype(np.float32), valid, (ends - lengths).astype(np.int32), ends


def plain_events(probabilities, valid, starts, ends):
    events = []
    for row, start, end in zip(probabilities[valid], starts[valid], ends[valid], strict=True):
        label = row.argmax()
        if row[label] <= THRESHOLDS[label]:
            continue
        if events and events[-1][1:3] == (start, label):
            onset, _, _, confidence = events.pop()
            events.append((onset, end, label, max(confidence, row[label])))
        else:
            events.append((start, end, label, row[label]))
    return events


def decode(probabilities, valid, starts, ends, advance):
    """Each window owns the steps that start in it."""
    state, events = no_open_event(), []
    for origin in range(0, ends[-1], advance):
        owned = valid & (starts >= origin) & (starts < origin + advance)
        times = starts - origin, starts - origin, ends - origin
        scores = Scores(probabilities, probabilities, owned, *times, sample_rate=100)
        chunk = Chunk(np.int32(advance), np.bool(origin + advance >= ends[-1]))
        state, found = decode_best_class(state, scores, THRESHOLDS, chunk)
        rows = zip(*map(np.asarray, found), strict=True)
        events += [(a + origin, b + origin, *rest) for a, b, *rest, kept in rows if kept]
    return events


@pytest.mark.parametrize("advance", [1000, 20, 3])
def test_events_are_merged_runs_of_the_best_class_whatever_the_chunks(advance):
    random = np.random.default_rng(0)
    for _ in range(60):
        steps = draw_steps(random)
        assert decode(*steps, advance) == plain_events(*steps)
