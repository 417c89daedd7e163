"""`train`, `synth`, `sweep` and `info` name a mistake and leave every file as it was.

A traceback would be an exception here, as `run` calls the commands in this process.
"""

import shutil

import pytest

ON_CLIPS = ["train", "synth", "sweep model"]


@pytest.fixture
def refuses(run, clip_folders, model_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(model_folder, "model")
    for label in ("beep", "knock"):
        shutil.copytree(clip_folders / label, f"clips/{label}")

    def snapshot():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    def check(command, code, naming):
        before = snapshot()
        outcome = run(*command.split())
        assert (outcome.code, outcome.out) == (code, "")
        assert naming in outcome.err
        assert snapshot() == before

    return check


@pytest.mark.parametrize("command", ON_CLIPS)
def test_faulty_clips(refuses, tmp_path, command):
    refuses(f"{command} nowhere --out out", 1, "nowhere")
    refuses(f"{command} clips/beep --out out", 1, "clips/beep")
    refuses(f"{command} clips/beep/0.wav --out out", 1, "0.wav")
    (tmp_path / "clips/bell").mkdir()
    refuses(f"{command} clips --out out", 1, "clips/bell")
    (tmp_path / "clips/bell/text.wav").write_text("not audio")
    refuses(f"{command} clips --out out", 1, "text.wav")


@pytest.mark.parametrize("command", ON_CLIPS)
def test_an_output_that_is_not_ours(refuses, tmp_path, command):
    (tmp_path / "notes.txt").write_text("mine")
    for out in ("clips", "notes.txt", "."):
        refuses(f"{command} clips --out {out}", 1, out)


@pytest.mark.parametrize("command", ["info {}", "sweep {} clips --out out"])
def test_a_missing_or_damaged_model(refuses, tmp_path, command):
    for name in ("nowhere", "clips", "model/model.json"):
        refuses(command.format(name), 1, name)
    (tmp_path / "model/weights.safetensors").write_bytes(b"")
    refuses(command.format("model"), 1, "weights.safetensors")


def test_a_sweep_keeps_its_model_and_names_a_class_that_the_model_lacks(refuses, tmp_path):
    refuses("sweep model clips --out model", 1, "model")
    (tmp_path / "clips/beep").rename(tmp_path / "clips/dog")
    refuses("sweep model clips --out out", 1, "dog")


@pytest.mark.parametrize("option", ["--labels", "--backgrounds", "--validation"])
def test_a_missing_input_of_train(refuses, option):
    refuses(f"train clips --out out {option} nowhere", 1, "nowhere")


@pytest.mark.parametrize(
    ("command", "naming"),
    [
        ("train --detector magic", "magic"),
        ("train --preset slow", "slow"),
        ("train --preset paper", "causal has no preset 'paper'"),
        ("train --set delay=60 --set resolution=0.01", "delay must be"),
        ("train --band 900", "LOW,HIGH"),
        ("train --band 900,300", "lower first"),
        ("train --band 9000,20000", "the sounds end at 8000 Hz"),
        ("train --band 300,900 --detector seed-cnn", "takes no band"),
        ("train --set steps", "steps"),
        ("train --set steps=many", "steps"),
        ("train --set steps=0", "steps"),
        ("train --set steps=1.5", "steps"),
        ("train --set learning_rate=nan", "learning_rate"),
        ("train --set colour=1", "colour"),
        ("train --seed -1", "seed"),
        ("synth --scenes 0", "scenes"),
        ("synth --duration 1e9", "duration"),
        ("synth --events 100000000", "events"),
        ("synth --keep 0", "keep"),
        ("synth --snr loud", "loud"),
        ("synth --snr nan", "snr"),
        ("synth --seed 4294967296", "seed"),
        ("sweep model --scenes -1", "scenes"),
        ("sweep model --keep 1,,0.5", "keep"),
        ("sweep model --keep 50", "keep"),
        ("sweep model --snr clean,loud", "loud"),
    ],
)
def test_wrong_usage(refuses, command, naming):
    refuses(f"{command} clips --out out", 2, naming)


@pytest.mark.parametrize("command", ON_CLIPS)
def test_the_output_must_be_named(refuses, command):
    refuses(f"{command} clips", 2, "out")
