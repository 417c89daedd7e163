"""Whole commands in fresh processes: cold, with an empty compile cache, and then warm."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import data
import jax
import soundfile
import stopwatch
from results import OURS, Result, Setup, Timing

jax.config.update("jax_platforms", "cpu")  # an accelerator is for the commands to claim

IMPORTING = "import jax, flax.linen"
MOST_REPEATS, SECONDS_A_ROW = 7, 12.0


def _run(timing: Timing, line: list[Any], cache: Path | None = None) -> None:
    variables = {"JAX_COMPILATION_CACHE_DIR": str(cache)} if cache else {}
    line = [sys.executable, stopwatch.__file__, *map(str, line)]
    done = subprocess.run(line, env=os.environ | variables, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"status {done.returncode}: {done.stderr.strip()[-300:]!r}")
    seconds, memory = done.stdout.split()
    timing.seconds.append(float(seconds))
    timing.memory = max(timing.memory or 0, int(memory))


def _cold_and_warm(
    setup: Setup,
    arguments: list[Any],
    out: str,
    content: Callable[[Path], object],
    beside_import: bool = False,
    **amounts: float,
) -> Result:
    """Every run writes to a new `out`, whose `content` on a CPU must be the same each time."""
    warm, cold = Timing(OURS, [], how="warm"), Timing(OURS, [], how="cold")
    importing, contents = Timing(f"`{IMPORTING}`", []), set()
    with tempfile.TemporaryDirectory() as name:

        def run(timing: Timing) -> None:
            path = Path(name, f"{timing.how}{len(timing.seconds)}-{out}")
            _run(timing, [*data.SEDJAX, *arguments, "--out", path], Path(name, "compiled"))
            contents.add(content(path))

        run(cold)
        while not warm.seconds or (
            not setup.smoke
            and len(warm.seconds) < MOST_REPEATS
            and sum(warm.seconds) < SECONDS_A_ROW
        ):
            run(warm)
            if beside_import:
                _run(importing, [sys.executable, "-c", IMPORTING])
    if setup.on_cpu and len(contents) > 1:
        raise AssertionError("the runs' outputs differ")
    warm.compiling = max(0.0, cold.median - warm.median)
    return Result([warm, cold] + [importing] * beside_import, **amounts)


def _table(path: Path) -> str:
    text = path.read_text()
    if not any(all(cell for cell in line.split("\t")) for line in text.splitlines()[1:]):
        raise AssertionError(f"{path.name} holds no results")
    return text


def _detect(setup: Setup, audio: Path, **options: Any) -> Result:
    arguments = ["detect", data.model_folder(setup, "causal"), audio]
    return _cold_and_warm(setup, arguments, "events.tsv", _table, **options)


def show_help(setup: Setup) -> Result:
    timing = Timing(OURS, [], how="warm")
    for _ in range(1 if setup.smoke else MOST_REPEATS):
        _run(timing, [*data.SEDJAX, "--help"])
    return Result([timing])


def detect_clip(setup: Setup) -> Result:
    clip = data.recording_file(setup, 5, data.RATE, "WAV")
    return _detect(setup, clip, beside_import=True)


def detect_clips(setup: Setup, count: int) -> Result:
    folder = data.clip_folder(setup, count)
    seconds = sum(soundfile.info(path).duration for path in folder.iterdir())
    return _detect(setup, folder, audio_seconds=seconds)


def detect_long(setup: Setup, kilohertz: int, kind: str, seconds: int) -> Result:
    path = data.recording_file(setup, seconds, 1000 * kilohertz, kind)
    return _detect(setup, path, audio_seconds=seconds)


def train(setup: Setup) -> Result:
    def content(model: Path) -> object:
        (weights,) = model.glob("*.safetensors")
        return weights.read_bytes()

    tiny = data.as_options(data.SMOKE_TRAINING | {"steps": 2}) if setup.smoke else []
    arguments = ["train", data.class_folders(setup, 6), "--preset", "quick", *tiny]
    return _cold_and_warm(setup, arguments, "model", content)


def sweep(setup: Setup, count: int, seconds: int, classes: int) -> Result:
    model = data.model_folder(setup, "seed-cnn", classes)
    arguments = ["sweep", model, data.class_folders(setup, classes), "--scenes", count]
    arguments += ["--duration", seconds, "--events", seconds // 4]
    return _cold_and_warm(setup, arguments, "sweep", lambda out: _table(out / "sweep.csv"))
