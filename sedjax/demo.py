"""All of sedjax once over, on made-up sounds."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from sedjax.archive.scanning import Scanner
from sedjax.events import Event, seconds_to_samples
from sedjax.inference.model import Model
from sedjax.io.atomic import open_text
from sedjax.io.audio import AudioFile, open_audio, write_audio
from sedjax.io.labels import Recording, write_labels
from sedjax.io.manifest import output_folder
from sedjax.io.origins import Origin
from sedjax.report import sweep_page
from sedjax.report.detection import plot_detection
from sedjax.report.overview import WHOLE, Truth
from sedjax.scenes import SceneSettings, procedural_clips
from sedjax.scenes.bank import Clips, pack
from sedjax.scenes.mixtures import render_noisy
from sedjax.scenes.procedural import VOICES
from sedjax.scenes.recipes import Recipe, as_events
from sedjax.sweep import Conditions, SweepResult, run_sweep
from sedjax.training import train

CONTENTS = CLIPS, TEST_CLIPS, MODEL, SCENE, REFERENCE, DETECTIONS, PICTURE, SWEEP = (
    *("clips", "test-clips", "model", "scene.wav", "reference.tsv", "detections.tsv"),
    *("scene.png", "sweep"),
)
SAMPLE_RATE = 16_000
SNR_DB = 10.0
BACKGROUND_SECONDS = 60.0
TRAINING = {  # a small network will do for such plain sounds
    "bands": 32,
    "layers": 4,
    "channels": 32,
    "stem_channels": 8,
    "steps": 600,
    "batch_size": 8,
    "crop_steps": 128,
    "learning_rate": 0.02,
}
SLOT_SECONDS = 0.8  # a sound starts in each, and may last into the next
SWEEP_SETTINGS = SceneSettings(scenes=8, duration=30.0, events=6)


class Demo(NamedTuple):
    truth: list[Event]
    found: list[Event]
    sweep: SweepResult


def run_demo(out: Path, announce: Callable[[str], None] = lambda stage: None) -> Demo:
    """Write the folder `out`, whole or not at all."""
    with output_folder(out, Origin("demo", {})) as folder:
        announce(f"making {len(VOICES)} kinds of sound: {', '.join(VOICES)}")
        unheard = procedural_clips(8, SAMPLE_RATE, seed=1)
        _write_clips(folder / CLIPS, procedural_clips(20, SAMPLE_RATE, seed=0))
        _write_clips(folder / TEST_CLIPS, unheard)
        announce("training")
        model = _train(folder)
        announce(f"detecting in a scene of new clips, with noise {SNR_DB:g} dB down")
        truth, found = _detect_in_scene(folder, model, unheard)
        announce("sweeping earliness, noise and threshold")
        sweep = run_sweep(model, unheard, SWEEP_SETTINGS, Conditions())
        sweep_page.write_sweep(folder / SWEEP, sweep, model, unheard)
    return Demo(truth, found, sweep)


def _write_clips(folder: Path, clips: Clips) -> None:
    for label, sounds in clips.items():
        for number, sound in enumerate(sounds):
            write_audio(folder / label / f"made-up-{number:02}.wav", sound, SAMPLE_RATE)


def _train(folder: Path) -> Model:
    """With a background like the scene's, as a user would record one at their site."""
    length = seconds_to_samples(BACKGROUND_SECONDS, SAMPLE_RATE)
    noise = open_audio(np.random.default_rng(1).normal(0, 0.01, length), SAMPLE_RATE)
    return train(
        folder / CLIPS, backgrounds=[noise], preset="quick", settings=TRAINING, out=folder / MODEL
    )


def _noisy_scene(clips: Clips) -> tuple[np.ndarray, list[Event]]:
    """Two clips of every class, in a random order and some overlapping."""
    random, slot = np.random.default_rng(0), seconds_to_samples(SLOT_SECONDS, SAMPLE_RATE)
    bank = pack({label: members[:2] for label, members in clips.items()})
    count = len(bank.lengths)
    onsets = random.permutation(count) * slot + slot // 2 + random.integers(slot, size=count)
    recipe = Recipe(*jax.device_put((np.arange(count), onsets)))
    noise = random.standard_normal((count + 2) * slot, np.float32)
    audio, spans = jax.device_get(render_noisy(bank, recipe, 1.0, noise, SNR_DB))
    return audio, sorted(as_events(spans, list(clips), SAMPLE_RATE))


def _detect_in_scene(folder: Path, model: Model, clips: Clips) -> tuple[list[Event], list[Event]]:
    audio, truth = _noisy_scene(clips)
    write_audio(folder / SCENE, audio, SAMPLE_RATE)
    found, overview = Scanner(model, plotted=WHOLE).scan(AudioFile(folder / SCENE, SCENE))
    assert overview is not None
    _write_table(folder / REFERENCE, found._replace(events=truth))
    _write_table(folder / DETECTIONS, found)
    plot_detection(folder / PICTURE, model, found, overview, Truth(truth))
    return truth, list(found.events)


def _write_table(path: Path, recording: Recording) -> None:
    with open_text(path) as stream:
        write_labels(stream, [recording], "tsv")
