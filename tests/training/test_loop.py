import dataclasses
from functools import partial

import jax
import numpy as np
import optax
from numpy.testing import assert_allclose

from sedjax.detectors import SeedCnn
from sedjax.devices import BATCH_AXIS
from sedjax.scenes import procedural_clips
from sedjax.scenes.sound_bank import DataSet
from sedjax.training.checkpoints import Checkpoints
from sedjax.training.loop import fit
from tests import tones


def run_phases(weights, phases):
    nowhere = Checkpoints(None, "", resume=False)
    return fit(weights, phases, jax.random.key(0), nowhere, lambda row, weights: None)


def test_steps_agree_on_one_two_and_four_devices(model, use_devices):
    clips = dict(reversed(procedural_clips(1, 16_000, 0).items()))
    (phase,) = SeedCnn().recipe.phases(model.detector, DataSet(clips))
    sizes, results = [], []

    def loss(*arguments):
        sizes.append(jax.lax.axis_size(BATCH_AXIS))
        return phase.loss(*arguments)

    optimiser = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(1e-3, weight_decay=0.05))
    short = dataclasses.replace(phase, loss=loss, steps=2, batch_size=8, optimiser=optimiser)
    for count in (1, 2, 4):
        use_devices(count)
        weights, history = run_phases(model.weights, [short])
        results.append((weights, history[-1]["loss"]))
    assert set(sizes) == {1, 2, 4}
    for result in results[1:]:
        jax.tree.map(partial(assert_allclose, rtol=1e-5, atol=1e-5), result, results[0])
    moved = jax.tree.map(lambda a, b: np.abs(a - b).max(), results[0][0], model.weights)
    assert min(jax.tree.leaves([moved.params["network"], moved.statistics])) > 1e-4


def test_a_phase_changes_its_own_parts_alone_with_a_batch_that_does_not_divide():
    detector = tones.ToneDetector(steps=7)
    pipeline = detector.pipeline.for_classes(2)
    before = pipeline.init(jax.random.key(0))
    head, _ = detector.recipe.phases(pipeline, DataSet(tones.CLIPS))
    head = dataclasses.replace(head, batch_size=9, optimiser=optax.adamw(0.05, weight_decay=0.1))
    after, history = run_phases(before, [head])
    assert np.array_equal(*(each.params["preprocessor"]["bias"] for each in (after, before)))
    assert not np.allclose(*(each.params["network"]["head"] for each in (after, before)))
    assert after.statistics["network"]["counts"]["steps"] == history[-1]["step"] == 7
