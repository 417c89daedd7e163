"""Choose a model's threshold on scenes of clips that it was not trained on."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from sedjax.events import samples_to_seconds
from sedjax.model import Model
from sedjax.scenes.bank import Clips, split_at_pauses
from sedjax.scenes.recipes import SceneSettings
from sedjax.sweep import Conditions, run_sweep

logger = logging.getLogger(__name__)

HELD_OUT = 0.15
SCENES = 24
PLATEAU = 0.002  # F1 differences under this are ties
OCCUPIED = 0.25  # long clips come fewer to a scene, to fill no more than this share of it


def hold_out(clips: Clips, seed: int) -> tuple[Clips, Clips]:
    """Training and validation clips. A class of three clips or fewer keeps them all."""
    random = np.random.default_rng(seed)
    training, validation = {}, {}
    for label, members in clips.items():
        held = set(random.permutation(len(members))[: round(HELD_OUT * len(members))])
        training[label] = [sound for i, sound in enumerate(members) if i not in held]
        validation[label] = [sound for i, sound in enumerate(members) if i in held]
    if not any(validation.values()):
        logger.warning(
            "too few clips to hold any out, so the threshold and validation F1 come from the "
            "training clips; add clips until a class has four"
        )
        return training, training
    return training, validation


def calibrate(
    model: Model, clips: Clips, backgrounds: Sequence[np.ndarray], seed: int
) -> dict[str, Any]:
    """The threshold with the best F1, pooled over clean and noisy scenes, and that F1."""
    count = sum(map(len, clips.values()))
    clips = split_at_pauses(clips, model.sample_rate)
    lengths = [len(sound) for members in clips.values() for sound in members]
    seconds, paper = samples_to_seconds(np.mean(lengths), model.sample_rate), SceneSettings()
    events = int(np.clip(OCCUPIED * paper.duration / seconds, 1, paper.events))
    conditions = Conditions(keeps=(1.0,))
    result = run_sweep(
        model,
        clips,
        SceneSettings(SCENES, events=events, seed=seed),
        conditions,
        backgrounds=backgrounds,
        front_ends=model.detector.variants[:1],
    )
    hits, detections = (
        counts.sum(axis=(0, 1, 2))[:-1] for counts in (result.hits, result.detections)
    )
    f1 = 2 * hits / (detections + SCENES * events * len(conditions.snrs))
    # Easy data leaves a wide plateau, whose middle is safer than either edge.
    (plateau,) = np.nonzero(f1 >= f1.max() - PLATEAU)
    chosen = plateau[len(plateau) // 2]
    return {
        "clips": count,
        "threshold": conditions.thresholds[chosen],
        "f1": float(f1[chosen]),
    }
