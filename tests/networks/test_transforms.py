"""Each layer under JAX's transformations, on both sides of the switch."""

from functools import partial

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import Mesh, PartitionSpec
from numpy.testing import assert_allclose

from sedjax.networks.layers import Conv, ConvReluPool, Stem, map_valid, max_pool
from sedjax.networks.recurrent import Bidirectional
from tests.networks import test_patch_cnn, test_stem
from tests.tiny import noise, random_like

close = partial(chex.assert_trees_all_close, rtol=1e-3, atol=1e-4)


class Pool(nn.Module):
    dtype: type = jnp.float32

    def __call__(self, maps):
        return max_pool(maps.astype(self.dtype), (2, 2))


class Sparse(nn.Module):
    dtype: type = jnp.float32

    @nn.compact
    def __call__(self, values):
        scale = self.param("scale", nn.initializers.ones, (3,))
        rows = (values[:, None] * scale).astype(self.dtype)
        return map_valid(lambda at: jnp.tanh(rows[at]), jnp.arange(40), jnp.arange(40) % 3 == 0)


def pool(params, maps):
    """As on zeros the members tie, the first wins."""
    cells = jnp.stack([maps[:, i::2, j::2] for i, j in np.ndindex(2, 2)])
    return jnp.take_along_axis(cells, cells.argmax(0)[None], 0)[0]


def sparse(params, values):
    return jnp.tanh(values[:, None] * params["scale"]) * (np.arange(40) % 3 == 0)[:, None]


def conv(params, maps):
    return nn.Conv(4, (3, 3)).apply({"params": params}, maps)


def conv_relu_pool(params, images):
    maps = nn.Conv(4, (3, 3), padding="VALID").apply({"params": params}, images.swapaxes(0, 3))
    return test_patch_cnn.relu_and_pool(maps.swapaxes(0, 3))


def gru(params, sequences):
    projected = sequences @ params["inputs"]["kernel"] + params["inputs"]["bias"]

    def one_way(inputs, kernel):
        h = jnp.zeros((len(sequences), len(kernel)))
        for x in inputs.swapaxes(0, 1):
            (xr, xz, xn), (hr, hz, hn) = jnp.split(x, 3, -1), jnp.split(h @ kernel, 3, -1)
            r, z = nn.sigmoid(xr + hr), nn.sigmoid(xz + hz)
            yield (h := z * h + (1 - z) * jnp.tanh(xn + r * hn))

    (ahead, back), kernels = jnp.split(projected, 2, -1), params["recurrent"]
    ways = list(one_way(ahead, kernels[0])), list(one_way(back[:, ::-1], kernels[1]))[::-1]
    return jnp.concatenate([jnp.stack(way, 1) for way in ways], -1)


LAYERS = {
    "conv": (Conv(4), conv, (2, 5, 8, 3)),
    "conv-relu-pool": (ConvReluPool(4, 3), conv_relu_pool, (2, 7, 8, 3)),
    "stem": (Stem(4), test_stem.by_definition, (520, 8, 2)),
    "pool": (Pool(), pool, (2, 4, 6, 3)),
    "sparse": (Sparse(), sparse, (40,)),
    "gru": (Bidirectional("gru", 3), gru, (2, 3, 4)),
}


@pytest.fixture(params=LAYERS)
def case(request, lowering):
    """A layer, its reference, its parameters and two inputs, of which one is all zeros."""
    layer, reference, shape = LAYERS[request.param]
    inputs = jnp.asarray(np.stack([noise(*shape), np.zeros(shape, np.float32)]))
    variables = random_like(jax.eval_shape(layer.init, jax.random.key(0), inputs[0]))
    return layer, reference, jax.tree.map(jnp.asarray, variables.get("params", {})), inputs


def applying(layer):
    return lambda params, inputs: layer.apply({"params": params}, inputs)


def derivatives(function, params, inputs):
    """The loss, its slope, its gradient and a Hessian-vector product."""

    def loss(*point):
        return jnp.sin(function(*point)).mean()

    point = params, inputs
    direction = jax.tree.map(jnp.cos, point)
    return jax.jvp(loss, point, direction), jax.jvp(jax.grad(loss, (0, 1)), point, direction)


def test_derivatives_under_vmap_and_shard_map_are_the_references(case):
    layer, reference, params, inputs = case
    expected = jax.jit(jax.vmap(partial(derivatives, reference), (None, 0)))(params, inputs)
    ours = partial(derivatives, applying(layer))
    found = jax.jit(jax.vmap(ours, (None, 0)))(params, inputs)
    chex.assert_tree_all_finite(found)
    close(found, expected)

    mesh, split = Mesh(np.array(jax.devices()[:2]), ("x",)), PartitionSpec("x")

    @partial(jax.shard_map, mesh=mesh, in_specs=(PartitionSpec(), split), out_specs=split)
    def sharded(params, inputs):
        return jax.tree.map(lambda leaf: leaf[None], ours(params, inputs[0]))

    # What the devices share gets the sum of their gradients.
    slope, (gradient, product) = jax.jit(sharded)(params, inputs)
    close(slope, expected[0])
    for (of_params, of_inputs), wanted in zip((gradient, product), expected[1], strict=True):
        close(of_inputs, wanted[1])
        close(
            jax.tree.map(lambda leaf: leaf[0], of_params),
            jax.tree.map(lambda leaf: leaf.sum(0), wanted[0]),
        )


@pytest.mark.parametrize(
    ("stored", "dtype"), [(jnp.float32, jnp.bfloat16), (jnp.bfloat16, jnp.float32)]
)
def test_a_layer_computes_in_its_dtype_whatever_its_parameters(case, stored, dtype):
    layer, reference, params, inputs = case
    layer = layer.clone(dtype=dtype)
    initial = jax.eval_shape(layer.init, jax.random.key(0), inputs[0])
    assert all(leaf.dtype == jnp.float32 for leaf in jax.tree.leaves(initial))

    @jax.jit
    def both_ways(params):
        outputs, pull_back = jax.vjp(applying(layer), params, inputs[0])
        return outputs, pull_back(outputs)

    outputs, gradients = both_ways(jax.tree.map(lambda leaf: leaf.astype(stored), params))
    assert outputs.dtype == dtype
    chex.assert_tree_all_finite(gradients)
    assert_allclose(np.float32(outputs), jax.jit(reference)(params, inputs[0]), atol=0.06)
