import dataclasses
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sedjax.detectors import TwoStage
from sedjax.detectors.pipeline import score_audio
from sedjax.detectors.protocol import features_of
from sedjax.errors import UsageError
from tests import tiny
from tests.tiny import HOP, RATE, STEP

PAPER = TwoStage(**TwoStage().preset("paper"))
SAMPLES = 6 * 8 * HOP
AUDIO = 0.05 * tiny.noise(SAMPLES) + np.pad(tiny.tone(600, 0.3), (1000, SAMPLES - 2200))


@pytest.fixture(scope="module")
def untrained():
    return tiny.untrained(tiny.detector())


def scores_of(model, audio, samples=SAMPLES):
    """Padded to `samples`, as a window of `detect` is."""
    padded = np.pad(audio, (0, samples - len(audio)))
    return jax.device_get(score_audio(model.detector, model.weights, padded, np.int32(len(audio))))


def spectral_mask(model, features, length):
    pipeline = model.detector
    inputs = features[None], pipeline.frame_mask(len(features), length)[None], pipeline.grid
    return pipeline.preprocess(model.weights, *inputs, method="spectral_mask")[0]


@jax.jit
def mel_weights(model):
    """Each frame of a flat spectrum is masked to one bin."""
    pipeline, bins = model.detector, model.detector.framing.bins
    flat, mask, by = jnp.ones((1, bins, bins)), jnp.ones((1, bins), bool), jnp.eye(bins)[None]
    (log_mel,) = pipeline.preprocess(model.weights, flat, mask, pipeline.grid, by, method="masked")
    return jnp.exp(log_mel) - pipeline.preprocessor.floor


def test_the_paper_preset_has_the_papers_shapes():
    model = tiny.untrained(PAPER, ("babycry", "glassbreak", "gunshot"))
    audio = jax.ShapeDtypeStruct((30 * 44_100,), np.float32)
    features = jax.eval_shape(partial(features_of, model.detector), model.weights, audio)
    mask = jax.eval_shape(spectral_mask, model, features, np.int32(30 * 44_100))
    assert features.shape == mask.shape == (1500, 883)
    scores = jax.eval_shape(model.scores, audio)
    assert scores.logits.shape == scores.probabilities.shape == (375, 3)
    assert scores.valid.shape == (375,)

    mel = np.asarray(mel_weights(model))
    assert mel.shape == (883, 128)
    assert mel.sum(axis=0).min() > 0.5
    hertz = 25 * np.flatnonzero(mel.sum(axis=1) > 1e-6)
    assert [hertz[0], hertz[-1]] == pytest.approx([300, 22_050], abs=25)


def test_the_paper_preset_has_the_papers_numbers():
    paper = partial(tiny.settings, PAPER)
    assert paper("gru_units", "threshold", "median_steps") == (32, 0.5, 3)
    assert paper("batch_size", "learning_rate", "denoise_weight") == (16, 0.001, 0.2)
    assert paper("crop", "lowest_ebr", "highest_ebr") == (30, -6, 6)


def test_steps_of_80_ms_cover_the_audio_exactly(untrained):
    scores = scores_of(untrained, AUDIO[: 3 * STEP + 7])
    assert_allclose(scores.positions[scores.valid] / scores.sample_rate, [0, 0.08, 0.16, 0.24])
    assert_array_equal(scores.starts[scores.valid], [0, STEP, 2 * STEP, 3 * STEP])
    assert_array_equal(scores.ends[scores.valid], [STEP, 2 * STEP, 3 * STEP, 3 * STEP + 7])
    assert not scores.probabilities[~scores.valid].any()


@pytest.mark.parametrize("tight", [24 * HOP, 21 * HOP + 7], ids=["whole blocks", "part of a step"])
def test_padding_changes_no_score(untrained, tight):
    for length in (tight, 20 * HOP, 17 * HOP, 16 * HOP + 1, 14 * HOP, HOP // 2, 1):
        short, long = (scores_of(untrained, AUDIO[:length], size) for size in (tight, SAMPLES))
        steps = -(-length // STEP) if length >= HOP // 2 else 0  # a quarter of a window
        assert short.valid.sum() == long.valid.sum() == steps
        assert_allclose(short.logits[short.valid], long.logits[long.valid], atol=1e-5)


def test_what_the_padding_holds_changes_no_score_and_no_mask(untrained):
    detector, weights = untrained.detector, untrained.weights

    @jax.jit
    def outputs(features, length):
        scores = detector.scores(weights, features, length, "two-stage")
        return scores.probabilities, spectral_mask(untrained, features, length)

    features = np.abs(tiny.noise(24, 81))
    for frames in (17, 14, 3):
        other = np.vstack([features[:frames], 1000 * features[frames:]])
        (scores, mask), (scores_too, mask_too) = (
            jax.device_get(outputs(each, np.int32(frames * HOP))) for each in (features, other)
        )
        assert_allclose(scores, scores_too, atol=1e-6)
        assert_allclose(mask[:frames], mask_too[:frames], atol=1e-6)
        assert mask.min() > 0


@pytest.mark.parametrize("gain", [0.1, 10])
def test_20_db_of_gain_changes_no_score(untrained, gain):
    expected = scores_of(untrained, AUDIO).logits
    assert np.ptp(expected, axis=0).min() > 0.1
    assert_allclose(scores_of(untrained, gain * AUDIO).logits, expected, atol=0.01)


def test_the_scores_are_those_of_the_masked_spectrum(untrained):
    params = untrained.weights.params
    other = params | {"preprocessor": jax.tree.map(np.negative, params["preprocessor"])}
    changed = dataclasses.replace(untrained, weights=untrained.weights._replace(params=other))
    assert (
        np.abs(scores_of(changed, AUDIO).logits - scores_of(untrained, AUDIO).logits).max() > 0.01
    )


def test_values_and_gradients_are_finite_on_silence_and_on_empty_and_tiny_input(untrained):
    def total(params, audio, length):
        weights = untrained.weights._replace(params=params)
        return score_audio(untrained.detector, weights, audio, length).logits.sum()

    differentiate = jax.jit(jax.value_and_grad(total, argnums=(0, 1)))
    click = np.float32(np.arange(SAMPLES) == 0)
    cases = [(0 * AUDIO, 0), (click, 1), (click, HOP // 2), (0 * AUDIO, SAMPLES), (click, SAMPLES)]
    for audio, length in [*cases, (1e-25 * AUDIO, SAMPLES), (AUDIO, SAMPLES)]:
        results = differentiate(untrained.weights.params, audio, np.int32(length))
        assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(jax.device_get(results)))
    assert np.any(results[1][1])


def test_a_batch_of_empty_clips_has_no_valid_step(untrained):
    scores = untrained.scores(np.zeros((2, 0), np.float32))
    assert scores.probabilities.shape[::2] == (2, 2)
    assert not np.any(scores.valid)
    assert np.isfinite(scores.logits).all()


@pytest.mark.parametrize(
    "changes",
    [{"median_steps": 4}, {"splits": 3}, {"lowest_hertz": RATE / 2}],
    ids=str,
)
def test_settings_that_do_not_fit_are_refused_by_name(changes):
    with pytest.raises(UsageError, match=next(iter(changes))):
        tiny.detector(**changes).configured()


def test_the_mel_bands_need_be_no_multiple_of_the_pooling():
    scores = jax.eval_shape(tiny.untrained(tiny.detector(mel_bands=41)).scores, AUDIO)
    assert scores.logits.shape == (SAMPLES // STEP, 2)
