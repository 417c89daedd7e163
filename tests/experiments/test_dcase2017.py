import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
import yaml

from experiments import dcase2017
from sedjax.errors import SedjaxError
from sedjax.events import Event

CLASSES = ["babycry", "glassbreak", "gunshot"]
SETUP = "data/source_data/cv_setup"
DEVTEST = "data/mixture_data/devtest/aaa"
EVENT_LIST = f"{DEVTEST}/meta/event_list_devtest_gunshot.csv"
RECIPES = f"{DEVTEST}/meta/mixture_recipes_devtest_gunshot.yaml"
TONES = {440: [0.1, 0.2], 1000: [0.3, 0.5]}


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".wav":
        soundfile.write(path, content, 48_000, "PCM_24")
    else:
        path.write_text(content if isinstance(content, str) else yaml.dump(content))


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def write_sources(root, subset, number, tones):
    time = np.arange(28_800) / 48_000
    sound = sum(
        0.5 * np.sin(2 * np.pi * hertz * time) * (onset <= time) * (time < offset)
        for hertz, (onset, offset) in tones.items()
    )
    for label in CLASSES:
        write(root / f"data/source_data/events/{label}/{number}.wav", np.stack([sound] * 2, 1))
    entries = [{"audio_filename": f"{number}.wav", "segment": span} for span in tones.values()]
    write(root / SETUP / f"events_{subset}.yaml", dict.fromkeys(CLASSES, entries))
    write(root / f"data/source_data/bgs/audio/{number}.wav", sound)
    background = {"filepath": f"audio/{number}.wav", "classname": "bus", "classid": 1}
    write(root / SETUP / f"bgs_{subset}.yaml", [background])


def write_mixtures(folder):
    """For each class: no event, an event, and a file that only the recipes still name."""
    subset = folder.parent.name
    for label in CLASSES:
        names = [f"mixture_{subset}_{label}_{number:03}_f00d.wav" for number in range(3)]
        present = {"event_present": True, "ebr": -6.0, "event_path": f"{label}/2.wav"}
        present |= {"event_start_in_mixture_seconds": 9.0, "event_length_seconds": 0.1}
        kinds = [{"event_present": False, "ebr": -np.inf}, present, present]
        recipes = [k | {"mixture_audio_filename": n} for k, n in zip(kinds, names, strict=True)]
        write(folder / f"meta/mixture_recipes_{subset}_{label}.yaml", recipes)
        rows = f"{names[0]}\n{names[1]}\t1.5\t2.25\t{label}\n"
        write(folder / f"meta/event_list_{subset}_{label}.csv", rows)
        for name in names[:2]:
            write(folder / "audio" / name, np.zeros(10))


@pytest.fixture
def root(tmp_path):
    write_sources(tmp_path, "devtrain", 1, TONES)
    write_sources(tmp_path, "devtest", 2, {2000: [0.2, 0.3]})
    write_mixtures(tmp_path / DEVTEST)
    return tmp_path


def read_all(root):
    return dcase2017.event_clips(root), dcase2017.backgrounds(root), dcase2017.mixtures(root)


@pytest.mark.parametrize("below", ["", "data", DEVTEST])
def test_the_download_is_found_from_any_of_three_folders(root, below):
    assert dcase2017.backgrounds(root / below) == [root / "data/source_data/bgs/audio/1.wav"]
    assert len(dcase2017.mixtures(root / below)) == 6


def test_another_folder_is_refused(tmp_path):
    (tmp_path / "data").mkdir()
    with pytest.raises(SedjaxError, match="source_data"):
        dcase2017.event_clips(tmp_path)


def test_clips_are_the_segments_of_one_subset(root):
    clips = dcase2017.event_clips(root)
    assert list(clips) == CLASSES
    for clip, (hertz, (onset, offset)) in zip(clips["gunshot"], TONES.items(), strict=True):
        assert "gunshot/1.wav" in clip.name
        tone = 0.5 * np.sin(
            2 * np.pi * hertz * np.arange(round((offset - onset) * 44_100)) / 44_100
        )
        np.testing.assert_allclose(clip.read(44_100), tone, atol=0.02)
    assert len(dcase2017.event_clips(root, "devtest")["gunshot"]) == 1


@pytest.mark.parametrize("subset", ["devtest", "evaltest"])
def test_mixtures_have_the_lists_files_and_times_and_the_recipes_origins(tmp_path, subset):
    folder = tmp_path / "data/mixture_data" / subset / "aaa"
    write_mixtures(folder)
    found = dcase2017.mixtures(tmp_path, subset)
    assert [mixture.label for mixture in found] == sorted(CLASSES * 2)
    empty, full = (folder / f"audio/mixture_{subset}_gunshot_00{i}_f00d.wav" for i in (0, 1))
    assert found[4:] == [
        (empty, "gunshot", None, None, None),
        (full, "gunshot", Event(1.5, 2.25, "gunshot"), -6.0, "gunshot/2.wav"),
    ]


def test_the_list_decides_which_files_hold_an_event(root):
    name = "mixture_devtest_gunshot_00{}_f00d.wav".format
    write(root / EVENT_LIST, f"{name(0)}\t3.0\t4.0\tgunshot\n{name(1)}\n")
    found = [mixture[2:] for mixture in dcase2017.mixtures(root)[4:]]
    assert found == [(Event(3.0, 4.0, "gunshot"), None, None), (None, None, None)]


def test_several_sets_of_mixtures_are_named_unless_the_root_is_one(root):
    other = (root / DEVTEST).with_name("bbb")
    write_mixtures(other)
    with pytest.raises(SedjaxError, match="aaa, bbb"):
        dcase2017.mixtures(root)
    assert {mixture.path.parents[1] for mixture in dcase2017.mixtures(other)} == {other}


def test_python_2_tags_and_windows_paths_are_read(root):
    edit(root / RECIPES, "gunshot/2.wav", r"!!python/unicode 'gunshot\2.wav'")
    edit(root / SETUP / "events_devtrain.yaml", "segment:", "segment: !!python/tuple")
    clips, _, mixtures = read_all(root)
    assert [clip.duration for clip in clips["gunshot"]] == [0.1, 0.2]
    assert mixtures[-1].source == "gunshot/2.wav"


@pytest.mark.parametrize(
    "piece",
    [
        f"{SETUP}/events_devtrain.yaml",
        "data/source_data/events/gunshot/1.wav",
        "data/source_data/bgs/audio/1.wav",
        "data/mixture_data/devtest",
        f"{DEVTEST}/meta",
        f"{DEVTEST}/audio/mixture_devtest_gunshot_000_f00d.wav",
        EVENT_LIST,
        RECIPES,
    ],
)
def test_a_missing_piece_is_named(root, piece):
    shutil.move(root / piece, root / "elsewhere")
    with pytest.raises(SedjaxError, match=f"/{Path(piece).name}"):
        read_all(root)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        (RECIPES, "ebr:", "snr:", "gunshot.yaml: lacks the key 'ebr'"),
        (RECIPES, "-6.0", "!!python/object/apply:float [6]", "gunshot.yaml: .*python/object"),
        (EVENT_LIST, "\tgunshot", "\tbabycry", "must hold one gunshot"),
        (f"{SETUP}/events_devtrain.yaml", "- 0.", "- 9.", "1.wav from 9.1 to 9.2 s"),
    ],
)
def test_a_damaged_file_is_named(root, file, old, new, message):
    edit(root / file, old, new)
    with pytest.raises(SedjaxError, match=message):
        read_all(root)


def test_an_empty_event_list_is_refused(root):
    write(root / EVENT_LIST, "")
    with pytest.raises(SedjaxError, match="lists no mixture"):
        dcase2017.mixtures(root)


def test_importing_the_reader_needs_no_jax():
    code = "import sys, experiments.dcase2017; assert 'jax' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[2], check=True)
