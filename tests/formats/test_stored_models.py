"""Models stored by a release load whole, and find what they found then."""

import json
from pathlib import Path

import chex
import pytest
from numpy.testing import assert_allclose

import sedjax
from sedjax.config import flattened
from sedjax.detectors import DETECTORS
from sedjax.io.model_folder import FORMAT_VERSION

HERE = Path(__file__).parent
STORED = sorted(path.parent for path in HERE.glob("*/*/model.json"))
each_model = pytest.mark.parametrize("folder", STORED, ids=lambda path: "-".join(path.parts[-2:]))


def by_name(settings):
    return {(path.rpartition(".")[2], value) for path, value in flattened(settings).items()}


def test_every_detector_has_a_model_in_the_current_format():
    assert {path.name for path in STORED if path.parent.name == str(FORMAT_VERSION)} == {*DETECTORS}


@each_model
def test_a_stored_model_finds_the_same_events(folder):
    expected = json.loads(folder.with_suffix(".json").read_text())
    found = sedjax.load(folder).detect(folder.with_name("scene.flac"))
    assert [event.label for event in found] == [row[2] for row in expected] != []
    assert_allclose([event[:2] for event in found], [row[:2] for row in expected], atol=1e-6)
    assert_allclose([event[3] for event in found], [row[3] for row in expected], atol=1e-3)


@each_model
def test_saving_it_again_loses_nothing(folder, tmp_path):
    model = sedjax.load(folder)
    model.save(tmp_path / "model")
    chex.assert_trees_all_equal(sedjax.load(tmp_path / "model"), model)
    old, new = (json.loads((at / "model.json").read_text()) for at in (folder, tmp_path / "model"))
    old["settings"].pop("wariness", None)  # it hid clear events, so stored models lose it too
    assert by_name(old["settings"]) <= by_name(new["settings"])
    assert all(old[key] == new[key] for key in ("classes", "thresholds", "training"))
    assert len(model.record.history) == len((folder / "history.jsonl").read_text().splitlines())
