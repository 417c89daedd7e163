"""Give each stretch of steps a fresh pool of a large data set, in arrays of steady shapes."""

import json
import logging
import math
import os
from collections.abc import Iterator

import jax
import numpy as np

from sedjax import devices, trees
from sedjax.data.pools import Pool, Pools
from sedjax.detectors.phases import Phase
from sedjax.detectors.protocol import Tree
from sedjax.networks.kernels import on_cpu

logger = logging.getLogger(__name__)

MOST_THREADS = 8  # that read for an accelerator; a CPU's training leaves time for one
# By a field's name, the room that its axes leave for a larger pool. New shapes would compile anew.
ROOM = {"firsts": (), "counts": (), "samples": (1.4,), "events": (2, 2), "ignored": (2, 2)}
USUAL_ROOM = (2,)

type Shapes = dict[str, list[int]]


def feed(pools: Pools, phase: Phase, first: int, count: int) -> Iterator[Pool[Tree]]:
    """The `data` for so many stretches, of which the run has had `first`. Hosts take turns."""
    assert phase.pack is not None
    hosts, host = jax.process_count(), jax.process_index()
    numbers = range(first * hosts + host, (first + count) * hosts, hosts)
    threads = 1 if on_cpu() else min(os.process_cpu_count() or 1, MOST_THREADS)
    packed, named = pools.ahead(numbers, phase.pack, threads), set[str]()
    shapes: Shapes = {}
    for _ in numbers:
        with devices.failing_together():
            data, faults = next(packed)
        for fault in sorted(set(faults) - named):
            logger.warning("skipped %s", fault)
        named.update(faults)
        own = {name: leaf.shape for name, leaf in trees.by_name(data).items()}
        each = [json.loads(told) for told in devices.gather(json.dumps([own, faults]).encode())]
        shapes = _to_hold(shapes, [theirs for theirs, _ in each])
        yield Pool(_padded(data, shapes), [fault for _, theirs in each for fault in theirs])


def _to_hold(shapes: Shapes, needs: list[Shapes]) -> Shapes:
    """These `shapes`, or else larger ones with room to spare."""
    grown = {}
    for name in needs[0]:
        wanted = np.max([each[name] for each in needs], axis=0).astype(int).tolist()
        sizes = list(shapes.get(name, [0] * len(wanted)))
        room = ROOM.get(name.rpartition("/")[2], USUAL_ROOM)
        for axis, size in enumerate(wanted):
            if size > sizes[axis]:
                sizes[axis] = math.ceil(size * room[axis]) if axis < len(room) else size
        grown[name] = sizes
    return grown


def _padded(data: Tree, shapes: Shapes) -> Tree:
    """With zeros, which no example draws, so the result does not depend on the `shapes`."""
    leaves = []
    for name, leaf in trees.by_name(data).items():
        leaves.append(larger := np.zeros(shapes[name], leaf.dtype))
        larger[tuple(map(slice, leaf.shape))] = leaf
    return jax.tree.unflatten(jax.tree.structure(data), leaves)
