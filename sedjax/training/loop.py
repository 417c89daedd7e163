"""The training loop: data-parallel, and the same whether or not it is interrupted."""

import dataclasses
import logging
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from sedjax import devices
from sedjax.detectors.protocol import Phase, Tree, Weights
from sedjax.errors import SedjaxError
from sedjax.networks.kernels import on_cpu
from sedjax.networks.layers import BATCH_AXIS
from sedjax.training.checkpoints import Checkpoints

logger = logging.getLogger(__name__)

LARGEST_GRADIENT = 1.0  # a recurrent network meets the odd cliff
STEPS_AT_ONCE = 100  # between history rows, checkpoints and progress reports
CPU_SHARE = 8  # examples of a large batch at a time, whose arrays would else fall out of the cache


class State(NamedTuple):
    weights: Weights
    optimiser: Tree


def fit(
    weights: Weights,
    phases: Sequence[Phase],
    key: Array,
    checkpoints: Checkpoints,
    progress: Callable[[int, int], None],
) -> tuple[Weights, list[dict[str, Any]]]:
    """The trained weights, and the mean loss of each stretch of steps."""
    history, total, before = list(checkpoints.history), sum(phase.steps for phase in phases), 0
    done = history[-1]["step"] if history else 0
    for number, phase in enumerate(phases):
        if done <= before + phase.steps:
            state = jax.jit(partial(start, phase))(weights)
            if done > before:
                state = checkpoints.restore(like=state)
            stretches = run(phase, state, jax.random.fold_in(key, number), first=done - before)
            for step, loss, state in stretches:
                done = before + step
                history.append({"phase": phase.name, "step": done, "loss": loss})
                checkpoints.save(state, history)
                progress(done, total)
            weights = state.weights
        before += phase.steps
    return weights, history


def start(phase: Phase, weights: Weights) -> State:
    return State(weights, phase.optimiser(phase.schedule).init(_trained(phase, weights)))


def run(
    phase: Phase, state: State, key: Array, first: int = 0
) -> Iterator[tuple[int, float, State]]:
    """After each stretch from step `first` on: the steps done, their mean loss and the state."""
    at_once = phase.batch_size // phase.splits
    count = devices.sharing_evenly(at_once)
    used = count * jax.process_count()
    if used < jax.device_count() and jax.default_backend() != "cpu":  # spare cores lend threads
        logger.warning(
            "using %d of %d devices, as a batch goes through %d at a time",
            *(used, jax.device_count(), at_once),
        )
    share = at_once // used
    if phase.independent and on_cpu() and share > 2 * CPU_SHARE and not share % CPU_SHARE:
        phase = dataclasses.replace(phase, splits=phase.splits * share // CPU_SHARE)
        share = CPU_SHARE
    steps = devices.parallel(partial(_steps, phase, share), count)
    state, data, key_data = devices.replicate((state, phase.data, jax.random.key_data(key)), count)
    for step in range(first, phase.steps, STEPS_AT_ONCE):
        stop = min(step + STEPS_AT_ONCE, phase.steps)
        state, loss = steps(state, data, key_data, *devices.replicate((step, stop), count))
        loss, on_host = devices.first_copy((loss, state))
        if not jnp.isfinite(loss):
            raise SedjaxError(f"training diverged by step {stop}; lower the learning rate")
        yield stop, float(loss), on_host


def _trained(phase: Phase, weights: Weights) -> dict[str, Tree]:
    return {part: weights.params[part] for part in phase.trainable}


def _steps(
    phase: Phase, share: int, state: State, data: Tree, key_data: Array, first: Array, stop: Array
) -> tuple[State, Array]:
    def body(step: Array, carried: tuple[State, Array]) -> tuple[State, Array]:
        key = jax.random.fold_in(jax.random.wrap_key_data(key_data), step)
        state, loss = _step(phase, share, carried[0], data, key)
        return state, carried[1] + loss

    state, total = lax.fori_loop(first, stop, body, (state, jnp.float32(0)))
    return state, lax.pmean(total, BATCH_AXIS) / (stop - first)


def _step(phase: Phase, share: int, state: State, data: Tree, key: Array) -> tuple[State, Array]:
    # An example's key follows from its place in the whole batch, whatever the number of devices.
    keys = jax.random.split(key, (phase.splits, phase.batch_size // phase.splits))
    keys = lax.dynamic_slice_in_dim(keys, lax.axis_index(BATCH_AXIS) * share, share, axis=1)
    trained = _trained(phase, state.weights)

    def loss_of(trained: Tree, statistics: Tree, batch: Tree) -> tuple[Array, Tree]:
        return phase.loss(Weights(state.weights.params | trained, statistics), batch)

    def add_split(sums: tuple[Array, Tree], keys: Array) -> tuple[tuple[Array, Tree], Array]:
        total, statistics = sums
        batch = jax.vmap(phase.example, (None, 0))(data, keys)
        (loss, new), gradient = jax.value_and_grad(loss_of, has_aux=True)(
            trained, statistics, batch
        )
        return (total + ravel_pytree(gradient)[0], statistics | new), loss

    # As one vector, the gradient takes one exchange between the devices.
    vector, unravel = ravel_pytree(trained)
    (total, statistics), losses = lax.scan(add_split, (0 * vector, state.weights.statistics), keys)
    gradient = lax.pmean(total, BATCH_AXIS) / phase.splits
    gradient *= LARGEST_GRADIENT / jnp.maximum(jnp.linalg.norm(gradient), LARGEST_GRADIENT)
    update, optimiser = phase.optimiser(phase.schedule).update(
        unravel(gradient), state.optimiser, trained
    )
    weights = Weights(state.weights.params | optax.apply_updates(trained, update), statistics)
    return State(weights, optimiser), losses.mean()
