from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose

from sedjax.networks.calling import batch_norm_over
from sedjax.networks.layers import ConvReluPool
from sedjax.networks.patch_cnn import PatchCnn


def random_variables(module, inputs, *more):
    random = np.random.default_rng(0)

    def draw(path, leaf):
        low = 0.5 if path[-1].key in ("var", "scale") else -0.3
        return random.uniform(low, low + 0.6, leaf.shape).astype(np.float32)

    return jax.tree.map_with_path(
        draw, jax.eval_shape(lambda: module.init(jax.random.key(0), jnp.asarray(inputs), *more))
    )


def noise(*shape):
    return np.random.default_rng(1).standard_normal(shape).astype(np.float32)


def relu_and_pool(full):
    features, rows, columns, batch = full.shape
    cells = (full * (full > 0))[:, : rows // 2 * 2, : columns // 2 * 2]
    return cells.reshape(features, rows // 2, 2, columns // 2, 2, batch).mean(axis=(2, 4))


def plain_layer(images, kernel, bias):
    windows = sliding_window_view(images, kernel.shape[:2], axis=(1, 2))
    full = np.einsum("chwnij,ijcf->fhwn", windows, kernel, dtype=np.float64)
    return relu_and_pool(full + bias[:, None, None, None])


def plain_cnn(variables, patches, training):
    params, images = variables["params"], patches.transpose(1, 2, 0)[None]
    for layer in range(2):
        norm = params[f"BatchNorm_{layer}"] | variables["batch_stats"][f"BatchNorm_{layer}"]
        if training:
            norm |= {"mean": images.mean(axis=(1, 2, 3)), "var": images.var(axis=(1, 2, 3))}
        normal = (images.T - norm["mean"]) / np.sqrt(norm["var"] + 1e-5)
        images = (normal * norm["scale"] + norm["bias"]).T
        images = plain_layer(images, **params[f"ConvReluPool_{layer}"])
    flat = images.reshape(-1, len(patches)).T
    return flat @ params["Dense_0"]["kernel"] + params["Dense_0"]["bias"]


@pytest.mark.parametrize(("size", "shape"), [(5, (3, 12, 14, 2)), (3, (1, 9, 11, 5))])
def test_the_layer_and_its_gradients_are_a_convolution_relu_and_pool(lowering, size, shape):
    layer, images = ConvReluPool(features=4, size=size), noise(*shape)
    variables = random_variables(layer, images)
    expected = plain_layer(images, **variables["params"])

    def by_lax(variables, images):
        kernel, bias = variables["params"]["kernel"], variables["params"]["bias"]
        full = lax.conv(images.transpose(3, 0, 1, 2), kernel.transpose(3, 2, 0, 1), (1, 1), "VALID")
        return relu_and_pool(full.transpose(1, 2, 3, 0) + bias[:, None, None, None])

    @partial(jax.jit, static_argnums=0)
    def with_gradients(function, *inputs):
        outputs, pull_back = jax.vjp(function, *inputs)
        return outputs, pull_back(jnp.asarray(noise(*expected.shape)))

    outputs, gradients = with_gradients(layer.apply, variables, images)
    assert_allclose(outputs, expected, atol=1e-5)
    wanted = with_gradients(by_lax, variables, images)[1]
    jax.tree.map(partial(assert_allclose, atol=1e-4), gradients, wanted)


def test_the_cnn_is_paper_as(lowering):
    cnn, patches = PatchCnn(classes=3), noise(4, 40, 52)
    variables = random_variables(cnn, patches, False)
    kernels = sorted(leaf.shape for leaf in jax.tree.leaves(variables) if leaf.ndim > 1)
    assert kernels == [(5, 5, 1, 6), (5, 5, 6, 12), (840, 3)]
    logits = jax.jit(partial(cnn.apply, training=False))(variables, patches)[:, 0]
    assert_allclose(logits, plain_cnn(variables, patches, training=False), atol=1e-4)


def test_training_normalises_by_the_whole_batch_across_devices():
    cnn, patches = PatchCnn(classes=3), noise(4, 16, 18) + np.float32([0, 1, 2, 3])[:, None, None]
    variables = random_variables(cnn, patches, False)
    apply = partial(cnn.apply, variables, training=True, mutable="batch_stats")
    with batch_norm_over("devices"):
        logits, _ = jax.pmap(apply, "devices")(patches.reshape(2, 2, 16, 18))
    expected = plain_cnn(variables, patches, training=True)
    assert_allclose(np.reshape(logits, (4, 3)), expected, atol=1e-4)
