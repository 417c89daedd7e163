"""Every command redoes its own unedited output of the same input, and loses nothing else."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import sedjax
from sedjax.detectors import DETECTORS
from sedjax.errors import SedjaxError
from sedjax.io.audio import write_audio
from sedjax.report.psds import curve_origin, plot_psds
from tests import tiny, tones
from tests.report.test_psds import result_for

STORED = Path(__file__).parents[1] / "formats/1"
TRAIN = "train {} --detector tones --preset quick --out out"
SCENES = "--scenes 1 --duration 3 --events 2 --out out"


@pytest.fixture(autouse=True)
def sites(tmp_path, monkeypatch):
    """`a/clips` and `b/clips` hold other sounds under the same names."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(DETECTORS, "tones", tones.ToneDetector)
    for site, gain in {"a": 1, "b": 0.9, "c": 0.8}.items():
        clips = {label: [gain * each for each in sounds] for label, sounds in tones.CLIPS.items()}
        tones.write_folders(Path(site, "clips"), clips)


@pytest.fixture
def works(run):
    def check(command):
        outcome = run(*command.split())
        assert outcome.code == 0, outcome.err

    return check


@pytest.fixture
def refused(run):
    def snapshot():
        return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}

    def check(command, cause):
        before, outcome = snapshot(), run(*command.split())
        assert (outcome.code, snapshot()) == (1, before)
        assert cause in outcome.err

    return check


def edit_threshold(folder):
    description = json.loads(Path(folder, "model.json").read_text())
    description["thresholds"][0] = 0.123
    Path(folder, "model.json").write_text(json.dumps(description))


@pytest.mark.parametrize(
    ("command", "file"),
    [
        (TRAIN, "history.jsonl"),
        ("synth {} " + SCENES, "reference.tsv"),
        ("sweep model {} --snr clean --keep 1 " + SCENES, "sweep.csv"),
    ],
    ids=["train", "synth", "sweep"],
)
def test_the_same_clips_are_done_again(works, refused, tone_model, tmp_path, command, file):
    tone_model.save("model")
    works(command.format("a/clips"))
    refused(command.format("b/clips"), "that this run does not have")
    Path("a/clips/low/0.wav").unlink()
    works(command.format("a/clips") + " --seed 1")
    Path("a/clips").rename("moved")
    shutil.copy("b/clips/low/0.wav", "moved/low/new.wav")
    works(command.format("moved"))
    written = {each.name: each.read_bytes() for each in Path("out").iterdir()}
    if command == TRAIN:  # a model keeps its run's paths, in one place that can be deleted
        description = json.loads(written["model.json"])
        assert description["training"].pop("run")["data"].endswith("moved")
        written["model.json"] = json.dumps(description).encode()
    assert not any(tmp_path.name.encode() in content for content in written.values())
    with Path("out", file).open("a") as stream:
        stream.write('{"by": "hand"}\n')
    refused(command.format("moved"), "has been edited")


def test_labels_may_be_corrected_but_another_table_is_other_data(works, refused):
    sounds = [np.pad(tones.tone(label, 0.4), (1000, 600)) for label in ["low", "high"] * 4]
    write_audio("audio/night.wav", np.concatenate(sounds), tones.RATE)

    def label(table, length):
        rows = (f"{at}\t{at + length}\t{table}\n" for at in range(1, 16, 2))
        Path(f"{table}.txt").write_text("".join(rows))
        return TRAIN.format(f"audio --labels {table}.txt")

    works(label("birds", 0.3))
    works(label("birds", 0.4))
    refused(label("frogs", 0.4), "made with labels")
    write_audio("audio/night.wav", np.concatenate(sounds[::-1]), tones.RATE)
    refused(label("birds", 0.4), "made with training data")


def test_backgrounds_may_be_added_but_not_swapped(works, refused):
    works(TRAIN.format("a/clips"))
    works(TRAIN.format("a/clips --backgrounds b/clips"))
    refused(TRAIN.format("a/clips --backgrounds c/clips"), "backgrounds")


def test_edited_thresholds_are_kept_however_they_were_saved(works, refused):
    works(TRAIN.format("a/clips"))
    trained = sedjax.load("out")
    edit_threshold("out")
    refused(TRAIN.format("a/clips"), "model.json: has been edited")
    refused("calibrate out b/clips --out out", "model.json: has been edited")
    with pytest.raises(SedjaxError, match="edited"):
        trained.save("out")
    sedjax.load("out").save("out")
    for threshold in (0.3, 0.4):
        sedjax.load("out").with_thresholds(threshold).save("out")
    refused(TRAIN.format("a/clips"), "changed thresholds")


def test_a_sites_thresholds_are_kept(works, refused):
    works(TRAIN.format("a/clips"))
    shutil.copytree("out", "base")
    works("calibrate out b/clips --out out")
    works("calibrate out b/clips --out out --seed 1")
    works("calibrate base b/clips --out out")
    for model in ("out", "base"):
        refused(f"calibrate {model} c/clips --out out", "calibration data")
    refused(TRAIN.format("a/clips"), "calibration data")
    with pytest.raises(SedjaxError, match="calibration data"):
        sedjax.load("base").save("out")


def test_a_script_that_trains_and_saves_can_run_again():
    def save(clips, seed):
        sedjax.train(clips, detector="tones", preset="quick", seed=seed).save("out")

    save("a/clips", 0)
    save("a/clips", 1)
    with pytest.raises(SedjaxError, match="training data"):
        save("b/clips", 0)


def test_a_model_that_does_not_state_its_data_is_changed_in_place_but_not_replaced(refused):
    shutil.copytree(STORED / "causal", "out")
    refused(TRAIN.format("a/clips"), "training data")
    sedjax.load("out").with_thresholds(0.5).save("out")
    with pytest.raises(SedjaxError, match="training data"):
        sedjax.load(STORED / "seed-cnn").save("out")


def test_a_checkpoint_is_kept_until_its_run_ends(works, refused, tone_model):
    def interrupt(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sedjax.train("a/clips", detector="tones", preset="quick", out="out", progress=interrupt)
    for clips in ("a/clips", "b/clips"):
        refused(TRAIN.format(clips), "out.partial: holds a checkpoint")
    tone_model.save("out")
    shutil.rmtree("out")
    assert Path("out.partial").exists()
    works(TRAIN.format("a/clips --resume"))
    assert not Path("out.partial").exists()


def test_denoise_keeps_what_it_made_of_another_recording(works, refused):
    for site, hertz in {"a": 600, "b": 700}.items():
        write_audio(f"{site}/in.wav", tiny.tone(hertz, 0.1), tiny.RATE)
    command = f"denoise {STORED / 'two-stage'} {{}}/in.wav --plot out.png --out "
    for _ in range(2):
        works(command.format("a") + "out.wav")
    refused(command.format("b") + "out.wav", "out.wav: was made with audio")
    refused(command.format("b") + "other.wav", "out.png: was made with audio")


def test_a_curve_replaces_only_one_of_the_same_reference_and_system():
    def plot(site, system, found=1):
        origin = curve_origin(Path(site, "truth.tsv"), Path(system))
        plot_psds(result_for(["dog"], found=found), Path("curve.svg"), origin)

    for site in "ab":
        Path(site, "truth.tsv").write_text(site)
    plot("a", "scores")
    plot("a", "scores", found=0)
    for other in (("b", "scores"), ("a", "rival")):
        with pytest.raises(SedjaxError, match="was made with"):
            plot(*other)
    Path("mine.png").write_text("a photograph")
    with pytest.raises(SedjaxError, match="did not write it"):
        plot_psds(result_for(["dog"], found=1), Path("mine.png"))
