import json
import shutil

import numpy as np
import pytest

import sedjax
from sedjax.detectors import DETECTORS
from sedjax.io.audio import write_audio
from sedjax.scenes import procedural_clips
from tests import tones

SEED_CNN = "--detector=seed-cnn"


@pytest.fixture
def train_tones(run, monkeypatch, tmp_path):
    """Train the quick detector into `model`, and return what `model.json` says."""
    monkeypatch.setitem(DETECTORS, "tones", tones.ToneDetector)

    def train(*arguments):
        outcome = run("train", *arguments, "--detector", "tones", "--out", tmp_path / "model")
        assert (outcome.code, outcome.out) == (0, ""), outcome.err
        return json.loads((tmp_path / "model/model.json").read_text())

    return train


def test_the_same_seed_writes_the_same_model(run, clip_folders, model, model_folder, tmp_path):
    changes = [f"--set={key}={model.record.recipe[key]}" for key in ("steps", "batch_size")]
    outcome = run("train", clip_folders, "--out", tmp_path / "model", SEED_CNN, *changes)
    assert (outcome.code, outcome.out) == (0, "")
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
    for file in model_folder.iterdir():
        assert (tmp_path / "model" / file.name).read_bytes() == file.read_bytes()


def test_lopsided_classes_of_mixed_rates_with_a_silent_clip_are_learned(run, tmp_path):
    tones.write_folders(
        tmp_path / "clips", {"beep": procedural_clips(1, 44_100, 0)["beep"]}, 44_100
    )
    knocks = procedural_clips(100, 16_000, 0)["knock"]
    tones.write_folders(tmp_path / "clips", {"knock": [*knocks, np.zeros(800)]}, 16_000)
    changes = ["--set=steps=100", "--set=batch_size=32"]
    outcome = run("train", tmp_path / "clips", "--out", tmp_path / "model", SEED_CNN, *changes)
    assert outcome.code == 0
    assert "100.wav" in outcome.err

    new = procedural_clips(1, 16_000, 1)
    audio = np.concatenate([np.pad(new[label][0], 16_000) for label in ("knock", "beep")])
    events = sedjax.load(tmp_path / "model").detect(audio, 16_000)
    assert [event.label for event in events] == ["knock", "beep"]


def test_a_given_band_is_stored_and_sets_the_rate(run, clip_folders, tmp_path):
    small = "steps=1", "members=1", "channels=4", "stem_channels=2", "threshold=0.5"
    options = "--band", "250,1900", "--out", tmp_path / "model", *(f"--set={s}" for s in small)
    outcome = run("train", clip_folders, *options)
    assert outcome.code == 0 and "hearing 250 to 1900 Hz" in outcome.err
    model = sedjax.load(tmp_path / "model")
    assert model.detector.band == (250, 1900) and model.sample_rate < 16_000


def test_set_overrides_the_preset_and_resume_may_find_nothing(train_tones, tone_folders):
    assert train_tones(tone_folders, "--preset=quick")["settings"]["recipe"]["steps"] == 30
    written = train_tones(tone_folders, "--preset=quick", "--set=steps=150", "--seed=4", "--resume")
    assert (written["settings"]["recipe"]["steps"], written["training"]["seed"]) == (150, 4)


def test_validation_clips_are_used_and_none_is_held_out(train_tones, tone_folders, tmp_path):
    held = tones.write_folders(tmp_path / "held", {"low": tones.CLIPS["low"][:3]})
    training = train_tones(tone_folders, "--validation", held)["training"]
    assert training["clips"] == {"high": 4, "low": 4}
    assert training["validation"]["sounds"] == 3


def test_labelled_recordings_train_a_model_that_finds_their_events(train_tones, tmp_path):
    labels = ["low", "high"] * 4
    audio = np.concatenate([np.pad(tones.tone(label, 0.4), (1000, 600)) for label in labels])
    write_audio(tmp_path / "audio/night.wav", audio, tones.RATE)
    rows = [f"night.wav\t{2 * i + 1}\t{2 * i + 1.4}\t{label}\n" for i, label in enumerate(labels)]
    (tmp_path / "labels.tsv").write_text("filename\tonset\toffset\tevent_label\n" + "".join(rows))
    train_tones(tmp_path / "audio", "--labels", tmp_path / "labels.tsv")

    events = sedjax.load(tmp_path / "model").detect(tmp_path / "audio/night.wav")
    assert [event.label for event in events] == labels
    assert [event.onset for event in events] == pytest.approx(range(1, 16, 2), abs=0.05)


def test_a_validation_class_without_training_clips_is_named(run, clip_folders, tmp_path):
    shutil.copytree(clip_folders / "beep", tmp_path / "held/dog")
    outcome = run(
        "train", clip_folders, "--out", tmp_path / "model", "--validation", tmp_path / "held"
    )
    assert outcome.code == 1
    assert "'dog'" in outcome.err
