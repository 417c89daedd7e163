"""Each detector's network, from features on the device to logits."""

from collections.abc import Callable, Sequence
from functools import partial

import data
import jax
import jax.numpy as jnp
import numpy as np
import torch
from harness import Way, compare
from peers import runtimes, torch_causal, torch_cnn, torch_two_stage
from peers.spectrograms import in_threads
from peers.tensors import DEVICE, on_host, tensor
from results import Result, Setup
from rows.common import in_parts, spread

from sedjax.detectors import Pipeline, Weights
from sedjax.detectors.protocol import features_of
from sedjax.features.frontends import levelled
from sedjax.networks.kernels import on_cpu

CLASSES = 6


@torch.inference_mode()
def _in_torch(network: Callable, parts: Sequence[tuple]) -> torch.Tensor:
    return torch.cat([network(*part) for part in parts])


def _in_onnx(run: Callable, parts: Sequence[tuple], mapping: Callable) -> np.ndarray:
    return np.concatenate(list(mapping(lambda part: run(*part)[0], parts)))


def _compare(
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
    return compare(setup, spread(ours, weights, inputs), others, 1e-4, flops=flops, **amounts)


def _untrained(name: str, classes: int, preset: str = "standard") -> tuple[Pipeline, Weights]:
    pipeline = data.configured(name, preset).pipeline.for_classes(classes)
    return pipeline, data.random_weights(pipeline)


def _features(pipeline: Pipeline, weights: Weights, count: int, seconds: int) -> jax.Array:
    audio = data.recordings(count, seconds, pipeline.sample_rate)
    return jax.jit(jax.vmap(partial(features_of, pipeline, weights)))(audio)


def seed_cnn(setup: Setup, count: int, patches: int) -> Result:
    pipeline, weights = _untrained("seed-cnn", 50)
    shape = count, patches, pipeline.preprocessor.patch, pipeline.frontend.bands
    inputs = (np.random.default_rng(0).random(shape, np.float32),)
    networks = {"eager": torch_cnn.SeedCnn(pipeline, weights)}
    return _compare(setup, pipeline.mean_logits, weights, inputs, networks, compiled=True)


def causal(setup: Setup, count: int, seconds: int) -> Result:
    pipeline, weights = _untrained("causal", CLASSES)
    features = _features(pipeline, weights, count, seconds)
    mask = pipeline.frame_mask(features.shape[1], seconds * pipeline.sample_rate)

    def logits(weights: Weights, features: jax.Array, mask: jax.Array) -> jax.Array:
        views = pipeline.preprocess(weights, features[None], mask[None], pipeline.grid)
        return pipeline.mean_logits(weights, views)

    networks = {
        "eager": torch_causal.Causal(pipeline, weights),
        "eager, taps as matmuls": torch_causal.Causal(pipeline, weights, by_matmul=True),
    }
    inputs = features, np.tile(mask, (count, 1))
    return _compare(setup, logits, weights, inputs, networks, True, audio_seconds=count * seconds)


def two_stage(setup: Setup, count: int, seconds: int, preset: str) -> Result:
    """From levelled magnitudes. Without torch.compile, which cannot trace the recurrent layers."""
    pipeline, weights = _untrained("two-stage", CLASSES, preset)
    s, peer = pipeline.preprocessor, torch_two_stage.TwoStage(pipeline, weights)
    magnitudes, mel = _features(pipeline, weights, count, seconds), on_host(peer.mel)
    level = jax.jit(partial(levelled, reach=peer.level_frames, floor=s.floor))
    relative, logarithm, mean = level(magnitudes, np.ones(magnitudes.shape[:2], bool))

    def logits(weights: Weights, *arrays: jax.Array) -> jax.Array:
        relative, *views = (array[None] for array in arrays)
        mask = s.denoiser.apply({"params": weights.params["preprocessor"]["denoiser"]}, views)
        log_mel = jnp.log((relative * (mask + s.mask_floor)) @ mel + s.floor)
        return pipeline.mean_logits(weights, log_mel)

    networks, inputs = {"eager": peer}, (relative, logarithm / 2, logarithm - mean)
    return _compare(setup, logits, weights, inputs, networks, False, audio_seconds=count * seconds)
