"""A step of each detector's last phase: from a ready batch to new weights."""

import dataclasses
from functools import partial
from typing import Any
from unittest.mock import patch

import data
import jax
import numpy as np
import torch
from harness import Way, compare
from peers import runtimes, torch_causal, torch_cnn, torch_two_stage
from peers.tensors import tensor
from peers.torch_training import Trainer, trainable
from results import Result, Setup
from rows.common import in_parts

from sedjax import config
from sedjax.detectors import Phase, Pipeline, Weights
from sedjax.detectors.phases import transformation
from sedjax.scenes.sound_bank import DataSet
from sedjax.training import loop
from sedjax.training.step import draw_batch, init_state

RATE = 1e-4  # low, so that one batch is never learnt and its gradients stay ordinary
ENDLESS = 2**30  # steps
PEERS = {
    "seed-cnn": torch_cnn.SeedCnn,
    "causal": torch_causal.Causal,
    "two-stage": torch_two_stage.TwoStage,
}


def _for_torch(array: np.ndarray) -> torch.Tensor:
    return torch.view_as_real(tensor(array)) if np.iscomplexobj(array) else tensor(array)


def _gradients(pipeline: Pipeline, phase: Phase, weights: Weights, batch: Any) -> list[Any]:
    """sedjax's loss, and then its gradients as the peer lays out its parameters."""

    def loss(params: Any, batch: Any) -> jax.Array:
        return phase.loss(Weights(params, weights.statistics), batch)[0]

    value, gradients = jax.device_get(jax.jit(jax.value_and_grad(loss))(weights.params, batch))
    return [value, *trainable(PEERS[pipeline.name](pipeline, weights._replace(params=gradients)))]


def step(setup: Setup, name: str, preset: str, batch: int, steps: int) -> Result:
    """Each side draws its own dropout, so the gradients are compared without any."""
    detector = data.configured(name, preset)
    settings = config.flattened(config.settings_of(detector))
    # The exponential schedule is level for most of its steps.
    changes = {"batch_size": batch, "learning_rate": RATE, "schedule": "exponential"}
    if (splits := settings.get("recipe.splits", 1)) > 1:  # as many examples at a time as it has
        changes["splits"] = batch * splits // detector.recipe.batch_size
    recipe, rate = config.with_settings(detector.recipe, changes), detector.pipeline.sample_rate
    clips = data.clips(50 if name == "seed-cnn" and not setup.smoke else 6, 2, rate)
    pipeline = detector.pipeline.for_classes(len(clips))
    weights, phase = data.random_weights(pipeline), recipe.phases(pipeline, DataSet(clips))[-1]
    examples = jax.device_get(jax.jit(partial(draw_batch, phase))(phase.data, jax.random.key(1)))
    dropout = settings.get("pipeline.network.dropout", 0.0)
    at_once, in_torch = batch // phase.splits, jax.tree.map(_for_torch, examples)

    def peer(how: str, size: int, compiled: bool = False, **options: bool) -> Way:
        network = PEERS[name](pipeline, weights, **options)
        trainer = Trainer(network, recipe, RATE, dropout, compiled)
        parts = in_parts(in_torch, size)
        return Way(
            partial(trainer.train, parts, steps),
            f"{how}, {size} at once",
            output=partial(trainer.gradients, parts[: at_once // size]),
            compiles=compiled,
            compiles_in_output=compiled,
        )

    ways = [peer("eager", at_once)]
    if name == "causal":  # it has no batch norm, so smaller parts give the same gradient
        ways += [peer("eager", 16)] if at_once > 16 else []
        ways += [peer("eager, taps as matmuls", min(at_once, 16), by_matmul=True)]
    if setup.compile and name != "two-stage":  # it cannot trace the recurrent layers
        ways.append(peer("torch.compile", min(at_once, 16) if name == "causal" else at_once, True))

    def ready_made(examples: Any, key: jax.Array) -> Any:
        index = jax.random.randint(key, (), 0, batch)
        return jax.tree.map(lambda array: array[index], examples)

    endless = dataclasses.replace(
        phase,
        data=examples,
        example=ready_made,
        steps=ENDLESS,
        optimiser=transformation(recipe.optimiser, ENDLESS),
    )
    stretches = loop.run(endless, jax.jit(partial(init_state, endless))(weights), jax.random.key(0))

    def check() -> list[Any]:
        exact = config.with_settings(pipeline, {"dropout": 0.0}) if dropout else pipeline
        phase = recipe.phases(exact, DataSet(clips))[-1]
        return _gradients(exact, phase, weights, in_parts(examples, at_once)[0])

    ours = Way(lambda: next(stretches)[1], output=check, compiles=True)
    plain = Trainer(PEERS[name](pipeline, weights), recipe, RATE, dropout)
    flops = batch / 2 * runtimes.flops(partial(plain.gradients, in_parts(in_torch, 2)[:1]))
    with patch.object(loop, "STEPS_AT_ONCE", steps):
        return compare(setup, ours, {"PyTorch": ways}, 0.02, units=steps, flops=flops)
