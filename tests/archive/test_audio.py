"""The audio that users bring, from the command line to the events."""

from pathlib import Path

import numpy as np
import pytest
import soxr

from sedjax.archive import detect_files
from sedjax.inference.chunks import CHUNK_SAMPLES, windows
from sedjax.io.labels import read_labels
from sedjax.io.score_tables import read_durations, read_score_table
from tests.archive.recordings import RATE, assert_same_events, record, scene
from tests.io.audio.sounds import encode, noise, patch, write


def test_the_same_sound_gives_the_same_events_however_it_is_stored(model, tmp_path):
    audio, events = scene(beep=0.5, buzz=2.5)
    audio += noise(len(audio), level=0.001)

    def at(rate):
        return soxr.resample(audio, RATE, rate)

    for subtype in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT"):
        write(tmp_path / f"{subtype}.WAV", audio, subtype=subtype)
    for format in ("WAVEX", "RF64"):
        write(tmp_path / f"{format}.wav", audio, format=format)
    for suffix in ("flac", "ogg", "mp3", "aiff"):
        write(tmp_path / f"a.{suffix}", at(44_100), 44_100)
    write(tmp_path / "a.opus", at(48_000), 48_000, format="OGG", subtype="OPUS")
    encode(tmp_path / "a.m4a", at(48_000), 48_000, "aac")
    encode(tmp_path / "video.mp4", at(48_000), 48_000, "aac", video=True)
    for rate in (8000, 22_050, 384_000):
        write(tmp_path / f"{rate}.wav", at(rate), rate)
    changed = {
        "one-sided": np.stack([0 * audio, audio], 1),
        "opposed": np.stack([audio, -audio], 1),
        "six": np.tile(audio[:, None], 6),
        "louder": audio * 10,
        "quieter": audio / 10,
        "offset": audio + 0.3,
    }
    for name, samples in changed.items():
        write(tmp_path / f"{name}.wav", samples, subtype="FLOAT")

    detect_files(model, tmp_path, tmp_path / "out.json")
    found = read_labels(tmp_path / "out.json")
    assert len(found) == 23
    for name in found:
        print(name)
        assert_same_events(found[name], events)


def test_a_clipped_recording_gives_its_events_and_no_others(detect):
    audio, events = scene(beep=0.5, hiss=2.5)
    audio += noise(len(audio), level=0.001)
    Path("hot").mkdir()
    overdriven = 2 * audio / np.abs(audio).max()
    write(Path("hot/both.wav"), overdriven.clip(-1, 1))
    write(Path("hot/top.wav"), (overdriven / 2 + 0.5).clip(-1, 1))  # an offset clips one side
    outcome = detect("hot", "--out", "e.tsv")
    assert outcome.code == 0
    found = read_labels(Path("e.tsv"))
    for name in ("both.wav", "top.wav"):
        assert_same_events(found[name], events)


def test_nothing_is_found_in_next_to_nothing(detect):
    Path("little").mkdir()
    sounds = {"empty": np.zeros(0), "one": np.ones(1), "tiny": noise(100), "zeros": np.zeros(RATE)}
    for name, samples in sounds.items():
        write(Path("little", f"{name}.wav"), samples)
    assert detect("little", "--out", "e.tsv", "--scores", "s").code == 0
    assert read_labels(Path("e.tsv")) == {f"{name}.wav": [] for name in sounds}
    for name, samples in sounds.items():
        assert read_score_table(Path("s", f"{name}.tsv")).edges[-1] == len(samples) / RATE
    assert detect("little/empty.wav", "--plot", "p").code == 0
    assert Path("p/empty.png").exists()


def test_events_at_the_start_the_end_and_across_a_chunk_border(model, tmp_path):
    first = next(windows([np.zeros(2 * CHUNK_SAMPLES)], model.detector.margins, CHUNK_SAMPLES))
    border, end = first.stop / RATE, len(first.audio) / RATE + 1
    events = record(tmp_path / "a.wav", end, beep=0, buzz=border - 0.2, hiss=end - 0.3)
    steps = []
    detect_files(model, tmp_path, tmp_path / "e.tsv", progress=lambda *step: steps.append(step))
    assert_same_events(read_labels(tmp_path / "e.tsv")["a.wav"], events)
    assert steps == sorted(steps)
    assert 0 < steps[0][0] < steps[-1][0] == steps[-1][1]


def test_bad_files_are_named_and_the_rest_is_done(detect, truth):
    Path("audio/notes.wav").write_text("not a sound")
    Path("audio/cut.wav").write_bytes(Path("audio/a.wav").read_bytes()[:20_000])
    write(Path("audio/nan.wav"), np.full(RATE, np.nan), subtype="FLOAT")
    for litter in (".DS_Store", "._a.wav", "README.txt"):
        Path("audio", litter).write_text("litter")
    causes = {"notes.wav": "not audio", "cut.wav": "truncated", "nan.wav": "NaN"}
    causes["gone.wav"] = "No such file"

    outcome = detect("audio", "gone.wav", "--out", "e.tsv", "--scores", "s")
    assert outcome.code == 1
    rows = [line.split("\t") for line in Path("e.files.tsv").read_text("utf-8").splitlines()]
    failures = {name: message for name, _, status, message in rows if status == "failed"}
    assert failures.keys() == causes.keys()
    for name, cause in causes.items():
        assert name in failures[name] and cause in failures[name]
        assert failures[name] in outcome.err
    assert read_labels(Path("e.tsv")).keys() == truth.keys()
    assert read_durations(Path("e.files.tsv")) == dict.fromkeys(truth, 3.5)
    assert len([path for path in Path("s").rglob("*.*") if path.suffix]) == len(truth)


def test_a_recording_that_was_cut_off_is_used_with_a_warning(detect, truth):
    patch(patch(Path("audio/a.wav"), 4, bytes(4)), 40, bytes(4))
    outcome = detect("audio/a.wav", "--out", "e.tsv")
    assert outcome.code == 0
    assert "never filled in" in outcome.err
    assert_same_events(read_labels(Path("e.tsv"))["a.wav"], truth["a.wav"])
    assert read_durations(Path("e.files.tsv")) == {"a.wav": pytest.approx(3.5)}
