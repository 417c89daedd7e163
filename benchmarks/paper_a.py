"""Time paper A's SIF, training and sweep beside PyTorch and librosa, after checking the outputs.

Each peer gets the best of several batch sizes. Prints a Markdown table.
"""

import argparse
import dataclasses
import itertools
from functools import partial
from pathlib import Path

import jax
import numpy as np
import torch
from peers import spectrograms, torch_cnn, torch_sweep
from racing import Job, begin, fastest, race, seconds

import sedjax
from sedjax import devices
from sedjax.features import SifSettings, sif
from sedjax.scenes import SceneSettings
from sedjax.scenes.bank import Clips
from sedjax.scenes.recipes import draw_noise, draw_recipe, scene_bank, scene_keys
from sedjax.sweep import Conditions, run_sweep
from sedjax.training import loop

BANDS = spectrograms.band_matrix()
FRAMES_AT_ONCE = (250, 500, 1000, 2000, 4000, 12_000)
TRAINING_STEPS = 500


def race_sif(clips: int, duration: int) -> None:
    audio = np.random.default_rng(0).standard_normal((clips, duration * 16_000), np.float32)
    sizes, whole = sorted({1, min(4, clips), min(16, clips), clips}), audio.shape[1]
    in_torch = partial(spectrograms.torch_sif, torch.from_numpy(audio), torch.from_numpy(BANDS))
    tilings = itertools.product(sizes, FRAMES_AT_ONCE)
    peers = {
        "librosa": fastest(partial(spectrograms.librosa_sif, audio, BANDS, size) for size in sizes),
        "PyTorch, whole clips": fastest(partial(in_torch, size, whole) for size in sizes),
        "PyTorch, best tiling": fastest(partial(in_torch, *tiling) for tiling in tilings),
    }
    count, of_clips = devices.sharing_evenly(clips), partial(sif, settings=SifSettings())
    shares = devices.parallel(lambda share: share, count)(audio.reshape(count, -1, whole))
    ways = {
        "one device": partial(of_clips, jax.device_put(audio)),
        "pmap": partial(devices.parallel(of_clips, count), shares),
    }
    for way, call in ways.items():

        def ours(call: Job = call) -> jax.Array:
            return jax.block_until_ready(call())

        first_call, found = (
            seconds(ours),
            np.reshape(np.asarray(ours()), (clips, -1, BANDS.shape[1])),
        )
        for job in peers.values():
            np.testing.assert_allclose(job(), found, rtol=1e-3, atol=1e-4)
        race(f"SIF, {clips} x {duration} s, {way}", ours, first_call, peers, repeats=15)


def race_training(model: sedjax.Model, clips: Clips) -> None:
    detector = dataclasses.replace(model.detector, steps=TRAINING_STEPS)
    weights = detector.init(jax.random.key(0), len(clips))
    (phase,) = detector.phases(Material(clips))
    check_gradients(phase, weights, detector.label_smoothing)

    repeats = 5
    endless = dataclasses.replace(phase, steps=(repeats + 1) * TRAINING_STEPS)
    stretches = loop.run(endless, loop.start(endless, weights), jax.random.key(0))

    def ours() -> list:
        return list(itertools.islice(stretches, TRAINING_STEPS // loop.STEPS_AT_ONCE))

    peer = partial(torch_cnn.train, torch_cnn.network(weights), phase.data, detector)
    title = f"training, {TRAINING_STEPS} steps of {phase.batch_size}"
    race(title, ours, seconds(ours), {"PyTorch": peer}, repeats)


def check_gradients(phase: sedjax.detectors.Phase, weights: object, smoothing: float) -> None:
    keys = jax.random.split(jax.random.key(1), phase.batch_size)
    batch = jax.vmap(phase.example, (None, 0))(jax.device_put(phase.data), keys)
    gradient = jax.value_and_grad(lambda weights, _: phase.loss(weights, batch)[0])
    loss, ours = jax.jit(jax.vmap(gradient, (None, 0), axis_name=loop.BATCH_AXIS))(
        weights, keys[:1]
    )
    ours = torch_cnn.network(jax.tree.map(lambda leaf: leaf[0], ours))
    cnn, (patches, noise, labels) = torch_cnn.network(weights), map(torch_cnn.tensor, batch)
    theirs = torch_cnn.loss(cnn, patches, noise, labels.long(), smoothing)
    theirs.backward()
    np.testing.assert_allclose(theirs.item(), loss[0], rtol=1e-4)
    for parameter, expected in zip(cnn.parameters(), ours.parameters(), strict=True):
        np.testing.assert_allclose(parameter.grad, expected.data, rtol=1e-2, atol=2e-3)


def race_sweep(model: sedjax.Model, clips: Clips, count: int) -> None:
    settings, conditions, samples = SceneSettings(count), Conditions(), 60 * model.sample_rate
    ours = partial(run_sweep, model, clips, settings)
    first_call = seconds(ours)
    result = ours()
    expected = np.stack([result.hits, result.detections], axis=-2)[..., :-1]

    bank = scene_bank(model.in_class_order(clips), settings, model.sample_rate)
    keys = [scene_keys(settings.seed, scene) for scene in range(count)]
    sounds = [
        bank.samples[at:][:length] for at, length in zip(bank.starts, bank.lengths, strict=True)
    ]
    recipes = [jax.device_get(draw_recipe(key, bank, settings.events, samples)) for key, _ in keys]
    scenes = [[(sounds[i], at, bank.labels[i]) for i, at in zip(*r, strict=True)] for r in recipes]
    peer_with = partial(
        torch_sweep.Sweep,
        model.detector,
        torch_cnn.network(model.weights),
        torch.from_numpy(BANDS),
        conditions.keeps,
        conditions.snrs,
        np.array(conditions.thresholds, np.float32),
        samples,
    )

    def own_noise(scene: int) -> torch.Tensor:
        return torch.randn(samples)

    peers = {}
    for name, share in (("PyTorch, each condition in turn", False), ("PyTorch, sharing", True)):
        options = (peer_with(share, *size) for size in itertools.product(FRAMES_AT_ONCE, (64, 256)))
        peer = fastest((partial(option.run, scenes[:2], own_noise) for option in options), 2).func
        counts = peer(scenes, lambda scene: torch_cnn.tensor(draw_noise(keys[scene][1], samples)))
        # Rounding can move a probability across a threshold, or break a tie the other way.
        np.testing.assert_allclose(counts, expected, atol=3, rtol=2e-3)
        peers[name] = partial(peer, scenes, own_noise)
    race(f"sweep, {count} scenes", ours, first_call, peers, repeats=3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a seed-cnn model with the default settings")
    parser.add_argument("clips", type=Path, help="class folders of its classes")
    parser.add_argument("--only", choices=["sif", "training", "sweep"])
    options = parser.parse_args()
    begin()
    model = sedjax.load(options.model)
    clips = sedjax.read_clips(options.clips, model.sample_rate)
    races = {
        "sif": [partial(race_sif, *size) for size in ((8, 60), (200, 1))],
        "training": [partial(race_training, model, clips)],
        "sweep": [partial(race_sweep, model, clips, 100)],
    }
    for name, jobs in races.items():
        for job in jobs if options.only in (None, name) else []:
            job()


if __name__ == "__main__":
    main()
