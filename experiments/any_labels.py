"""What weak, partial and unlabelled data and --init are worth, each beside the usual way.

Each finished run is kept under --out, and the table is of all that are there.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from sedjax.cli.runtime import start_jax

start_jax()

import jax  # noqa: E402
import numpy as np  # noqa: E402
from sound_tasks import BOTH_ENDS, SCENE_RATE, OverBackgrounds, Recordings, onsets_within  # noqa: E402

import sedjax  # noqa: E402
from sedjax import Event, Model, SedjaxError  # noqa: E402
from sedjax.io.atomic import whole_file  # noqa: E402
from sedjax.io.audio import write_audio  # noqa: E402
from sedjax.io.datasets import open_clips, read_backgrounds, read_clips  # noqa: E402
from sedjax.io.tables import table_cell  # noqa: E402
from sedjax.metrics import score_segments  # noqa: E402
from sedjax.scenes import Mixture, SceneSettings, mix  # noqa: E402
from sedjax.scenes.mixtures import PAPER_EBRS  # noqa: E402

TRAINING_SCENES, TEST_SCENES = SceneSettings(300, 10.0, 2), SceneSettings(200, 10.0, 2, seed=1)
SCENE_EBRS = (0.0, 6.0, 12.0)
TENTH = 0.1
LONG_SECONDS = 20  # a longer recording has its first tenth labelled; of the others, each tenth one
HIDDEN_A_MINUTE, HIDDEN_CLIPS = 4, 2  # the latter of each class; the test does not have them
COLUMNS = "filename", "onset", "offset", "event_label"

Figures = dict[str, float]


class Arm(NamedTuple):
    """One way to train for a case, and how its model is scored."""

    arguments: dict[str, Any]
    score: Callable[[Model], Figures]


def write_table(path: Path, rows: Iterable[Sequence[Any]]) -> Path:
    lines = ("\t".join(table_cell(str(cell)) for cell in row) + "\n" for row in rows)
    path.write_text("".join(lines), "utf-8")
    return path


def write_events(path: Path, events: dict[str, list[Event]]) -> Path:
    rows = [(name, *event[:3]) for name, own in events.items() for event in own]
    return write_table(path, [COLUMNS, *rows])


def office_scenes(
    options: argparse.Namespace, part: str, scenes: SceneSettings
) -> Iterator[Mixture]:
    clips = read_clips(options.data / "office" / part, SCENE_RATE)
    noises = read_backgrounds(options.backgrounds / part, SCENE_RATE)
    return mix(clips, noises, SCENE_RATE, scenes, SCENE_EBRS)


def weak(options: argparse.Namespace, arm: str, folder: Path) -> Arm:
    """The same scenes, with the events' times or only their classes."""
    events = {}
    for number, scene in enumerate(office_scenes(options, "train", TRAINING_SCENES)):
        write_audio(folder / "audio" / f"{number}.wav", scene.audio, SCENE_RATE)
        events[f"{number}.wav"] = scene.events
    tags = [(name, ",".join(sorted({e.label for e in own}))) for name, own in events.items()]
    tables = {
        "strong": {"labels": write_events(folder / "strong.tsv", events)},
        "weak": {"weak": write_table(folder / "weak.tsv", [("filename", "event_labels"), *tags])},
    }

    def score(model: Model) -> Figures:
        truth, found = {}, {}
        for name, scene in enumerate(office_scenes(options, "test", TEST_SCENES)):
            truth[str(name)], found[str(name)] = scene.events, model.detect(scene.audio, SCENE_RATE)
        onsets = OverBackgrounds(folder, folder).f1(truth.values(), found.values())
        return {"segment F1": score_segments(truth, found).micro.f1, "onset F1": onsets}

    return Arm({"data": folder / "audio"} | tables[arm], score)


def a_tenth(task: Recordings, arm: str, folder: Path) -> Arm:
    """The same labels, on whole recordings or on those cut off after their last one."""
    events, whole = {}, task.folder / "train"
    for number, (source, own, _) in enumerate(task.part("train")):
        share = TENTH if source.duration > LONG_SECONDS else number % round(1 / TENTH) == 0
        if kept := [event for event in own if event.onset < share * source.duration]:
            end = max(event.offset for event in kept)
            name = Path(source.name).relative_to(whole).with_suffix(".wav").as_posix()
            audio = source.read(rate := source.sample_rate)[: round(end * rate) + 1]
            write_audio(folder / "cut" / name, audio, rate)
            events[name] = [event for event in own if event.onset < end]
    labels = write_events(folder / "labels.tsv", events)
    given = {"cut": {"data": folder / "cut"}, "partial": {"data": whole, "partial": True}}
    return Arm(given[arm] | {"labels": labels}, lambda model: task.figures(model, 0).f1)


def birdsong(options: argparse.Namespace, arm: str, folder: Path) -> Arm:
    return a_tenth(Recordings(options.data / "birdsong", tolerance=BOTH_ENDS), arm, folder)


def piha(options: argparse.Namespace, arm: str, folder: Path) -> Arm:
    return a_tenth(Recordings(options.data / "piha", tolerance=onsets_within(0.2)), arm, folder)


def _office(options: argparse.Namespace, task: OverBackgrounds) -> Arm:
    def score(model: Model) -> Figures:
        figures = task.figures(model, 0)
        return figures.f1 | figures.others

    data = {"data": options.data / "office" / "train", "backgrounds": options.backgrounds / "train"}
    return Arm(data, score)


def site(options: argparse.Namespace, arm: str, folder: Path) -> Arm:
    """The first half of each test background, with events on it, is the unlabelled audio."""
    clips = read_clips(options.data / "office" / "test", SCENE_RATE)
    for label, own in clips.items():
        for number, clip in enumerate(own[HIDDEN_CLIPS:]):
            write_audio(folder / "clips" / "test" / label / f"{number}.wav", clip, SCENE_RATE)
    hidden = {label: own[:HIDDEN_CLIPS] for label, own in clips.items()}
    for number, noise in enumerate(read_backgrounds(options.backgrounds / "test", SCENE_RATE)):
        first, second = np.array_split(noise, 2)
        write_audio(folder / "noise" / "test" / f"{number}.wav", second, SCENE_RATE)
        seconds = len(first) / SCENE_RATE
        scenes = SceneSettings(1, seconds, max(round(HIDDEN_A_MINUTE * seconds / 60), 1), number)
        (scene,) = mix(hidden, [first], SCENE_RATE, scenes, PAPER_EBRS)
        write_audio(folder / "site" / f"{number}.wav", scene.audio, SCENE_RATE)
    usual = _office(options, OverBackgrounds(folder / "clips", folder / "noise", scenes=20))
    more = {"unlabelled": folder / "site"} if arm == "unlabelled" else {}
    return usual._replace(arguments=usual.arguments | more)


def new_class(options: argparse.Namespace, arm: str, folder: Path) -> Arm:
    """`earlier` lacks the first class, and `init` carries on from it. All have `standard`."""
    usual = _office(options, OverBackgrounds(options.data / "office", options.backgrounds))
    given = {
        "fresh": {},
        "earlier": {"data": dict(list(open_clips(usual.arguments["data"]).items())[1:])},
        "init": {"init": options.out / "new-class-earlier-0" / "model"},
    }
    return usual._replace(arguments=usual.arguments | given[arm] | {"preset": "standard"})


CASES = {
    "weak": (weak, ("strong", "weak")),
    "birdsong": (birdsong, ("cut", "partial")),
    "piha": (piha, ("cut", "partial")),
    "site": (site, ("without", "unlabelled")),
    "new-class": (new_class, ("fresh", "earlier", "init")),
}
SLOW_ARMS = "fresh", "earlier"  # have one seed


def run(options: argparse.Namespace, case: str, arm: str, seed: int) -> None:
    folder = options.out / f"{case}-{arm}-{seed}"
    if (folder / "figures.json").exists() or (arm in SLOW_ARMS and seed):
        return
    with tempfile.TemporaryDirectory() as scratch:
        arguments, score = CASES[case][0](options, arm, Path(scratch))
        start, how = time.perf_counter(), {"preset": "quick", "settings": options.settings}
        model = sedjax.train(**how | arguments, seed=seed)
        seconds = time.perf_counter() - start
        model.save(folder / "model")
        figures = score(model) | {"training s": seconds}
    with whole_file(folder / "figures.json") as draft:
        draft.write_text(json.dumps({"case": case, "arm": arm, "figures": figures}), "utf-8")


def table(out: Path) -> str:
    groups = defaultdict(list)
    for kept in (json.loads(f.read_text("utf-8")) for f in sorted(out.glob("*/figures.json"))):
        for name, value in kept["figures"].items():
            groups[kept["case"], name, kept["arm"]].append(value)
    lines = ["| case | figure | trained | mean | seeds |", "|---|---|---|---|---|"]
    for key, values in sorted(groups.items()):
        cells = *key, f"{statistics.mean(values):.3f}", ", ".join(f"{v:.3f}" for v in values)
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def parsed() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("data", type=Path, help="holds office, birdsong and piha")
    add("--backgrounds", type=Path, metavar="DIR", required=True, help="with train and test")
    add("--out", type=Path, default=Path("results/any-labels"))
    add("--cases", nargs="*", choices=CASES, default=list(CASES), help="default: all")
    add("--arms", nargs="+", help="only these ways to train")
    add("--seeds", nargs="+", type=int, default=[0, 1, 2])
    add("--settings", type=json.loads, default={}, metavar="JSON", help="to change the defaults")
    return parser.parse_args()


def main(options: argparse.Namespace) -> None:
    jax.config.update("jax_enable_compilation_cache", False)  # so that each time is a whole run's
    for case in options.cases:
        for arm in (arm for arm in CASES[case][1] if arm in (options.arms or [arm])):
            for seed in options.seeds:
                run(options, case, arm, seed)
    print(table(options.out))


if __name__ == "__main__":
    try:
        main(parsed())
    except (SedjaxError, OSError) as error:
        sys.exit(f"error: {error}")
