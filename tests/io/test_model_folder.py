"""Whatever a model folder holds, loading gives a sound model or a message that names it."""

import hashlib
import json
import random
import shutil

import jax
import numpy as np
import pytest
import safetensors.numpy

import sedjax
from sedjax.errors import SedjaxError, UsageError

FILES = ["history.jsonl", "model.json", "weights.safetensors"]
NUMBERS = [-1, 0, 1, 0.5, 17, 2**31, 10**400, 1e308, float("nan"), float("inf")]
STRANGE = [*NUMBERS, None, True, "", "1", "os.system", [], [[]], ["a", "a"], {}, {"a": {"b": {}}}]


@pytest.fixture
def folder(model_folder, tmp_path):
    return shutil.copytree(model_folder, tmp_path / "the-model")


def describe(folder, **changes):
    description = json.loads((folder / "model.json").read_text()) | changes
    (folder / "model.json").write_text(json.dumps(description))
    return description


def replace_weights(folder, weights):
    (folder / "weights.safetensors").write_bytes(weights)
    describe(folder, weights_sha256=hashlib.sha256(weights).hexdigest())


def loads(folder):
    try:
        model = sedjax.load(folder)
    except SedjaxError as error:
        assert "the-model" in str(error)
        assert not isinstance(error, UsageError)
        return False
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(model))
    assert model.thresholds.shape == (len(model.classes),)
    return True


def garble(data, draw, reach=None):
    at = draw.randrange(reach or len(data))
    other = draw.choice([draw.randbytes(1), b"9", b"-", b'"', b"[", b"\xff" * 8])
    head, tail = data[:at], data[at:]
    return draw.choice(
        [head, head + tail[1:], head + other + tail, head + other + tail[len(other) :]]
    )


def test_the_folder_holds_three_files_that_other_tools_read(folder, model):
    assert sorted(path.name for path in folder.iterdir()) == FILES
    description = describe(folder)
    assert (description["detector"], description["classes"]) == ("seed-cnn", list(model.classes))
    rows = [json.loads(line) for line in (folder / "history.jsonl").read_text().splitlines()]
    assert "loss" in rows[0] and "f1" in rows[-1]
    arrays = safetensors.numpy.load_file(folder / "weights.safetensors")
    assert len(arrays) == len(jax.tree.leaves(model.weights))


def test_a_newer_format_is_refused_by_name(folder):
    (folder / "model.json").write_text('{"format_version": 99}')
    with pytest.raises(SedjaxError, match=r"the-model.*version 99"):
        sedjax.load(folder)


@pytest.mark.parametrize("name", FILES)
def test_a_missing_or_unreadable_file_is_named(folder, name):
    (folder / name).unlink()
    with pytest.raises(SedjaxError, match=name):
        sedjax.load(folder)
    (folder / name).write_text("[" * 100_000)
    with pytest.raises(SedjaxError, match=name):
        sedjax.load(folder)


def test_one_changed_bit_in_the_weights_is_noticed(folder):
    weights = bytearray((folder / "weights.safetensors").read_bytes())
    weights[-4] ^= 1
    (folder / "weights.safetensors").write_bytes(weights)
    assert not loads(folder)


def test_weights_must_be_the_ones_that_the_settings_describe(folder):
    arrays = safetensors.numpy.load_file(folder / "weights.safetensors")
    name, array = arrays.popitem()
    wrong = [array * np.nan, array[1:], array[None], array.astype(float), array.astype(bool)]
    for change in [{}, {name: array, "extra": array}, *({name: value} for value in wrong)]:
        replace_weights(folder, safetensors.numpy.save(arrays | change))
        assert not loads(folder)
    replace_weights(folder, safetensors.numpy.save(arrays | {name: array}))
    assert loads(folder)


def test_a_missing_setting_takes_its_default(folder, model):
    settings = describe(folder)["settings"]
    del settings["pipeline"]["frontend"]["sample_rate"]
    describe(folder, settings=settings)
    assert sedjax.load(folder).detector == model.detector


def test_strange_values_in_the_description(folder, run):
    original, draw, outcomes = (folder / "model.json").read_text(), random.Random(0), set()
    for _ in range(150):
        holder = description = json.loads(original)
        key = draw.choice(list(holder))
        while isinstance(holder[key], dict | list) and draw.random() < 0.7:
            holder = holder[key]
            key = draw.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        holder[key] = draw.choice(STRANGE)
        (folder / "model.json").write_text(json.dumps(description))
        outcomes.add(loaded := loads(folder))
        assert run("info", folder).code in ([0] if loaded else [0, 1])
    assert outcomes == {True, False}


@pytest.mark.parametrize("name", ["model.json", "history.jsonl"])
def test_garbled_text(folder, name):
    original, draw, refused = (folder / name).read_bytes(), random.Random(0), 0
    for _ in range(40):
        (folder / name).write_bytes(garble(original, draw))
        refused += not loads(folder)
    assert refused > 10


def test_garbled_weight_headers_under_a_matching_checksum(folder):
    original, draw, refused = (folder / "weights.safetensors").read_bytes(), random.Random(0), 0
    for _ in range(100):
        replace_weights(folder, garble(original, draw, draw.choice([8, original.index(b"}}")])))
        refused += not loads(folder)
    assert refused > 50
    for kind in (b"BF16", b"F8_E4M3", b"C64", b"U64"):
        size = {b"BF16": 4, b"F8_E4M3": 8}.get(kind, 1)
        header = b'{"a":{"dtype":"%s","shape":[%d],"data_offsets":[0,8]}}' % (kind, size)
        replace_weights(folder, len(header).to_bytes(8, "little") + header + bytes(8))
        assert not loads(folder)
