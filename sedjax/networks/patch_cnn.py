"""Paper A's classifier."""

from typing import ClassVar

import flax.linen as nn
from jax import Array
from jaxtyping import Float

from sedjax.networks.calling import DType, Part
from sedjax.networks.layers import ConvReluPool


class PatchCnn(Part):
    """Twice batch norm, a 5 x 5 convolution, ReLU and average pooling; then one dense layer."""

    takes_batches: ClassVar[bool] = True
    rows_per_step: ClassVar[int] = 1

    classes: int
    dtype: DType = "float32"

    def reach(self) -> tuple[int, int]:
        return 0, 0

    @nn.compact
    def __call__(
        self, patches: Float[Array, "batch frames bands"], training: bool, *_: Array | None
    ) -> Float[Array, "batch 1 classes"]:
        images = patches.transpose(1, 2, 0)[None]
        for features in (6, 12):
            images = nn.BatchNorm(not training, axis=0, momentum=0.9)(images)
            images = ConvReluPool(features, 5, self.dtype)(images)
        dense = nn.Dense(self.classes, kernel_init=nn.initializers.lecun_uniform())
        return dense(images.reshape(-1, len(patches)).T)[:, None]
