from itertools import pairwise

import numpy as np
import pytest

from sedjax.detection.extents import seed_extents
from sedjax.detection.peaks import Peaks

FRAMES, CAPACITY, LEAD = 50, 6, 3


def extents(active, seeds, gap):
    frames = np.pad(np.array(seeds, np.int32), (0, CAPACITY - len(seeds)))
    found = seed_extents(active, Peaks(frames, np.arange(CAPACITY) < len(seeds)), gap, LEAD)
    return np.transpose(found)[: len(seeds)].tolist()


def plain_extents(active, seeds, gap):
    sounding = np.union1d(np.flatnonzero(active), seeds)
    result = []
    for run in np.split(sounding, np.flatnonzero(np.diff(sounding) - 1 > gap) + 1):
        if inside := [seed for seed in seeds if seed in run]:
            takeovers = [max(b - LEAD, a + 1) for a, b in pairwise(inside)]
            result += map(list, zip([run[0], *takeovers], [*takeovers, run[-1] + 1], strict=True))
    return result


def test_a_run_bridges_pauses_up_to_the_gap_and_no_longer():
    active = np.isin(np.arange(FRAMES), [10, 11, 14, 18, 49])
    assert extents(active, [11, 49], gap=2) == [[10, 15], [49, 50]]


@pytest.mark.parametrize("gap", [0, 2, 70])
def test_extents_are_the_runs_around_the_seeds(gap):
    random = np.random.default_rng(gap)
    for _ in range(200):
        active = random.random(FRAMES) < random.choice([0, 0.2, 0.6, 1])
        seeds = sorted(random.choice(FRAMES, random.integers(1, CAPACITY + 1), replace=False))
        assert extents(active, seeds, gap) == plain_extents(active, seeds, gap)
