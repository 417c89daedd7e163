import jax
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

from sedjax.detectors import Phase, Weights
from sedjax.training import loop

BATCH = 8


def example(scale, key):
    return scale * jax.random.uniform(key, (3,))


def loss(weights, batch):
    """Its gradient is the batch's mean."""
    return (batch @ weights.params["w"]).mean(), {"parts": weights.statistics["parts"] + 1}


def one_step(splits, scale=0.1, batch=BATCH, **more):
    """The loss, the gradient that Adam was given, and the number of parts that were run."""
    phase = Phase(
        "linear",
        np.float32(scale),
        example,
        loss,
        ("w",),
        lambda _: 0.1,
        1,
        batch,
        splits=splits,
        **more,
    )
    weights = Weights({"w": np.float32([1, 2, 3])}, {"parts": np.int32(0)})
    ((_, value, state),) = loop.run(phase, loop.start(phase, weights), jax.random.key(0))
    (moment,) = jax.tree.leaves(optax.tree.get(state.optimiser, "mu"))
    return value, 10 * moment, state.weights.statistics["parts"]


def test_the_gradient_is_the_mean_of_the_batch_for_any_splits_and_devices(use_devices):
    use_devices(1)
    value, gradient, _ = one_step(splits=1)
    assert gradient @ [1, 2, 3] == pytest.approx(value)
    for count, splits in [(1, 4), (2, 2), (4, 8)]:
        use_devices(count)
        found = one_step(splits)
        assert_allclose(np.hstack(found), [value, *gradient, splits], rtol=1e-5)


def test_a_steep_gradient_is_clipped_after_averaging(use_devices):
    use_devices(1)
    gentle, steep = one_step(splits=4)[1], one_step(splits=4, scale=1e4)[1]
    assert_allclose(steep, loop.LARGEST_GRADIENT * gentle / np.linalg.norm(gentle), rtol=1e-5)


def test_a_cpu_splits_a_large_batch_of_independent_examples_with_the_same_result(use_devices):
    use_devices(2)
    *whole, one = one_step(1, batch=64)
    *split, several = one_step(1, batch=64, independent=True)
    assert (one, several) == (1, 4)
    assert_allclose(np.hstack(split), np.hstack(whole), rtol=1e-5)
