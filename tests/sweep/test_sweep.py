import csv
import itertools
from functools import partial

import jax
import numpy as np
import pytest

from sedjax import Listener
from sedjax.errors import SedjaxError, UsageError
from sedjax.features import stft
from sedjax.networks.kernels import cpu_kernels
from sedjax.scenes import SceneSettings, procedural_clips, synthesize
from sedjax.sweep import Conditions, SweepResult, run_sweep
from sedjax.sweep.scene import TOLERANCE_SECONDS
from tests import reference, tiny, tones

CONDITIONS = Conditions(keeps=(1.0, 0.125), snrs=(None, 10.0, -10.0), thresholds=(0.02, 0.3, 0.9))
SCENES = SceneSettings(scenes=5, duration=8.0, events=5, seed=3)


@partial(jax.jit, static_argnames="variant")
def marks_of(model, audio, thresholds, variant):
    detector = model.detector
    features = detector.features(model.weights, stft(audio, detector.framing))
    scores = detector.scores(model.weights, features, jax.numpy.int32(len(audio)), variant)
    return [detector.marks(scores, row) for row in thresholds]


def plain_counts(model, clips):
    """Hits and detections by condition, from each mixture on its own."""
    rate, counts = model.sample_rate, {}
    rows = [model.with_thresholds(value).thresholds for value in CONDITIONS.thresholds]
    for keep, snr in itertools.product(CONDITIONS.keeps, CONDITIONS.snrs):
        for audio, events in synthesize(clips, rate, SCENES, keep, snr):
            truth = [(round(e.onset * rate), round(e.offset * rate), e.label) for e in events]
            for variant in model.detector.variants:
                marks = jax.device_get(marks_of(model, audio, [*rows, model.thresholds], variant))
                for threshold, marked in zip([*CONDITIONS.thresholds, None], marks, strict=True):
                    at = np.broadcast_to(marked.positions, marked.found.shape)
                    found = [(at[i, j], model.classes[j]) for i, j in np.argwhere(marked.found)]
                    total = counts.setdefault((variant, keep, snr, threshold), [0, 0])
                    total[0] += reference.hits(found, truth, rate // 10)
                    total[1] += len(found)
    return counts


def swept_counts(model, clips):
    result = run_sweep(model, clips, SCENES, CONDITIONS)
    cells = [*result, *(result.own(*cell[:3]) for cell in result)]
    assert {cell.references for cell in cells} == {25}
    return {cell[:4]: [cell.hits, cell.detections] for cell in cells}


def test_a_sweep_counts_what_the_detector_finds_in_the_synthesized_scenes(model):
    clips = procedural_clips(2, model.sample_rate, seed=1)
    counts = swept_counts(model, clips)
    assert counts == plain_counts(model, clips)
    assert {front_end for front_end, *_ in counts} == {"shape", "energy"}
    assert counts["shape", 1.0, None, 0.3][0] > 10
    assert len(set(map(tuple, counts.values()))) > 10


@pytest.mark.parametrize("devices", [1, 2, 4])
def test_five_scenes_count_the_same_on_any_number_of_devices(tone_model, use_devices, devices):
    use_devices(devices)
    counts = swept_counts(tone_model, tones.CLIPS)
    assert counts == plain_counts(tone_model, tones.CLIPS)
    assert counts["tones", 1.0, None, None][0] > 15


def test_an_accelerators_batches_of_scenes_count_the_same(tone_model):
    with cpu_kernels(False):
        counts = swept_counts(tone_model, tones.CLIPS)
    assert counts == plain_counts(tone_model, tones.CLIPS)


def test_clips_of_some_classes_keep_the_models_numbering(tone_model):
    clips = {"low": tones.CLIPS["low"] * 2}
    assert swept_counts(tone_model, clips) == plain_counts(tone_model, clips)
    with pytest.raises(SedjaxError, match="dog"):
        run_sweep(tone_model, {"dog": tones.CLIPS["low"]})


def test_an_unknown_front_end_is_refused(model):
    clips = procedural_clips(1, model.sample_rate, seed=1)
    with pytest.raises(UsageError, match="shap"):
        run_sweep(model, clips, SCENES, CONDITIONS, front_ends=["shap"])


def test_the_defaults_are_paper_as():
    conditions, scenes = Conditions(), SceneSettings()
    assert (conditions.keeps, conditions.snrs) == ((1, 0.5, 0.25, 0.125), (None, 20, 10, 0))
    assert conditions.thresholds == pytest.approx(np.arange(0.01, 1, 0.05))
    assert (scenes.scenes, scenes.duration, scenes.events, scenes.trim) == (100, 60, 15, False)


@pytest.mark.parametrize(
    "changes", [{"keeps": ()}, {"thresholds": ()}, {"thresholds": (2.0,)}, {"snrs": (np.inf,)}]
)
def test_senseless_conditions_are_refused(changes):
    with pytest.raises(UsageError):
        Conditions(**changes)


def test_conditions_may_be_numpy_numbers():
    conditions = Conditions(tuple(np.float32([1, 0.5])), tuple(np.arange(0, 30, 10)))
    assert conditions == Conditions((1.0, 0.5), (0.0, 10.0, 20.0))


def test_figures_follow_from_the_counts(tmp_path):
    conditions = Conditions((0.5,), (None,), (0.1, 0.5, 0.9))
    hits, detections = np.reshape([[20, 15, 0, 16], [80, 20, 0, 16]], (2, 1, 1, 1, 4))
    result = SweepResult(("shape",), conditions, SCENES, hits, detections, np.zeros((1, 1, 1, 9)))
    assert result.best("shape", 0.5, None).threshold == 0.5
    assert result.own("shape", 0.5, None).f1 == pytest.approx(32 / 41)

    result.write_csv(tmp_path / "sweep.csv")
    header, *rows = csv.reader((tmp_path / "sweep.csv").read_text().splitlines())
    assert " ".join(header) == (
        "front_end keep snr threshold hits detections references precision recall f1"
    )
    assert [row[:3] for row in rows] == [["shape", "0.5", "clean"]] * 3
    expected = [
        [0.1, 20, 80, 25, 0.25, 0.8, 8 / 21],
        [0.5, 15, 20, 25, 0.75, 0.6, 2 / 3],
        [0.9, 0, 0, 25, 0, 0, 0],
    ]
    np.testing.assert_allclose(np.array(rows)[:, 3:].astype(float), expected, atol=1e-5)


def heard_delays(model, audio, events, lead):
    """Each event's delay in milliseconds as a listener has it, and how many events it names."""
    listener = Listener(model)
    starts = [n for n in listener.push(audio) + listener.close() if n.kind == "start"]

    def delay(event):
        first, stop = event.onset - TOLERANCE_SECONDS, event.offset + TOLERANCE_SECONDS
        own = [n for n in starts if n.event.label == event.label and first <= n.event.onset < stop]
        return 1000 * max(own[0].decided_at - event.onset - lead, 0) if own else np.inf

    return list(map(delay, events)), len(starts)


def test_delays_run_from_the_audible_onset_to_when_a_listener_names_the_sound(causal_model):
    lead, snrs = 0.25, (None, -21.0, -40.0)
    padding = round(lead * tiny.RATE), 2000
    clips = {label: [np.pad(sounds[0], padding)] for label, sounds in tiny.CLIPS.items()}
    scenes = SceneSettings(scenes=9, duration=6.0, events=1)
    result = run_sweep(causal_model, clips, scenes, Conditions((1.0,), snrs, (0.5,)))
    for snr in snrs:
        each = synthesize(clips, tiny.RATE, scenes, 1.0, snr)
        delays, counts = zip(*(heard_delays(causal_model, *s, lead) for s in each), strict=True)
        delays, f1 = np.ravel(delays), result.f1_by_delay("causal", 1.0, snr)
        # The tone's first sample is zero, so it is audible a sample late.
        allowed = np.arange(len(f1))[:, None] + 1000 / tiny.RATE + 1e-6
        np.testing.assert_allclose(f1, 2 * (delays <= allowed).sum(axis=1) / (sum(counts) + 9))
        median = result.median_delay("causal", 1.0, snr)
        assert 1000 * median == pytest.approx(np.median(delays), abs=1)
    assert 0.05 < result.median_delay("causal", 1.0, None) < 0.2
    assert result.median_delay("causal", 1.0, -40.0) == np.inf
