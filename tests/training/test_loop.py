import dataclasses
import functools
from functools import partial

import jax
import numpy as np
import optax
from numpy.testing import assert_allclose

from sedjax.detectors import DataSet
from sedjax.networks.layers import BATCH_AXIS
from sedjax.scenes import procedural_clips
from sedjax.training.checkpoints import Checkpoints
from sedjax.training.loop import fit
from tests import tones


def run_phases(weights, phases):
    nowhere = Checkpoints(None, "", resume=False)
    return fit(weights, phases, jax.random.key(0), nowhere, lambda done, total: None)


def test_steps_agree_on_one_two_and_four_devices(model, use_devices):
    (phase,) = model.detector.phases(
        DataSet(dict(reversed(procedural_clips(1, 16_000, 0).items())))
    )
    sizes, results = [], []

    def loss(*arguments):
        sizes.append(jax.lax.axis_size(BATCH_AXIS))
        return phase.loss(*arguments)

    short = dataclasses.replace(phase, loss=loss, steps=2, batch_size=8, schedule=lambda _: 1e-3)
    for count in (1, 2, 4):
        use_devices(count)
        weights, history = run_phases(model.weights, [short])
        results.append((weights, history[-1]["loss"]))
    assert set(sizes) == {1, 2, 4}
    for result in results[1:]:
        jax.tree.map(partial(assert_allclose, rtol=1e-5, atol=1e-5), result, results[0])
    moved = jax.tree.map(lambda a, b: np.abs(a - b).max(), results[0][0], model.weights)
    assert min(jax.tree.leaves([moved.params["cnn"], moved.statistics])) > 1e-4


def test_a_phase_changes_its_own_parts_alone_with_a_batch_that_does_not_divide():
    detector = tones.ToneDetector(steps=7)
    before = detector.init(jax.random.key(0), 2)
    head, _ = detector.phases(DataSet(tones.CLIPS))
    decaying = functools.partial(optax.adamw, weight_decay=0.1)
    head = dataclasses.replace(head, batch_size=9, optimiser=decaying)
    after, history = run_phases(before, [head])
    assert np.array_equal(after.params["bias"], before.params["bias"])
    assert not np.allclose(after.params["head"], before.params["head"])
    assert after.statistics["steps"] == history[-1]["step"] == 7
