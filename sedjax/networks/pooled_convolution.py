"""A convolution and its pooling as one layer. Images are `[channels, height, width, batch]`.

With the batch last, a CPU's vector lanes stay full however few the channels are.
"""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from sedjax.networks.kernels import by_platform

Images = Float[Array, "channels height width batch"]
Kernel = Float[Array, "size size channels features"]


def _by_convolution(
    images: Images, kernel: Kernel
) -> Float[Array, "4 features rows columns batch"]:
    full = lax.conv_general_dilated(
        images, kernel, (1, 1), "VALID", dimension_numbers=("CHWN", "HWIO", "CHWN")
    )
    return jnp.stack([full[:, i::2, j::2] for i in range(2) for j in range(2)])


def _by_matmul(images: Images, kernel: Kernel) -> Float[Array, "4 features rows columns batch"]:
    """A cell's four outputs share most inputs, so one matmul gives them all."""
    channels, height, width, batch = images.shape
    size, reach = len(kernel), len(kernel) // 2 + 1
    rows, columns = height // 2 - reach + 1, width // 2 - reach + 1
    cells = images.reshape(channels, height // 2, 2, width // 2, 2, batch)
    # Stacked, not transposed, or XLA would compute the images again for every slice.
    cells = jnp.stack([cells[:, :, i, :, j] for i in range(2) for j in range(2)])
    inputs = jnp.stack(
        [cells[..., i : i + rows, j : j + columns, :] for i in range(reach) for j in range(reach)]
    )
    # tap[cell, input within it, output within the cell, kernel position]
    position = np.arange(size + 1).reshape(reach, 2, 1, 1)
    tap = (position == np.arange(2)[:, None] + np.arange(size)).astype(kernel.dtype)
    matrix = jnp.einsum("iauk,jbvl,klcf->uvfijabc", tap, tap, kernel)
    outputs = matrix.reshape(4 * kernel.shape[-1], -1) @ inputs.reshape(-1, rows * columns * batch)
    return outputs.reshape(4, -1, rows, columns, batch)


class ConvReluPool(nn.Module):
    """A valid convolution of odd `size`, ReLU, and the mean of each 2 x 2 cell."""

    features: int
    size: int

    @nn.compact
    def __call__(self, images: Images) -> Float[Array, "features rows columns batch"]:
        channels, height, width, _ = images.shape
        shape = (self.size, self.size, channels, self.features)
        kernel = self.param("kernel", nn.initializers.he_uniform(), shape)
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        images = images[:, : height // 2 * 2, : width // 2 * 2]
        corners = by_platform(images, kernel, cpu=_by_matmul, plain=_by_convolution)
        a, b, c, d = (nn.relu(corner + bias[:, None, None, None]) for corner in corners)
        return (a + b + c + d) / 4
