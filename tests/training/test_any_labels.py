"""Learning from weak labels, unlabelled audio, an earlier model and a streamed data set."""

import dataclasses
import struct

import flax.linen as nn
import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from tensorboardX.proto.event_pb2 import Event as Logged

import sedjax
from sedjax import Event
from sedjax.data import loading
from sedjax.errors import SedjaxError, UsageError
from sedjax.io.audio import open_audio, write_audio
from sedjax.losses import linear_softmax, pooled_loss
from sedjax.metrics import score_events
from sedjax.scenes import Mixup, SpecAugment
from sedjax.training import draw_batch, feeding, init_state, prepare, train_step
from tests import tiny, tiny_causal
from tests.tiny import RATE
from tests.tiny_causal import SETTINGS, scene


class Plain(nn.Module):
    classes: int

    @nn.compact
    def __call__(self, features, training):
        return nn.Dense(self.classes)(nn.BatchNorm(not training)(features))[::2]


def events_of(number):
    """One tone, of a class or none, in three seconds."""
    onset = 0.2 + 0.17 * (number % 11)
    return [Event(onset, onset + 0.6, label) for label in (["low"], ["high"], [])[number % 3]]


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    """`audio`, with `weak.tsv` and `strong.tsv`."""
    root = tmp_path_factory.mktemp("scenes")
    weak, strong = ["filename\tevent_labels"], ["filename\tonset\toffset\tevent_label"]
    for number in range(36):
        events, name = events_of(number), f"{number}.wav"
        audio = scene(events=events, seconds=3, noise=0) + 0.02 * tiny.noise(3 * RATE, seed=number)
        write_audio(root / "audio" / name, audio, RATE)
        weak.append(f"{name}\t{','.join(event.label for event in events)}")
        strong += ["\t".join(map(str, (name, *event[:3]))) for event in events] or [name]
    for name, lines in ("weak", weak), ("strong", strong):
        (root / f"{name}.tsv").write_text("\n".join(lines))
    return root


def test_the_pooled_loss_follows_its_equation():
    probabilities = np.array([[0.9, 0.1], [0.3, 0.2]], np.float32)
    assert_allclose(linear_softmax(probabilities), [0.9 / 1.2, 0.05 / 0.3], rtol=1e-4)
    logits = np.log(probabilities / (1 - probabilities))[None, None]
    loss = pooled_loss(linear_softmax, logits, np.array([[1.0, 0.0]]))
    assert_allclose(loss, -np.log(0.75) - np.log(5 / 6), rtol=1e-4)


def test_weak_labels_teach_when_the_sounds_are_and_the_run_is_reported(scenes, tmp_path):
    reports = []
    model = sedjax.train(
        scenes / "audio",
        weak=scenes / "weak.tsv",
        settings=SETTINGS | {"members": 1},
        callback=reports.append,
        log=tmp_path,
    )
    truth = [Event(1, 1.6, "low"), Event(3, 3.6, "high"), Event(6, 6.6, "low")]
    found = model.detect(scene(events=truth, noise=0.02), RATE)
    assert score_events(truth, found, collar=0.2).micro.f1 == 1

    assert [each["step"] for each in reports] == [100, 200, 300]
    assert reports[-1]["validation_f1"] == model.record.training["validation"]["f1"] > 0.8
    assert all(0 <= each["validation_f1"] <= 1 for each in reports)
    (file,) = tmp_path.iterdir()
    records, logged = file.read_bytes(), {}
    while records:  # a length, its checksum, an event and its checksum
        (length,) = struct.unpack("<Q", records[:8])
        event, records = Logged.FromString(records[12:][:length]), records[16 + length :]
        logged |= {(each.tag, event.step): each.simple_value for each in event.summary.value}
    assert_allclose(logged["loss", 200], reports[1]["loss"])
    assert_allclose(logged["validation/f1", 300], reports[2]["validation_f1"])


def test_the_teacher_keeps_hidden_events_from_being_taught_as_background(causal_model):
    humming = open_audio(scene(events=[Event(at, at + 0.5, "low") for at in range(8)]), RATE)
    settings = {name: SETTINGS[name] for name in ("steps", "batch_size", "crop_steps")}
    settings |= {"event_chance": 0.01, "distractor_chance": 0, "teacher_floor": 0.5}
    setup = prepare(tiny.sources(), unlabelled=[humming], init=causal_model, settings=settings)
    (phase,), key = setup.phases, jax.random.key(0)
    batch = jax.jit(lambda data: draw_batch(phase, data, key))(phase.data)
    label = jax.jit(phase.teaching.label)
    early, late = (label(causal_model.weights, step, batch) for step in (0, phase.steps))
    high, low = (late.targets - batch.targets)[:, 1, :, :2].mean(axis=(0, 1))
    assert 0.2 < low < 0.6 and high < 0.05
    assert_array_equal(late.targets[:, 0], batch.targets[:, 0])
    assert_allclose(early.weights[:, 1], np.exp(-5) * late.weights[:, 1], rtol=1e-5)

    state = init_state(phase, causal_model.weights)
    state = state._replace(teacher=state.teacher._replace(step=np.int32(10**5)))
    after, _ = jax.jit(lambda state: train_step(phase, state, batch))(
        state._replace(weights=tiny.untrained(causal_model.detector).weights)
    )
    expected = jax.tree.map(
        lambda old, new: 0.99 * old + 0.01 * new, state.teacher.params, after.weights.params
    )
    jax.tree.map(lambda a, b: assert_allclose(a, b, atol=1e-6), after.teacher.params, expected)


@pytest.mark.parametrize("detector", ["two-stage", "own"])
def test_other_detectors_take_every_kind_with_masks_and_mixup(scenes, detector):
    own = tiny_causal.detector(time_masks=1, mixup_chance=0.5, threshold=0.5)
    chosen = {"two-stage": tiny.detector(), "own": own.with_parts(network=Plain, context=1.0)}
    setup = prepare(
        scenes / "audio",
        detector=chosen[detector],
        weak=scenes / "weak.tsv",
        clips=tiny.sources(),
        unlabelled=[open_audio(scene(), RATE)],
    )
    phase, key = setup.phases[-1], jax.random.key(0)
    state = init_state(phase, tiny.untrained(setup.pipeline).weights)
    after, loss = jax.jit(lambda s, d: train_step(phase, s, draw_batch(phase, d, key)))(
        state, phase.data
    )
    assert phase.teaching and phase.example.tagged > 1 and 0 < loss < 100
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(after))


def test_a_detector_of_patches_refuses_weak_labels(scenes):
    with pytest.raises(UsageError, match="--weak"):
        prepare(scenes / "audio", detector="seed-cnn", weak=scenes / "weak.tsv")


def test_masks_zero_whole_rows_and_bands_within_their_widths():
    keys = jax.random.split(jax.random.key(0), 50)
    masked = np.array(
        jax.vmap(SpecAugment(1, 1, 0.2, 0.5), (0, None))(keys, jax.numpy.ones((40, 20, 3)))
    )
    rows, bands = ~masked.any(axis=(2, 3)), ~masked.any(axis=(1, 3))
    assert_array_equal(masked[..., 0] == 0, rows[:, :, None] | bands[:, None])
    assert (rows.sum(axis=1).max(), bands.sum(axis=1).max()) == (8, 10)


def test_mixup_blends_by_its_chance_with_beta_shares():
    shares = np.array(jax.vmap(Mixup(0.25, 2.0).share)(jax.random.split(jax.random.key(0), 4000)))
    blended = shares[shares < 1]
    assert_allclose([len(blended) / 4000, blended.mean(), blended.var()], [0.25, 0.5, 0.05], 0.1)


def test_carrying_on_keeps_the_scores_of_the_shared_classes(causal_model, caplog):
    clips = tiny.sources({"hum": [tiny.tone(300, 0.5)], "a": tiny.CLIPS["high"]} | tiny.CLIPS)
    del clips["high"]
    setup = prepare(clips, init=causal_model)
    assert setup.pools.classes == ["a", "hum", "low"] and "none of them: high" in caplog.text
    assert setup.recipe.steps == 750
    weights = setup.first_weights(jax.random.key(0))
    carried = sedjax.Model(weights, np.ones(3), setup.pipeline, ("a", "hum", "low"))
    before, after = causal_model.scores(scene()), carried.scores(scene())
    assert_allclose(after.logits[:, 2], before.logits[:, 1], atol=1e-4)
    assert_allclose(after.onset_logits[:, 2], before.onset_logits[:, 1], atol=1e-4)
    assert_allclose(after.logits[:, :2], -4)
    with pytest.raises(UsageError, match="--init"):
        prepare(clips, init=causal_model, band=(900, 1500))
    with pytest.raises(UsageError, match="--init"):
        prepare(clips, init=causal_model, settings={"channels": 8}).first_weights(jax.random.key(0))


def test_the_command_carries_on_and_its_model_repeats_the_run(
    run, model_folder, clip_folders, tmp_path
):
    out, how = tmp_path / "next", ("--set", "steps=2", "--set", "batch_size=32")
    assert run("train", clip_folders, "--init", model_folder, *how, "--out", out).code == 0
    assert sedjax.load(out).record.training["validation"]["f1"] > 0.5
    assert f"init: {model_folder}" in run("info", out, "--config").out
    refused = run("train", clip_folders, "--log", out / "log", "--out", out)
    assert refused.code == 2 and "model's folder" in refused.err


@pytest.fixture
def small_memory(monkeypatch):
    monkeypatch.setattr(loading, "RESIDENT_SAMPLES", 30 * RATE)
    monkeypatch.setattr(sedjax.Recipe, "pool_samples", 24 * RATE)


def streamed(scenes, **options):
    settings = SETTINGS | {"members": 1, "steps": 210}
    return sedjax.train(
        scenes / "audio", labels=scenes / "strong.tsv", settings=settings, **options
    )


def test_a_streamed_run_learns_and_resumes_exactly(scenes, small_memory, tmp_path):
    def interrupt(done, total):
        raise KeyboardInterrupt

    whole = streamed(scenes)
    assert whole.record.training["validation"]["f1"] > 0.8
    with pytest.raises(KeyboardInterrupt):
        streamed(scenes, out=tmp_path / "model", progress=interrupt)
    resumed = streamed(scenes, out=tmp_path / "model", resume=True)
    np.testing.assert_equal(*jax.device_get([jax.tree.leaves(resumed), jax.tree.leaves(whole)]))
    assert resumed.record.history == whole.record.history


def test_pools_cover_the_set_and_hosts_get_different_ones(scenes, small_memory, monkeypatch):
    setup = prepare(scenes / "audio", labels=scenes / "strong.tsv", settings=SETTINGS)
    places = [
        sorted((each.source, each.start) for each in setup.pools.read(n).data.segments)
        for n in range(12)
    ]
    planned = {(each.source, each.start) for each in setup.pools.catalogue.labelled}
    assert set().union(*places) == planned and max(map(len, places)) < len(planned) / 2

    monkeypatch.setattr(jax, "process_count", lambda: 2)
    monkeypatch.setattr(jax, "process_index", lambda: 1)
    monkeypatch.setattr(feeding.devices, "gather", lambda message: [message])
    phase = dataclasses.replace(setup.phases[0], pack=lambda s: {"firsts": s.segments[0].audio[:9]})
    for number, pool in zip((5, 7), feeding.feed(setup.pools, phase, 2, 2), strict=True):
        assert_array_equal(pool.data["firsts"], setup.pools.read(number).data.segments[0].audio[:9])


def test_a_bad_file_is_named_first_or_else_skipped_and_counted(small_memory, tmp_path, caplog):
    clips = {label: [tiny.tone(hz, 1)] * 25 for label, hz in tiny.PITCHES.items()}
    for label, sounds in clips.items():
        for number, sound in enumerate(sounds):
            write_audio(tmp_path / label / f"{number}.wav", sound, RATE)

    def damage(done, total):
        for file in (tmp_path / "low").glob("1*.wav"):
            file.write_bytes(b"no audio")

    model = sedjax.train(
        tmp_path, settings=SETTINGS | {"members": 1, "steps": 401}, progress=damage
    )
    assert model.record.training["skipped"] > 0 and f"skipped {tmp_path}/low/1" in caplog.text
    with pytest.raises(SedjaxError, match=r"low/1\.wav"):
        prepare(tmp_path)
