"""Bidirectional LSTM and GRU layers.

The inputs of all steps are projected by one matmul, and both directions share one scan.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float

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


def _scan(cell: str, kept: Array | None, kernels: Array, inputs: Array, added: Any = None) -> Array:
    """The outputs `[time, 2, batch, units]`, with anything `added` to the recurrent products."""
    step, _, arrays = CELLS[cell]
    ahead, back = kernels

    def advance(state: State, now: tuple[Array, Array | None, Array | None]) -> tuple[State, Array]:
        inputs, added, kept = now
        # Two plain matmuls: a CPU's batched one repacks the kernels at every step.
        recurrent = jnp.stack([state[0][0] @ ahead, state[0][1] @ back])
        state = step(state, inputs, recurrent if added is None else recurrent + added)
        if kept is not None:
            state = tuple(jnp.where(kept[..., None], part, 0) for part in state)
        return state, state[0]

    start = (jnp.zeros((*inputs.shape[1:3], len(ahead)), inputs.dtype),) * arrays
    return lax.scan(advance, start, (inputs, added, kept))[1]


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _recur(cell: str, kept: Array | None, kernels: Array, inputs: Array) -> Array:
    return _scan(cell, kept, kernels, inputs)


@_recur.defjvp
def _recur_jvp(cell: str, primals: Any, tangents: Any) -> tuple[Array, Array]:
    """The kernels' part is one matmul over all steps, not one within each."""
    kept, kernels, inputs = primals
    run = partial(_scan, cell, kept, kernels)
    outputs, linear = jax.linearize(run, inputs, jnp.zeros_like(inputs))
    previous = jnp.concatenate([jnp.zeros_like(outputs[:1]), outputs[:-1]])
    by_kernels = jnp.stack([previous[:, way] @ tangents[1][way] for way in range(2)], axis=1)
    return outputs, linear(tangents[2], by_kernels)


class Bidirectional(nn.Module):
    """The forward outputs, then the backward ones. Steps that are not `present` reset the state."""

    cell: str
    units: int

    @nn.compact
    def __call__(
        self,
        sequences: Float[Array, "batch time inputs"],
        present: Bool[Array, "batch time"] | None = None,
    ) -> Float[Array, "batch time outputs"]:
        _, gates, _ = CELLS[self.cell]
        initial = nn.initializers.lecun_uniform(batch_axis=0)
        kernels = self.param("recurrent", initial, (2, self.units, gates * self.units))
        projected = nn.Dense(2 * gates * self.units, name="inputs")(sequences).swapaxes(0, 1)
        forward, backward = jnp.split(projected, 2, axis=-1)
        inputs = jnp.stack([forward, backward[::-1]], axis=1)
        kept = None if present is None else jnp.stack([present.T, present.T[::-1]], axis=1)
        outputs = _recur(self.cell, kept, kernels, inputs)
        return jnp.concatenate([outputs[:, 0], outputs[::-1, 1]], axis=-1).swapaxes(0, 1)
