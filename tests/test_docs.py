"""Every Python block of the manual runs."""

import dataclasses
import re
import shlex
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import soundfile

import sedjax
from sedjax.archive import detect_files
from sedjax.io.audio import write_audio
from sedjax.io.labels import read_labels
from sedjax.metrics import score_events
from sedjax.scenes import SceneSettings, procedural_clips, synthesize
from tests import tiny_causal
from tests.tiny import RATE

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}


def examples(page):
    return re.findall(r"```python\n(.*?)```", PAGES[page].read_text("utf-8"), re.DOTALL)


@pytest.fixture
def run_examples(clip_folders, tmp_path, monkeypatch):
    """A function that runs a page's Python beside `clips/`, and returns the names it defined."""
    (tmp_path / "clips").symlink_to(clip_folders)
    monkeypatch.chdir(tmp_path)

    def run(page, **given):
        names = {"__name__": __name__, **given}
        for example in examples(page):
            exec(compile(example, page, "exec"), names)
        return names

    return run


@pytest.fixture
def night(tmp_path):
    """`night.flac`, which holds `tiny_causal.EVENTS`."""
    audio = tiny_causal.scene()
    soundfile.write(tmp_path / "night.flac", audio / np.abs(audio).max(), RATE)
    return tmp_path / "night.flac"


def write_scenes(folder, count):
    for number in range(count):
        write_audio(Path(folder, f"{number}.wav"), tiny_causal.scene(), RATE)


def labels(events):
    return {event.label for event in events}


def test_every_page_with_python_has_a_test():
    tested = set(re.findall(r'run_examples\("(.*?)"', Path(__file__).read_text("utf-8")))
    assert {page for page in PAGES if examples(page)} == tested


def test_the_readmes_example_runs(run_examples, causal_model, night, capsys):
    with mock.patch("sedjax.training.train", autospec=True, return_value=causal_model):
        run_examples("README.md")
    printed = [line.split()[2] for line in capsys.readouterr().out.splitlines()]
    assert printed == [event.label for event in causal_model.detect(night)] != []


def test_the_audio_examples_run(run_examples):
    write_scenes("recordings", 1)
    np.full(4800, 1000, "<i2").tofile("001.raw")
    names = run_examples("audio.md", array=np.zeros(480))
    assert names["source"].sample_rate == RATE
    assert sedjax.open_audio("out.wav").duration == pytest.approx(0.1)


def test_the_detection_examples_run(run_examples, causal_model, night):
    dataclasses.replace(causal_model, classes=("cat", "dog")).save("model")
    write_scenes("archive", 8)
    names = run_examples("detect.md")
    assert labels(names["events"]) == {"cat", "dog"}
    assert len(list(Path("plots").glob("*.png"))) == len(read_labels(Path("events.tsv"))) > 0


def test_the_label_examples_run(run_examples, capsys):
    Path("labels.tsv").write_text("filename\tonset\toffset\tevent_label\na.wav\t1\t2\tdog\n")
    run_examples("labels.md")
    header, row = capsys.readouterr().out.splitlines()
    assert header.startswith("Selection") and "dog" in row


def test_the_scoring_examples_run(run_examples, causal_model):
    write_scenes("audio", 2)
    model = dataclasses.replace(causal_model, classes=("Cat", "Dog"))
    detect_files(model, "audio", "estimate.tsv", scores="scores")
    Path("estimate.files.tsv").rename("durations.tsv")
    Path("reference.tsv").symlink_to("estimate.tsv")
    names = run_examples("scoring.md")
    assert names["event"].micro.f1 == names["low"].micro.f1 == 1
    assert len(names["tables"]) == len(names["durations"]) == 2


def test_the_api_examples_run(run_examples):
    names = run_examples("api.md")
    assert labels(names["events"]) == labels(names["truth"])
    assert np.isfinite(names["saliency"]).all() and np.any(names["saliency"])
    assert names["result"].best("shape", 1, None).f1 > 0.5


def test_the_streaming_examples_run(run_examples, causal_model):
    audio = tiny_causal.scene()
    names = run_examples("listen.md", model=causal_model, audio=audio)
    detected = causal_model.detect(audio, causal_model.sample_rate)
    assert sorted(event[:3] for event in names["events"]) == [event[:3] for event in detected]
    assert names["started"] == len(detected) > 0


def test_the_gradient_examples_run(run_examples):
    names = run_examples("gradients.md")
    assert labels(names["events"]) == labels(names["truth"])
    first, second = names["by_seed"]
    assert np.allclose(first, names["model"].scores(names["audio"]).probabilities, atol=1e-4)
    assert not np.allclose(first, second, atol=1e-4)
    assert labels(sedjax.load("small").detect(names["audio"], 16_000)) == labels(names["truth"])

    by_frame, event = np.abs(names["saliency"]).sum(axis=1), names["events"][0]
    assert event.onset <= by_frame.argmax() / 200 <= event.offset
    assert Path("saliency.png").is_file()

    assert names["after"] > names["before"] + 0.2


@pytest.fixture
def scene():
    """Of the sounds in `clips/`, as other clips."""
    settings = SceneSettings(1, duration=30, events=8)
    return next(synthesize(procedural_clips(2, 16_000, seed=1), 16_000, settings, snr=20))


def test_the_examples_of_parts_run(run_examples, scene):
    names = run_examples("parts.md")
    audio, truth = scene
    for name in ("model", "trained"):
        found = names[name].detect(audio, 16_000)
        assert score_events(truth, found, onset_only=True).micro.f1 > 0.7, name


def test_a_network_and_a_loss_in_25_lines_serve_every_command(
    run_examples, run, scene, monkeypatch
):
    Path("mine.py").write_text(source := examples("parts.md")[0])
    assert len(source.splitlines()) <= 25
    monkeypatch.setattr(sys, "path", [path for path in sys.path if path])
    soundfile.write("night.flac", scene[0], 16_000)
    script = re.search("```sh\n(.*?)```", PAGES["parts.md"].read_text("utf-8"), re.DOTALL)[1]
    outcomes = [run(*shlex.split(line)[1:]) for line in script.splitlines()]
    assert [outcome.code for outcome in outcomes] == [0] * 4, [each.err for each in outcomes]
    assert Path("sweep/report.html").is_file()
    assert sedjax.load("calibrated", "mine:mine").detector.network.width == 32

    model = sedjax.load("model", "mine:mine")
    scores = model.scores(sedjax.open_audio("night.flac").read(16_000))
    above = np.pad(scores.probabilities > model.thresholds, ((1, 0), (0, 0)))
    steps, classes = np.nonzero(above[1:] & ~above[:-1])
    rows = [line.split("\t") for line in outcomes[1].out.splitlines()[1:]]
    expected = [
        (round(float(scores.times[s]), 3), model.classes[c])
        for s, c in zip(steps, classes, strict=True)
    ]
    assert sorted((round(float(row[1]), 3), row[3]) for row in rows) == expected != []
