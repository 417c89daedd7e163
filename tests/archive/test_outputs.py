"""What `detect` writes, where, and what it leaves alone."""

import json
import os
from pathlib import Path

import pytest

from sedjax.archive.outputs import means_folder, output_stems
from sedjax.io.labels import FORMATS, read_labels, write_labels
from sedjax.io.labels.writing import Recording
from sedjax.io.score_tables import read_durations
from tests.archive.recordings import assert_same_events, contents, record


@pytest.fixture
def reference(truth):
    with Path("reference.tsv").open("w", encoding="utf-8") as stream:
        write_labels(stream, [Recording(*item, 3.5) for item in truth.items()], "tsv")
    return "reference.tsv"


def f1(run, reference, estimate):
    return json.loads(run("score", reference, estimate, "--json").out)["event"]["micro"]["f1"]


def test_standard_output_is_the_table_that_a_file_gets(detect, truth):
    outcome = detect("audio")
    assert (outcome.code, sorted(path.name for path in Path().iterdir())) == (0, ["audio"])
    assert outcome.out.startswith("filename\tonset\toffset\tevent_label\tconfidence\n")
    assert detect("audio", "--out", "e.tsv").out == ""
    assert Path("e.tsv").read_text("utf-8") == outcome.out
    found = read_labels(Path("e.tsv"))
    assert list(found) == list(truth)
    for name, events in truth.items():
        assert_same_events(found[name], events)


@pytest.mark.parametrize(
    ("arguments", "start"),
    [
        (["e.csv"], "filename"),
        (["e.JSON"], "["),
        (["e.selections.txt"], "Selection"),
        (["e.txt", "--format", "raven"], "Selection"),
    ],
)
def test_score_reads_a_table(detect, run, reference, arguments, start):
    assert detect("audio", "--out", *arguments).code == 0
    assert Path(arguments[0]).read_text("utf-8").startswith(start)
    assert f1(run, reference, arguments[0]) == 1


@pytest.mark.parametrize("format", FORMATS)
def test_score_reads_a_folder_even_where_names_clash(detect, run, truth, format):
    truth["a.flac"] = record(Path("audio/a.flac"), chirp=1.0)
    truth["files.wav"] = record(Path("audio/files.wav"), hiss=2.0)
    with Path("reference.tsv").open("w", encoding="utf-8") as stream:
        write_labels(stream, [Recording(*item, 3.5) for item in truth.items()], "tsv")
    assert detect("audio", "--out", "out", "--format", format).code == 0
    assert len(contents(Path("out"))) == len(truth) + 1
    assert f1(run, "reference.tsv", "out") == 1


def test_psds_reads_the_scores_and_the_durations(detect, run, reference):
    detect("audio", "--out", "e.tsv", "--scores", "s")
    outcome = run("psds", reference, "s", "--durations", "e.files.tsv", "--json")
    assert json.loads(outcome.out)["psds"] == pytest.approx(1)


def test_a_class_threshold_stands_above_the_general_one(detect):
    rows = detect("audio", "--threshold", "buzz=0.3", "--threshold", "1").out.splitlines()
    assert {row.split("\t")[3] for row in rows[1:]} == {"buzz", ""}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--threshold", "dog=0.5"], "no class 'dog'"),
        (["--threshold", "high"], "not a number"),
        (["--threshold", "nan"], "from 0 to 1"),
        (["--shard", "0/4"], "from 1/N to N/N"),
        (["--shard", "5/4"], "from 1/N to N/N"),
        (["--shard", "half"], "takes I/N"),
        (["--format", "xml", "--out", "out"], "no format 'xml'"),
        (["--format", "audacity"], "one recording"),
        (["--out", "e.txt"], "one recording"),
        (["--out", "audio/a.wav"], "name for audio"),
        (["--resume"], "needs the --out"),
        (["--out", "out", "--scores", "out"], "two outputs"),
        (["--out", "s/b.tsv", "--scores", "s"], "two outputs"),
    ],
)
def test_wrong_usage_writes_nothing(detect, arguments, cause):
    before = contents(Path())
    outcome = detect("audio", *arguments)
    assert (outcome.code, outcome.out, contents(Path())) == (2, "", before)
    assert cause in outcome.err


@pytest.mark.parametrize(
    ("theirs", "arguments"),
    [
        ("audio/b.txt", ["--out", "audio", "--format", "audacity"]),
        ("reference.tsv", ["--out", "reference.tsv"]),
        ("e.files.tsv", ["--out", "e.tsv"]),
        ("audio/b.tsv", ["--scores", "audio"]),
        ("audio/b.png", ["--plot", "audio"]),
        ("plots", ["--plot", "plots"]),
    ],
)
def test_a_file_of_the_users_is_refused_before_any_work(detect, theirs, arguments):
    Path(theirs).write_text("0.5\t1.0\tdog\n")
    before = contents(Path())
    outcome = detect("audio", *arguments)
    assert (outcome.code, outcome.out, contents(Path())) == (1, "", before)
    assert theirs in outcome.err


def test_our_own_files_are_replaced_until_someone_edits_them(detect):
    command = ("audio", "--out", "audio", "--format", "audacity")
    assert detect(*command, "--threshold", "1").code == 0
    assert Path("audio/a.txt").read_text() == ""
    assert detect(*command).code == 0
    corrected = Path("audio/a.txt").read_text().replace("beep", "alarm")
    Path("audio/a.txt").write_text(corrected)
    assert detect(*command).code == 1
    assert Path("audio/a.txt").read_text() == corrected


def test_a_link_does_not_lead_an_output_out_of_its_folder(detect, tmp_path):
    for name in ("out", "elsewhere"):
        Path(name).mkdir()
    Path("out/site 1").symlink_to(tmp_path / "elsewhere")
    assert "a link leads" in detect("audio", "--out", "out").err
    assert contents(Path("elsewhere")) == {}


def test_shards_share_folders_and_add_up_to_the_whole(detect, truth):
    detect("audio", "--out", "whole/labels", "--scores", "whole/scores")
    listed = []
    for index in (1, 2, 3):
        folders = ("--out", "parts/labels", "--scores", "parts/scores")
        assert detect("audio", *folders, "--shard", f"{index}/3").code == 0
        listing = Path(f"parts/labels/files.{index}-of-3.tsv")
        listed.append(list(read_durations(listing)))
        listing.unlink()
    Path("whole/labels/files.tsv").unlink()
    assert contents(Path("parts")) == contents(Path("whole"))
    assert sorted(name for names in listed for name in names) == list(truth)
    assert max(map(len, listed)) < len(truth)


def test_a_shard_does_not_replace_the_table_of_another(detect):
    codes = [detect("audio", "--out", "e.tsv", "--shard", share).code for share in ("1/2",) * 2]
    assert codes == [0, 0]
    assert detect("audio", "--out", "e.tsv", "--shard", "2/2").code == 1


def test_stems_stay_distinct():
    stems = output_stems(["a.wav", "a.flac", "a.wav.mp3", "B.wav", "b.ogg", "c.wav", "d/c.wav"])
    assert len({stem.casefold() for stem in stems.values()}) == len(stems)
    assert (stems["c.wav"], stems["d/c.wav"]) == ("c", "d/c")


def test_which_new_names_mean_a_folder(truth):
    names = ["out", "run-0.5", "out.d/", "e.tsv", "e.raven"]
    assert [means_folder(name) for name in names] == [True, True, True, False, False]


def test_an_empty_placeholder_or_a_device_takes_the_table(detect, truth):
    Path("made-by-mktemp").touch()
    assert detect("audio", "--out", "made-by-mktemp").code == 0
    assert Path("made-by-mktemp").read_text() == detect("audio").out
    outcome = detect("audio", "--out", os.devnull)
    assert (outcome.code, outcome.out) == (0, "")


def test_a_run_whose_every_file_fails_still_lists_them(detect):
    assert detect("typo.wav", "--out", "events.tsv").code == 1
    assert "typo.wav\t\tfailed" in Path("events.files.tsv").read_text()
    assert not Path("events.tsv").exists()
