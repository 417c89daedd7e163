import importlib
from pathlib import Path

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from sedjax import Event
from sedjax.detectors import SeedCnn
from sedjax.detectors.seed_cnn.soft import SoftSettings, soft_scores
from tests import tiny, tiny_seed_cnn

PLAIN = tiny.untrained(SeedCnn(**tiny_seed_cnn.SETTINGS | {"box": 8}))


@pytest.fixture
def experiment(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "experiments")
    return importlib.import_module("learn_front_end")


def clicks(*onsets):
    audio = 0.001 * tiny.noise(2 * tiny.RATE)
    for number, onset in enumerate(onsets):
        click = tiny.noise(100, seed=1) * np.linspace(1, 0, 100) / (number + 1)
        audio[round(onset * tiny.RATE) :][:100] += click
    return audio


def test_cold_soft_scores_of_the_learnable_form_are_the_plain_models(experiment):
    audio, model = clicks(0.3, 0.45, 1.2), experiment.learnable(PLAIN)
    hard = jax.device_get(PLAIN.scores(audio))
    settings = SoftSettings.of(model.detector)
    soft = soft_scores(model.detector, model.weights, settings, audio, 1e-5, 40, 8)
    probabilities, weights, positions, overflow = jax.device_get(soft)
    assert hard.valid.sum() == 2 and overflow == 0
    assert_allclose(weights, np.isin(positions, hard.positions[hard.valid]), atol=1e-6)
    assert_allclose(probabilities[weights > 0.5], hard.probabilities[hard.valid], atol=1e-4)


def test_tuning_shortens_a_hold_off_that_hides_a_sound(experiment):
    start = experiment.learnable(PLAIN).with_thresholds(0.001)
    truth = [Event(onset, onset + 0.025, label) for onset in (0.3, 0.53) for label in start.classes]
    tuned = experiment.tune(start, [(clicks(0.3, 0.53), truth)] * 20, steps=20)
    after, before = (model.detector.separation for model in (tuned, start))
    assert after < 0.23 < before
