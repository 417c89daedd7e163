"""One step of training, as pure functions of a `Phase`. docs/parts.md has a loop of them."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import NamedTuple

import jax
import optax
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from sedjax.detectors.phases import Phase
from sedjax.detectors.protocol import Tree, Weights
from sedjax.networks.calling import batch_norm_over


class TrainState(NamedTuple):
    weights: Weights
    optimiser: Tree


def _trained(phase: Phase, weights: Weights) -> dict[str, Tree]:
    return {part: each for part, each in weights.params.items() if part not in phase.frozen}


def init_state(phase: Phase, weights: Weights) -> TrainState:
    return TrainState(weights, phase.optimiser.init(_trained(phase, weights)))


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
    trained = _trained(phase, state.weights)

    def loss_of(trained: Tree, statistics: Tree, part: Tree) -> tuple[Array, Tree]:
        with batch_norm_over(axis_name) if axis_name else nullcontext():
            return phase.loss(Weights(state.weights.params | trained, statistics), part)

    def add_split(sums: tuple[Array, Tree], part: Tree) -> tuple[tuple[Array, Tree], Array]:
        total, statistics = sums
        with_gradient = jax.value_and_grad(loss_of, has_aux=True)
        (loss, new), gradient = with_gradient(trained, statistics, examples(part))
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
    return TrainState(weights, optimiser), loss
