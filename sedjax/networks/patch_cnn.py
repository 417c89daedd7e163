"""Paper A's classifier."""

import flax.linen as nn
from jax import Array
from jaxtyping import Float

from sedjax.networks.layers import BATCH_AXIS, ConvReluPool


class PatchCnn(nn.Module):
    """Twice batch norm, a 5 x 5 convolution, ReLU and average pooling; then one dense layer."""

    classes: int

    @nn.compact
    def __call__(
        self, patches: Float[Array, "batch frames bands"], training: bool = False
    ) -> Float[Array, "batch classes"]:
        images = patches.transpose(1, 2, 0)[None]
        for features in (6, 12):
            images = nn.BatchNorm(not training, axis=0, momentum=0.9, axis_name=BATCH_AXIS)(images)
            images = ConvReluPool(features, size=5)(images)
        dense = nn.Dense(self.classes, kernel_init=nn.initializers.lecun_uniform())
        return dense(images.reshape(-1, len(patches)).T)
