"""Paper B's detector."""

from functools import partial

import flax.linen as nn
from jax import Array
from jaxtyping import Bool, Float

from sedjax.networks.layers import BATCH_AXIS, Conv, max_pool, without_padding
from sedjax.networks.recurrent import Bidirectional

LAYERS = ((1, (1, 1)), (1, (2, 4)), (2, (2, 2)), (2, (1, 2)))  # width, and pooling after it
TIME_POOL, BAND_POOL = 4, 16


class Crnn(nn.Module):
    """Batch norm; four convolutions with batch norm, ReLU and dropout; a BiGRU; a dense layer.

    `dropout` holds a multiplier for each example, layer and channel, and means training.
    """

    classes: int
    channels: int
    units: int

    @nn.compact
    def __call__(
        self,
        log_mel: Float[Array, "batch frames bands"],
        present: Bool[Array, "batch frames"] | None = None,
        dropout: Float[Array, "batch layers widest"] | None = None,
    ) -> Float[Array, "batch steps classes"]:
        norm = partial(nn.BatchNorm, dropout is None, momentum=0.98, axis_name=BATCH_AXIS)
        maps = norm()(log_mel)[..., None]
        for layer, (width, pool) in enumerate(LAYERS):
            maps = Conv(width * self.channels, use_bias=False)(without_padding(maps, present))
            # Neither ReLU nor dropping whole channels changes a cell's maximum: pooling goes first.
            maps = without_padding(norm()(maps), present)
            maps = nn.relu(maps if pool == (1, 1) else max_pool(maps, pool))
            present = None if present is None else present[:, :: pool[0]]
            if dropout is not None:
                maps *= dropout[:, layer, None, None, : maps.shape[-1]]
        steps = Bidirectional("gru", self.units)(maps.reshape(*maps.shape[:2], -1), present)
        return nn.Dense(self.classes, bias_init=nn.initializers.constant(-2.0))(steps)
