import jax
import numpy as np
import pytest

import sedjax
from sedjax.io.audio import write_audio
from sedjax.scenes.sound_bank import DataSet
from tests import tiny, tiny_causal
from tests.tiny import RATE


def test_a_lone_labelled_event_of_one_class_is_learned(run, tmp_path):
    """Of its recording's other sounds, one is labelled but silent, and one is not labelled."""
    events = [sedjax.Event(2.0, 2.5, "low"), sedjax.Event(4.0, 4.5, "high")]
    write_audio(tmp_path / "audio/a.wav", np.pad(tiny_causal.scene(RATE, events), (0, RATE)), RATE)
    (tmp_path / "a.txt").write_text("2\t2.5\tlow\n8.5\t8.6\tlow\n")
    changes = [f"--set={key}={value}" for key, value in tiny_causal.SETTINGS.items()]
    paths = tmp_path / "audio", "--labels", tmp_path / "a.txt", "--out", tmp_path / "model"
    outcome = run("train", *paths, *changes)
    assert outcome.code == 0
    assert all(text in outcome.err for text in ("causal: 4000 Hz", "1 silent", "too few"))
    (found,) = sedjax.load(tmp_path / "model").detect(tmp_path / "audio/a.wav")
    assert found[:3] == pytest.approx(events[0][:3], abs=0.05)


def test_targets_name_what_sounds_and_lopsided_classes_come_equally_often():
    clips = {"high": [tiny.tone(1400, 0.3)] * 100, "low": [tiny.tone(600, 0.3)]}
    loud = {"lowest_ebr": 40.0, "highest_ebr": 40.0, "cut_chance": 0.0}
    detector = tiny_causal.detector(**loud)
    pipeline, recipe = detector.pipeline.for_classes(2), detector.recipe
    (phase,) = recipe.phases(pipeline, DataSet(clips))
    draw = jax.jit(jax.vmap(phase.example, (None, 0)))
    made = jax.device_get(draw(phase.data, jax.random.split(jax.random.key(0), 200)))
    on, beginning = np.split(made.targets[:, 0] > 0, 2, axis=2)
    assert on[..., 0].sum() == pytest.approx(on[..., 1].sum(), rel=0.25)

    starts = on & ~np.pad(on, ((0, 0), (1, 0), (0, 0)))[:, :-1]
    assert beginning[starts].all() and beginning.sum() < 0.4 * on.sum()
    # The low class, as the top of the band is sometimes emptied.
    spectra = np.abs(made.spectrum[:, 0]).reshape(200, recipe.crop_steps, 2, -1).mean(axis=2)
    level = spectra[..., 17:23].max(axis=2)
    sounding = level > level.max(axis=1, keepdims=True) / 2
    lone = (starts[..., 1].sum(axis=1) == 1) & (
        beginning[..., 1].sum(axis=1) <= pipeline.decoder.beginning_steps
    )
    lone &= made.weights[:, 0].all(axis=(1, 2))
    late = sounding.argmax(axis=1) - on[..., 1].argmax(axis=1)
    assert lone.sum() > 20 and np.mean(np.abs(late[lone]) <= 1) > 0.95
