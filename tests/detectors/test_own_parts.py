"""A subclass of `seed-cnn` with a user's front end, network and loss."""

from dataclasses import dataclass

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import sedjax
from sedjax.detectors import SeedCnn
from sedjax.detectors.seed_learned import LearnedSeedCnn
from sedjax.detectors.seed_patches import gated_patches
from sedjax.features import SifSettings
from sedjax.scenes import SceneSettings, synthesize
from sedjax.sweep import Conditions, run_sweep
from tests import tiny, tiny_seed_cnn


class Linear(nn.Module):
    classes: int

    @nn.compact
    def __call__(self, patches, training):
        return nn.Dense(self.classes, name="head")(patches.mean(axis=1))


class UpsideDown:
    """A network that had learnt from the usual bands would swap the two pitches."""

    def features(self, weights, spectrum):
        return super().features(weights, spectrum)[..., ::-1] * jnp.exp(weights.params["gains"])


@dataclass(frozen=True)
class Own(UpsideDown, LearnedSeedCnn):
    threshold: float = 0.5
    offset: float = 0.0

    def init(self, key, classes):
        weights = super().init(key, classes)
        return weights._replace(params=weights.params | {"gains": jnp.zeros(self.bands)})

    def network(self, classes):
        return Linear(classes)

    def patch_loss(self, logits, labels):
        return self.offset + super().patch_loss(logits, labels)


@pytest.fixture(scope="module")
def trained():
    detector = Own(**tiny_seed_cnn.SETTINGS, offset=100.0, learning_rate=0.1)
    return sedjax.train(tiny.sources(), detector=detector)


def test_every_part_is_trained_by_the_users_loss(trained):
    params = trained.weights.params
    assert set(params) == {"cnn", "edges", "compression", "gains"} and "head" in params["cnn"]
    assert all(np.any(leaf) for leaf in jax.tree.leaves(params))
    assert 100 < trained.record.history[0]["loss"] < 101


def test_it_is_saved_loaded_run_and_swept(trained, tmp_path):
    trained.save(tmp_path / "model")
    with pytest.raises(sedjax.SedjaxError, match="Own"):
        sedjax.load(tmp_path / "model")
    model = sedjax.load(tmp_path / "model", detector=Own())
    assert model.detector == trained.detector

    scenes = SceneSettings(1, duration=12, events=3)
    audio, truth = next(synthesize(tiny.CLIPS, tiny.RATE, scenes, snr=20))
    assert [e.label for e in model.detect(audio, tiny.RATE)] == [e.label for e in truth]
    result = run_sweep(model, tiny.CLIPS, scenes, Conditions((1,), (20,)), front_ends=["shape"])
    assert result.own("shape", 1, 20).recall == 1


def test_new_features_do_not_inherit_the_sweeps_shortcut():
    class Network(SeedCnn):
        def network(self, classes):
            return Linear(classes)

    assert Network.features_scale and LearnedSeedCnn.features_scale and not Own.features_scale


def test_patches_kept_as_audio_have_the_frames_of_those_kept_as_bands():
    detector, random = SeedCnn(), np.random.default_rng(0)
    clips = {"noise": [random.standard_normal(size, np.float32) for size in (300, 4000)]}
    bands, audio = (
        gated_patches(clips, SifSettings(), 44, 20, 0.1, 9, as_audio).patches
        for as_audio in (False, True)
    )
    features = jax.jit(lambda rows: detector.features(None, detector.spectrum(None, rows)))
    assert_allclose(features(audio.reshape(len(audio), -1)), bands, atol=1e-4)
