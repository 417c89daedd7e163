import errno
import re
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest

import sedjax
from sedjax.errors import SedjaxError, UsageError
from sedjax.io.audio import write_audio
from sedjax.training.threshold_search import GRID
from tests import tiny, tones

DETECTOR = tones.ToneDetector()


def train(data, **options):
    return sedjax.train(data, detector=DETECTOR, **options)


def interrupt(data, out, step):
    def progress(done, total):
        if done >= step:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(data, out=out, progress=progress)


def assert_same_model(found, expected):
    np.testing.assert_equal(*jax.device_get([jax.tree.leaves(found), jax.tree.leaves(expected)]))
    assert found.record == expected.record


@pytest.fixture(scope="module")
def unfinished(tone_folders, tmp_path_factory):
    """A folder that holds `model.partial`."""
    root = tmp_path_factory.mktemp("unfinished")
    interrupt(tone_folders, root / "model", step=1)
    return root


def test_training_runs_every_phase_and_records_it(tone_model):
    *rows, last = tone_model.record.history
    assert {row["phase"]: row["step"] for row in rows} == {"head": 150, "bias": 300}
    assert tone_model.weights.statistics["network"]["counts"]["steps"] == 300
    assert rows[-1]["loss"] < rows[0]["loss"] / 2
    training = tone_model.record.training
    assert (training["clips"], training["validation"]["sounds"]) == ({"high": 3, "low": 3}, 2)
    assert training["validation"]["f1"] == last["f1"]
    assert np.isin(tone_model.thresholds, np.float32(GRID)).all()


def test_another_seed_gives_other_weights(tone_folders, tone_model):
    other = train(tone_folders, seed=2**32 - 1)
    assert not np.allclose(*(m.weights.params["network"]["head"] for m in (other, tone_model)))


@pytest.mark.parametrize("step", [1, 150, 151, 300])
def test_resuming_ends_with_the_uninterrupted_model(tone_folders, tone_model, tmp_path, step):
    out, reports = tmp_path / "model", []
    interrupt(tone_folders, out, step)
    with pytest.raises(SedjaxError, match="unfinished"):
        sedjax.load(out, DETECTOR)
    train(tone_folders, out=out, resume=True, progress=lambda done, _: reports.append(done))
    assert all(done > step for done in reports)
    assert_same_model(sedjax.load(out, DETECTOR), tone_model)
    assert list(tmp_path.iterdir()) == [out]


def test_a_full_disk_keeps_the_old_model_and_the_checkpoint(
    tone_folders, tone_model, tmp_path, monkeypatch
):
    out, write_bytes = tmp_path / "model", Path.write_bytes
    train(tone_folders, out=out, seed=1)

    def no_room_for_weights(path, data):
        if path.name == "weights.safetensors":
            raise OSError(errno.ENOSPC, "No space left on device")
        return write_bytes(path, data)

    with monkeypatch.context() as patch, pytest.raises((OSError, SedjaxError), match="No space"):
        patch.setattr(Path, "write_bytes", no_room_for_weights)
        train(tone_folders, out=out)
    assert sedjax.load(out, DETECTOR).record.training["seed"] == 1
    train(tone_folders, out=out, resume=True, progress=lambda *_: pytest.fail("trained again"))
    assert_same_model(sedjax.load(out, DETECTOR), tone_model)


@pytest.mark.parametrize("change", ["seed", "settings", "data"])
def test_resuming_another_run_is_refused(tone_folders, unfinished, tmp_path, change):
    quieter = {label: [sound / 2 for sound in sounds] for label, sounds in tones.CLIPS.items()}
    others = {"seed": 1, "settings": {"steps": 151}, "data": tones.write_folders(tmp_path, quieter)}
    with pytest.raises(SedjaxError, match=r"model\.partial"):
        train(
            **{"data": tone_folders, change: others[change]}, out=unfinished / "model", resume=True
        )


def test_a_damaged_checkpoint_is_named_and_a_fresh_run_replaces_it(
    tone_folders, tone_model, unfinished, tmp_path
):
    out = shutil.copytree(unfinished, tmp_path / "copy") / "model"
    (file,) = out.with_name("model.partial").iterdir()
    whole = file.read_bytes()
    for size in (0, 20, len(whole) - 1):
        file.write_bytes(whole[:size])
        with pytest.raises(SedjaxError, match=r"model\.partial.*damaged"):
            train(tone_folders, out=out, resume=True)
    assert_same_model(train(tone_folders, out=out), tone_model)


def test_a_checkpoint_with_a_changed_weight_is_refused(tone_folders, unfinished, tmp_path):
    out = shutil.copytree(unfinished, tmp_path / "copy") / "model"
    (file,) = out.with_name("model.partial").iterdir()
    file.write_bytes(file.read_bytes()[:-64] + bytes(64))
    with pytest.raises(SedjaxError, match=r"model\.partial.*damaged"):
        train(tone_folders, out=out, resume=True)


def test_divergence_is_reported_and_saves_no_model(tone_folders, tmp_path):
    with pytest.raises(SedjaxError, match="diverged"):
        train(tone_folders, settings={"learning_rate": float("inf")}, out=tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_one_clip_a_class_trains_and_says_what_to_add(caplog):
    clips = {label: [sedjax.open_audio(tones.CLIPS[label][0], tones.RATE)] for label in tones.CLIPS}
    model = train(clips)
    assert model.record.training["clips"] == {"high": 1, "low": 1}
    assert re.search("too few sounds.*add", caplog.text)


def test_backgrounds_are_the_noise_that_the_threshold_is_chosen_in(tone_folders, tmp_path):
    """A background of one of the tones gives false alarms that a sound between them does not."""
    whine = sedjax.open_audio(tiny.tone(250, 1, tones.RATE), tones.RATE)
    elsewhere = train(tone_folders, backgrounds=[whine]).record.training["validation"]
    # This detector goes by level, so it misses the faintest of the validation events.
    assert elsewhere["precision"] > 0.9 and elsewhere["recall"] > 0.5
    write_audio(tmp_path / "hum.wav", np.pad(tones.tone("low", 0.1), (0, 900)), tones.RATE)
    in_hum = train(tone_folders, backgrounds=tmp_path).record.training["validation"]
    assert in_hum["f1"] < elsewhere["f1"] - 0.1


def test_resume_needs_a_folder_and_labels_need_recordings(tone_folders):
    with pytest.raises(UsageError, match="resume"):
        train(tone_folders, resume=True)
    with pytest.raises(UsageError, match="labels"):
        train({"low": [tone_folders / "low/0.wav"]}, labels="labels.tsv")


@pytest.mark.parametrize(("name", "value"), [("seed", -1), ("ignore", ["unsure"])])
def test_prepare_refuses_the_options_that_train_refuses(tone_folders, name, value):
    for function in (sedjax.train, sedjax.training.prepare):
        with pytest.raises(UsageError, match=name):
            function(tone_folders, detector=DETECTOR, **{name: value})
