"""Subclasses of the detectors that train on mixtures. `test_own_parts` has `seed-cnn`'s."""

import jax
import jax.numpy as jnp
import numpy as np

from sedjax.detectors import Causal, DataSet, TwoStage
from tests import tiny, tiny_causal


class LowTwoStage(TwoStage):
    def features(self, weights, spectrum):
        return super().features(weights, spectrum).at[..., 40:].set(0)


class GainedCausal(Causal):
    def init(self, key, classes):
        weights = super().init(key, classes)
        return weights._replace(params=weights.params | {"gains": jnp.zeros(self.bands)})

    def spectrum(self, weights, segment):
        return super().spectrum(weights, segment).at[..., 40:].set(0)

    def features(self, weights, spectrum):
        return super().features(weights, spectrum) * jnp.exp(weights.params["gains"])


def first_example(detector):
    phase = detector.phases(DataSet(tiny.CLIPS))[-1]
    return phase, jax.jit(phase.example)(phase.data, jax.random.key(0))


def test_two_stage_trains_on_its_own_features():
    _, example = first_example(LowTwoStage(**tiny.SETTINGS))
    assert np.any(example.noisy[:, :40]) and not np.any(example.noisy[:, 40:])
    assert (LowTwoStage.name, LowTwoStage.features_scale) == ("LowTwoStage", False)


def test_causal_trains_on_its_own_spectrum_and_trains_its_own_features():
    detector = GainedCausal(**tiny_causal.SETTINGS)
    phase, example = first_example(detector)
    assert np.any(example.spectrum[..., :40]) and not np.any(example.spectrum[..., 40:])
    batch = jax.tree.map(lambda leaf: leaf[None], example)
    gradient, _ = jax.jit(jax.grad(phase.loss, has_aux=True))(
        tiny.untrained(detector).weights, batch
    )
    assert "gains" in phase.trainable and np.any(gradient.params["gains"])
