import importlib
import itertools
import json
import shutil
import subprocess
import sys
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

from sedjax import Event
from sedjax.io.recordings import open_labelled
from tests import tiny, tiny_causal

EXPERIMENTS = Path(__file__).parents[2] / "experiments"
ONSETS = [0.5, 1.3, 2.4, 3.1]


@pytest.fixture
def experiment(monkeypatch):
    monkeypatch.syspath_prepend(EXPERIMENTS)
    return importlib.import_module


def write_part(folder, part, rates):
    """Tones, with a point label at each onset."""
    (folder / part).mkdir(parents=True)
    rows = ["filename\tonset\toffset\tevent_label"]
    for number, rate in enumerate(rates):
        events = [Event(onset, onset + 0.2, "low") for onset in ONSETS]
        soundfile.write(folder / part / f"{number}.flac", tiny_causal.scene(rate, events, 4), rate)
        rows += [f"{number}.flac\t{onset}\t{onset}\tlow" for onset in ONSETS]
    (folder / f"{part}.tsv").write_text("\n".join(rows))


def command(root, *more):
    settings = json.dumps(tiny_causal.SETTINGS | {"members": 1, "support": 0.0, "steps": 100})
    script = sys.executable, EXPERIMENTS / "any_sound.py", root / "data", "--out", root / "out"
    options = "--presets", "quick", "--seeds", "0", "--settings", settings, *more
    done = subprocess.run([*script, *options], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    header, _, *lines = (line[2:-2].split(" | ") for line in done.stdout.splitlines())
    return [dict(zip(header, line, strict=True)) for line in lines], done.stderr


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    root = tmp_path_factory.mktemp("any-sound")
    write_part(root / "data/piha", "train", [tiny.RATE] * 6)
    write_part(root / "data/piha", "test", [tiny.RATE])
    return root, *command(root, "--no-baseline", "--speeds", "1", "1/64")


def test_relabelling_keeps_the_samples_and_scales_the_times(experiment, tmp_path):
    tasks = experiment("sound_tasks")
    for part in ("train", "test"):
        write_part(tmp_path, part, [8000, 22_050])
    task = tasks.Recordings(tmp_path, tolerance=tasks.onsets_within(0.02)).at(Fraction(1, 64))
    with task.training(seed=0) as given:
        (written,) = open_labelled([given["data"]], given["labels"])
        for number, recording in enumerate(written):
            before, own_rate = soundfile.read(tmp_path / f"train/{number}.flac")
            after, rate = soundfile.read(recording.source.name)
            assert rate == (125, 345)[number]  # the latter is rounded
            np.testing.assert_array_equal(after, before)
            for events in (recording.events, task.part("test")[number].events):
                samples = [event.onset * rate for event in events]
                assert samples == pytest.approx(np.multiply(ONSETS, own_rate), abs=1e-6)
    truth = [[Event(10, 10, "low")]]
    assert [task.f1(truth, [[Event(at, 12, "low")]]) for at in (11.2, 11.3)] == [1, 0]
    with pytest.raises(tasks.NoSuchSpeedError):
        task.at(Fraction(64))


def test_a_run_is_kept_and_what_is_skipped_is_named(finished):
    root, (line,), messages = finished
    assert "flies, bats, drums, infrasound, birdsong, office, paper-a" in messages
    assert "skipped piha at speed 1/64" in messages
    assert (line["row"], line["scored by"], line["baseline F1"]) == ("piha", "onsets 0.2 s", "")
    assert float(line["F1"]) > 0.8
    assert int(line["CPU s"]) > 0 and int(line["peak MB"]) > 100
    assert command(root, "--no-baseline", "--rows", "piha") == ([line], "")


def test_the_table_has_the_mean_and_range_over_seeds(experiment, finished, tmp_path):
    (file,) = finished[0].glob("out/*/figures.json")
    figures = json.loads(file.read_text())
    for seed, f1 in enumerate([0.5, 0.9, 0.55]):
        figures["test"]["f1"] = {"onsets": f1}
        (tmp_path / str(seed)).mkdir()
        (tmp_path / str(seed) / file.name).write_text(json.dumps(figures))
    assert "| onsets | 3 | 0.650 (0.500 to 0.900) |" in experiment("any_sound").table(tmp_path)


def test_the_baseline_learns_in_the_time_that_sedjax_took(
    experiment, finished, tmp_path, monkeypatch
):
    pytest.importorskip("torch")
    script, baseline = experiment("any_sound"), experiment("crnn_baseline")
    shutil.copytree(finished[0], tmp_path, dirs_exist_ok=True)
    arguments = tmp_path / "data", "--out", tmp_path / "out", "--presets", "quick", "--seeds", 0
    settings = "--settings", json.dumps(tiny_causal.SETTINGS)
    (run,) = script.planned(script.parsed(list(map(str, (*arguments, *settings)))))
    # A clock on which every machine makes the same updates.
    ticks = itertools.count(step=run.kept()["training"]["cpu_seconds"] / 20.5)
    monkeypatch.setattr(baseline, "time", SimpleNamespace(process_time=ticks.__next__))
    script.take_step(run, "baseline")
    assert run.kept()["baseline"]["updates"] == 20
    assert run.kept()["baseline"]["f1"]["onsets 0.2 s"] > 0.8

    events = [Event(1, 1, "a"), Event(5, 5, "a"), Event(0, 5, "b"), Event(5, 8, "b")]
    targets = baseline.step_targets(events, ["a", "b"], steps=8, step_seconds=1).int().T
    assert targets.tolist() == [[0, 1, 1, 0, 0, 1, 1, 0], [1, 1, 1, 0, 0, 1, 1, 1]]
