"""Paper B's denoiser."""

from collections.abc import Sequence
from functools import partial

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from sedjax.config import ranged
from sedjax.networks.calling import DType, Part
from sedjax.networks.layers import Conv, without_padding
from sedjax.networks.recurrent import Bidirectional


def _fold(maps: Array, factor: int) -> Array:
    """Move neighbouring frequencies into the channels."""
    return maps.reshape(*maps.shape[:2], -1, maps.shape[-1] * factor)


def _unfold(maps: Array, factor: int) -> Array:
    return maps.reshape(*maps.shape[:2], -1, maps.shape[-1] // factor)


class MaskNet(Part):
    """A U-Net that shrinks frequency alone, around a BLSTM; its output is a positive mask.

    Folding before a convolution makes it a strided one, and unfolding after it a transposed one.
    The first level shrinks by `unet_fold` and each further one by two. Skip connections are added.
    """

    unet_levels: int = ranged(2, 0, 6)
    unet_fold: int = ranged(8, 1, 32)
    unet_channels: int = ranged(16, 1, 64)
    lstm_units: int = ranged(48, 1, 512)
    dtype: DType = "float32"

    @property
    def channels(self) -> list[int]:
        return [min(self.unet_channels << level, 64) for level in range(self.unet_levels)]

    @nn.compact
    def __call__(
        self,
        views: Sequence[Float[Array, "batch time bins"]],
        mask: Bool[Array, "batch time"] | None = None,
    ) -> Float[Array, "batch time bins"]:
        bins, factors = views[0].shape[2], (self.unet_fold, *[2] * (len(self.channels) - 1))
        conv = partial(Conv, dtype=self.dtype)
        padding = -bins % (self.unet_fold * 2 ** (len(self.channels) - 1))
        padded = (jnp.pad(view, ((0, 0), (0, 0), (0, padding)))[..., None] for view in views)
        maps, skips = jnp.concatenate([_fold(view, self.unet_fold) for view in padded], axis=-1), []
        for level, channels in enumerate(self.channels):
            maps = nn.elu(conv(channels)(without_padding(_fold(maps, 2) if level else maps, mask)))
            skips.append(maps)

        flat = maps.reshape(*maps.shape[:2], -1)
        remembered = Bidirectional("lstm", self.lstm_units, self.dtype)(flat, mask)
        maps = nn.elu(nn.Dense(flat.shape[-1], dtype=self.dtype)(remembered)).reshape(maps.shape)

        for level in reversed(range(len(self.channels))):
            maps = without_padding(maps + skips[level], mask)
            channels = self.channels[level - 1] if level else 1
            maps = conv(channels * factors[level])(maps)
            maps = _unfold(nn.elu(maps) if level else nn.softplus(maps), factors[level])
        return maps[:, :, :bins, 0]
