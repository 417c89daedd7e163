"""One step of training, as pure functions of a `Phase`. docs/parts.md has a loop of them."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from sedjax.detectors.phases import Phase
from sedjax.detectors.protocol import Tree, Weights
from sedjax.networks.calling import batch_norm_over


class Teacher(NamedTuple):
    params: dict[str, Tree]  # the running mean of the network's
    step: Array


class TrainState(NamedTuple):
    weights: Weights
    optimiser: Tree
    teacher: Teacher | None = None  # for a phase with `teaching`


def _trained(phase: Phase, weights: Weights) -> dict[str, Tree]:
    return {part: each for part, each in weights.params.items() if part not in phase.frozen}


def init_state(phase: Phase, weights: Weights) -> TrainState:
    teacher = Teacher(weights.params, jnp.int32(0)) if phase.teaching else None
    return TrainState(weights, phase.optimiser.init(_trained(phase, weights)), teacher)


def draw_batch(phase: Phase, data: Tree, key: Array) -> Tree:
    """`batch_size` new examples, made on the device from `phase.data`."""
    return jax.vmap(phase.example, (None, 0))(data, jax.random.split(key, phase.batch_size))


def train_step(
    phase: Phase,
    state: TrainState,
    batch: Tree,
    axis_name: str | None = None,
    examples: Callable[[Tree], Tree] = lambda part: part,
) -> tuple[TrainState, Array]:
    """The state after one update, and the batch's loss before it.

    Under `pmap` or `shard_map`, give the `axis_name` over which the batch is split. `examples`
    turns each of the phase's `splits` of `batch` into examples, so that only those need exist.
    """
    trained, teacher, teaching = _trained(phase, state.weights), state.teacher, phase.teaching

    def loss_of(trained: Tree, statistics: Tree, part: Tree) -> tuple[Array, Tree]:
        with batch_norm_over(axis_name) if axis_name else nullcontext():
            return phase.loss(Weights(state.weights.params | trained, statistics), part)

    def add_split(sums: tuple[Array, Tree], part: Tree) -> tuple[tuple[Array, Tree], Array]:
        total, statistics = sums
        with_gradient = jax.value_and_grad(loss_of, has_aux=True)
        made = examples(part)
        if teaching and teacher:
            made = teaching.label(Weights(teacher.params, statistics), teacher.step, made)
        (loss, new), gradient = with_gradient(trained, statistics, made)
        new = jax.tree.map(lambda old, now: now.astype(old.dtype), statistics, statistics | new)
        return (total + ravel_pytree(gradient)[0], new), loss

    # As one vector, the gradient takes one exchange between the devices.
    vector, unravel = ravel_pytree(trained)
    sums = 0 * vector, state.weights.statistics
    if phase.splits == 1:  # in a loop, a CPU is ten times slower at a convolution's gradient
        (total, statistics), losses = add_split(sums, batch)
    else:
        parts = jax.tree.map(lambda leaf: leaf.reshape(phase.splits, -1, *leaf.shape[1:]), batch)
        (total, statistics), losses = lax.scan(add_split, sums, parts)
    means = total / phase.splits, losses.mean()
    gradient, loss = lax.pmean(means, axis_name) if axis_name else means
    updater = optax.with_extra_args_support(phase.optimiser)  # one may watch the loss
    update, optimiser = updater.update(unravel(gradient), state.optimiser, trained, value=loss)
    weights = Weights(state.weights.params | optax.apply_updates(trained, update), statistics)
    if teaching and teacher:
        # At first it follows closely, or it would remember the untrained weights.
        rate = jnp.maximum(1 - teaching.decay, 9 / (teacher.step + 10))
        params = optax.incremental_update(weights.params, teacher.params, rate)
        teacher = Teacher(optax.tree.cast_like(params, teacher.params), teacher.step + 1)
    return TrainState(weights, optimiser, teacher), loss
