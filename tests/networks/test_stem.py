import chex
import jax
import jax.numpy as jnp
import pytest

from sedjax.networks.kernels.convolution import TILE_STEPS
from sedjax.networks.layers import STEM_LAYERS, STEM_TAPS, Stem
from tests import tiny


def by_definition(params, views):
    """An output band reads four bands from the one before its own, and each of them at all taps."""
    steps = len(views) - STEM_TAPS + 1
    maps = jnp.concatenate([views[tap : tap + steps] for tap in range(STEM_TAPS)], axis=-1)
    for n in range(STEM_LAYERS):
        padded = jnp.pad(maps, ((0, 0), (1, 1), (0, 0)))
        reads = [
            padded[:, band : band + 4].reshape(steps, -1) for band in range(0, maps.shape[1], 2)
        ]
        maps = jax.nn.relu(jnp.stack(reads, axis=1) @ params[f"kernel_{n}"] + params[f"bias_{n}"])
    return maps.reshape(steps, -1)


@pytest.mark.parametrize("steps", [5, 8 * TILE_STEPS + 7])
def test_values_and_derivatives_in_both_modes_are_the_definitions(steps, lowering):
    views, stem = tiny.noise(steps, 8, 3), Stem(channels=4)
    params = tiny.random_like(jax.eval_shape(stem.init, jax.random.key(0), views))["params"]

    def everything(function):
        value, slope = jax.jvp(function, (params, views), (params, views[::-1]))
        return value, slope, jax.vjp(function, params, views)[1](jnp.cos(value) / steps)

    ours = jax.jit(lambda: everything(lambda params, views: stem.apply({"params": params}, views)))
    chex.assert_trees_all_close(ours(), jax.jit(lambda: everything(by_definition))(), atol=1e-4)
