"""A step of each detector's last phase: from a ready batch to new weights."""

import dataclasses
from functools import partial
from typing import Any
from unittest.mock import patch

import jax
import material
import numpy as np
import optax
import torch
from harness import Way, race
from peers import runtimes, torch_causal, torch_cnn, torch_two_stage
from peers.tensors import tensor
from peers.torch_training import Trainer, trainable
from results import Result, Setup
from rows.common import in_parts

from sedjax.detectors import DataSet, Phase, Weights, built_in
from sedjax.training import loop

RATE = 1e-4  # low, so that one batch is never learnt and its gradients stay ordinary
PEERS = {
    "seed-cnn": torch_cnn.SeedCnn,
    "causal": torch_causal.Causal,
    "two-stage": torch_two_stage.TwoStage,
}


def _for_torch(array: np.ndarray) -> torch.Tensor:
    return torch.view_as_real(tensor(array)) if np.iscomplexobj(array) else tensor(array)


def _gradients(detector: Any, phase: Phase, weights: Weights, batch: Any) -> list[Any]:
    """sedjax's loss, and then its gradients as the peer lays out its parameters."""

    def loss(params: Any, batch: Any) -> jax.Array:
        return phase.loss(Weights(params, weights.statistics), batch)[0]

    on_one_device = jax.vmap(jax.value_and_grad(loss), (None, 0), axis_name=loop.BATCH_AXIS)
    found = jax.jit(on_one_device)(weights.params, jax.tree.map(lambda leaf: leaf[None], batch))
    value, gradients = jax.tree.map(lambda leaf: leaf[0], jax.device_get(found))
    return [value, *trainable(PEERS[detector.name](detector, weights._replace(params=gradients)))]


def step(setup: Setup, name: str, preset: str, batch: int, steps: int) -> Result:
    detector = built_in(name)
    changes = {**detector.presets[preset], "batch_size": batch}
    if "splits" in changes:  # as many examples at a time as the preset has
        changes["splits"] = batch * changes["splits"] // detector.presets[preset]["batch_size"]
    detector = dataclasses.replace(detector, **changes)
    clips = material.clips(
        50 if name == "seed-cnn" and not setup.smoke else 6, 2, detector.sample_rate
    )
    weights = material.random_weights(detector, len(clips))
    phase = detector.phases(DataSet(clips))[-1]
    keys = jax.random.split(jax.random.key(1), batch)
    examples = jax.device_get(jax.jit(jax.vmap(phase.example, (None, 0)))(phase.data, keys))
    at_once, in_torch = batch // phase.splits, jax.tree.map(_for_torch, examples)

    def peer(how: str, size: int, compiled: bool = False, **options: bool) -> Way:
        network = PEERS[name](detector, weights, **options)
        muon = bool(getattr(detector, "muon", name == "causal"))
        trainer = Trainer(network, RATE, detector.weight_decay, muon, compiled)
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

    def ready_made(data: Any, key: jax.Array) -> Any:
        index = jax.random.randint(key, (), 0, batch)
        return jax.tree.map(lambda array: array[index], data)

    endless = dataclasses.replace(
        phase,
        data=examples,
        example=ready_made,
        steps=2**30,
        schedule=optax.constant_schedule(RATE),
    )
    stretches = loop.run(endless, jax.jit(partial(loop.start, endless))(weights), jax.random.key(0))
    check = partial(_gradients, detector, phase, weights, in_parts(examples, at_once)[0])
    ours = Way(lambda: next(stretches)[1], output=check, compiles=True)
    plain, pair = PEERS[name](detector, weights), in_parts(in_torch, 2)[0]
    flops = batch / 2 * runtimes.flops(lambda: plain.loss(pair).backward())
    with patch.object(loop, "STEPS_AT_ONCE", steps):
        return race(setup, ours, {"PyTorch": ways}, 0.02, units=steps, flops=flops)
