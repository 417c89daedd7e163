from functools import partial

import flax.linen as nn
import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sedjax.networks.layers import max_pool
from tests.tiny import noise


@partial(jax.jit, static_argnums=(0, 1))
def both_ways(pool, cell, maps, cotangent):
    pooled, pull_back = jax.vjp(lambda maps: pool(maps, cell), maps)
    return pooled, *pull_back(cotangent)


def flax_pool(maps, cell):
    return nn.max_pool(maps, cell, strides=cell)


@pytest.mark.parametrize("cell", [(2, 4), (2, 2), (1, 2), (4, 3)])
def test_values_and_gradients_are_those_of_flaxs_pooling(cell):
    maps, cotangent = noise(2, 6, 8, 3) - 1, noise(2, 6 // cell[0], 8 // cell[1], 3, seed=1)
    found, expected = (both_ways(pool, cell, maps, cotangent) for pool in (max_pool, flax_pool))
    jax.tree.map(assert_array_equal, found, expected)


@pytest.mark.parametrize("top", [0.0, -3.0, 1e6])
def test_the_first_of_tied_maxima_gets_the_gradient(lowering, top):
    maps = np.float32([[top, top - 9, top, top], [top - 9, top, top, top]])[None, ..., None]
    _, gradient = both_ways(max_pool, (2, 2), maps, np.ones((1, 1, 2, 1), np.float32))
    assert_array_equal(gradient[0, ..., 0], [[1, 0, 1, 0], [0, 0, 0, 0]])
