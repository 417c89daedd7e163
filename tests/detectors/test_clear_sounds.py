"""A clear sound is found wherever it stands in a recording, and at any level."""

import dataclasses
from pathlib import Path

import jax
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

import sedjax
from sedjax import Event
from sedjax.detectors import Weights
from sedjax.events import amplitude
from sedjax.metrics import score_events
from tests import tiny, tiny_causal
from tests.tiny import PITCHES, RATE

STORED = Path(__file__).parents[1] / "formats" / "1"


@pytest.fixture(scope="module")
def pips():
    """A model of sounds that last under 0.1 s."""
    clips = {label: [tiny.tone(hertz, s) for s in (0.03, 0.08)] for label, hertz in PITCHES.items()}
    return sedjax.train(tiny.sources(clips), settings=tiny_causal.SETTINGS)


def listened(model, audio):
    listener = sedjax.Listener(model)
    return sorted(n.event for n in listener.push(audio) + listener.close() if n.kind == "end")


def detected(model, audio):
    return model.detect(audio, RATE)


@pytest.mark.parametrize("events_in", [detected, listened])
@pytest.mark.parametrize(("before", "after"), [(1, 1), (0, 1), (1, 0), (0, 0)])
def test_a_short_sound_is_found_at_either_end_and_cut_tight(pips, events_in, before, after):
    for label in PITCHES:
        for seconds in 0.025, 0.05, 0.09:
            truth = Event(before, before + seconds, label)
            audio = tiny_causal.scene(events=[truth], seconds=truth.offset + after)
            (found,) = events_in(pips, audio)
            assert found[:3] == pytest.approx(truth[:3], abs=0.03)


@pytest.mark.parametrize("samples", [1, 20, 40, 100, 400, 4000])
def test_a_short_recording_of_noise_is_no_event(pips, samples):
    for seed in range(5):
        assert detected(pips, 0.1 * tiny.noise(samples, seed=seed) + np.float32(0.2)) == []


@pytest.mark.parametrize("gap", [0.1, 0.25, 1])
def test_a_repeated_sound_is_found_every_time(pips, gap):
    truth = [Event(at, at + 0.05, "low") for at in 1 + (0.05 + gap) * np.arange(30)]
    found = detected(pips, tiny_causal.scene(events=truth, seconds=truth[-1].offset + 1))
    assert score_events(truth, found, collar=0.04).micro.f1 == 1


@pytest.mark.parametrize("noise", [0, 0.01])
@pytest.mark.parametrize("detector", ["causal", "seed-cnn", "learned-seed-cnn", "two-stage"])
def test_a_peak_of_minus_90_db_gives_the_same_events(detector, noise):
    model = sedjax.load(STORED / detector)
    truth = [Event(0.5, 0.9, "low"), Event(2.0, 2.5, "high"), Event(3.6, 3.9, "low")]
    audio = tiny_causal.scene(events=truth, seconds=5, noise=noise)
    faint = audio * np.float32(amplitude(-90) / np.abs(audio).max())
    for events_in in [detected, listened][: 1 + (detector == "causal")]:
        expected, found = events_in(model, audio), events_in(model, faint)
        assert [event[:3] for event in found] == [event[:3] for event in expected] != []
        assert_allclose([event[3] for event in found], [event[3] for event in expected], atol=0.01)


@pytest.mark.parametrize("detector", ["causal", "seed-cnn", "two-stage"])
@pytest.mark.parametrize("offset", [0, -40])
def test_the_flicker_of_a_muted_input_is_no_event(detector, offset):
    pcm = np.int16(offset + np.round(0.15 * tiny.noise(20 * RATE)))
    assert np.ptp(pcm) == 2 and detected(sedjax.load(STORED / detector), pcm) == []


def test_a_sound_leaves_the_memory_without_a_jump_in_digital_silence():
    bands = np.zeros((400, 16), np.float32)
    bands[:40] = np.geomspace(1, 1e-3, 40)[:, None]
    pipeline = tiny_causal.detector(memory_steps=128).pipeline
    preprocess = jax.jit(lambda *batch: pipeline.preprocess(Weights({}, {}), *batch, pipeline.grid))
    (views,) = preprocess(bands[None], np.ones((1, 400), bool))
    assert np.abs(np.diff(views[40:], axis=0)).max() < 2 and not views[-1].any()


def test_the_public_loss_alone_trains_what_detection_uses(causal_model):
    weights = causal_model.detector.init(jax.random.key(0))
    fresh = dataclasses.replace(causal_model.with_thresholds(0.5), weights=weights)
    audio, optimiser = tiny_causal.scene(), optax.adam(0.02)

    def with_params(params):
        return dataclasses.replace(fresh, weights=weights._replace(params=params))

    @jax.jit
    def step(params, state):
        gradient = jax.grad(lambda p: with_params(p).loss(audio, tiny_causal.EVENTS))(params)
        update, state = optimiser.update(gradient, state)
        return optax.apply_updates(params, update), state

    params, state = weights.params, optimiser.init(weights.params)
    for _ in range(200):
        params, state = step(params, state)
    found = detected(with_params(params), audio)
    assert score_events(tiny_causal.EVENTS, found, collar=0.05).micro.f1 == 1
    assert min(event.confidence for event in found) > 0.9
