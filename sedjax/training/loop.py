"""The training loop: data-parallel, and the same whether or not it is interrupted."""

import dataclasses
import itertools
import logging
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from sedjax import devices
from sedjax.data.pools import Pool, Pools
from sedjax.detectors.phases import Phase
from sedjax.detectors.protocol import Tree, Weights
from sedjax.devices import BATCH_AXIS
from sedjax.errors import SedjaxError
from sedjax.networks.kernels import on_cpu
from sedjax.training.checkpoints import Checkpoints
from sedjax.training.feeding import feed
from sedjax.training.step import TrainState, init_state, train_step

logger = logging.getLogger(__name__)

STEPS_AT_ONCE = 100  # between history rows, checkpoints and progress reports
CPU_STEPS = 10  # in one call, as XLA frees some of a loop's memory only when the call ends
CPU_SHARE = 8  # examples of a large batch at a time, whose arrays would else fall out of the cache


def fit(
    weights: Weights,
    phases: Sequence[Phase],
    key: Array,
    checkpoints: Checkpoints,
    watch: Callable[[dict[str, Any], Weights], None],
    pools: Pools | None = None,
) -> tuple[Weights, list[dict[str, Any]]]:
    """The trained weights, and a row for each stretch of steps, which `watch` also gets."""
    history, before = list(checkpoints.history), 0
    done = history[-1]["step"] if history else 0
    for number, phase in enumerate(phases):
        if done <= before + phase.steps:
            state = jax.jit(partial(init_state, phase))(weights)
            if done > before:
                state = checkpoints.restore(like=state)
            count = math.ceil((before + phase.steps - done) / STEPS_AT_ONCE)
            fed = feed(pools, phase, len(history), count) if pools and pools.are_streamed else None
            stretches = run(phase, state, jax.random.fold_in(key, number), done - before, fed)
            for step, figures, state in stretches:
                done = before + step
                history.append({"phase": phase.name, "step": done} | figures)
                checkpoints.save(state, history)
                watch(history[-1], state.weights)
            weights = state.weights
        before += phase.steps
    return weights, history


def run(
    phase: Phase, state: TrainState, key: Array, first: int = 0, fed: Iterator[Pool] | None = None
) -> Iterator[tuple[int, dict[str, Any], TrainState]]:
    """After each stretch from step `first` on: the steps done, their figures and the state.

    Those are the mean `loss`, and the files that were `skipped` in the pool that it was `fed`.
    """
    at_once = phase.batch_size // phase.splits
    count = devices.sharing_evenly(at_once)
    used = count * jax.process_count()
    if used < jax.device_count() and jax.default_backend() != "cpu":  # spare cores lend threads
        logger.warning(
            "using %d of %d devices, as a batch goes through %d at a time",
            *(used, jax.device_count(), at_once),
        )
    share = at_once // used
    fused = phase.built_in or not on_cpu()  # many steps in one program
    is_large = share > 2 * CPU_SHARE and not share % CPU_SHARE
    if fused and on_cpu() and is_large and not state.weights.statistics:  # as batch norm has
        phase = dataclasses.replace(phase, splits=phase.splits * share // CPU_SHARE)
        share = CPU_SHARE
    steps = devices.parallel(partial(_steps, phase, share, fused), count)
    state, key_data = devices.replicate((state, jax.random.key_data(key)), count)
    data = None if fed else devices.replicate(phase.data, count)
    in_a_call = (CPU_STEPS if on_cpu() else STEPS_AT_ONCE) if fused else 1
    for start in range(first, phase.steps, STEPS_AT_ONCE):
        stop, losses, skipped = min(start + STEPS_AT_ONCE, phase.steps), [], 0
        if fed:
            data = None  # or two pools would lie on the device
            data, faults = next(fed)
            data, skipped = devices.replicate(data, count), len(faults)
        for span in itertools.pairwise([*range(start, stop, in_a_call), stop]):
            state, total = steps(state, data, key_data, *devices.replicate(span, count))
            losses.append(devices.first_copy(total))
        if not math.isfinite(loss := float(sum(losses)) / (stop - start)):
            raise SedjaxError(f"training diverged by step {stop}; lower the learning rate")
        yield (
            stop,
            {"loss": loss} | ({"skipped": skipped} if skipped else {}),
            devices.first_copy(state),
        )


def _steps(
    phase: Phase,
    share: int,
    fused: bool,
    state: TrainState,
    data: Tree,
    key: Array,
    first: Array,
    stop: Array,
) -> tuple[TrainState, Array]:
    examples = partial(jax.vmap(phase.example, (None, 0)), data)

    def body(step: Array, carried: tuple[TrainState, Array]) -> tuple[TrainState, Array]:
        # An example's key follows from its place in the batch, whatever the number of devices.
        keys = jax.random.fold_in(jax.random.wrap_key_data(key), step)
        keys = jax.random.split(keys, (phase.splits, phase.batch_size // phase.splits))
        keys = lax.dynamic_slice_in_dim(keys, lax.axis_index(BATCH_AXIS) * share, share, axis=1)
        state, loss = train_step(phase, carried[0], keys.ravel(), BATCH_AXIS, examples)
        return state, carried[1] + loss

    carried = state, jnp.float32(0)
    return lax.fori_loop(first, stop, body, carried) if fused else body(first, carried)
