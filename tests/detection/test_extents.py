from itertools import pairwise

import numpy as np
import pytest

from sedjax.detection.peaks import Peaks
from sedjax.detection.seeds import seed_extents

FRAMES, CAPACITY, LEAD = 50, 6, 3


def extents(active, candidates, gap):
    frames = np.pad(np.array(candidates, np.int32), (0, CAPACITY - len(candidates)))
    found = seed_extents(active, Peaks(frames, np.arange(CAPACITY) < len(candidates)), gap, LEAD)
    return np.transpose(found)[: len(candidates)].tolist()


def plain_extents(active, candidates, gap):
    sounding = np.union1d(np.flatnonzero(active), candidates)
    result = []
    for run in np.split(sounding, np.flatnonzero(np.diff(sounding) - 1 > gap) + 1):
        if inside := [frame for frame in candidates if frame in run]:
            takeovers = [max(b - LEAD, a + 1) for a, b in pairwise(inside)]
            result += map(list, zip([run[0], *takeovers], [*takeovers, run[-1] + 1], strict=True))
    return result


def test_a_run_bridges_pauses_up_to_the_gap_and_no_longer():
    active = np.isin(np.arange(FRAMES), [10, 11, 14, 18, 49])
    assert extents(active, [11, 49], gap=2) == [[10, 15], [49, 50]]


@pytest.mark.parametrize("gap", [0, 2, 70])
def test_extents_are_the_runs_around_the_candidate_frames(gap):
    random = np.random.default_rng(gap)
    for _ in range(200):
        active = random.random(FRAMES) < random.choice([0, 0.2, 0.6, 1])
        candidates = sorted(random.choice(FRAMES, random.integers(1, CAPACITY + 1), replace=False))
        assert extents(active, candidates, gap) == plain_extents(active, candidates, gap)
