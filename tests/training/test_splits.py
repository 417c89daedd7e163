import jax
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

from sedjax.detectors import Optimiser, Phase, Weights
from sedjax.detectors.phases import transformation
from sedjax.training import init_state, loop

BATCH = 8
ADAM = Optimiser(0.1, 0.0, muon=False)


def example(scale, key):
    return scale * jax.random.uniform(key, (3,))


def loss(weights, batch):
    """Its gradient is the batch's mean."""
    counted = {name: count + 1 for name, count in weights.statistics.items()}
    return (batch @ weights.params["w"]).mean(), counted


def one_step(splits, scale=0.1, batch=BATCH, loss=loss, statistics=("parts",), built_in=True):
    """The loss, the gradient that Adam was given, and the parts that each statistic has seen."""
    optimiser = transformation(ADAM, 1)
    phase = Phase(
        "linear", np.float32(scale), example, loss, optimiser, 1, batch, splits, (), built_in
    )
    weights = Weights({"w": np.float32([1, 2, 3])}, dict.fromkeys(statistics, np.int32(0)))
    ((_, figures, state),) = loop.run(phase, init_state(phase, weights), jax.random.key(0))
    (moment,) = jax.tree.leaves(optax.tree.get(state.optimiser, "mu"))
    return figures["loss"], 10 * moment, *state.weights.statistics.values()


def test_the_gradient_is_the_mean_of_the_batch_for_any_splits_and_devices(use_devices):
    use_devices(1)
    value, gradient, _ = one_step(splits=1)
    assert gradient @ [1, 2, 3] == pytest.approx(value)
    for count, splits in [(1, 4), (2, 2), (4, 8)]:
        use_devices(count)
        found = one_step(splits)
        assert_allclose(np.hstack(found), [value, *gradient, splits], rtol=1e-5)


def test_a_step_is_the_same_in_a_program_of_its_own():
    assert_allclose(np.hstack(one_step(2, built_in=False)), np.hstack(one_step(2)), rtol=1e-6)


def test_a_steep_gradient_is_clipped_after_averaging(use_devices):
    use_devices(1)
    gentle, steep = one_step(splits=4)[1], one_step(splits=4, scale=1e4)[1]
    assert_allclose(steep, ADAM.clip_norm * gentle / np.linalg.norm(gentle), rtol=1e-5)


def test_a_cpu_splits_a_large_batch_of_independent_examples_with_the_same_result(use_devices):
    """They are independent if the weights have no statistics."""
    use_devices(2)
    sizes = set()

    def watched(weights, batch):
        sizes.add(len(batch))
        return loss(weights, batch)

    *whole, one = one_step(1, batch=64)
    split = one_step(1, batch=64, loss=watched, statistics=())
    assert (one, sizes) == (1, {32 // 4})
    assert_allclose(np.hstack(split), np.hstack(whole), rtol=1e-5)
