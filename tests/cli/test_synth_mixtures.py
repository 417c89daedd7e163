import csv

import numpy as np
import pytest
import soundfile

from sedjax.io.audio import write_audio
from tests import tiny, tones
from tests.tiny import RATE

OPTIONS = ["--scenes=12", "--duration=2", "--events=1", f"--rate={RATE}", "--seed=1"]


@pytest.fixture
def synth(run, tmp_path, monkeypatch):
    """Run `synth` beside `clips`, whose one clip is two tones among pauses, and `noise`."""
    monkeypatch.chdir(tmp_path)
    clip = np.concatenate([np.pad(tiny.tone(500, seconds), RATE) for seconds in (0.2, 0.4)])
    tones.write_folders(tmp_path / "clips", {"beep": [clip]}, RATE)
    write_audio("noise/short.wav", 0.02 * tiny.noise(8000) * np.linspace(0.1, 1, 8000), 8000)
    return lambda out, *options: run("synth", "clips", "--out", out, *OPTIONS, *options)


@pytest.mark.parametrize(
    ("options", "ebrs"),
    [
        (["--backgrounds", "noise", "--ebr", "-9,4.5"], {-9, 4.5}),
        (["--backgrounds", "noise"], {-6, 0, 6}),
        (["--ebr", "3"], {3}),
    ],
)
def test_mixtures_and_their_clean_twins_have_the_ebrs_and_references(
    synth, tmp_path, options, ebrs
):
    for outcome in (synth("noisy", *options), synth("clean", *options, "--clean")):
        assert (outcome.code, outcome.out) == (0, "")
    table = (tmp_path / "noisy/reference.tsv").read_text()
    assert table == (tmp_path / "clean/reference.tsv").read_text()

    rows, measured, lengths = list(csv.DictReader(table.splitlines(), delimiter="\t")), [], []
    for row in rows:
        noisy, clean = (soundfile.read(f"{kind}/{row['filename']}") for kind in ("noisy", "clean"))
        assert (len(noisy[0]), noisy[1]) == (len(clean[0]), clean[1]) == (2 * RATE, RATE)
        first, last = np.flatnonzero(clean[0])[[0, -1]]
        times = float(row["onset"]), float(row["offset"])
        assert times == pytest.approx((first / RATE, last / RATE), abs=0.002)
        under = (noisy[0] - clean[0])[first : last + 1]
        measured.append(20 * np.log10(np.linalg.norm(clean[0]) / np.linalg.norm(under)))
        lengths.append(times[1] - times[0])
    assert [row["event_label"] for row in rows] == ["beep"] * 12
    assert set(np.round(measured, 1)) == ebrs
    assert set(np.round(lengths, 2)) == {0.2, 0.4}


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (["--ebr", "0", "--snr", "10"], "--snr"),
        (["--backgrounds", "noise", "--snr", "0"], "--snr"),
        (["--ebr", "0", "--keep", "0.5"], "--keep"),
        (["--clean"], "--clean"),
        (["--ebr", "0,loud"], "loud"),
        (["--ebr", "nan"], "EBR"),
        (["--ebr", "0,999"], "999"),
    ],
)
def test_wrong_usage_is_named_and_writes_nothing(synth, tmp_path, options, named):
    outcome = synth("out", *options)
    assert outcome.code == 2
    assert named in outcome.err
    assert not list(tmp_path.glob("out*"))


def test_a_silent_background_is_left_out_by_name(synth, tmp_path):
    write_audio("noise/mute.wav", np.zeros(RATE), RATE)
    outcome = synth("out", "--backgrounds", "noise")
    assert outcome.code == 0
    assert "mute.wav" in outcome.err
    sounding = [np.mean(soundfile.read(file)[0] != 0) for file in tmp_path.glob("out/*.wav")]
    assert min(sounding) > 0.99


@pytest.mark.parametrize("folder", ["mute", "missing"])
def test_backgrounds_without_any_sound_are_refused_by_name(synth, tmp_path, folder):
    write_audio("mute/a.wav", np.zeros(RATE), RATE)
    outcome = synth("out", "--backgrounds", folder)
    assert outcome.code == 1
    assert folder in outcome.err
    assert not list(tmp_path.glob("out*"))
