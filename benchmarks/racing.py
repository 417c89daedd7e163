"""Timing sedjax and its peers in turn, as rows of a Markdown table."""

import os
import statistics
import time
from collections.abc import Callable, Iterable
from importlib.metadata import version

import jax
import torch

Job = Callable[[], object]


def begin() -> None:
    """Give JAX a device for each of PyTorch's threads, as the commands do, and head the table."""
    jax.config.update("jax_num_cpu_devices", torch.get_num_threads())
    versions = ", ".join(f"{name} {version(name)}" for name in ("jax", "torch", "librosa"))
    print(f"{os.cpu_count()} cores, JAX on {jax.default_backend()}, PyTorch on cpu; {versions}\n")
    print("| Work | sedjax, s | Compiling, s | Peer | Peer, s | Speed-up |\n" + "|---" * 6 + "|")


def seconds(job: Job) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def fastest(jobs: Iterable[Job], repeats: int = 3) -> Job:
    return min(jobs, key=lambda job: min(seconds(job) for _ in range(repeats)))


def race(title: str, ours: Job, first_call: float, peers: dict[str, Job], repeats: int) -> None:
    """Take turns, so that a slow spell of the machine falls on everyone."""
    times: dict[str, list[float]] = {name: [] for name in ("sedjax", *peers)}
    for _ in range(repeats):
        for name, job in {"sedjax": ours, **peers}.items():
            time.sleep(0.05)  # for the last one's threads to stop spinning
            times[name].append(seconds(job))
    medians = {name: statistics.median(values) for name, values in times.items()}
    shown = {
        name: f"{medians[name]:.3g} ({min(t):.3g} to {max(t):.3g})" for name, t in times.items()
    }
    for peer in peers:
        ratio, compiling = medians[peer] / medians["sedjax"], first_call - medians["sedjax"]
        cells = title, shown["sedjax"], f"{compiling:.1f}", peer, shown[peer], f"{ratio:.1f}x"
        print(f"| {' | '.join(cells)} |", flush=True)
