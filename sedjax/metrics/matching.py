"""One-to-one matchings between references and estimates, given the pairs that may match.

Several matchings can be equally large and leave different events over, which changes the number
of substitutions. Ties go to the earlier row, in the way that gives sed_eval's error rates.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from sedjax.metrics.arrays import EventArrays, Flags, Integers, keys

type _Options = dict[int, list[int]]  # the references that each estimate may take


def largest_matching(references: Integers, estimates: Integers) -> tuple[Integers, Integers]:
    """The most pairs that use no event twice."""
    # Nearly all real pairs have no rival, and need no search.
    alone = (np.bincount(references)[references] == 1) & (np.bincount(estimates)[estimates] == 1)
    options: _Options = defaultdict(list)
    for reference, estimate in _in_order(references[~alone], estimates[~alone]):
        options[estimate].append(reference)
    owners = _hopcroft_karp(options)
    return (
        np.concatenate([references[alone], np.fromiter(owners, np.int64)]),
        np.concatenate([estimates[alone], np.fromiter(owners.values(), np.int64)]),
    )


def first_come_matching(references: Integers, estimates: Integers) -> Integers:
    """The references that get an estimate when each in turn takes the first free one."""
    served: set[int] = set()
    taken: set[int] = set()
    for reference, estimate in _in_order(references, estimates):
        if reference not in served and estimate not in taken:
            served.add(reference)
            taken.add(estimate)
    return np.fromiter(served, np.int64)


def overlapping(references: EventArrays, estimates: EventArrays) -> Flags:
    """The estimates that share time with any reference of their file and class."""
    onsets, offsets = (np.sort(keys(references.track, times)) for times in references[2:])
    begun = onsets.searchsorted(keys(estimates.track, estimates.offset), "left")
    return begun != offsets.searchsorted(keys(estimates.track, estimates.onset), "right")


def _in_order(references: Integers, estimates: Integers) -> Iterator[tuple[int, int]]:
    order = np.lexsort((estimates, references))
    return zip(references[order].tolist(), estimates[order].tolist(), strict=True)


def _hopcroft_karp(options: _Options) -> dict[int, int]:
    """The estimate of each matched reference."""
    owners: dict[int, int] = {}
    for estimate, references in options.items():
        free = next((reference for reference in references if reference not in owners), None)
        if free is not None:
            owners[free] = estimate
    while True:
        held = {estimate: reference for reference, estimate in owners.items()}
        unmatched = [estimate for estimate in options if estimate not in held]
        ends, suitors = _shortest_paths(unmatched, options, owners)
        if not ends:
            return owners
        tried: set[int] = set()
        for end in ends:
            owners.update(_trace_back(end, suitors, held, tried))


def _shortest_paths(
    estimates: list[int], options: _Options, owners: dict[int, int]
) -> tuple[list[int], dict[int, list[int]]]:
    """The free references nearest to `estimates`, and who reached each reference on the way."""
    suitors: dict[int, list[int]] = {}
    while estimates:
        reached = defaultdict(list)
        for estimate in estimates:
            for reference in options[estimate]:
                if reference not in suitors:
                    reached[reference].append(estimate)
        suitors |= reached
        if ends := [reference for reference in reached if reference not in owners]:
            return ends, suitors
        estimates = [owners[reference] for reference in reached]
    return [], suitors


def _trace_back(
    end: int, suitors: dict[int, list[int]], held: dict[int, int], tried: set[int]
) -> dict[int, int]:
    """New owners along a path from `end` to an unmatched estimate, if one is left.

    A path can be as long as a recording, which rules out recursion.
    """
    path = [(end, iter(suitors[end]))]
    new_owners = {}
    while path:
        reference, remaining = path[-1]
        estimate = next((suitor for suitor in remaining if suitor not in tried), None)
        if estimate is None:
            path.pop()
            continue
        tried.add(estimate)
        new_owners[reference] = estimate
        if estimate not in held:
            return {step: new_owners[step] for step, _ in path}
        path.append((held[estimate], iter(suitors[held[estimate]])))
    return {}
