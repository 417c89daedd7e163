"""Paper B's denoiser."""

from collections.abc import Sequence

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from sedjax.networks.layers import Conv, without_padding
from sedjax.networks.recurrent import Bidirectional


def _fold(maps: Array, factor: int) -> Array:
    """Move neighbouring frequencies into the channels."""
    return maps.reshape(*maps.shape[:2], -1, maps.shape[-1] * factor)


def _unfold(maps: Array, factor: int) -> Array:
    return maps.reshape(*maps.shape[:2], -1, maps.shape[-1] // factor)


class MaskNet(nn.Module):
    """A U-Net that shrinks frequency alone, around a BLSTM; its output is a positive mask.

    Folding before a convolution makes it a strided one, and unfolding after it a transposed one.
    The first level shrinks by `fold` and each further one by two. Skip connections are added.
    """

    channels: tuple[int, ...]
    fold: int
    units: int

    @nn.compact
    def __call__(
        self,
        views: Sequence[Float[Array, "batch time bins"]],
        present: Bool[Array, "batch time"] | None = None,
    ) -> Float[Array, "batch time bins"]:
        bins, factors = views[0].shape[2], (self.fold, *[2] * (len(self.channels) - 1))
        padding = -bins % (self.fold * 2 ** (len(self.channels) - 1))
        padded = (jnp.pad(view, ((0, 0), (0, 0), (0, padding)))[..., None] for view in views)
        maps, skips = jnp.concatenate([_fold(view, self.fold) for view in padded], axis=-1), []
        for level, channels in enumerate(self.channels):
            maps = nn.elu(
                Conv(channels)(without_padding(_fold(maps, 2) if level else maps, present))
            )
            skips.append(maps)

        flat = maps.reshape(*maps.shape[:2], -1)
        remembered = Bidirectional("lstm", self.units)(flat, present)
        maps = nn.elu(nn.Dense(flat.shape[-1])(remembered)).reshape(maps.shape)

        for level in reversed(range(len(self.channels))):
            maps = without_padding(maps + skips[level], present)
            channels = self.channels[level - 1] if level else 1
            maps = Conv(channels * factors[level])(maps)
            maps = _unfold(nn.elu(maps) if level else nn.softplus(maps), factors[level])
        return maps[:, :, :bins, 0]
