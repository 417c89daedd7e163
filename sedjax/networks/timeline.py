"""Looking back and ahead in time, alike in a whole recording and in a stream."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array, lax

MEMORY = "memory"  # the collection in which a stream keeps what each layer has seen


class Extend(nn.Module):
    """Add the `before` rows that precede the input and the `after` rows that follow it.

    Beyond a whole recording they are zeros. A stream, of whose input only the first `count` rows
    are new, cannot look ahead: it remembers both, and so runs `after` rows late.
    """

    before: int
    after: int = 0

    @nn.compact
    def __call__(self, rows: Array, count: Array | None) -> Array:
        if count is None:
            return jnp.pad(rows, [(self.before, self.after)] + [(0, 0)] * (rows.ndim - 1))
        shape = (self.before + self.after, *rows.shape[1:])
        past = self.variable(MEMORY, "past", jnp.zeros, shape, rows.dtype)
        extended = jnp.concatenate([past.value, rows])
        past.value = lax.dynamic_slice_in_dim(extended, count, shape[0])
        return extended
