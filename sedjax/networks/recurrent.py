"""Bidirectional LSTM and GRU layers.

The inputs of all steps are projected by one matmul, and both directions share one scan.
"""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike
from jaxtyping import Bool, Float

from sedjax.networks.kernels import varying_like

State = tuple[Array, ...]  # the output comes first


def _lstm(state: State, inputs: Array, recurrent: Array) -> State:
    admit, forget, candidate, emit = jnp.split(inputs + recurrent, 4, axis=-1)
    cell = nn.sigmoid(forget + 1) * state[1] + nn.sigmoid(admit) * jnp.tanh(candidate)
    return nn.sigmoid(emit) * jnp.tanh(cell), cell


def _gru(state: State, inputs: Array, recurrent: Array) -> State:
    reset, keep, _ = jnp.split(nn.sigmoid(inputs + recurrent), 3, axis=-1)
    units = state[0].shape[-1]
    candidate = jnp.tanh(inputs[..., -units:] + reset * recurrent[..., -units:])
    return (keep * state[0] + (1 - keep) * candidate,)


CELLS: dict[str, tuple[Callable[[State, Array, Array], State], int, int]] = {
    "lstm": (_lstm, 4, 2),  # the step, the gates and the arrays in the state
    "gru": (_gru, 3, 1),
}


class Bidirectional(nn.Module):
    """The forward outputs, then the backward ones. Steps outside the `mask` reset the state."""

    cell: str
    units: int
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(
        self,
        sequences: Float[Array, "batch time inputs"],
        mask: Bool[Array, "batch time"] | None = None,
    ) -> Float[Array, "batch time outputs"]:
        step, gates, arrays = CELLS[self.cell]
        initial = nn.initializers.lecun_uniform(batch_axis=0)
        kernels = self.param("recurrent", initial, (2, self.units, gates * self.units))
        projected = nn.Dense(2 * gates * self.units, dtype=self.dtype, name="inputs")(sequences)
        forward, backward = jnp.split(projected.swapaxes(0, 1), 2, axis=-1)
        inputs = jnp.stack([forward, backward[::-1]], axis=1)
        kept = None if mask is None else jnp.stack([mask.T, mask.T[::-1]], axis=1)
        kernels = varying_like(kernels.astype(self.dtype), *jax.tree.leaves((inputs, kept)))

        def advance(state: State, now: tuple[Array, Array | None]) -> tuple[State, Array]:
            inputs, kept = now
            state = step(state, inputs, state[0] @ kernels)
            if kept is not None:
                state = tuple(jnp.where(kept[..., None], part, 0) for part in state)
            return state, state[0]

        zeros = varying_like(jnp.zeros((2, len(sequences), self.units), self.dtype), kernels)
        outputs = lax.scan(advance, (zeros,) * arrays, (inputs, kept))[1]
        return jnp.concatenate([outputs[:, 0], outputs[::-1, 1]], axis=-1).swapaxes(0, 1)
