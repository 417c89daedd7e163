"""Made-up sounds, files and models. Those on disk are kept between runs."""

import math
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
import soundfile
from results import Setup

from sedjax.detectors import Detector, Pipeline, Weights, built_in
from sedjax.io.atomic import whole_file
from sedjax.scenes import procedural_clips

RATE = 16_000
SEDJAX = [sys.executable, "-c", "from sedjax.cli import main; main()"]  # as the script does
BLOCK_SECONDS = 60
# `causal` would else choose these from the sounds.
CAUSAL_LAYOUT = {"resolution": 0.016, "delay": 0.16, "layers": 6, "members": 1}
CAUSAL_NETWORK = {"channels": 128, "stem_channels": 32, "dropout": 0.05, "weight_decay": 0.1}
SMOKE_TRAINING = {"batch_size": 4, "crop_steps": 64, "channels": 32}


def clips(classes: int, count: int, rate: int = RATE, seed: int = 0) -> dict[str, list[np.ndarray]]:
    """Beyond the six procedural sounds, the same played faster or slower."""
    made = {}
    for turn in range(math.ceil(classes / 6)):
        made_at = round(rate * 1.18 ** (math.ceil(turn / 2) * (-1) ** turn))
        for name, sounds in procedural_clips(count, made_at, 100 * seed + turn).items():
            made[f"{name}{turn}"] = sounds
    return dict(sorted(list(made.items())[:classes]))


def _blocks(seconds: float, rate: int, seed: int) -> Iterator[np.ndarray]:
    """Faint noise, with a sound about every two seconds."""
    random, total = np.random.default_rng(seed), round(seconds * rate)
    sounds = [sound for members in clips(6, 2, rate, seed=1).values() for sound in members]
    for start in range(0, total, BLOCK_SECONDS * rate):
        block = 0.003 * random.standard_normal(min(BLOCK_SECONDS * rate, total - start), np.float32)
        for slot in range(0, len(block), 2 * rate):
            sound, rest = (
                sounds[random.integers(len(sounds))],
                block[slot + random.integers(rate) :],
            )
            rest[: len(sound)] += sound[: len(rest)]
        yield block


def recordings(count: int, seconds: float, rate: int = RATE) -> np.ndarray:
    return np.concatenate(list(_blocks(count * seconds, rate, seed=0))).reshape(count, -1)


def recording_file(setup: Setup, seconds: int, rate: int, kind: str, channels: int = 1) -> Path:
    """Equal channels; 16-bit, or the encoder's default bit rate."""
    path = setup.cache / f"{seconds}s-{rate}x{channels}.{kind.lower()}"
    if not path.exists():
        with (
            whole_file(path) as draft,
            soundfile.SoundFile(draft, "w", rate, channels, format=kind) as out,
        ):
            for block in _blocks(seconds, rate, seed=2):
                out.write(np.tile(block[:, None], channels))
    return path


def _folder(path: Path, files: Iterator[tuple[str, np.ndarray]]) -> Path:
    if not path.exists():
        draft = path.with_suffix(".draft")
        for name, audio in files:
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            soundfile.write(draft / name, audio, RATE)
        draft.rename(path)
    return path


def class_folders(setup: Setup, classes: int) -> Path:
    count = 4 if setup.smoke else 20

    def files() -> Iterator[tuple[str, np.ndarray]]:
        for label, sounds in clips(classes, count).items():
            yield from ((f"{label}/{number}.wav", sound) for number, sound in enumerate(sounds))

    return _folder(setup.cache / f"classes-{classes}x{count}", files())


def clip_folder(setup: Setup, count: int) -> Path:
    """Of 1 to 10 s each."""

    def files() -> Iterator[tuple[str, np.ndarray]]:
        random, source = np.random.default_rng(3), recordings(1, 120)[0]
        for number in range(count):
            start, length = random.integers(110 * RATE), random.integers(RATE, 10 * RATE)
            yield f"{number}.wav", source[start : start + length]

    return _folder(setup.cache / f"clips-{count}", files())


def as_options(settings: dict[str, Any]) -> list[str]:
    return [f"--set={name}={value}" for name, value in settings.items()]


def model_folder(setup: Setup, detector: str, classes: int = 6) -> Path:
    """Briefly trained, at the default sizes. Call it before JAX claims an accelerator."""
    settings: dict[str, Any] = {"steps": 300}
    if detector == "causal":
        settings |= CAUSAL_LAYOUT | (SMOKE_TRAINING if setup.smoke else {})
    path = setup.cache / f"{detector}-{classes}-{settings['steps']}"
    if not path.exists():
        draft = path.with_suffix(".draft")
        line = ["train", class_folders(setup, classes), "--detector", detector, "--out", draft]
        subprocess.run([*SEDJAX, *line, *as_options(settings)], check=True)
        draft.rename(path)
    return path


def configured(name: str, preset: str = "standard") -> Detector:
    """A built-in detector whose settings follow from no sounds."""
    detector = built_in(name)
    fixed = CAUSAL_LAYOUT | CAUSAL_NETWORK if name == "causal" else {}
    return detector.with_settings(fixed).with_settings(detector.preset(preset)).configured()


def random_weights(pipeline: Pipeline) -> Weights:
    """With no zeros or ones, behind which a peer's mistake could hide."""
    random = np.random.default_rng(0)

    def draw(path: tuple, like: jax.ShapeDtypeStruct) -> np.ndarray:
        values = random.standard_normal(like.shape, np.float32)
        if like.ndim > 1:
            return values / math.sqrt(math.prod(like.shape[:-1]))
        return 0.1 * values + (path[-1].key in ("scale", "var"))

    shapes = jax.eval_shape(pipeline.init, jax.random.key(0))
    return jax.tree.map_with_path(draw, shapes)
