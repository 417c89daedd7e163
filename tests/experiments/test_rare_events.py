import importlib
from argparse import Namespace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from experiments.rare_trials import Trial, judge, si_sdr, si_sdr_gains, stand_in_trials
from sedjax import Event, open_audio
from sedjax.io.audio import write_audio
from tests import tiny
from tests.tiny import RATE

CRY = Event(10.0, 12.0, "cry")
HIT, MISS, WRONG, ALARM, QUIET = (1, 1, 1), (0, 0, 1), (0, 1, 1), (0, 1, 0), (0, 0, 0)


@pytest.fixture
def script(monkeypatch):
    """A function that imports an experiment with its neighbours on the path."""
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "experiments")
    return importlib.import_module


def rows_of(text):
    return [line[2:-2].split(" | ") for line in text.splitlines() if line.startswith("| ")]


@pytest.mark.parametrize(
    ("truth", "runs", "expected"),
    [
        (CRY, [(10.48, 10.56, "cry")], HIT),
        (CRY, [(9.52, 25.0, "cry")], HIT),
        (CRY, [(10.56, 12.0, "cry")], WRONG),
        (CRY, [(9.44, 12.0, "cry")], WRONG),
        (CRY, [(2.0, 3.0, "cry"), (10.0, 12.0, "cry"), (20.0, 21.0, "cry")], HIT),
        (CRY, [(10.0, 12.0, "cry"), (20.0, 23.0, "cry")], WRONG),
        (CRY, [(10.0, 10.24, "cry"), (20.0, 20.240000001, "cry")], HIT),  # a tie: the first
        (CRY, [(10.0, 11.0, "cry"), (20.0, 29.0, "bark")], HIT),
        (CRY, [(10.0, 12.0, "bark")], MISS),
        (None, [(1.0, 2.0, "cry"), (5.0, 6.0, "cry")], ALARM),
        (None, [(1.0, 2.0, "bark")], QUIET),
    ],
)
def test_the_longest_run_of_the_class_is_judged_by_its_onset(truth, runs, expected):
    model = SimpleNamespace(detect=lambda audio: [Event(*run) for run in runs])
    assert judge(model, Trial(None, "cry", truth, 0.0, 0)) == expected


@pytest.mark.parametrize("scale", [1, 1e-4, -30])
def test_si_sdr_compares_the_part_along_the_clean_sound_with_the_rest(scale):
    clean, across = np.array([3.0, 4.0]), np.array([4.0, -3.0])
    assert si_sdr(scale * (clean + 0.1 * across), clean) == pytest.approx(20)
    assert si_sdr(scale * (clean + 10 * across), clean) == pytest.approx(-20)


def test_muting_a_mixture_gains_no_si_sdr():
    clean = np.pad(tiny.tone(500, 1), (0, 29 * RATE))
    noisy = clean + 0.14 * tiny.noise(len(clean))  # 0 dB under the event
    assert si_sdr(0 * noisy, clean) <= si_sdr(noisy, clean)


def test_gains_are_over_the_whole_mixture_and_over_the_events_span():
    clean, hum = np.pad(tiny.tone(500, 1), (RATE, 2 * RATE)), tiny.tone(250, 4)
    during = np.arange(4 * RATE) // RATE == 1
    model = SimpleNamespace(denoise=lambda audio: clean + 0.1 * hum * during)
    trial = Trial(open_audio(clean + hum, RATE), "cry", Event(1.0, 2.0, "cry"), 0.0, 0, clean)
    assert si_sdr_gains(model, trial) == pytest.approx((20 + 10 * np.log10(4), 20), abs=0.01)


def test_every_other_trial_holds_a_piece_and_names_its_clip():
    twice = np.concatenate([np.pad(tiny.tone(500, seconds), RATE) for seconds in (0.2, 0.4)])
    sounds = [twice, tiny.tone(500, 0.6)]
    trials = list(stand_in_trials({"a": sounds, "b": sounds}, [tiny.tone(50, 1)], RATE, 16))
    assert [(t.label, t.event is not None) for t in trials] == [
        (label, held) for label in "ab" for held in (True, False) * 8
    ]
    lengths = {(round(t.event.offset - t.event.onset, 1), t.source) for t in trials if t.event}
    assert lengths == {(0.2, 0), (0.4, 0), (0.6, 1)}
    assert {trial.ebr for trial in trials} == {-6, 0, 6}
    for trial in trials:
        audio = trial.audio.read(RATE)
        assert len(audio) == 30 * RATE
        assert (np.abs(np.diff(audio)).max() > 0.04) == (trial.event is not None)


def test_the_tables_hold_means_over_classes_and_seeds(script):
    cases = [("baby_cry", -6), ("baby_cry", 6), ("baby_cry", 6), ("dog", -6), ("dog", 6)]
    trials = [Trial(None, label, None, ebr, "one clip") for label, ebr in cases]
    perfect = [HIT, HIT, QUIET, HIT, HIT]
    counts = {
        "CRNN alone": np.array([[WRONG, HIT, ALARM, MISS, HIT], perfect]),
        "two-stage, WMT": np.array([perfect, perfect]),
    }
    # The first seed's ER and F: 3/2 and 2/5 for the cries, 1/2 and 2/3 for the dogs.
    header, crnn, wmt, _, crnn_spread, wmt_spread = rows_of(
        script("rare_tables").tables(trials, counts)
    )
    assert dict(zip(header, crnn, strict=True)) == {
        "ER / F": "CRNN alone",
        "baby_cry": "0.75 / 0.700 (0.32 / 0.832)",
        "dog": "0.25 / 0.833",
        "mean": "0.50 / 0.767 (0.30 / 0.835)",
        "-6 dB": "0.75 / 0.500",
        "6 dB": "0.25 / 0.917",
    }
    assert wmt[3] == "0.00 / 1.000 (0.09 / 0.952)"
    assert crnn_spread[1:] == ["1.000, 0.000", "0.533, 1.000", "0.767 to 0.767", "0.000 to 0.000"]
    assert wmt_spread[3:] == ["1.000 to 1.000", "0.233 to 0.233"]


def test_intervals_are_over_clips_however_many_mixtures_there_are(script):
    trials = [Trial(None, "dog", None, 0.0, clip) for clip in ("easy", "hard") * 100]
    counts = np.array([[HIT, MISS] * 100])
    arms = {"CRNN alone": counts, "two-stage, WMT": counts}
    *_, spread = rows_of(script("rare_tables").tables(trials, arms))
    assert spread[2:] == ["0.667", "0.000 to 1.000", "0.000 to 0.000"]


def test_the_script_gives_each_arm_and_seed_its_own_figures(script, monkeypatch, tmp_path, capsys):
    def train(data, settings, seed, **_):
        """Its models hear the tone, except the lone CRNNs and the second seed of λ = 0."""
        deaf = settings.get("unet_levels") == 0 or (settings.get("denoise_weight"), seed) == (0, 1)

        def detect(source):
            (loud,) = np.nonzero(np.abs(np.diff(source.read(16_000))) > 0.02)
            return [Event(*loud[[0, -1]] / 16_000, "beep")] if len(loud) and not deaf else []

        return SimpleNamespace(detect=detect, denoise=lambda source: source.read(16_000))

    monkeypatch.setattr("sedjax.train", train, raising=False)
    write_audio(tmp_path / "clips/beep/a.wav", tiny.tone(1500, 0.3), RATE)
    write_audio(tmp_path / "hum/a.wav", tiny.tone(50, 1, 16_000), 16_000)
    folders = [tmp_path / "clips", tmp_path / "hum"] * 2
    sizes = {"seeds": 2, "causal_seeds": 1, "mixtures": 24}
    script("rare_events").main(
        Namespace(dcase=None, stand_in=folders, out=tmp_path, preset="quick", **sizes)
    )
    out = capsys.readouterr().out
    assert out.startswith("A stand-in")
    assert {row[0]: row[2] for row in rows_of(out)[-4:]} == {
        "CRNN alone": "0.000, 0.000",
        "two-stage, λ = 0": "1.000, 0.000",
        "two-stage, WMT": "1.000, 1.000",
        "causal": "1.000",
    }
    assert "whole mixture: 0.0, 0.0 dB" in out
