"""Give each peer its best options, check its output, and time all sides in turn."""

import ctypes
import math
import re
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
import torch
from peers.tensors import DEVICE, on_host
from results import OURS, Result, Setup, Timing

Job = Callable[[], Any]

SHORTEST_SAMPLE = 0.05  # seconds; a quicker job is repeated within a sample
LONG = 1.0  # seconds, beyond which a job needs no warming up
REPEATS, SECONDS_A_ROW = (3, 11), 4.0
ACCELERATOR_TOLERANCE = 0.05  # their matmuls round to TF32 or bfloat16


@dataclass
class Way:
    """One way for a side to do the work."""

    job: Job
    how: str = ""
    output: Job | None = None  # what to compare, if not the job's own result
    pilot: Job | None = None  # a shorter job, by which to choose among ways
    compiles: bool = False
    compiles_in_output: bool = False  # as `output` calls the job's own program first


def relative_error(found: Any, expected: Any) -> float:
    """The worst of the arrays'. One that is next to nothing is measured against the largest."""
    found, expected = ([on_host(a) for a in jax.tree.leaves(tree)] for tree in (found, expected))
    sizes = np.array([np.linalg.norm(array) for array in expected])
    errors = [np.linalg.norm(a.reshape(b.shape) - b) for a, b in zip(found, expected, strict=True)]
    return float(np.max(errors / np.maximum(sizes, 1e-3 * sizes.max())))


def timed(job: Job, calls: int = 1) -> tuple[float, Any]:
    start = time.perf_counter()
    for _ in range(calls):
        output = job()
        if isinstance(output, jax.Array | tuple):
            jax.block_until_ready(output)
        if DEVICE.type == "cuda":
            torch.cuda.synchronize()
    return (time.perf_counter() - start) / calls, output


def _sample(job: Job, expected: float) -> float:
    time.sleep(0.05)  # for the last side's threads to stop spinning
    return timed(job, math.ceil(SHORTEST_SAMPLE / expected))[0]


def _resident(field: str) -> int:
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def _with_memory(job: Job) -> tuple[float, int | None]:
    """A call's seconds, and the host memory that it adds at its peak, where Linux tells."""
    before = None
    with suppress(OSError, AttributeError):
        ctypes.CDLL(None).malloc_trim(0)  # else it would reuse what others freed, unseen
        Path("/proc/self/clear_refs").write_text("5")
        before = _resident("VmRSS")
    seconds, _ = timed(job)
    return seconds, None if before is None else max(0, _resident("VmHWM") - before)


class _Entry:
    """A way after its first call. `output` comes before that, as a job may change its state."""

    def __init__(self, way: Way, job: Job) -> None:
        self.way, checking = way, 0.0
        self.output = None
        if way.output and not way.pilot:
            checking, output = timed(way.output)
            self.output = jax.tree.map(lambda leaf: np.array(on_host(leaf)), output)
        self.first, output = timed(job)
        self.first += checking if way.compiles_in_output else 0
        if not way.output:
            self.output = output

    def pace(self) -> float:
        job = self.way.pilot or self.way.job
        once = timed(job)[0]
        return min(once, _sample(job, once)) if once < LONG / 4 else once


def compare(
    setup: Setup,
    ours: Way,
    others: Mapping[str, Sequence[Way]],
    tolerance: float,
    error: Callable[[Any, Any], float] = relative_error,
    units: int = 1,
    **amounts: float,
) -> Result:
    """A job does `units` of work. Sides whose names start with sedjax's are not peers."""
    if jax.default_backend() != "cpu" or DEVICE.type != "cpu":
        tolerance = max(tolerance, ACCELERATOR_TOLERANCE)
    entries = {OURS: _Entry(ours, ours.job)}
    timings = {OURS: Timing(OURS, [], how=ours.how)}

    def checked(name: str, entry: _Entry) -> float:
        found = entry.way.output() if entry.way.pilot else entry.output
        difference = error(found, entries[OURS].output)
        if not difference <= tolerance:
            raise AssertionError(f"{name} ({entry.way.how}) differs by {difference:.2g}")
        return difference

    for name, ways in others.items():
        best, fastest = None, math.inf
        for way in ways:
            entry = _Entry(way, way.pilot or way.job)
            if setup.smoke:  # any of them may be the fastest at full size
                checked(name, entry)
            if (pace := entry.pace() if len(ways) > 1 else 0) < fastest:
                best, fastest = entry, pace
        entries[name], is_peer = best, not name.startswith(OURS)
        timings[name] = Timing(name, [], is_peer, best.way.how, difference=checked(name, best))

    _take_turns({name: entry.way.job for name, entry in entries.items()}, timings, setup.smoke)
    for name, timing in timings.items():
        if entries[name].way.compiles:
            timing.compiling = max(0.0, entries[name].first - timing.median)
        timing.seconds = [seconds / units for seconds in timing.seconds]
    return Result(list(timings.values()), details=_devices(), **amounts)


def _take_turns(jobs: Mapping[str, Job], timings: Mapping[str, Timing], smoke: bool) -> None:
    """So that a slow spell of the machine falls on everyone."""
    expected = {}
    for name, job in jobs.items():
        expected[name], timings[name].memory = _with_memory(job)
        if expected[name] > LONG or smoke:
            timings[name].seconds.append(expected[name])
    for name, job in jobs.items():
        if not timings[name].seconds:  # take back the memory that was trimmed
            expected[name] = timed(job)[0]
    a_round = sum(max(seconds, SHORTEST_SAMPLE) for seconds in expected.values())
    repeats = 1 if smoke else int(np.clip(SECONDS_A_ROW / a_round, *REPEATS))
    for _ in range(repeats):
        for name, job in jobs.items():
            if len(timings[name].seconds) < repeats:
                timings[name].seconds.append(_sample(job, expected[name]))


def _devices() -> dict[str, Any]:
    """An accelerator's peaks are those of the group so far, as JAX cannot reset its own."""
    peaks = {
        "jax_device_peak": (jax.local_devices()[0].memory_stats() or {}).get("peak_bytes_in_use"),
        "torch_device_peak": DEVICE.type == "cuda" and torch.cuda.max_memory_allocated(),
    }
    return {"torch_on": DEVICE.type} | {name: peak for name, peak in peaks.items() if peak}
