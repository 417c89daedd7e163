"""How training, sweeps and detection scale with devices and with batch size.

    python benchmarks/scaling.py [--devices 1,2] [--batches 16,128]

JAX fixes its devices when it starts, so each count is timed in a process of its own.
"""

import argparse
import dataclasses
import io
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import version
from pathlib import Path

from sedjax.cli.runtime import start_jax

Work = tuple[str, float, Callable[[], object]]  # a title that ends in its unit, how many, the job
PROBE = "import jax; print(jax.default_backend(), jax.local_device_count())"


def works(options: argparse.Namespace, folder: Path) -> Iterator[Work]:
    import jax
    import numpy as np

    from sedjax.archive import detect_files
    from sedjax.detectors import SeedCnn
    from sedjax.inference.model import Model
    from sedjax.io.audio import write_audio
    from sedjax.scenes import SceneSettings, procedural_clips
    from sedjax.scenes.sound_bank import DataSet
    from sedjax.sweep import run_sweep
    from sedjax.training import loop
    from sedjax.training.step import init_state

    detector, key = SeedCnn(), jax.random.key(0)
    rate = detector.pipeline.sample_rate
    clips = procedural_clips(4, rate, seed=0)
    pipeline = detector.pipeline.for_classes(len(clips))
    weights = jax.jit(pipeline.init)(key)
    model = Model(weights, jax.device_put(np.full(len(clips), 0.5)), pipeline, tuple(clips))

    (phase,) = detector.recipe.phases(pipeline, DataSet(clips))
    for size in options.batches:
        # Each call is the next stretch of one run, which compiles once.
        endless = dataclasses.replace(phase, batch_size=size, steps=2**30)
        stretches = loop.run(endless, jax.jit(partial(init_state, endless))(weights), key)
        yield (
            f"Training, batches of {size}: examples",
            size * loop.STEPS_AT_ONCE,
            stretches.__next__,
        )

    scenes = SceneSettings(options.scenes)
    yield "Sweep, 16 conditions: scenes", scenes.scenes, lambda: run_sweep(model, clips, scenes)

    sounds = [np.resize(np.pad(s, (0, 4 * rate)), 4 * rate) for c in clips.values() for s in c]
    long = np.resize(np.concatenate(sounds), 4 * rate * options.clips)
    for number, clip in enumerate(long.reshape(options.clips, -1)):
        write_audio(folder / f"{number}.wav", clip, rate)
    long = np.tile(long, 4)
    yield "Detection, one recording: seconds", len(long) / rate, lambda: model.detect(long, rate)
    yield (
        "Detection, files of 4 s: files",
        options.clips,
        lambda: detect_files(model, folder, io.StringIO()),
    )


def measure(options: argparse.Namespace) -> dict[str, list[float]]:
    """The rate of each work in each repeat, after a call that compiles."""
    rates: dict[str, list[float]] = {}
    with tempfile.TemporaryDirectory() as folder:
        for title, amount, job in works(options, Path(folder)):
            job()
            for _ in range(options.repeats):
                start = time.perf_counter()
                job()
                rates.setdefault(title, []).append(amount / (time.perf_counter() - start))
    return rates


def python(*arguments: str, **variables: str) -> str:
    line, environment = [sys.executable, *arguments], os.environ | variables
    return subprocess.check_output(line, env=environment, text=True)


def on_devices(count: int, backend: str) -> dict[str, list[float]]:
    visible = {"JAX_CUDA_VISIBLE_DEVICES": ",".join(map(str, range(count)))}
    variables = {"JAX_NUM_CPU_DEVICES": str(count)} if backend == "cpu" else visible
    found, rates = json.loads(python(__file__, *sys.argv[1:], "--here", **variables))
    if found != count:
        raise SystemExit(f"asked for {count} {backend} devices, and JAX has {found}")
    return rates


def main() -> None:
    def numbers(text: str) -> list[int]:
        return [int(part) for part in text.split(",")]

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--devices", type=numbers, help="default: 1, 2, 4 and so on, up to all")
    parser.add_argument("--batches", type=numbers, default=[16, 128])
    parser.add_argument("--scenes", type=int, default=8)
    parser.add_argument("--clips", type=int, default=192, help="the recording has 4 times these")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    start_jax()
    if options.here:
        import jax

        print(json.dumps([jax.local_device_count(), measure(options)]))
        return

    backend, most = python("-c", PROBE).split()
    counts = options.devices or [2**n for n in range(int(most).bit_length())]
    print(f"{os.cpu_count()} cores, JAX on {backend}; jax {version('jax')}\n")
    print("| Work | Devices | Per second | Speed-up |\n" + "|---" * 4 + "|")
    results = {count: on_devices(count, backend) for count in counts}
    for title, first in results[counts[0]].items():
        for count in counts:
            rates = results[count][title]
            middle = statistics.median(rates)
            shown = f"{middle:,.1f} ({min(rates):,.1f} to {max(rates):,.1f})"
            print(f"| {title} | {count} | {shown} | {middle / statistics.median(first):.2f}x |")


if __name__ == "__main__":
    main()
