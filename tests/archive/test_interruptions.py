"""Kills, full disks, closed pipes and Ctrl-C, and carrying on afterwards."""

import dataclasses
import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import jax
import pytest

from sedjax.archive import detect_files, scanning
from sedjax.archive.resuming import Journal, open_journal
from sedjax.errors import SedjaxError
from tests.archive.recordings import contents, record

# Sends itself the signal that the first argument names when two recordings are done.
SIGNALLING = """
import os, sys
from sedjax.cli import main
from sedjax.archive.resuming import Journal

def add(journal, recording, stamp, add=Journal.add):
    add(journal, recording, stamp)
    if len(journal.stamps()) == 2:
        os.kill(os.getpid(), int(sys.argv[1]))

Journal.add = add
main(sys.argv[2:])
"""


def command(number, *arguments, **options):
    line = [sys.executable, "-c", SIGNALLING, *map(str, (int(number), "detect", *arguments))]
    return subprocess.run(line, stderr=subprocess.PIPE, text=True, **options)


@pytest.fixture
def opened(monkeypatch):
    """The base names of the recordings that have been read."""
    names, real = [], scanning.open_audio
    monkeypatch.setattr(scanning, "open_audio", lambda path: names.append(path.name) or real(path))
    return names


@pytest.fixture
def interrupt(detect, monkeypatch):
    """Run `detect` until `error` is raised, when two recordings are done."""

    def until(error, *arguments):
        def add(journal, recording, stamp, add=Journal.add):
            if len(journal.stamps()) == 2:
                raise error
            add(journal, recording, stamp)

        with monkeypatch.context() as patch:
            patch.setattr(Journal, "add", add)
            return detect("audio", *arguments)

    return until


def test_resuming_after_a_kill_gives_the_uninterrupted_result(detect, model_folder, opened):
    def into(folder):
        return "audio", "--out", f"{folder}/e.selections.txt", "--scores", f"{folder}/scores"

    assert command(signal.SIGKILL, model_folder, *into("killed")).returncode == -signal.SIGKILL
    assert not Path("killed/e.selections.txt").exists()
    assert detect(*into("killed"), "--resume").code == 0
    assert sorted(opened) == ["a.wav", "né.wav", "quiet.wav"]
    detect(*into("whole"))
    assert contents(Path("killed")) == contents(Path("whole"))


def test_ctrl_c_is_quiet_and_a_lost_output_is_made_again(detect, interrupt, opened):
    outcome = interrupt(KeyboardInterrupt, "--out", "out")
    assert (outcome.code, outcome.err.strip()) == (130, "")
    Path("out/b.tsv").unlink()
    opened.clear()
    assert detect("audio", "--out", "out", "--resume").code == 0
    assert len(opened) == 4
    detect("audio", "--out", "whole")
    assert contents(Path("out")) == contents(Path("whole"))


def test_a_full_disk_ends_the_run_and_leaves_no_half_file(detect, monkeypatch):
    def write(writer, edges, scores):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(scanning.ScoreWriter, "write", write)
        outcome = detect("audio", "--out", "e.tsv", "--scores", "s")
    assert outcome.code == 1
    assert "No space left on device: 's/a.tsv'" in outcome.err
    assert contents(Path("s")) == {} and not Path("e.tsv").exists()
    assert detect("audio", "--out", "e.tsv", "--scores", "s", "--resume").code == 0


def test_a_closed_pipe_ends_quietly(model_folder, truth):
    reading, writing = os.pipe()
    os.close(reading)
    assert command(0, model_folder, "audio", stdout=writing).stderr == ""
    os.close(writing)


@pytest.mark.parametrize(
    ("change", "arguments", "cause"),
    [
        (lambda: None, ["--threshold", "0.123"], "other thresholds"),
        (lambda: None, ["--scores", "s"], "--scores"),
        (lambda: record(Path("audio/a.wav"), 3.0, hiss=1.0), [], "a.wav has changed"),
        (Path("audio/b.flac").unlink, [], "b.flac has changed or gone"),
    ],
)
def test_resuming_is_refused_over_a_change(detect, interrupt, change, arguments, cause):
    interrupt(KeyboardInterrupt, "--out", "e.tsv")
    change()
    outcome = detect("audio", "--out", "e.tsv", "--resume", *arguments)
    assert outcome.code == 1 and cause in outcome.err
    assert detect("audio", "--out", "e.tsv", *arguments).code == 0
    assert not Path("e.tsv.partial").exists()


def test_another_site_does_not_discard_an_interrupted_run(detect, interrupt, opened):
    interrupt(KeyboardInterrupt, "--out", "e.tsv")
    record(Path("other/a.wav"), hiss=2.0)
    outcome = detect("other", "--out", "e.tsv")
    assert outcome.code == 1 and "e.tsv.partial: was made with recordings" in outcome.err
    opened.clear()
    assert (detect("audio", "--out", "e.tsv", "--resume").code, len(opened)) == (0, 3)


def test_resuming_is_refused_over_other_weights(model, interrupt):
    interrupt(KeyboardInterrupt, "--out", "e.tsv")
    other = dataclasses.replace(
        model, weights=jax.tree.map(lambda w: 2 * jax.device_get(w), model.weights)
    )
    with pytest.raises(SedjaxError, match="another model"):
        detect_files(other, "audio", "e.tsv", resume=True)


def test_a_second_run_towards_one_output_is_turned_away(detect):
    with open_journal(Path("e.tsv.partial")):
        assert "another run" in detect("audio", "--out", "e.tsv").err


def test_a_damaged_journal_is_named(detect, interrupt):
    interrupt(KeyboardInterrupt, "--out", "e.tsv")
    Path("e.tsv.partial/journal.sqlite").write_bytes(b"rubbish" * 1000)
    assert "e.tsv.partial: is damaged" in detect("audio", "--out", "e.tsv", "--resume").err
