"""A user's network, front end, loss, optimiser and augmentation, in every detector."""

import dataclasses
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

import sedjax
from sedjax import Pipeline, config
from sedjax.detection.decoders import Runs
from sedjax.detectors import (
    DETECTORS,
    Causal,
    LearnedSeedCnn,
    Optimiser,
    Phase,
    SeedCnn,
    TwoStage,
    Weights,
    as_detector,
)
from sedjax.detectors.seed_cnn.recipe import gated_patches
from sedjax.errors import SedjaxError, UsageError
from sedjax.features import Preprocessor, Sif, SifSettings, Stft
from sedjax.losses import weighted_mean
from sedjax.networks.calling import in_windows
from sedjax.scenes import SceneSettings
from sedjax.scenes.sound_bank import DataSet
from sedjax.sweep import Conditions, run_sweep
from sedjax.training import draw_batch, init_state, train_step
from tests import tiny, tiny_causal, tiny_seed_cnn
from tests.tiny import RATE


class Net(nn.Module):
    classes: int
    pool: int = 2

    @nn.compact
    def __call__(self, features, training):
        hidden = nn.BatchNorm(not training, momentum=0.0)(features)
        hidden = nn.relu(nn.Conv(8, (self.pool,), self.pool, padding="VALID")(hidden))
        hidden += hidden.mean(axis=0)  # as attention does, it hears its whole window
        return nn.Dense(self.classes)(nn.Dropout(0.1, deterministic=not training)(hidden))


class Gained(Stft):
    @nn.compact
    def of_spectrum(self, spectrum):
        gains = self.param("gains", nn.initializers.zeros, spectrum.shape[-1:])
        return super().of_spectrum(spectrum) * jnp.exp(gains)


class Filters(nn.Module):
    sample_rate: int = RATE
    window: int = 64
    hop: int = 32
    padding: str = "VALID"

    @nn.compact
    def __call__(self, audio):
        filters = nn.Conv(17, (self.window,), self.hop, padding=self.padding, use_bias=False)
        return jnp.sqrt(filters(audio[:, None]) ** 2 + 1e-12)


BUILT_IN = {
    "causal": tiny_causal.detector(batch_size=2),
    "seed-cnn": SeedCnn(**tiny_seed_cnn.SETTINGS | {"batch_size": 2}),
    "two-stage": tiny.detector(unet_levels=1, batch_size=2),
}


def ready(detector):
    detector = as_detector(detector).configured()
    pipeline = detector.pipeline.for_classes(2)
    return pipeline, detector.recipe.phases(pipeline, DataSet(tiny.CLIPS))[-1]


@pytest.mark.parametrize("name", BUILT_IN)
@pytest.mark.parametrize(
    "parts",
    [{"frontend": Filters()}, {"frontend": Gained(RATE), "network": Net}],
    ids=["from samples", "gains and a network"],
)
def test_every_parameter_learns_by_the_users_loss_and_optimiser(name, parts):
    def loss(logits, targets):
        return (logits - targets - 100) ** 2

    detector = BUILT_IN[name].with_parts(**parts, loss=loss, optimiser=optax.sign_sgd(0.5))
    pipeline, phase = ready(detector)
    model = tiny.untrained(detector)

    def step(weights, batch):
        return train_step(phase, init_state(phase, weights), batch)

    def filled(leaf):  # as the mixer would take longer to compile than the step
        return np.random.default_rng(0).uniform(0.1, 1, leaf.shape).astype(leaf.dtype)

    shapes = jax.eval_shape(partial(draw_batch, phase), phase.data, jax.random.key(0))
    state, value = jax.jit(step)(model.weights, jax.tree.map(filled, shapes))
    assert value > 1000
    moved = jax.tree.map(
        lambda a, b: np.abs(a - b).max(), state.weights.params, model.weights.params
    )
    assert {"frontend", "network"} <= moved.keys()
    assert_allclose(jax.tree.leaves(moved), 0.5, atol=1e-5)
    scores = jax.eval_shape(model.scores, np.zeros(3 * RATE + 1, np.float32))
    assert scores.logits.shape[1:] == (2,) and pipeline == model.detector


@pytest.fixture(scope="module")
def plain():
    """Its windows are 32 frames, and it has no preprocessor to look beyond them."""
    parts = {"decoder": Runs(median_steps=3), "preprocessor": Preprocessor()}
    return Pipeline(Filters(), Net, context=32 * 32 / RATE, **parts)


def test_a_front_end_of_samples_gets_the_example_that_a_spectrogram_gets():
    spectra = []
    for frontend in (Filters(window=160, hop=80), Stft(RATE)):
        detector = tiny.detector(unet_levels=0, equaliser_db=0).with_parts(frontend=frontend)
        pipeline, phase = ready(detector)
        spectra.append(jax.jit(phase.example)(phase.data, jax.random.key(0)).noisy)
    from_samples, expected = pipeline.spectrum(spectra[0]), spectra[1]
    assert_allclose(from_samples, expected, atol=1e-4 * np.abs(expected).max())


def test_no_gradient_of_a_users_convolution_is_in_a_loop(plain):
    """XLA would take a CPU ten times as long over it there."""
    (_, phase), model = ready(plain), tiny.untrained(plain)
    batch = jax.eval_shape(partial(draw_batch, phase), phase.data, jax.random.key(0))
    step = jax.make_jaxpr(partial(train_step, phase))(init_state(phase, model.weights), batch)
    assert not phase.built_in and Causal().pipeline.built_in
    outermost = [equation.primitive.name for equation in step.eqns]
    assert outermost.count("conv_general_dilated") == str(step).count("conv_general_dilated") > 2


def test_batch_norm_has_the_whole_batchs_statistics_and_dropout_each_examples_key(plain):
    model = tiny.untrained(plain)
    rows = tiny.noise(4, 32, 17) + np.arange(4, dtype=np.float32)[:, None, None]
    logits = jax.jit(partial(model.detector.logits, model.weights))
    keys = jax.random.split(jax.random.PRNGKey(0), 4)
    first, statistics = logits(rows, keys=keys)
    (kept,) = statistics["network"]["batch_stats"].values()
    assert_allclose(kept["var"], rows.var(axis=(0, 1)), rtol=1e-4)
    second, _ = logits(rows, keys=keys.at[2].add(1))
    assert [np.array_equal(*pair) for pair in zip(first[0], second[0], strict=True)] == [1, 1, 0, 1]


@pytest.mark.parametrize("seed", range(20))
def test_each_step_is_scored_in_a_whole_window_that_it_lies_well_inside(seed):
    random = np.random.default_rng(seed)
    pool, window, length = random.integers(1, 4), random.integers(4, 20), random.integers(1, 90)
    window, rows = window * pool, np.arange(1.0, 101, dtype=np.float32)[:, None]

    def network(windows):  # each step's first row, and the first and last of its window
        assert windows.shape[1] == window
        steps = windows[:, ::pool]
        return jnp.dstack([steps, 0 * steps + windows[:, :1], 0 * steps + steps[:, -1:]])

    mask = np.arange(100) < length
    found = jax.jit(partial(in_windows, network, window=window, rows_per_step=pool))(
        rows * mask[:, None], mask
    )
    own, first, last = np.asarray(found)[: -(-length // pool)].T
    assert own.tolist() == rows[:length:pool, 0].tolist()
    if length >= window:
        margin = window // pool // 4 * pool
        assert np.all(own - first >= np.minimum(margin, own - own[0]))
        assert np.all(last - own >= np.minimum(margin, own[-1] - own))


@pytest.mark.parametrize("frontend", [Filters(), Stft(RATE)], ids=["samples", "spectrogram"])
def test_chunks_and_padding_change_no_score_of_a_plain_network(plain, frontend):
    pipeline = dataclasses.replace(plain, frontend=frontend, preprocessor=None, context=0.64)
    if isinstance(frontend, Stft):
        pipeline = config.with_settings(pipeline, {"level_frames": 16})
    model, audio = tiny.untrained(pipeline), tiny_causal.scene(seconds=21.003)
    source = sedjax.open_audio(audio, RATE)
    whole = model.scores(source.read(RATE))
    pieces = model.pieces(source, chunk=3 * RATE)
    rows = np.vstack([rows.confidences for piece in pieces for rows in piece.rows])
    assert np.ptp(rows) > 0.2
    assert_allclose(rows, whole.probabilities[whole.valid], atol=1e-4)


def test_a_plain_network_trains_from_samples_and_is_saved_and_swept(tmp_path):
    def hide_nothing(key, features):
        seen.append(features.shape)
        return features

    seen, detector = [], Pipeline(Filters(), Net, context=0.5)
    settings = {"steps": 300, "batch_size": 8, "pool": 4, "lowest_ebr": 6, "distractor_chance": 0}
    model = sedjax.train(
        tiny.sources(), detector=detector, augmentation=hide_nothing, settings=settings
    )
    assert set(seen) == {(64, 17)}
    model.save(tmp_path / "model")
    with pytest.raises(SedjaxError, match="--detector MODULE:FUNCTION"):
        sedjax.load(tmp_path / "model")
    with pytest.raises(SedjaxError, match="made with Filters as its frontend, not MelSpectrogram"):
        sedjax.load(tmp_path / "model", "causal")
    loaded = sedjax.load(tmp_path / "model", detector)
    assert loaded.detector == model.detector and loaded.detector.network.pool == 4
    result = run_sweep(loaded, tiny.CLIPS, SceneSettings(4, 12, 3), Conditions((1,), (20,)))
    assert result.best("custom", 1, 20).f1 > 0.8


@pytest.mark.parametrize("axes", [(), (2,), (1, 2), (0, 1, 2)])
def test_weights_scale_the_gradient_whatever_a_loss_averages_over(axes):
    def loss(logits, targets):
        return ((logits - targets) ** 2).mean(axis=axes)

    logits, weights = tiny.noise(1, 3, 5, 2), np.maximum(tiny.noise(3, 5, 2, seed=1), 0)
    gradient = jax.grad(partial(weighted_mean, loss))(logits, 0 * weights, weights)
    assert_allclose(gradient, 2 * weights * logits / logits.size, atol=1e-6)


class Pooled(nn.Module):
    classes: int
    pool: int = 1
    padding: str = "VALID"
    more: object = nn.Sequential([nn.relu])

    @nn.compact
    def __call__(self, features, training):
        self.sow("losses", "size", features.mean())
        pooled = nn.avg_pool(features, (self.pool,), (self.pool,), self.padding)
        return nn.Dense(self.classes)(self.more(pooled))


@pytest.mark.parametrize("padding", ["VALID", "SAME"])
@pytest.mark.parametrize("pool", [1, 3, 8, 20, 31])
def test_a_step_is_as_long_as_the_network_makes_it(pool, padding):
    pipeline = Pipeline(Filters(), Pooled(2, pool, padding))
    assert (pipeline.step_samples, pipeline.window_rows) == (32 * pool, 256 // pool * pool)
    assert jax.eval_shape(pipeline.init, jax.random.key(0)).statistics == {}
    assert hash(pipeline) == hash(Pipeline(Filters(), Pooled(2, pool, padding)))


def test_a_preset_leaves_a_replaced_part_alone():
    parts = {"optimiser": Optimiser(0.05), "augmentation": lambda key, rows: rows}
    changed = TwoStage().with_parts(**parts).preset("paper").keys()
    assert {path.split(".")[1] for path in TwoStage().preset("paper").keys() - changed} == {
        "optimiser"
    }


def test_an_optimiser_may_watch_the_loss():
    def loss(weights, batch):
        return weights.params["w"] * batch.mean(), {}

    optimiser = optax.chain(optax.sgd(1.0), optax.contrib.reduce_on_plateau())
    phase = Phase("linear", None, None, loss, optimiser, 1, 1)
    state, _ = train_step(
        phase, init_state(phase, Weights({"w": jnp.ones(())}, {})), jnp.full(1, 3.0)
    )
    assert (state.weights.params["w"], optax.tree.get(state.optimiser, "best_value")) == (-2, 3)


class Unpadded(Net):
    @nn.compact
    def __call__(self, features, training):
        return nn.Conv(self.classes, (3,), padding="VALID")(features)


@pytest.mark.parametrize(
    ("parts", "advice"),
    [
        ({"network": Unpadded}, "pad any convolutions"),
        ({"network": partial(Pooled, more={})}, "cannot be hashed"),
        ({"network": nn.Dense(3)}, "a field `classes`"),
        ({"network": Net, "frontend": Filters(padding="SAME")}, "pad nothing"),
        ({"frontend": nn.Dense(3)}, "states its sample_rate, window and hop"),
        ({"decoder": "runs"}, "must be a Decoder"),
    ],
)
def test_a_part_that_does_not_fit_is_told_what_to_do(parts, advice):
    with pytest.raises(UsageError, match=advice):
        sedjax.train(tiny.sources(), detector=Pipeline(**parts))


@pytest.mark.parametrize("name", DETECTORS)
def test_no_part_has_more_than_ten_settings_and_each_name_but_dtype_is_unique(name):
    detector = DETECTORS[name]()
    paths = [path for path, *_ in config.walk(detector)]
    parts = [path.rpartition(".")[0] for path in paths]
    assert max(map(parts.count, parts)) <= 10
    settings = config.flattened(config.settings_of(detector))
    names = [path.rpartition(".")[2] for path in settings if not path.endswith("dtype")]
    assert len(names) == len(set(names))


def test_equal_detectors_train_alike_however_they_were_made():
    replaced = config.with_settings(Causal(), {"dropout": 0.1})
    assert replaced.pipeline == Causal(dropout=0.1).pipeline
    one, other = (each.configured() for each in (replaced, Causal(dropout=0.1)))
    assert (one.pipeline, one.recipe) == (other.pipeline, other.recipe)
    assert one.preset("quick") == other.preset("quick") != {}


def test_new_bands_do_not_inherit_the_sweeps_shortcut():
    assert Stft.scales_with_audio and not Gained.scales_with_audio
    assert LearnedSeedCnn().pipeline.frontend.scales_with_audio


def test_patches_kept_as_audio_have_the_frames_of_those_kept_as_bands():
    clips = {"noise": [tiny.noise(size) for size in (300, 4000)]}
    bands, audio = (
        gated_patches(clips, SifSettings(), 44, 20, 0.1, 9, as_audio).patches
        for as_audio in (False, True)
    )
    features = jax.jit(jax.vmap(partial(Sif().apply, {})))
    assert_allclose(features(audio.reshape(len(audio), -1)), bands, atol=1e-4)
