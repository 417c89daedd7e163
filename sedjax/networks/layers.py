"""The layers of the built-in networks. Each computes in its `dtype`; parameters are float32."""

from collections.abc import Callable, Sequence
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.linen.dtypes import promote_dtype
from jax import Array, lax
from jax.typing import DTypeLike
from jaxtyping import Bool, Float, Shaped

from sedjax.networks.kernels import by_platform, convolution, pooling, sparse

STEM_LAYERS = 3
STEM_TAPS = 3  # in time, of the first layer


def _convolve(maps: Array, kernel: Array, stride: int, padding: Sequence[tuple[int, int]]) -> Array:
    layout = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(maps, kernel, (1, stride), padding, dimension_numbers=layout)


class Conv(nn.Module):
    """`nn.Conv(features, (3, 3))`, with the same parameters."""

    features: int
    use_bias: bool = True
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(
        self, maps: Float[Array, "batch time frequency channels"]
    ) -> Float[Array, "batch time frequency features"]:
        shape = 3, 3, maps.shape[-1], self.features
        kernel = self.param("kernel", nn.initializers.lecun_uniform(), shape)
        maps = by_platform(
            *promote_dtype(maps, kernel, dtype=self.dtype),
            cpu=convolution.convolve,
            plain=partial(_convolve, stride=1, padding=convolution.SAME),
        )
        if not self.use_bias:
            return maps
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        return by_platform(maps, bias.astype(self.dtype), cpu=convolution.add_bias, plain=jnp.add)


class ConvReluPool(nn.Module):
    """A valid convolution of odd `size`, ReLU, and the mean of each 2 x 2 cell.

    With the batch last, vector lanes stay full between such layers, however few the channels.
    """

    features: int
    size: int
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(
        self, images: Float[Array, "channels height width batch"]
    ) -> Float[Array, "features rows columns batch"]:
        def plain(images: Array, kernel: Array, bias: Array) -> Array:
            maps = _convolve(images.swapaxes(0, 3), kernel, 1, ((0, 0), (0, 0)))
            return nn.avg_pool(nn.relu(maps + bias), (2, 2), (2, 2)).swapaxes(0, 3)

        shape = (self.size, self.size, len(images), self.features)
        kernel = self.param("kernel", nn.initializers.he_uniform(), shape)
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        arrays = promote_dtype(images, kernel, bias, dtype=self.dtype)
        return by_platform(*arrays, cpu=pooling.conv_relu_pool, plain=plain)


class Stem(nn.Module):
    """Each layer reads four bands and keeps every second. The result is two steps shorter."""

    channels: int
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, views: Float[Array, "extended bands views"]) -> Float[Array, "steps width"]:
        layers = []
        for n in range(STEM_LAYERS):
            taps, inputs = (1, self.channels) if n else (STEM_TAPS, views.shape[-1])
            shape = (4 * taps * inputs, self.channels)  # a matrix, for the optimiser
            matrix = self.param(f"kernel_{n}", nn.initializers.he_uniform(), shape)
            bias = self.param(f"bias_{n}", nn.initializers.zeros, (self.channels,))
            kernel = matrix.reshape(4, taps, inputs, -1).swapaxes(0, 1)
            layers.append(promote_dtype(kernel, bias, dtype=self.dtype))

        def convolved(maps: Array, kernel: Array) -> Array:
            return _convolve(maps[None], kernel, 2, ((0, 0), (1, 1)))[0]

        def run(halve_bands: Callable[[Array, Array], Array], maps: Array) -> Array:
            for kernel, bias in layers:
                maps = nn.relu(halve_bands(maps, kernel) + bias)
            return maps.reshape(len(maps), -1)

        quick = partial(run, convolution.halve_bands)
        tiled = partial(convolution.in_tiles, quick, overlap=STEM_TAPS - 1)
        return by_platform(views.astype(self.dtype), cpu=tiled, plain=partial(run, convolved))


def max_pool(
    maps: Float[Array, "batch time frequency channels"], cell: tuple[int, int]
) -> Float[Array, "batch rows columns channels"]:
    """Over cells that do not overlap."""
    plain = partial(nn.max_pool, window_shape=cell, strides=cell)
    return by_platform(maps, cpu=partial(pooling.max_pool, cell=cell), plain=plain)


def without_padding(maps: Array, mask: Array | None) -> Array:
    """Zero the times outside the `mask`, as a convolution would find them past the end."""
    return maps if mask is None else jnp.where(mask[..., None, None], maps, 0)


def map_valid(
    function: Callable[[Array], Array], items: Shaped[Array, " n"], valid: Bool[Array, " n"]
) -> Shaped[Array, "n width"]:
    """`function(items)` where `valid`, else zero. A CPU runs it on the valid items alone."""
    skipping = partial(sparse.in_batches, function, valid=valid)
    # JAX cannot `vmap` a `cond` inside a `shard_map` that checks which values vary.
    on_cpu = function if jax.typeof(valid).manual_axis_type.varying else skipping
    return jnp.where(valid[:, None], by_platform(items, cpu=on_cpu, plain=function), 0)
