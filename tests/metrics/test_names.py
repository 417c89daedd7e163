import time

import pytest

from sedjax.errors import SedjaxError
from sedjax.metrics.pairing import match_names


@pytest.mark.parametrize(
    ("name", "candidate"),
    [
        ("a.wav", "audio/a.wav"),
        ("./audio/a.wav", "a.wav"),
        ("C:\\field\\a.wav", "field/a.wav"),
        ("a", "audio/a.WAV"),
        ("a.tsv", "a.wav"),
        ("a.flac", "a.wav"),
        ("A.WAV", "a.wav"),
        ("old/a.wav", "new/a.wav"),
        ("clip_60.000_70.000", "clip_60.000_70.000.wav"),
        ("cafe\u0301.wav", "caf\u00e9.wav"),
        ("take\u00a01.wav", "take 1.wav"),
    ],
)
def test_one_recording_under_two_names(name, candidate):
    assert match_names([name, "b.wav"], ["c.wav", candidate]) == {name: candidate}
    assert match_names([candidate], [name]) == {candidate: name}


@pytest.mark.parametrize(
    ("name", "candidate"),
    [("take.left", "take.right"), ("clip_1.000", "clip_1.500"), ("ba.wav", "a.wav"), ("", "a")],
)
def test_different_recordings_stay_apart(name, candidate):
    assert match_names([name], [candidate]) == {}


def test_the_longest_shared_path_wins():
    names = ["a.wav", "x/a.wav", "y/a"]
    candidates = ["audio/y/a.wav", "audio/x/a.wav", "audio/a.wav"]
    assert match_names(names, candidates) == dict(zip(names, candidates[::-1], strict=True))


def test_the_same_extension_wins():
    assert match_names(["a.wav"], ["x/a.flac", "x/a.wav"]) == {"a.wav": "x/a.wav"}


def test_folders_that_both_sides_know_are_not_confused():
    matches = match_names(["north/1.wav", "north/2.wav"], ["north/1.wav", "south/2.wav"])
    assert matches == {"north/1.wav": "north/1.wav"}


@pytest.mark.parametrize("several", [["x/a.wav", "y/a.wav"], ["a.wav", "a.flac"]])
def test_a_tie_names_both_files(several):
    for names, candidates in ((["a"], several), (several, ["a"])):
        with pytest.raises(SedjaxError, match=f"a: could be {several[0]} or {several[1]}"):
            match_names(names, candidates)


def test_many_folders_with_the_same_base_name_take_linear_time():
    names = [f"site{index}/001" for index in range(20_000)]
    start = time.process_time()
    matches = match_names(names, [f"audio/{name}.wav" for name in names])
    assert time.process_time() - start < 5
    assert matches == {name: f"audio/{name}.wav" for name in names}
