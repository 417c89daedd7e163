"""A 3 x 3 convolution over `[batch, time, frequency, channels]`, with a fast gradient on a CPU."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from sedjax.networks.kernels import by_platform

CPU_FEATURES = 32  # a CPU convolves for fewer features no faster than for this many
TILE_POSITIONS = 1024  # whose 3 x 3 neighbourhoods fit in cache together

Maps = Float[Array, "batch time frequency channels"]
Outputs = Float[Array, "batch time frequency features"]
Kernel = Float[Array, "3 3 channels features"]


def _in_groups(maps: Maps, kernel: Kernel, group: int = 1) -> Outputs:
    """One strided convolution whose features are those of `group` neighbouring frequencies."""
    wide = jnp.concatenate(
        [jnp.pad(kernel, ((0, 0), (i, group - 1 - i), (0, 0), (0, 0))) for i in range(group)], -1
    )
    layout = ("NHWC", "HWIO", "NHWC")
    outputs = lax.conv_general_dilated(maps, wide, (1, group), [(1, 1)] * 2, None, None, layout)
    return outputs.reshape(*maps.shape[:3], kernel.shape[-1])


def _convolve(maps: Maps, kernel: Kernel) -> Outputs:
    most = min(CPU_FEATURES // kernel.shape[-1], 4)
    on_cpu = partial(_in_groups, group=_largest_divisor(maps.shape[2], most))
    return by_platform(maps, kernel, cpu=on_cpu, plain=_in_groups)


def _largest_divisor(number: int, most: int) -> int:
    return max(count for count in range(1, max(most, 1) + 1) if number % count == 0)


def _kernel_gradient(maps: Maps, cotangent: Outputs) -> Kernel:
    """A sum of matmuls over tiles of time. XLA's own takes a CPU over twice as long.

    The maps shift in time and the cotangent in frequency, which makes the matrices nearly square.
    """
    batch, time, frequency, channels = maps.shape
    rows, features = _largest_divisor(time, TILE_POSITIONS // frequency), cotangent.shape[-1]
    tiles = time // rows
    padded = jnp.pad(maps, ((0, 0), (1, 1), (0, 0), (0, 0))).reshape(-1, channels)
    cotangent = cotangent.reshape(batch * tiles, rows, frequency, features)

    def add_tile(index: Array, total: Array) -> Array:
        first = index * rows + 2 * (index // tiles)
        tile = partial(lax.dynamic_slice_in_dim, padded, slice_size=rows * frequency)
        times = jnp.concatenate([tile((first + i) * frequency) for i in range(3)], -1)
        wide = jnp.pad(cotangent[index], ((0, 0), (1, 1), (0, 0)))
        frequencies = jnp.concatenate([wide[:, i : i + frequency] for i in (2, 1, 0)], -1)
        return total + times.T @ frequencies.reshape(len(times), -1)

    total = jnp.zeros((3 * channels, 3 * features), maps.dtype)
    total = lax.fori_loop(0, batch * tiles, add_tile, total)
    return total.reshape(3, channels, 3, features).swapaxes(1, 2)


@jax.custom_vjp
def convolve(maps: Maps, kernel: Kernel) -> Outputs:
    """Zero-padded, so that the shape stays."""
    return _convolve(maps, kernel)


def _forward(maps: Maps, kernel: Kernel) -> tuple[Outputs, tuple[Array, Array]]:
    return _convolve(maps, kernel), (maps, kernel)


def _backward(saved: tuple[Array, Array], cotangent: Outputs) -> tuple[Array, Array]:
    maps, kernel = saved

    def by_convolution(maps: Array, cotangent: Array) -> Array:
        return jax.linear_transpose(partial(_in_groups, maps), kernel)(cotangent)[0]

    return (
        _convolve(cotangent, kernel[::-1, ::-1].swapaxes(2, 3)),
        by_platform(maps, cotangent, cpu=_kernel_gradient, plain=by_convolution),
    )


convolve.defvjp(_forward, _backward)


class Conv(nn.Module):
    features: int
    use_bias: bool = True

    @nn.compact
    def __call__(self, maps: Maps) -> Outputs:
        shape = (3, 3, maps.shape[-1], self.features)
        outputs = convolve(maps, self.param("kernel", nn.initializers.lecun_uniform(), shape))
        if not self.use_bias:
            return outputs
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        # A matmul repeats it: XLA would fuse a broadcast into what follows, and not vectorise that.
        copies = np.tile(np.eye(self.features, dtype=np.float32), maps.shape[2])
        row = jnp.matmul(bias, copies, precision=lax.Precision.HIGHEST)
        return (outputs.reshape(*maps.shape[:2], -1) + row).reshape(outputs.shape)


def without_padding(maps: Array, present: Array | None) -> Array:
    """Zero the times that are not `present`, as a convolution would find them past the end."""
    return maps if present is None else jnp.where(present[..., None, None], maps, 0)
