"""Each detector's network, from features on the device to logits."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import material
import numpy as np
import torch
from harness import Way, race
from peers import runtimes, torch_causal, torch_cnn, torch_two_stage
from peers.spectrograms import in_threads
from peers.tensors import DEVICE, tensor
from results import Result, Setup
from rows.common import in_parts, spread

from sedjax.detectors import Causal, SeedCnn, TwoStage, Weights
from sedjax.detectors.protocol import features_of
from sedjax.networks.kernels import on_cpu

CLASSES = 6


@torch.inference_mode()
def _in_torch(network: Callable, parts: Sequence[tuple]) -> torch.Tensor:
    return torch.cat([network(*part) for part in parts])


def _in_onnx(run: Callable, parts: Sequence[tuple], mapping: Callable) -> np.ndarray:
    return np.concatenate(list(mapping(lambda part: run(*part)[0], parts)))


def _race(
    setup: Setup,
    of_one: Callable[..., jax.Array],
    weights: Weights,
    inputs: tuple,
    networks: dict[str, torch.nn.Module],
    compiled: bool,
    **amounts: float,
) -> Result:
    """The first of the `networks` is the one to compile and to export."""

    def ours(weights: Weights, batch: tuple) -> jax.Array:
        def one(item: tuple) -> jax.Array:
            return of_one(weights, *item)

        return jax.lax.map(one, batch) if on_cpu() else jax.vmap(one)(batch)

    inputs = jax.tree.map(np.array, inputs)
    count, in_torch = len(inputs[0]), jax.tree.map(tensor, inputs)
    sizes = [size for size in sorted({1, 4, 16, count}) if count % size == 0]
    ways = [
        Way(partial(_in_torch, net.eval(), in_parts(in_torch, size)), f"{kind}, {size} at once")
        for kind, net in networks.items()
        for size in sizes
    ]
    network, cores = next(iter(networks.values())), torch.get_num_threads()
    usual = max(1, count // 32) if DEVICE.type == "cpu" else count
    parts = in_parts(in_torch, usual)
    if compiled and setup.compile:
        program = torch.compile(network, dynamic=False, options={"freezing": True})
        how = f"torch.compile, {usual} at once"
        ways.append(Way(partial(_in_torch, program, parts), how, compiles=True))

    graph, arrays = runtimes.exported(network, parts[0]), in_parts(inputs, usual)
    shared, single = runtimes.session(graph, cores), runtimes.session(graph, 1)
    in_onnx = [
        Way(partial(_in_onnx, shared, arrays, map), f"{cores} threads"),
        Way(partial(_in_onnx, single, arrays, in_threads if count > 1 else map), "a thread a call"),
    ]
    with torch.no_grad():
        flops = len(parts) * runtimes.flops(partial(network, *parts[0]))
    others = {"PyTorch": ways, "onnxruntime": in_onnx}
    return race(setup, spread(ours, weights, inputs), others, 1e-4, flops=flops, **amounts)


def _features(detector: Any, weights: Weights, count: int, seconds: int) -> jax.Array:
    audio = material.recordings(count, seconds, detector.sample_rate)
    return jax.jit(jax.vmap(partial(features_of, detector, weights)))(audio)


def seed_cnn(setup: Setup, count: int, patches: int) -> Result:
    detector, classes = SeedCnn(), 50
    weights = material.random_weights(detector, classes)
    shape = count, patches, detector.patch, detector.bands

    def logits(weights: Weights, patches: jax.Array) -> jax.Array:
        variables = {"params": weights.params["cnn"], "batch_stats": weights.statistics["cnn"]}
        return detector.network(classes).apply(variables, patches)

    inputs = (np.random.default_rng(0).random(shape, np.float32),)
    networks = {"eager": torch_cnn.SeedCnn(detector, weights)}
    return _race(setup, logits, weights, inputs, networks, compiled=True)


def causal(setup: Setup, count: int, seconds: int) -> Result:
    detector = Causal()
    weights = material.random_weights(detector, CLASSES)
    features = _features(detector, weights, count, seconds)
    heard = detector.heard(features.shape[1], seconds * detector.sample_rate)

    def logits(weights: Weights, features: jax.Array, heard: jax.Array) -> jax.Array:
        views, _ = detector.views(features, heard)
        variables = {"params": weights.params["network"]}
        return detector.network(CLASSES).apply(variables, views, np.ones(len(views), bool))

    networks = {
        "eager": torch_causal.Causal(detector, weights),
        "eager, taps as matmuls": torch_causal.Causal(detector, weights, by_matmul=True),
    }
    inputs = features, np.tile(heard, (count, 1))
    return _race(setup, logits, weights, inputs, networks, True, audio_seconds=count * seconds)


def two_stage(setup: Setup, count: int, seconds: int, preset: str) -> Result:
    """Without torch.compile, which cannot trace the recurrent layers."""
    detector = TwoStage(**TwoStage.presets[preset])
    weights = material.random_weights(detector, CLASSES)
    magnitudes = _features(detector, weights, count, seconds)
    present = np.ones(magnitudes.shape[:2], bool)
    relative, views = jax.jit(jax.vmap(detector.levelled))(magnitudes, present)

    def logits(weights: Weights, *arrays: jax.Array) -> jax.Array:
        relative, *views = (array[None] for array in arrays)
        mask = detector.mask(weights, tuple(views)) + detector.mask_floor
        return detector.logits(weights, relative * mask)[0]

    networks, inputs = {"eager": torch_two_stage.TwoStage(detector, weights)}, (relative, *views)
    return _race(setup, logits, weights, inputs, networks, False, audio_seconds=count * seconds)
