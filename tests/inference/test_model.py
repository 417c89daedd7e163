import dataclasses
from functools import partial

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import sedjax
from sedjax.config import with_settings
from sedjax.errors import UsageError
from sedjax.io.audio import Source
from sedjax.scenes import procedural_clips
from sedjax.scenes.noises import coloured_noises
from sedjax.scenes.scale import Scale
from tests import tones

RATE = 16_000
SOUNDS = {label: clips[0] for label, clips in procedural_clips(1, RATE, seed=1).items()}
SHORT = [(0.5, "beep"), (2.5, "knock")]
LONG = [(0.0, "chirp"), *zip(np.arange(2.9, 58, 2.3), list(SOUNDS) * 4, strict=True)]


def scene(seconds, events, noise=0.002):
    audio = noise * np.random.default_rng(0).standard_normal(seconds * RATE, np.float32)
    for onset, label in events:
        audio[round(onset * RATE) :][: len(SOUNDS[label])] += SOUNDS[label]
    return audio


def detect_in_chunks(model, audio, rate, chunk):
    pieces = model.pieces(sedjax.open_audio(audio, rate), chunk)
    return sorted(event for piece in pieces for event in piece.events)


def assert_same_events(found, expected, tolerance=1e-5):
    assert [event[:3] for event in found] == [event[:3] for event in expected]
    assert_allclose([e.confidence for e in found], [e.confidence for e in expected], atol=tolerance)


@pytest.mark.parametrize("noise", [0, 0.002])
def test_sounds_are_found_with_their_classes_and_times(model, noise):
    events = model.detect(scene(60, LONG, noise), RATE)
    assert [event.label for event in events] == [label for _, label in LONG]
    assert_allclose([event.onset for event in events], [onset for onset, _ in LONG], atol=0.03)
    ends = [onset + len(SOUNDS[label]) / RATE for onset, label in LONG]
    assert_allclose([event.offset for event in events], ends, atol=0.3)  # the bell fades away


def test_chunk_size_does_not_change_events(model):
    model = model.with_thresholds(0)  # so that the swells of noise count too
    swell = 1 + 9 * np.sin(np.linspace(0, 9, 60 * RATE, dtype=np.float32)) ** 2
    audio = scene(60, LONG, noise=0) + scene(60, []) * swell
    expected = model.detect(audio, RATE)
    assert len(expected) > 10
    assert_same_events(detect_in_chunks(model, audio, RATE, chunk=3 * RATE), expected)


@pytest.mark.parametrize(("seconds", "floor_reach"), [(5, 1600), (15, 1600), (30, 3200)])
def test_a_sound_longer_than_a_chunk_is_one_event(model, seconds, floor_reach):
    """A steady sound is background once it outlasts twice the floor's reach."""
    detector = with_settings(model.detector, {"floor_reach": floor_reach})
    model = dataclasses.replace(model, detector=detector)
    audio, time = scene(60, []), np.arange(seconds * RATE) / RATE
    audio[20 * RATE :][: len(time)] += 0.07 * np.sin(2 * np.pi * 1900 * time)
    events = detect_in_chunks(model, audio, RATE, chunk=3 * RATE)
    assert [event.label for event in events] == ["beep"]
    assert events[0][:2] == pytest.approx((20, 20 + seconds), abs=0.03)


def test_a_file_that_holds_nothing_but_the_sound_gets_its_class(model):
    found = {label: {e.label for e in model.detect(sound, RATE)} for label, sound in SOUNDS.items()}
    assert all(found[label] == {label} for label in ("beep", "bell", "chirp", "knock"))
    assert all(labels <= {label} for label, labels in found.items())


@pytest.mark.parametrize("seconds", [0.03, 0.1, 0.5, 0.9])
def test_a_scrap_of_steady_noise_holds_no_events(model, seconds):
    for noise in coloured_noises(Scale.everyday(RATE), seed=0):
        assert model.detect(noise[: round(seconds * RATE)], RATE) == []


def test_chunk_size_does_not_choose_among_ever_louder_knocks(model):
    """Each knock is within the hold-off of the next, so the last, if in context, decides."""
    audio = scene(60, [])
    for second in range(5, 15):
        audio[second * RATE :][: len(SOUNDS["knock"])] += (1 + second / 10) * SOUNDS["knock"]
    assert_same_events(detect_in_chunks(model, audio, RATE, 3 * RATE), model.detect(audio, RATE))


def test_read_size_does_not_change_events(model):
    audio = scene(60, LONG)
    cuts = np.sort(np.random.default_rng(0).integers(0, len(audio), 200))
    source = Source("in pieces", RATE, 1, 60, lambda: np.split(audio[:, None], cuts))
    assert_same_events(model.detect(source), model.detect(audio, RATE))


@pytest.mark.parametrize("samples", [0, 1, 399, RATE])
def test_silence_holds_no_events(model, samples):
    assert model.detect(np.zeros(samples, np.float32), RATE) == []


def test_thresholds_are_per_class_and_leave_the_model_as_it_was(model):
    audio = scene(4, SHORT)
    assert [e.label for e in model.with_thresholds({"beep": 1}).detect(audio, RATE)] == ["knock"]
    assert model.with_thresholds(1).detect(audio, RATE) == []
    assert [event.label for event in model.detect(audio, RATE)] == ["beep", "knock"]
    for wrong, message in [({"dog": 0.5}, "dog"), (1.5, "threshold"), (np.nan, "threshold")]:
        with pytest.raises(UsageError, match=message):
            model.with_thresholds(wrong)


def test_scores_lie_at_the_sounds_and_ignore_padding(model):
    audio = scene(4, SHORT)
    scores = model.scores(sedjax.open_audio(audio, RATE).read(RATE))  # without its DC offset
    assert scores.logits.shape == scores.probabilities.shape == (len(scores.valid), 6)
    best = np.asarray(scores.probabilities)[scores.valid]
    assert [model.classes[label] for label in best.argmax(axis=1)] == ["beep", "knock"]
    assert_allclose(np.asarray(scores.times)[scores.valid], [0.7, 2.5], atol=0.21)
    assert_allclose(best.max(axis=1), [e.confidence for e in model.detect(audio, RATE)], atol=1e-5)


def test_scores_are_the_same_under_jit_vmap_and_leading_axes(model):
    batch = np.stack([scene(4, SHORT), scene(4, [], noise=0), scene(4, [(3.0, "hiss")])])
    expected = jax.tree.map(lambda *rows: np.stack(rows), *map(model.scores, batch))
    mapped = jax.jit(jax.vmap(lambda model, audio: model.scores(audio), (None, 0)))(model, batch)
    for found in (mapped, model.scores(batch)):
        jax.tree.map(partial(assert_allclose, rtol=1e-5, atol=1e-5), found, expected)


@jax.jit
@partial(jax.value_and_grad, argnums=(0, 1))
def first_logit(model, audio):
    return model.scores(audio).logits[:, 0].sum()


def test_gradients_reach_the_audio_and_the_weights(model):
    audio = scene(4, SHORT)
    _, (by_model, by_audio) = first_logit(model, audio)
    assert all(np.any(leaf) for leaf in jax.tree.leaves(by_model.weights.params))
    step = 1e-3 * by_audio / np.linalg.norm(by_audio)
    rise = first_logit(model, audio + step)[0] - first_logit(model, audio - step)[0]
    assert rise == pytest.approx(2 * float(by_audio @ step), rel=0.2)


@pytest.mark.parametrize(
    "audio",
    [scene(4, [], noise=0), scene(4, SHORT, noise=0), 1e-20 * scene(4, SHORT)],
    ids=["silence", "sounds in silence", "almost silence"],
)
def test_scores_and_gradients_are_finite_on_silence(model, audio):
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(first_logit(model, audio)))


def test_no_samples_give_no_valid_scores(model):
    assert not model.scores(np.zeros(0, np.float32)).valid.any()


def test_scores_refuse_integer_samples(model):
    with pytest.raises(UsageError, match="int16"):
        model.scores(np.zeros(RATE, np.int16))


def test_a_saved_model_loads_as_it_was(model, model_folder):
    loaded = sedjax.load(model_folder)
    np.testing.assert_equal(*(jax.device_get(jax.tree.leaves(m)) for m in (loaded, model)))
    assert jax.tree.structure(loaded) == jax.tree.structure(model)
    assert loaded.record == model.record
    assert (loaded.classes, loaded.sample_rate) == (tuple(sorted(SOUNDS)), RATE)


def test_a_detector_of_ones_own_is_passed_to_load_again(tone_model, model_folder, tmp_path):
    pipeline = with_settings(tone_model.detector, {"threshold": 0.25})
    changed = dataclasses.replace(tone_model, detector=pipeline)
    changed.save(tmp_path / "own")
    loaded = sedjax.load(tmp_path / "own", tones.ToneDetector())
    assert loaded.detector == changed.detector
    np.testing.assert_equal(*(jax.device_get(jax.tree.leaves(m)) for m in (loaded, changed)))
    with pytest.raises(sedjax.SedjaxError, match=r"own: .*tones"):
        sedjax.load(tmp_path / "own")
    with pytest.raises(sedjax.SedjaxError, match="made with Sif as its frontend, not Bins"):
        sedjax.load(model_folder, tones.ToneDetector())


def test_frame_scores_and_events_carry_over_chunk_borders(tone_model):
    parts = [tones.tone("low", 3), np.zeros(2000, np.float32), tones.tone("high", 1.01)]
    audio = np.concatenate(parts)
    source = sedjax.open_audio(audio, tones.RATE)
    pieces = list(tone_model.pieces(source, chunk=500))
    events = [event for piece in pieces for event in piece.events]
    assert [event.label for event in events] == ["low", "high"]
    assert_allclose([event[:2] for event in events], [(0, 3), (5, 6.01)], atol=0.05)
    assert_same_events(events, tone_model.detect(source))

    edges, confidences = zip(*(rows for piece in pieces for rows in piece.rows), strict=True)
    assert [own[0] for own in edges] == [0] + [own[-1] for own in edges[:-1]]
    assert edges[-1][-1] == pieces[-1].reached == 6.01
    whole = tone_model.scores(source.read(tones.RATE))
    assert_allclose(np.concatenate([own[:-1] for own in edges]), whole.times, atol=1e-5)
    assert_allclose(np.vstack(confidences), whole.probabilities, atol=1e-5)
