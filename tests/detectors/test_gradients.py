"""From every detector's scores to the waveform and to each part of its weights.

One program for each detector, `pmap(vmap(jit(grad)))`, serves every test: compiling is the cost.
"""

import dataclasses
from functools import partial

import jax
import numpy as np
import pytest

from sedjax import Event
from sedjax.detection.losses import event_arrays
from sedjax.detectors import LearnedSeedCnn, SeedCnn
from tests import tiny, tiny_causal, tiny_seed_cnn

DETECTORS = [
    SeedCnn(**tiny_seed_cnn.SETTINGS),
    LearnedSeedCnn(**tiny_seed_cnn.SETTINGS, pcen=True),
    tiny.detector(unet_levels=1),
    tiny_causal.detector(),
]
SECONDS = 1.28


def scene(model, onset, label):
    rate = model.sample_rate
    audio = 0.01 * tiny.noise(round(SECONDS * rate))
    sound = tiny.tone(tiny.PITCHES[label], 0.2, rate) + 0.2 * tiny.noise(rate // 5, seed=1)
    audio[round(onset * rate) :][: len(sound)] += sound * np.linspace(1, 0, len(sound)) ** 2
    return audio, event_arrays([Event(onset, onset + 0.2, label)], model.classes, rate)


def loss(model, inputs, events):
    params = {name: part for name, part in inputs.items() if name != "audio"}
    model = dataclasses.replace(model, weights=model.weights._replace(params=params))
    return model.loss(inputs["audio"], events)


@pytest.fixture(scope="module", params=DETECTORS, ids=lambda detector: detector.pipeline.name)
def case(request):
    """The mapped loss and gradients of inputs, and 2 x 2 inputs that all differ."""
    model = tiny.untrained(request.param)
    scenes = [scene(model, onset, label) for onset in (0.3, 0.8) for label in model.classes]
    inputs, events = jax.tree.map(
        lambda *leaves: np.reshape(leaves, (2, 2, *leaves[0].shape)),
        *((model.weights.params | {"audio": audio}, events) for audio, events in scenes),
    )
    mapped = jax.pmap(jax.vmap(jax.jit(jax.value_and_grad(partial(loss, model)))))
    return lambda inputs: jax.device_get(mapped(inputs, events)), inputs


def uphill(part, gradient, rise):
    """Each example's `part`, moved along its gradient by what should add `rise` to its loss."""
    squared = sum((leaf**2).reshape(2, 2, -1).sum(axis=2) for leaf in jax.tree.leaves(gradient))
    assert squared.all()
    return jax.tree.map(lambda x, slope: x + (slope.T * rise / squared.T).T, part, gradient)


def test_each_examples_gradient_of_each_part_is_a_finite_difference(case):
    differentiate, inputs = case
    for name, gradient in differentiate(inputs)[1].items():
        up, down = (
            differentiate(inputs | {name: uphill(inputs[name], gradient, rise)})[0]
            for rise in (5e-5, -5e-5)
        )
        np.testing.assert_allclose(up - down, 1e-4, rtol=0.05, err_msg=name)


def test_the_loss_and_its_gradients_are_finite_on_silence(case):
    differentiate, inputs = case
    audio = inputs["audio"].copy()
    audio[0], audio[1, :, :1000] = 0, 0  # throughout, and before a sound
    results = differentiate(inputs | {"audio": audio})
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(results))
