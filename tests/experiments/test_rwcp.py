import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from experiments import rwcp
from sedjax import SedjaxError

SOUND = np.round(9000 * np.sin(np.arange(4800) * np.pi / 24)).astype("<i2")
SIZES = {"bank": 83, "ring": 8}


def write_wav(root, name, number):
    (root / "group" / name).mkdir(parents=True, exist_ok=True)
    soundfile.write(root / "group" / name / f"{number:03}.wav", SOUND, 48_000)


def write_raw(root, name, number):
    for rate, step in [("48khz", 1), ("16khz", 3)]:
        folder = root / "nospeech/drysrc/a1" / name / rate
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{number:03}.raw").write_bytes(SOUND[::step].tobytes())
        (folder / f"._{number:03}.raw").write_bytes(b"litter")


def corpus(root, write):
    for name, size in SIZES.items():
        for number in range(size):
            write(root, name, number)
    (root / "classes.txt").write_text("bank\nring\n")
    return root, root / "classes.txt"


def numbers(sources):
    return [int(Path(source.name).stem) for source in sources]


@pytest.mark.parametrize("write", [write_wav, write_raw])
def test_the_first_80_clips_are_split_50_to_30_by_the_seed(tmp_path, write):
    arguments = corpus(tmp_path, write)
    training, test = rwcp.split_corpus(*arguments, seed=0)
    sizes = {name: (len(training[name]), len(test[name])) for name in training}
    assert sizes == {"bank": (50, 30), "ring": (5, 3)}
    assert sorted(numbers(training["bank"] + test["bank"])) == list(range(80))
    np.testing.assert_allclose(test["ring"][0].read(48_000), SOUND / 32_768, atol=0.005)

    again, other = (numbers(rwcp.split_corpus(*arguments, seed)[1]["bank"]) for seed in (0, 1))
    assert again == numbers(test["bank"])
    assert set(other) != set(again)


def test_the_default_is_50_classes_and_missing_ones_are_named(tmp_path):
    assert len(set(rwcp.CLASSES)) == 50
    with pytest.raises(SedjaxError, match="aircap"):
        rwcp.split_corpus(corpus(tmp_path, write_wav)[0], None, seed=0)


def test_a_class_in_two_folders_is_refused(tmp_path):
    write_wav(tmp_path / "z-copy", "ring", 0)
    with pytest.raises(SedjaxError, match="ring"):
        rwcp.split_corpus(*corpus(tmp_path, write_wav), seed=0)


def test_the_experiment_names_a_missing_corpus(tmp_path):
    script = Path(rwcp.__file__).with_name("early_detection.py")
    done = subprocess.run(
        [sys.executable, script, "nowhere"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 1
    assert "nowhere" in done.stderr
    assert "Traceback" not in done.stderr
    assert not any(tmp_path.iterdir())
