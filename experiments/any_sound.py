"""The default detector on sounds from infrasound to bats, beside a CRNN with the same CPU time.

Each finished step of a run is kept under --out, and the table is of all that are there. Give
another --out after changing the detector, the data or --settings.
"""

import argparse
import json
import multiprocessing
import os
import resource
import signal
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from sedjax import SedjaxError
from sedjax.cli.console import progress_bar, say
from sedjax.cli.runtime import start_jax

start_jax()
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # two commands may share a GPU

import jax  # noqa: E402
from sound_tasks import (  # noqa: E402
    BOTH_ENDS,
    NoSuchSpeedError,
    OverBackgrounds,
    PaperA,
    Recordings,
    Task,
    onsets_within,
)

import sedjax  # noqa: E402
from sedjax.io.atomic import whole_file  # noqa: E402
from sedjax.metrics.scoring import Tolerance  # noqa: E402
from sedjax.training import prepare  # noqa: E402

ROWS = "flies", "bats", "drums", "piha", "infrasound", "birdsong", "office", "paper-a"
SEEDS = {"quick": (0, 1, 2), "standard": (0,)}
USUAL = Tolerance(0.2, 0.2, onset_only=False)  # the defaults of `score_events`
IN_DATA: dict[str, dict[str, Any]] = {
    "flies": {"tolerance": onsets_within(0.02), "second_labels": "test-second-annotator.tsv"},
    "bats": {"tolerance": onsets_within(0.01), "hears_noise": True},
    "drums": {"tolerance": onsets_within(0.05)},
    "piha": {"tolerance": onsets_within(0.2)},
    "birdsong": {"tolerance": BOTH_ENDS},
}
FIGURES = "figures.json"

Kept = dict[str, Any]  # a run's figures


def given_tasks(options: argparse.Namespace) -> dict[str, Task]:
    """By row, those whose data is there."""
    tasks: dict[str, Task] = {}
    if data := options.data:
        present = [row for row in IN_DATA if (data / row).is_dir()]
        tasks |= {row: Recordings(data / row, **IN_DATA[row]) for row in present}
        if options.backgrounds and (data / "office").is_dir():
            tasks["office"] = OverBackgrounds(data / "office", options.backgrounds)
    if options.infrasound:
        tasks["infrasound"] = Recordings(options.infrasound, tolerance=USUAL)
    if options.rwcp:
        tasks["paper-a"] = PaperA(options.rwcp)
    return tasks


def own_tasks(options: argparse.Namespace) -> dict[str, Task]:
    tasks: dict[str, Task] = {}
    if folder := options.recordings:
        tolerance = onsets_within(options.onsets) if options.onsets else BOTH_ENDS
        tasks[f"{folder.resolve().name}-recordings"] = Recordings(folder, tolerance=tolerance)
    if folder := options.clips:
        tasks[f"{folder.resolve().name}-clips"] = OverBackgrounds(folder, options.backgrounds)
    return tasks


@dataclass(frozen=True)
class Run:
    row: str
    speed: Fraction
    preset: str
    seed: int
    task: Task
    settings: dict[str, Any]
    out: Path

    @property
    def folder(self) -> Path:
        return self.out / f"{self.row}-x{float(self.speed):g}-{self.preset}-{self.seed}"

    def kept(self) -> Kept:
        if (self.folder / FIGURES).exists():
            return json.loads((self.folder / FIGURES).read_text("utf-8"))
        return {"row": self.row, "speed": str(self.speed), "preset": self.preset, "seed": self.seed}

    def keep(self, step: str, figures: dict[str, Any]) -> None:
        with whole_file(self.folder / FIGURES) as draft:
            draft.write_text(json.dumps(self.kept() | {step: figures}, indent=2), "utf-8")

    @contextmanager
    def arguments(self) -> Iterator[dict[str, Any]]:
        with self.task.training(self.seed) as given:
            settings = given.get("settings", {}) | self.settings
            yield given | {"settings": settings, "preset": self.preset, "seed": self.seed}


def train(run: Run) -> dict[str, Any]:
    """Never resumed, and compiled afresh, so that every run's costs are those of a whole one."""
    jax.config.update("jax_enable_compilation_cache", False)
    with run.arguments() as arguments, progress_bar(f"training {run.folder}") as progress:
        wall, cpu = time.perf_counter(), time.process_time()
        model = sedjax.train(**arguments, progress=progress)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    model.save(run.folder / "model")
    device, peak = jax.local_devices()[0], resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        "device": device.device_kind,
        "wall_seconds": wall,
        "cpu_seconds": cpu,
        "peak_bytes": peak * (1 if sys.platform == "darwin" else 1024),
        "device_peak_bytes": (device.memory_stats() or {}).get("peak_bytes_in_use"),
        "thresholds": model.thresholds.tolist(),
        "validation_f1": model.record.training["validation"]["f1"],
    }


def score(run: Run) -> dict[str, Any]:
    return run.task.figures(sedjax.load(run.folder / "model"), run.seed)._asdict()


def train_and_score_baseline(run: Run) -> dict[str, Any]:
    import crnn_baseline  # only this needs PyTorch

    model = sedjax.load(run.folder / "model")
    pipeline, rate = model.detector, model.sample_rate
    band = pipeline.band or (0, rate / 2)
    hearing = crnn_baseline.Hearing(rate, band, pipeline.step_samples, pipeline.framing.window)
    with run.arguments() as arguments:
        examples = run.task.examples(prepare(**arguments))
    seconds = run.kept()["training"]["cpu_seconds"]
    baseline, updates, validation_f1 = crnn_baseline.train(
        *examples, model.classes, hearing, run.task.f1, seconds, run.seed
    )
    baseline.save(run.folder / "baseline.pt")
    return run.task.figures(baseline, run.seed)._asdict() | {
        "updates": updates,
        "threshold": baseline.threshold,
        "median_steps": baseline.median_steps,
        "validation_f1": validation_f1,
    }


STEPS = {"training": train, "test": score, "baseline": train_and_score_baseline}


def take_step(run: Run, step: str) -> None:
    try:
        run.keep(step, STEPS[step](run))
    except (SedjaxError, OSError) as error:
        sys.exit(f"error: {error}")


def finish(run: Run, steps: Sequence[str]) -> bool:
    """Whether it could be. Each step has a process, so this one holds no memory and no GPU."""
    for step in (step for step in steps if step not in run.kept()):
        if step == "baseline" and run.kept()["training"]["device"] != "cpu":
            say(f"skipped the baseline of {run.folder}: a GPU's run has no CPU time to match")
            continue
        say(f"{run.folder}: {step}")
        spawning = multiprocessing.get_context("spawn")
        child = spawning.Process(target=take_step, args=(run, step), daemon=True)
        child.start()
        child.join()
        if child.exitcode:
            return False
    return True


def planned(options: argparse.Namespace) -> Iterator[Run]:
    given, own = given_tasks(options), own_tasks(options)
    rows = options.rows or (list(given) if own else ROWS)
    if missing := [row for row in rows if row not in given]:
        say(f"skipped for want of data: {', '.join(missing)}")
    for row, task in ({row: given[row] for row in rows if row in given} | own).items():
        for speed in options.speeds:
            try:
                sped = task.at(speed)
            except NoSuchSpeedError as error:
                say(f"skipped {row} at speed {speed}: {error}")
                continue
            for preset in options.presets:
                for seed in options.seeds or SEEDS[preset]:
                    yield Run(row, speed, preset, seed, sped, options.settings, options.out)


def _range(values: Sequence[float], form: str) -> str:
    return " to ".join(dict.fromkeys(format(end(values), form) for end in (min, max)))


def _mean_and_range(values: Sequence[float], form: str = ".3f") -> str:
    if not values:
        return ""
    mean, ends = format(statistics.mean(values), form), _range(values, form)
    return mean if ends == mean else f"{mean} ({ends})"


def _cells(runs: Sequence[Kept], measure: str) -> dict[str, str]:
    """A line of the table, for runs that differ only in their seeds."""
    trainings, tests = ([run[step] for run in runs] for step in ("training", "test"))
    baselines = [run["baseline"] for run in runs if "baseline" in run]

    def mean(name: str, unit: float = 1) -> str:
        return f"{statistics.mean(each[name] for each in trainings) / unit:.0f}"

    def over_seeds(results: Sequence[Kept], value: Callable[[Kept], float], form: str) -> str:
        fewer = f", {len(results)} of {len(runs)} seeds" if 0 < len(results) < len(runs) else ""
        return _mean_and_range(list(map(value, results)), form) + fewer

    def other(name: str) -> str:
        ours, theirs = (
            over_seeds(results, lambda each: each["others"][name], ".3g")
            for results in (tests, baselines)
        )
        return f"{name}: {ours}" + (f", baseline {theirs}" if theirs else "")

    on_device = trainings[0]["device_peak_bytes"] and f" + {mean('device_peak_bytes', 1e6)}"
    labels = [f"{name}: {value:.3f}" for name, value in tests[0]["of_labels"].items()]
    return {name: runs[0][name] for name in ("row", "speed", "preset")} | {
        "scored by": measure,
        "seeds": str(len(runs)),
        "F1": over_seeds(tests, lambda each: each["f1"][measure], ".3f"),
        "baseline F1": over_seeds(baselines, lambda each: each["f1"][measure], ".3f"),
        "thresholds": _range([value for each in trainings for value in each["thresholds"]], ".2f"),
        "validation F1": over_seeds(trainings, lambda each: each["validation_f1"], ".3f"),
        "device": trainings[0]["device"],
        "wall s": mean("wall_seconds"),
        "CPU s": mean("cpu_seconds"),
        "peak MB": mean("peak_bytes", 1e6) + (on_device or ""),
        "also": "; ".join([*labels, *map(other, tests[0]["others"])]),
    }


def table(out: Path) -> str:
    """In Markdown, of every scored run. Costs are means, and a device's memory follows a plus."""
    groups = defaultdict(list)
    for run in (json.loads(file.read_text("utf-8")) for file in sorted(out.glob(f"*/{FIGURES}"))):
        for place, measure in enumerate(run.get("test", {}).get("f1", ())):
            order = ROWS.index(run["row"]) if run["row"] in ROWS else len(ROWS)
            how = run["preset"], Fraction(run["speed"]), run["training"]["device"]
            groups[order, run["row"], *how, place, measure].append(run)
    lines = [_cells(groups[key], measure=key[-1]) for key in sorted(groups)]
    if not lines:
        return f"No run is finished in {out}."
    cells = [list(lines[0]), ["---"] * len(lines[0]), *(line.values() for line in lines)]
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def speed(text: str) -> Fraction:
    try:
        if (value := Fraction(text)) > 0:
            return value
    except ZeroDivisionError:
        pass
    raise ValueError(text)


def parsed(arguments: Sequence[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("data", type=Path, nargs="?", help=f"holds {', '.join(IN_DATA)} and office")
    add("--infrasound", type=Path, metavar="DIR", help="laid out as for --recordings")
    add("--backgrounds", type=Path, metavar="DIR", help="with train and test; for office, --clips")
    add("--rwcp", type=Path, metavar="DIR", help="the corpus of paper-a")
    add("--out", type=Path, default=Path("results/any-sound"))
    add("--rows", nargs="+", choices=ROWS, help="default: all")
    add("--presets", nargs="+", choices=SEEDS, default=list(SEEDS), help="default: both")
    add("--seeds", nargs="+", type=int, help="default: three for quick, one for standard")
    add("--speeds", nargs="+", type=speed, default=[Fraction(1)], help="such as 1 1/64 8")
    add("--settings", type=json.loads, default={}, metavar="JSON", help="to change the defaults")
    add("--no-baseline", action="store_true", help="leave out the CRNN, which needs PyTorch")
    add = parser.add_argument_group("your own sounds").add_argument
    add("--recordings", type=Path, metavar="DIR", help="with train, test, train.tsv and test.tsv")
    add("--onsets", type=float, metavar="S", help="score onsets within S, not both ends in 0.02 s")
    add("--clips", type=Path, metavar="DIR", help="with train and test, each of class folders")
    options = parser.parse_args(arguments)
    for name in ("data", "infrasound", "backgrounds", "rwcp", "recordings", "clips"):
        if (folder := getattr(options, name)) and not folder.is_dir():
            parser.error(f"{folder}: no such folder")
    if options.clips and not options.backgrounds:
        parser.error("--clips needs --backgrounds")
    return options


def main(options: argparse.Namespace) -> None:
    runs = list(planned(options))
    steps = [step for step in STEPS if step != "baseline" or not options.no_baseline]
    if runs and "baseline" in steps and not find_spec("torch"):
        raise SedjaxError("the baseline needs PyTorch; install it, or give --no-baseline")
    failed = [run.folder.name for run in runs if not finish(run, steps)]
    print(table(options.out))
    if failed:
        raise SedjaxError(f"these runs failed: {', '.join(failed)}")


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # ends the child too
    try:
        main(parsed())
    except (SedjaxError, OSError) as error:
        sys.exit(f"error: {error}")
