import dataclasses
import shutil

import numpy as np
import pytest

import sedjax
from sedjax import Event, SedjaxError, open_audio
from sedjax.detectors import SeedCnn
from sedjax.errors import UsageError
from sedjax.io.audio import write_audio
from sedjax.metrics import score_events
from sedjax.training import calibration
from sedjax.training.threshold_search import GRID
from tests import tiny, tiny_causal, tiny_seed_cnn, tones
from tests.tiny import RATE

SECONDS = 16
TRUTH = [Event(1 + 2 * n, 1.4 + 2 * n, ("low", "high")[n % 2]) for n in range(7)]
UNLABELLED = [Event(2 + 2 * n, 2.3 + 2 * n, ("low", "high")[n % 2]) for n in range(7)]


def write_labels(path, events):
    path.write_text("".join(f"{e.onset}\t{e.offset}\t{e.label}\n" for e in events))
    return path


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """`audio/a.wav` holds `TRUTH`, and between those the fainter sounds that `noise` has alone."""
    root = tmp_path_factory.mktemp("site")
    faint = tiny_causal.scene(RATE, UNLABELLED, SECONDS, 0) * np.linspace(0.02, 0.1, SECONDS * RATE)
    write_audio(root / "audio/a.wav", tiny_causal.scene(RATE, TRUTH, SECONDS) + faint, RATE)
    write_audio(root / "noise/b.wav", tiny_causal.scene(RATE, [], SECONDS) + faint, RATE)
    write_labels(root / "a.txt", TRUTH)
    tones.write_folders(root / "clips", tiny.CLIPS, RATE)
    return root


@pytest.fixture(params=["causal", "seed-cnn", "two-stage"])
def any_model(request):
    if request.param == "causal":
        return request.getfixturevalue("causal_model")
    seed_cnn = SeedCnn(**tiny_seed_cnn.SETTINGS)
    return tiny.untrained(seed_cnn if request.param == "seed-cnn" else tiny.detector(unet_levels=0))


def figures(model):
    return model.record.training["validation"]


def f1_of(model, site):
    found = {"a": model.detect(site / "audio/a.wav")}
    counts = score_events({"a": TRUTH}, found, collar=0.2, onset_only=True).tallies.values()
    hits, detections, references = np.sum(list(counts), axis=0)
    return 2 * hits / (detections + references)


def false_alarms(model, path, truth=()):
    def is_true(found):
        own = (event for event in truth if event.label == found.label)
        return any(event.onset < found.offset and found.onset < event.offset for event in own)

    return sum(not is_true(found) for found in model.detect(path))


def test_the_stated_f1_is_detects_and_no_common_threshold_beats_it(any_model, site, monkeypatch):
    monkeypatch.setattr(calibration, "NOISE_SEEDS", ())  # an untrained model fires on noise
    model = sedjax.calibrate(any_model, site / "audio", labels=site / "a.txt")
    each = [f1_of(model.with_thresholds(threshold), site) for threshold in GRID]
    assert figures(model)["f1"] == pytest.approx(f1_of(model, site))
    assert figures(model)["f1"] >= max(each) - 0.005 > min(each)
    assert figures(model)["false_alarms"] == false_alarms(model, site / "audio/a.wav", TRUTH)
    assert (figures(model)["sounds"], figures(model)["hours"]) == (7, SECONDS / 3600)


def test_no_threshold_is_chosen_that_plain_noise_passes(site, monkeypatch, caplog):
    def events_in_noise():
        untrained = tiny.untrained(tiny.detector(unet_levels=0))
        model = sedjax.calibrate(untrained, site / "audio", labels=site / "a.txt")
        return model.detect(open_audio(np.random.default_rng(7).normal(0, 0.05, 20 * RATE), RATE))

    assert not events_in_noise() and "plain noise resembles" in caplog.text
    monkeypatch.setattr(calibration, "NOISE_SEEDS", ())
    assert events_in_noise()


@pytest.mark.parametrize("allowed", [0, 1.5])
def test_a_rate_of_false_alarms_is_met_as_detect_counts_them(any_model, site, allowed):
    def counted(model):
        in_noise = false_alarms(model, site / "noise/b.wav")
        return in_noise + false_alarms(model, site / "audio/a.wav", TRUTH)

    hours, sets = 2 * SECONDS / 3600, {"labels": site / "a.txt", "backgrounds": site / "noise"}
    model = sedjax.calibrate(
        any_model, site / "audio", **sets, false_alarms_per_hour=allowed / hours
    )
    assert counted(model) == figures(model)["false_alarms"] <= allowed
    assert counted(model.with_thresholds(GRID[0])) > allowed
    assert figures(model)["hours"] == pytest.approx(hours)


def test_the_command_replaces_its_own_model_and_states_the_hours_of_real_background(
    run, causal_folder, site, tmp_path
):
    folder = shutil.copytree(causal_folder, tmp_path / "model")
    sedjax.load(folder).with_thresholds(0).save(folder)
    options = "--backgrounds", site / "noise", "--false-alarms-per-hour", 0, "--out", folder
    outcome = run("calibrate", folder, site / "clips", *options)
    assert (outcome.code, outcome.out, list(tmp_path.iterdir())) == (0, "", [folder])
    # With none in t hours, the rate is under -ln(0.05) / t.
    assert "false alarms: 0 in 16 s, or 0.0 an hour (under 674.0 " in outcome.err
    model, weights = sedjax.load(folder), "weights.safetensors"
    assert model.detect(site / "noise/b.wav") == []
    assert (folder / weights).read_bytes() == (causal_folder / weights).read_bytes()
    rows = {line.split()[0]: line.split()[1] for line in outcome.err.splitlines()}
    assert [float(rows[label]) for label in model.classes] == pytest.approx(model.thresholds)


def test_a_class_that_the_site_lacks_keeps_its_threshold(causal_model, site, tmp_path):
    labels = write_labels(tmp_path / "a.txt", TRUTH[::2])
    model = sedjax.calibrate(causal_model.with_thresholds(0.0123), site / "audio", labels=labels)
    high, low = model.thresholds.tolist()
    assert high == pytest.approx(0.0123) and low > 0.1


def test_swapped_classes_are_reported_as_confusions(causal_model, site):
    swapped = dataclasses.replace(causal_model, classes=causal_model.classes[::-1])
    model = sedjax.calibrate(swapped, site / "audio", labels=site / "a.txt")
    assert figures(model)["confusions"] == [["low", "high", 4], ["high", "low", 3]]


def test_a_class_that_the_model_lacks_is_named(causal_model, site, tmp_path):
    labels = write_labels(tmp_path / "a.txt", [Event(1, 2, "dog")])
    with pytest.raises(SedjaxError, match="no class 'dog'"):
        sedjax.calibrate(causal_model, site / "audio", labels=labels)
    with pytest.raises(SedjaxError, match="no class 'dog'"):
        sedjax.calibrate(causal_model, {"dog": [site / "clips/low/0.wav"]})


@pytest.mark.parametrize(
    ("backgrounds", "rate", "error", "naming"),
    [
        (None, 1, UsageError, "needs backgrounds"),
        ([np.ones(9)], -1, UsageError, "false alarms an hour"),
        ([np.ones(9)], float("nan"), UsageError, "false alarms an hour"),
        ([np.ones(0)], 1, SedjaxError, "no audio"),
    ],
)
def test_a_rate_that_nothing_can_show_is_refused(causal_model, backgrounds, rate, error, naming):
    sources = backgrounds and [open_audio(sound, RATE) for sound in backgrounds]
    with pytest.raises(error, match=naming):
        sedjax.calibrate(
            causal_model, tiny.sources(), backgrounds=sources, false_alarms_per_hour=rate
        )


def test_a_rate_that_no_threshold_meets_is_refused(tone_model, tone_folders):
    hum = open_audio(3 * np.pad(tones.tone("low", 1), 1000), tones.RATE)
    with pytest.raises(SedjaxError, match=r"1\.2e\+03 false alarms an hour; train again"):
        sedjax.calibrate(tone_model, tone_folders, backgrounds=[hum], false_alarms_per_hour=1)
