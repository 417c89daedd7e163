"""Paper B's detector."""

from functools import partial
from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from sedjax.config import ranged
from sedjax.networks.calling import DType, Part
from sedjax.networks.layers import Conv, max_pool, without_padding
from sedjax.networks.recurrent import Bidirectional

LAYERS = ((1, (1, 1)), (1, (2, 4)), (2, (2, 2)), (2, (1, 2)))  # width, and pooling after it
TIME_POOL = 4


class Crnn(Part):
    """Batch norm; four convolutions with batch norm, ReLU and dropout; a BiGRU; a dense layer."""

    takes_batches: ClassVar[bool] = True
    rows_per_step: ClassVar[int] = TIME_POOL

    classes: int
    crnn_channels: int = ranged(16, 1, 128)
    gru_units: int = ranged(32, 1, 512)
    dropout: float = ranged(0.05, 0, 0.9)  # of whole channels
    dtype: DType = "float32"

    def reach(self) -> tuple[int, int]:
        return 64, 64  # beyond which its GRU has all but forgotten

    @nn.compact
    def __call__(
        self,
        log_mel: Float[Array, "batch frames bands"],
        training: bool,
        mask: Bool[Array, "batch frames"] | None = None,
        keys: Array | None = None,
    ) -> Float[Array, "batch steps classes"]:
        spare = (0, 0), (0, -log_mel.shape[1] % TIME_POOL)
        log_mel = jnp.pad(log_mel, (*spare, (0, 0)))
        mask = None if mask is None else jnp.pad(mask, spare)
        norm = partial(nn.BatchNorm, not training, momentum=0.98, dtype=self.dtype)
        if keys is not None:
            survives, shape = 1 - self.dropout, (len(LAYERS), 2 * self.crnn_channels)
            kept = jax.vmap(partial(jax.random.bernoulli, p=survives, shape=shape))(keys) / survives
        maps = norm()(log_mel)[..., None]
        for layer, (width, pool) in enumerate(LAYERS):
            maps = Conv(width * self.crnn_channels, False, self.dtype)(without_padding(maps, mask))
            # Neither ReLU nor dropping whole channels changes a cell's maximum: pooling goes first.
            maps = without_padding(norm()(maps), mask)
            maps = nn.relu(maps if pool == (1, 1) else max_pool(maps, pool))
            mask = None if mask is None else mask[:, :: pool[0]]
            if keys is not None:
                maps *= kept[:, layer, None, None, : maps.shape[-1]].astype(maps.dtype)
        steps = Bidirectional("gru", self.gru_units, self.dtype)(
            maps.reshape(*maps.shape[:2], -1), mask
        )
        return nn.Dense(self.classes, bias_init=nn.initializers.constant(-2.0))(steps)
