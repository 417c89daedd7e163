"""One tiny training, and every command on its model."""

import csv
import json

import jax
import numpy as np
import pytest
import soundfile
from matplotlib import image
from numpy.testing import assert_allclose

import sedjax
from sedjax.cli import main
from sedjax.config import settings_of
from sedjax.detectors import SeedCnn
from sedjax.io.audio import open_audio, write_audio
from sedjax.scenes.sound_bank import DataSet
from sedjax.training import init_state, loop
from tests import tiny, tones
from tests.tiny import RATE

EVENTS = [(0.0, 0.5, "low"), (1.6, 2.2, "high"), (3.0, 3.6, "low"), (4.5, 5.0, "high")]


def scene(rate):
    """Five seconds of `EVENTS` with noise, and without."""
    clean = np.zeros(5 * rate, np.float32)
    for onset, offset, label in EVENTS:
        sound = tiny.tone(tiny.PITCHES[label], offset - onset, rate)
        clean[round(onset * rate) :][: len(sound)] = sound
    return clean + 0.07 * tiny.noise(len(clean), seed=5), clean


def assert_are_the_events(found, events=EVENTS):
    assert [event[2] for event in found] == [event[2] for event in events]
    assert_allclose([event[:2] for event in found], [event[:2] for event in events], atol=0.17)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds `clips`, `noise`, `scene.wav` at twice the model's rate, and the trained `model`."""
    root = tmp_path_factory.mktemp("two-stage")
    tones.write_folders(root / "clips", tiny.CLIPS, RATE)
    write_audio(root / "noise/hiss.wav", 0.1 * tiny.noise(3 * RATE), RATE)
    write_audio(root / "scene.wav", scene(2 * RATE)[0], 2 * RATE)
    changes = [f"--set={key}={value}" for key, value in tiny.SETTINGS.items()]
    paths = [f"{root}/clips", f"--backgrounds={root}/noise", f"--out={root}/model"]
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["train", "--detector=two-stage", *paths, *changes])
    return root


@pytest.fixture(scope="module")
def trained(folder):
    return sedjax.load(folder / "model")


def test_the_history_holds_all_three_phases(folder):
    rows = [json.loads(line) for line in (folder / "model/history.jsonl").read_text().splitlines()]
    ends = {row["phase"]: row["step"] for row in rows}
    assert list(ends.items()) == [("denoiser", 100), ("detector", 300), ("joint", 450)]
    losses = [row["loss"] for row in rows if row["phase"] == "detector"]
    assert 0 < losses[-1] < losses[0]


def test_the_model_keeps_its_settings_and_saves_as_it_was_loaded(folder, trained, tmp_path):
    pipeline, recipe = tiny.detector().pipeline.for_classes(2), tiny.detector().recipe
    assert (trained.detector, trained.classes) == (pipeline, ("high", "low"))
    assert trained.record.recipe == settings_of(recipe)
    assert trained.thresholds.tolist() == [0.5, 0.5]
    trained.save(tmp_path / "again")
    for file in (folder / "model").iterdir():
        assert (tmp_path / "again" / file.name).read_bytes() == file.read_bytes()


def test_detect_reports_every_event_from_the_very_start_to_the_very_end(run, folder):
    outcome = run("detect", folder / "model", folder / "scene.wav")
    assert outcome.code == 0
    rows = csv.DictReader(outcome.out.splitlines(), delimiter="\t")
    assert_are_the_events([(float(r["onset"]), float(r["offset"]), r["event_label"]) for r in rows])


def test_events_longer_than_a_chunk_stay_whole(trained):
    """The scene comes three times, as once would fit in the first chunk's margins."""
    pieces = list(trained.pieces(open_audio(np.tile(scene(RATE)[0], 3), RATE), chunk=1000))
    assert len(pieces) > 5
    events = [(at + on, at + off, label) for at in (0, 5, 10) for on, off, label in EVENTS]
    assert_are_the_events(sorted(event for piece in pieces for event in piece.events), events)


@pytest.mark.parametrize("gain", [0.1, 10])
def test_gain_changes_no_event(trained, gain):
    found, expected = (trained.detect(each * scene(RATE)[0], RATE) for each in (gain, 1))
    assert [event[:3] for event in found] == [event[:3] for event in expected]


@pytest.mark.parametrize("samples", [0, 1, 5 * RATE])
def test_silence_holds_no_event(trained, samples):
    assert trained.detect(np.zeros(samples), RATE) == []


def test_sweep_finds_the_tones_in_noise(run, folder, tmp_path):
    options = ["--scenes=2", "--duration=8", "--events=2", "--snr=clean,0", "--keep=1"]
    assert run("sweep", folder / "model", folder / "clips", "--out", tmp_path, *options).code == 0
    rows = list(csv.DictReader((tmp_path / "sweep.csv").read_text().splitlines()))
    assert {(row["front_end"], row["references"]) for row in rows} == {("two-stage", "4")}
    assert max(float(row["f1"]) for row in rows if row["snr"] == "0") >= 0.75
    assert "two-stage" in (tmp_path / "report.html").read_text()


def test_denoise_removes_noise_and_boxes_the_events(run, folder, tmp_path):
    out, plot = tmp_path / "out.wav", tmp_path / "out.png"
    outcome = run("denoise", folder / "model", folder / "scene.wav", "--out", out, "--plot", plot)
    assert (outcome.code, outcome.out) == (0, "")
    assert set(tmp_path.glob("[!.]*")) == {out, plot}
    (denoised, rate), (noisy, clean) = soundfile.read(out), scene(2 * RATE)
    assert (denoised.shape, rate) == (noisy.shape, 2 * RATE)
    assert np.linalg.norm(denoised - clean) < 0.5 * np.linalg.norm(noisy - clean)

    cyan = np.abs(image.imread(plot)[..., :3] - [0, 1, 1]).max(axis=2) < 0.3
    sides = cyan.mean(axis=0) > 0.5  # the columns of a box's upright sides
    assert np.sum(np.diff(sides * 1) == 1) >= 2 * 6  # the outermost two lie under the frame


@pytest.mark.parametrize("samples", [0, 1])
def test_denoise_takes_an_empty_or_tiny_recording(run, folder, tmp_path, samples):
    audio, out, plot = (tmp_path / name for name in ("in.wav", "out.wav", "out.png"))
    write_audio(audio, np.zeros(samples), RATE)
    assert run("denoise", folder / "model", audio, "--out", out, "--plot", plot).code == 0
    assert soundfile.read(out)[0].tolist() == [0] * samples
    assert plot.read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("detector", "named"),
    [(SeedCnn(), "seed-cnn"), (tiny.detector(unet_levels=0), "unet_levels")],
    ids=["seed-cnn", "no denoiser"],
)
def test_denoise_refuses_a_model_that_cannot(run, folder, tmp_path, detector, named):
    tiny.untrained(detector).save(tmp_path / "model")
    outputs = "--out", tmp_path / "out.wav", "--plot", tmp_path / "out.png"
    outcome = run("denoise", tmp_path / "model", folder / "scene.wav", *outputs)
    assert outcome.code == 2
    assert named in outcome.err
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


@pytest.mark.parametrize(
    ("arguments", "code", "named"),
    [
        ("in.wav --out ./in.wav", 2, "in.wav"),
        ("in.wav --out out.mp3", 2, "out.mp3"),
        ("in.wav --out out.wav --plot out.jpg", 2, "out.jpg"),
        ("in.wav --out nan.wav", 1, "did not write it"),
        ("in.wav --out out.wav --plot mine.png", 1, "did not write it"),
        ("missing.wav --out out.wav", 1, "missing.wav"),
        ("nan.wav --out out.wav", 1, "nan.wav"),
    ],
)
def test_denoise_names_a_mistake_and_changes_no_file(
    run, folder, tmp_path, monkeypatch, arguments, code, named
):
    monkeypatch.chdir(tmp_path)
    write_audio("in.wav", tiny.tone(600, 0.1), RATE)
    (tmp_path / "mine.png").write_bytes(b"a photograph")
    soundfile.write("nan.wav", [0.1, np.nan, 0.1], RATE, "FLOAT")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    outcome = run("denoise", folder / "model", *arguments.split())
    assert outcome.code == code
    assert named in outcome.err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_joint_step_agrees_on_one_and_two_devices(folder, trained, use_devices):
    # The training's own phase, whose program for two devices is compiled already.
    clips = sedjax.read_clips(folder / "clips", RATE)
    noise = open_audio(folder / "noise/hiss.wav").read(RATE)
    *_, joint = tiny.detector().recipe.phases(trained.detector, DataSet(clips, [noise]))
    state, results = jax.jit(lambda weights: init_state(joint, weights))(trained.weights), []
    for count in (1, 2):
        use_devices(count)
        ((_, loss, after),) = loop.run(joint, state, jax.random.key(0), first=joint.steps - 1)
        # Adam's first update is only the gradient's sign, but its moments hold the gradient.
        results.append((loss, after.optimiser, after.weights.statistics))
    assert all(np.any(leaf) for leaf in jax.tree.leaves(results[0]))
    jax.tree.map(lambda a, b: assert_allclose(a, b, rtol=1e-4, atol=1e-5), *results)
