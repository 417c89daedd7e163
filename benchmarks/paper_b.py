"""Time paper B's network at the paper's size beside PyTorch, after checking the outputs.

Both sides start from the same 16 mixtures of 883 bins and 1,500 frames. Prints a Markdown table.
"""

import dataclasses
from functools import partial

import jax
import numpy as np
import torch
from peers import torch_two_stage
from peers.torch_cnn import tensor
from racing import begin, fastest, race, seconds

from sedjax import devices
from sedjax.detectors import Material, Phase, TwoStage, Weights
from sedjax.detectors.two_stage_training import ERROR_SCALE, Example
from sedjax.scenes import procedural_clips
from sedjax.training import loop

STEPS = 2
DETECTOR = TwoStage(**TwoStage.presets["paper"])


def parts(batch: Example, size: int) -> list[Example]:
    starts = range(0, DETECTOR.batch_size, size)
    return [jax.tree.map(lambda array, at=at: array[at : at + size], batch) for at in starts]


def race_inference(weights: Weights, batch: Example, network: torch.nn.Module) -> None:
    def logits(weights: Weights, one: Example) -> jax.Array:
        return DETECTOR.logits(weights, one.relative * DETECTOR.mask(weights, one.views))[0]

    count = devices.sharing_evenly(DETECTOR.batch_size)
    program, copies = devices.parallel(logits, count), devices.replicate(weights, count)
    rounds = parts(jax.tree.map(lambda array: np.asarray(array)[:, None], batch), count)

    def ours() -> np.ndarray:
        return np.concatenate([program(copies, share) for share in rounds])[:, 0]

    @torch.inference_mode()
    def peer(batches: list[Example]) -> torch.Tensor:
        network.eval()
        return torch.cat([network.logits(b.relative * network.mask(b.views)) for b in batches])

    first_call, in_torch = seconds(ours), jax.tree.map(tensor, batch)
    best = fastest((partial(peer, parts(in_torch, size)) for size in (1, 2, 4, 8)), repeats=2)
    np.testing.assert_allclose(best(), ours(), atol=1e-3)
    race("inference, 16 x 30 s", ours, first_call, {"PyTorch": best}, repeats=5)


def race_training(phase: Phase, weights: Weights, batch: Example, network: torch.nn.Module) -> None:
    optimiser = torch.optim.Adam(network.parameters(), DETECTOR.learning_rate, fused=True)
    in_torch, error_weight = jax.tree.map(tensor, batch), DETECTOR.denoise_weight * ERROR_SCALE
    network.train()
    check_gradient(phase, weights, parts(batch, 2)[0], network, error_weight)

    def peer(batches: list[Example]) -> None:
        optimiser.zero_grad()
        for part in batches:
            (network.loss(part, error_weight) / len(batches)).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), loop.LARGEST_GRADIENT)
        optimiser.step()

    def ready_made(data: Example, key: jax.Array) -> Example:
        index = jax.random.randint(key, (), 0, DETECTOR.batch_size)
        return jax.tree.map(lambda array: array[index], data)

    loop.STEPS_AT_ONCE = STEPS
    phase = dataclasses.replace(phase, data=batch, example=ready_made)
    ours = partial(next, loop.run(phase, loop.start(phase, weights), jax.random.key(0)))
    best = fastest((partial(peer, parts(in_torch, size)) for size in (1, 2, 4)), repeats=2)
    peers = {"PyTorch": lambda: [best() for _ in range(STEPS)]}
    race(f"{STEPS} joint training steps, 16 x 30 s", ours, seconds(ours), peers, repeats=3)


def check_gradient(
    phase: Phase, weights: Weights, batch: Example, network: torch.nn.Module, error_weight: float
) -> None:
    """The first layer's gradient has passed through every other."""
    gradient = jax.value_and_grad(lambda weights, batch, _: phase.loss(weights, batch)[0])
    on_one_device = jax.vmap(gradient, (None, None, 0), axis_name=loop.BATCH_AXIS)
    loss, ours = jax.jit(on_one_device)(weights, batch, np.zeros(1))
    theirs = network.loss(jax.tree.map(tensor, batch), error_weight)
    theirs.backward()
    np.testing.assert_allclose(theirs.item(), loss[0], rtol=1e-3)
    expected = ours.params["denoiser"]["Conv_0"]["kernel"][0].transpose(3, 2, 0, 1)
    np.testing.assert_allclose(
        network.down[0].weight.grad, expected, atol=0.02 * abs(expected).max()
    )


def main() -> None:
    begin()
    clips = dict(list(procedural_clips(4, DETECTOR.sample_rate, seed=0).items())[:3])
    weights = jax.jit(DETECTOR.init, static_argnums=1)(jax.random.key(0), len(clips))
    phase = DETECTOR.phases(Material(clips))[-1]
    keys = jax.random.split(jax.random.key(1), DETECTOR.batch_size)
    batch = jax.device_get(jax.jit(jax.vmap(phase.example, (None, 0)))(phase.data, keys))
    network = torch_two_stage.TwoStage(DETECTOR, weights, tensor(DETECTOR.mel_weights))
    race_inference(weights, batch, network)
    race_training(phase, weights, batch, network)


if __name__ == "__main__":
    main()
