"""Tune paper A's front end by gradient on RWCP's training scenes; score it hard on test scenes.

The CNN stays frozen, so any gain is the front end's.
"""

import argparse
import dataclasses
import math
import sys
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from rwcp import split_corpus

import sedjax
from sedjax import Event, Model, SedjaxError
from sedjax.config import settings_of
from sedjax.detection.losses import event_arrays
from sedjax.detection.soft_counting import soft_f1, soft_marks
from sedjax.detection.soft_seeds import needed_reach
from sedjax.detectors import LearnedSeedCnn
from sedjax.detectors.seed_cnn.soft import SoftSettings, soft_scores
from sedjax.events import seconds_to_samples
from sedjax.scenes import SceneSettings, synthesize
from sedjax.scenes.bank import Clips
from sedjax.sweep import Conditions, run_sweep
from sedjax.sweep.scene import TOLERANCE_SECONDS

HOTTEST, COLDEST = 1.5, 0.5
SETTINGS_RATE, BANDS_RATE = 0.05, 0.003
BANDS = ("frontend", "preprocessor")  # the parts with the band edges and the compression
GRID = 160  # a step's cost follows its reach, and each new reach is compiled
SHORTEST, LONGEST = 8, 2400  # the hold-offs that the hard detector takes

Values = dict[str, Any]


def learnable(model: Model) -> Model:
    """A trained `seed-cnn` with the same scores, and a front end that has gradients."""
    pipeline = LearnedSeedCnn(pipeline=settings_of(model.detector)).pipeline
    pipeline = pipeline.for_classes(len(model.classes))
    params = jax.jit(pipeline.init)(jax.random.key(0)).params | model.weights.params
    weights = model.weights._replace(params=params)
    return dataclasses.replace(model, detector=pipeline, weights=weights)


def starting_values(model: Model) -> Values:
    """Logarithms, so that a step changes each setting by a like share."""
    threshold = model.thresholds.mean()
    return {
        "settings": jax.tree.map(jnp.log, SoftSettings.of(model.detector)),
        "threshold": jnp.log(threshold / (1 - threshold)),
        **{part: model.weights.params[part] for part in BANDS},
    }


def unpack(model: Model, values: Values) -> tuple[Any, SoftSettings, jax.Array]:
    params = model.weights.params | {part: values[part] for part in BANDS}
    settings = jax.tree.map(jnp.exp, values["settings"])
    return model.weights._replace(params=params), settings, jax.nn.sigmoid(values["threshold"])


def allowed(settings: SoftSettings) -> SoftSettings:
    """The nearest logarithms that keep `box <= hold_off`."""
    hold_off = jnp.maximum(settings.hold_off, (settings.box + settings.hold_off) / 2)
    hold_off = jnp.clip(hold_off, np.log(SHORTEST), np.log(LONGEST))
    return settings._replace(box=jnp.clip(settings.box, 0, hold_off), hold_off=hold_off)


def tune(model: Model, scenes: Iterable[tuple[np.ndarray, list[Event]]], steps: int) -> Model:
    """One step of Adam up the soft F1 of each scene, while the temperature falls."""
    detector, rate = model.detector, model.sample_rate
    rates = dict.fromkeys(("settings", "threshold"), SETTINGS_RATE) | dict.fromkeys(
        BANDS, BANDS_RATE
    )
    optimiser = optax.partition(
        {name: optax.adam(optax.cosine_decay_schedule(top, steps)) for name, top in rates.items()},
        {name: name for name in rates},
    )

    def loss(
        values: Values, reach: int, audio: jax.Array, truth: Any, temperature: jax.Array
    ) -> jax.Array:
        weights, settings, threshold = unpack(model, values)
        soft = soft_scores(detector, weights, settings, audio, temperature, reach)
        marks = soft.weights[:, None] * soft_marks(soft.probabilities, threshold, temperature)
        return -soft_f1(marks, soft.positions, truth, seconds_to_samples(TOLERANCE_SECONDS, rate))

    @partial(jax.jit, static_argnums=2)
    def step(values: Values, state: Any, reach: int, *scene: Any) -> tuple[Values, Any, jax.Array]:
        value, gradient = jax.value_and_grad(loss)(values, reach, *scene)
        update, state = optimiser.update(gradient, state)
        values = optax.apply_updates(values, update)
        return values | {"settings": allowed(values["settings"])}, state, -value

    values = starting_values(model)
    state, history = optimiser.init(values), []
    for (audio, events), heat in zip(scenes, np.geomspace(HOTTEST, COLDEST, steps), strict=True):
        needed = needed_reach(math.exp(values["settings"].hold_off), heat)
        reach, truth = math.ceil(needed / GRID) * GRID, event_arrays(events, model.classes, rate)
        values, state, f1 = step(values, state, reach, audio, truth, heat)
        history.append(float(f1))
        if len(history) % 50 == 0:
            print(f"step {len(history)}: soft F1 {np.mean(history[-50:]):.3f}", file=sys.stderr)
    weights, settings, threshold = unpack(model, values)
    tuned = dataclasses.replace(model, weights=weights, detector=settings.applied_to(detector))
    return tuned.with_thresholds(float(threshold))


def print_scores(models: dict[str, Model], clips: Clips, scenes: SceneSettings) -> None:
    conditions = Conditions(keeps=(1.0,))
    noises = ["clean" if snr is None else f"{snr:g} dB" for snr in conditions.snrs]
    columns = ["", *SoftSettings._fields, "P_th", *noises]
    print("F1 at the model's own P_th; in brackets, the best over P_th on these scenes.\n")
    print("| " + " | ".join(columns) + " |\n" + "|---" * len(columns) + "|")
    for name, model in models.items():
        result = run_sweep(model, clips, scenes, conditions, front_ends=["shape"])
        settings = [*SoftSettings.of(model.detector), model.thresholds.mean()]
        f1 = [
            f"{result.own('shape', 1, snr).f1:.3f} ({result.best('shape', 1, snr).f1:.3f})"
            for snr in conditions.snrs
        ]
        print("| " + " | ".join([name, *(f"{value:.3g}" for value in settings), *f1]) + " |")


def main(options: argparse.Namespace) -> None:
    training, test = split_corpus(options.corpus, options.classes, options.seed)
    if options.model:
        start = sedjax.load(options.model)
    else:
        start = sedjax.train(training, detector="seed-cnn", seed=options.seed)
    if start.detector.name != "seed-cnn":
        raise SedjaxError(f"{options.model}: holds a {start.detector.name} model, not seed-cnn")
    untuned, rate = learnable(start), start.sample_rate
    # Another seed than the test scenes', so that they share neither onsets nor noise.
    settings = SceneSettings(options.steps, seed=options.seed + 1)
    scenes = synthesize(sedjax.read_clips(training, rate), rate, settings, snr=options.snr)
    tuned = tune(untuned, scenes, options.steps)
    tuned.save(options.out)
    models = {
        "start": start,
        "tuned, but the starting bands and compression": dataclasses.replace(
            tuned, weights=untuned.weights
        ),
        "tuned": tuned,
    }
    print_scores(
        models, sedjax.read_clips(test, rate), SceneSettings(options.scenes, seed=options.seed)
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, metavar="RWCP_DIR")
    parser.add_argument("--model", type=Path, help="early_detection.py's, of the same seed")
    parser.add_argument("--out", type=Path, default=Path("results/learned-front-end"))
    parser.add_argument("--classes", type=Path, help="a file of class names to use, one a line")
    parser.add_argument("--steps", type=int, default=250, help="one training scene each")
    parser.add_argument("--snr", type=float, default=0, help="of the training scenes, in dB")
    parser.add_argument("--scenes", type=int, default=100, help="test scenes")
    parser.add_argument("--seed", type=int, default=0)
    try:
        main(parser.parse_args())
    except (SedjaxError, OSError) as error:
        sys.exit(f"error: {error}")
