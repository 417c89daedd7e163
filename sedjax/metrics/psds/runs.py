"""Every detection that any threshold can cut from a row of scores.

As the threshold falls, runs of frames above it grow and join. Each run is born when its lowest
frame comes in and ends when a neighbour does, so there are no more runs than frames.
"""

from typing import NamedTuple

import numpy as np

from sedjax.metrics.arrays import Flags, Floats, Integers, sums


class Runs(NamedTuple):
    """Frames `start` up to `stop` are a detection at the steps from `birth` up to `death`.

    Step `k` is the threshold that lets in the `k + 1` highest distinct scores.
    """

    start: Integers
    stop: Integers
    birth: Integers
    death: Integers

    def take(self, selection: Integers | Flags) -> "Runs":
        return Runs(*(column[selection] for column in self))

    def total(self, weights: Floats | Integers, steps: int) -> Floats:
        """At each step, the sum of the weights of the runs that exist then."""
        return (sums(self.birth, weights, steps) - sums(self.death, weights, steps)).cumsum()


def find_runs(scores: Floats) -> tuple[Runs, int]:
    """The runs and the number of steps. `-inf` starts and ends the row, and is in no run."""
    distinct, step = np.unique(-scores, return_inverse=True)
    # Of equal frames in one run the first speaks for it: skip those that follow their equal.
    frames = np.flatnonzero((step[1:] != step[:-1]) & (step[1:] < distinct.size - 1)) + 1
    last = step.size - 1
    before = last - _next_above(step[::-1], last - frames + 1, step[frames] - 1)
    is_first = step[before] > step[frames]
    frames, before = frames[is_first], before[is_first]
    after = _next_above(step, frames + 1, step[frames])
    death = np.minimum(step[before], step[after])
    return Runs(before + 1, after, step[frames], death), distinct.size


def _next_above(values: Integers, start: Integers, limit: Integers) -> Integers:
    """The first position from each `start` whose value exceeds its `limit`; the last one does.

    What is not found at once is looked up among the maxima of pairs, so a distance of d takes
    log(d) rounds.
    """
    position = start.copy()
    pending = np.flatnonzero(values[start] <= limit)
    if pending.size:
        if values.size % 2:
            values = np.append(values, values[-1])
        maxima, limit = np.maximum(values[::2], values[1::2]), limit[pending]
        left = 2 * _next_above(maxima, (start[pending] + 1) >> 1, limit)
        position[pending] = left + (values[left] <= limit)
    return position
