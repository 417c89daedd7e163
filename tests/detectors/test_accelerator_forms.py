"""The programs that an accelerator runs give what a CPU's give, with the real detectors."""

import dataclasses
from pathlib import Path

import chex
import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose

import sedjax
from sedjax.inference.model import pieces_of_each
from sedjax.io.audio import open_audio
from sedjax.networks.kernels import cpu_kernels
from sedjax.scenes import SceneSettings
from sedjax.sweep import Conditions, run_sweep
from tests import tiny

STORED = Path(__file__).parents[1] / "formats" / "1"
SCENE, RATE = soundfile.read(STORED / "scene.flac", dtype="float32")


@pytest.fixture(scope="module", params=["causal", "learned-seed-cnn", "seed-cnn", "two-stage"])
def stored(request):
    return sedjax.load(STORED / request.param)


def both_ways(function):
    with cpu_kernels(False):
        plain = function()
    with cpu_kernels(True):
        return plain, function()


def test_scores_are_the_same(stored):
    batch = np.stack([np.tile(SCENE, 2), np.pad(SCENE, len(SCENE) // 2)])  # of several tiles
    plain, cpu = both_ways(lambda: stored.scores(batch))
    assert cpu.valid.any(axis=1).all()
    chex.assert_trees_all_close(plain, cpu, atol=2e-3)


def test_several_recordings_and_a_long_one_have_the_same_events(stored, use_devices):
    use_devices(2)
    recordings = [np.tile(SCENE, 4), SCENE[:4000], SCENE[7000:11_000], SCENE[13_000:17_000]]
    sources = [open_audio(audio, RATE) for audio in recordings]

    def detect():
        each = [list(pieces) for pieces in pieces_of_each(stored, sources, chunk=16_000)]
        assert len(each[0]) > 2
        return [sorted(event for piece in pieces for event in piece.events) for pieces in each]

    for plain, cpu in zip(*both_ways(detect), strict=True):
        assert [event[:3] for event in plain] == [event[:3] for event in cpu] != []
        assert_allclose([event[3] for event in plain], [event[3] for event in cpu], atol=1e-4)


def test_a_sweep_counts_the_same(stored, use_devices):
    use_devices(1)
    clips = {label: [tiny.tone(pitch, 0.4, RATE)] for label, pitch in tiny.PITCHES.items()}
    scenes, conditions = SceneSettings(2, duration=6, events=2), Conditions((1,), (None, 10))
    plain, cpu = both_ways(lambda: run_sweep(stored, clips, scenes, conditions))
    assert cpu.hits.any()
    np.testing.assert_equal(dataclasses.asdict(plain), dataclasses.asdict(cpu))
