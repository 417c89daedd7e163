"""`train --config`, and `--detector MODULE:FUNCTION` when it goes wrong."""

import json
import shutil
import sys
from pathlib import Path

import pytest

import sedjax
from tests import tones

OWN = "--detector=tests.tones:ToneDetector"
STORED = Path(__file__).parents[1] / "formats"


@pytest.fixture
def here(tone_folders, tmp_path, monkeypatch):
    """The working folder is the home folder too, and holds `clips`."""
    shutil.copytree(tone_folders, tmp_path / "clips")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(sys, "path", list(sys.path))
    return tmp_path


@pytest.fixture
def first(run, here):
    assert run("train", "clips", OWN, "--set=steps=20", "--seed=3", "--out=first").code == 0
    return Path("first")


def description(folder):
    return json.loads(Path(folder, "model.json").read_text())


def test_a_model_repeats_its_run_from_anywhere_and_names_no_home(run, here, first, monkeypatch):
    assert str(here) not in (first / "model.json").read_text()
    Path("other").mkdir()
    Path("other/run.yaml").write_text(run("info", first, "--config").out)
    monkeypatch.chdir("clips")
    for number, config in enumerate([here / first, here / "other/run.yaml"]):
        outcome = run("train", "--config", config, OWN, "--out", here / str(number))
        assert outcome.code == 0 and "not those" not in outcome.err
        assert description(here / str(number)) == description(here / first)


def test_options_win_and_changed_data_are_named(run, first):
    tones.write_folders(Path("clips"), {"low": [tones.tone("low", 0.5)]})
    outcome = run("train", "--config", first, OWN, "--seed=0", "--preset=quick", "--out=second")
    assert outcome.code == 0 and "training data are not those" in outcome.err
    second = description("second")
    assert (second["training"]["seed"], second["settings"]["recipe"]["steps"]) == (0, 30)


def test_paths_count_from_the_file(run, here):
    Path("runs").mkdir()
    Path("runs/a.yaml").write_text("data: ../clips\nsettings:\n  steps: 7\n  learning_rate: 1e-2\n")
    assert run("train", "--config=runs/a.yaml", OWN, "--out=model").code == 0
    recipe = description("model")["settings"]["recipe"]
    assert (recipe["steps"], recipe["learning_rate"]) == (7, 0.01)


def test_a_preset_on_the_command_line_takes_the_place_of_the_files(run, here):
    Path("a.yaml").write_text("data: clips\npreset: quick\n")
    assert run("train", "--config=a.yaml", OWN, "--preset=standard", "--out=model").code == 0
    assert description("model")["settings"]["recipe"]["steps"] == 150


def test_no_file_causes_an_import(run, first):
    Path("planted.py").write_text("raise AssertionError('imported')")
    planted = description(first) | {"detector": "planted:detector"}
    (first / "model.json").write_text(json.dumps(planted))
    for command in ("train --config first --out second", "detect first clips"):
        outcome = run(*command.split())
        assert outcome.code and "--detector MODULE:FUNCTION" in outcome.err


def test_a_run_with_a_loss_from_python_is_not_repeated_with_another(run, here, model):
    parts = model.record.recipe_parts | {"recipe.loss": "hinge"}
    record = sedjax.inference.model.Record(recipe_parts=parts)
    sedjax.Model(model.weights, model.thresholds, model.detector, model.classes, record).save("m")
    outcome = run("train", "clips", "--config=m", "--out=second")
    assert outcome.code == 2 and "made with hinge as its loss" in outcome.err


def test_a_model_of_the_first_format_gives_its_settings(run, here):
    old = STORED / "1/seed-cnn"
    assert "names none" in run("train", "--config", old, "--out=new").err
    assert run("train", "clips", "--config", old, "--set=steps=8", "--out=new").code == 0
    assert sedjax.load("new").detector == sedjax.load(old).detector


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("stepz: 3", "stepz"),
        ("settings: {stepz: 3}", "stepz"),
        ("seed: many", "seed"),
        ("digests: {dta: x}", "dta"),
        ("detector: casual", "none of causal"),
        ("- clips", "a configuration has"),
        ("data: [", "not YAML"),
        ("data: !!python/name:os.system", "not YAML"),
    ],
)
def test_a_wrong_configuration_is_refused_by_name(run, here, text, named):
    Path("run.yaml").write_text(text)
    outcome = run("train", "clips", "--config=run.yaml", "--out=model")
    assert outcome.code == 2 and "run.yaml" in outcome.err and named in outcome.err


@pytest.mark.parametrize(
    ("name", "named"),
    [
        ("absent:detector", "working folder"),
        ("ideas:absent", "no function 'absent'"),
        ("ideas:number", "must return a Pipeline"),
        ("ideas:needy", "no arguments"),
        ("ideas.py:number", "such as mine:detector"),
    ],
)
def test_a_wrong_function_is_refused_by_name(run, here, name, named):
    Path("ideas.py").write_text("def number():\n    return 1\ndef needy(size):\n    pass\n")
    outcome = run("train", "clips", "--detector", name, "--out=model")
    assert outcome.code == 2 and named in outcome.err
