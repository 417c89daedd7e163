"""Every detector and front end under JAX's transformations: derivatives, and sharded batches.

Compiling is the cost, so one program serves many inputs, and XLA optimises none.
"""

import dataclasses
from contextlib import nullcontext
from functools import cache, partial
from pathlib import Path

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import soundfile
from jax import P
from jax.flatten_util import ravel_pytree
from jax.sharding import Mesh, NamedSharding
from numpy.testing import assert_allclose

import sedjax
from sedjax import config
from sedjax.detection.soft_seeds import soft_shape_seeds
from sedjax.features import Framing, MelSettings, Pcen, PowerLaw, SifSettings, log_mel, sif, stft
from sedjax.features.fourier import map_clips
from sedjax.inference.model import Record
from tests.tiny import noise

STORED = Path(__file__).parents[1] / "formats" / "1"
each_model = pytest.mark.parametrize(
    "name", ["causal", "learned-seed-cnn", "seed-cnn", "two-stage"]
)

SOUND = soundfile.read(STORED / "scene.flac", dtype="float32")[0][:4600]
WRONG = [sedjax.Event(0.5, 0.9, "high")]  # the sound there is "low", so the loss has a slope
AT = np.arange(len(SOUND))
SILENCES = {
    "before": SOUND * (AT > 1900),
    "after": SOUND * (AT < 3000),
    "inside": SOUND * (abs(AT - 2800) > 250),
    "throughout": 0 * SOUND,
    "after a fade": SOUND * np.exp(np.minimum(2500 - AT, 0) / 15, dtype=np.float32),
}
BATCH = np.stack([SOUND, *list(SILENCES.values())[1:4]])
MESHES = {
    "auto": Mesh(np.array(jax.devices()), "clips"),
    "explicit": jax.make_mesh((4,), ("clips",)),
}

# Several tiles: it is in their loop that a custom derivative is lost.
FRAMING = Framing(128, 32, 128)
SIF, MEL = SifSettings(128, 32, 128, 8), MelSettings(4000, 128, 32, 128, 8)


@cache
def load(name):
    return sedjax.load(STORED / name)


def compiled(function, *arguments):
    return jax.jit(function).lower(*arguments).compile({"xla_backend_optimization_level": 0})


def loss(model, audio, weights):
    return dataclasses.replace(model, weights=weights).loss(audio, WRONG)


def check_derivatives(function, weights):
    """Of a scalar `function(audio, weights)`, by both."""
    start, unravel = ravel_pytree((SOUND, weights))
    with_gradient = jax.jit(jax.value_and_grad(lambda point: function(*unravel(point))))

    def derivatives(point, direction):
        (value, gradient), (slope, forward) = jax.jvp(with_gradient, (point,), (direction,))
        reverse = jax.grad(lambda point: with_gradient(point)[1] @ direction)(point)
        return value, gradient, slope, forward, reverse

    start, anywhere = np.asarray(start), noise(len(start))
    program = compiled(derivatives, start, anywhere)
    for where, audio in {"nowhere": SOUND, **SILENCES}.items():
        results = jax.device_get(program(np.append(audio, start[len(audio) :]), anywhere))
        assert all(np.isfinite(result).all() for result in results), f"silence {where}"
        _, gradient, slope, forward, reverse = results
        assert_allclose(slope, gradient @ anywhere, atol=1e-4 * np.linalg.norm(gradient))
        assert_allclose(forward, reverse, atol=1e-3 * np.abs(forward).max())

    value, gradient, *_ = jax.device_get(program(start, anywhere))
    by_audio = np.arange(len(start)) < len(SOUND)
    for part in filter(np.any, (by_audio, ~by_audio)):
        rise = 2e-4 * abs(value)
        step = part * gradient * rise / (part * gradient**2).sum()
        up, down = (program(start + sign * step, anywhere)[0] for sign in (1, -1))
        assert_allclose(up - down, 2 * rise, rtol=0.05)


@each_model
def test_a_models_derivatives_agree_and_are_finite_on_silence(name):
    check_derivatives(partial(loss, load(name)), load(name).weights)


def compressions(audio, parts):
    bands = sif(audio, SIF)
    return sum(part.compress(bands).mean() for part in parts)


def soft_position(audio, settings):
    weights = soft_shape_seeds(sif(audio, SIF).sum(axis=1), *settings, reach=10)
    return weights @ np.cos(np.arange(len(weights)))


@pytest.mark.parametrize(
    ("function", "weights"),
    [
        (lambda audio, _: (stft(audio, FRAMING).real ** 2).mean(), ()),
        (lambda audio, _: log_mel(audio, MEL).mean(), ()),
        (compressions, (Pcen.start(8), PowerLaw.start(8))),
        (soft_position, (1.0, 7.3, 7.6, 1.0)),
    ],
    ids=["stft", "log_mel", "sif and compressions", "soft seeds"],
)
def test_a_front_ends_derivatives_agree_and_are_finite_on_silence(function, weights):
    check_derivatives(function, weights)


def sharded(tree, kind, spec=P("clips")):  # noqa: B008
    return jax.device_put(tree, NamedSharding(MESHES[kind], spec))


def without_gathering(function, *arguments):
    program = compiled(function, *arguments)
    assert "all-gather" not in program.as_text() and "all-to-all" not in program.as_text()
    return program(*arguments)


def assert_close(found, expected):
    chex.assert_trees_all_close(*jax.device_get((found, expected)), rtol=2e-3, atol=2e-4)


def assert_by_clip(tree):
    for leaf in jax.tree.leaves(tree):
        assert leaf.sharding.shard_shape(leaf.shape) == (1, *leaf.shape[1:])


def gradients_and_scores(model, audio, weights):
    return jax.grad(partial(loss, model), (0, 1))(audio, weights), model.scores(audio)


@cache
def unsharded(name):
    arguments = BATCH, load(name).weights
    return compiled(partial(gradients_and_scores, load(name)), *arguments)(*arguments)


@each_model
def test_a_sharded_batch_stays_sharded_through_a_model(name):
    model, (gradients, scores) = load(name), unsharded(name)
    both = partial(gradients_and_scores, model)
    found = without_gathering(both, sharded(BATCH, "explicit"), model.weights)
    assert_close(found, (gradients, scores))
    assert_by_clip((found[0][0], found[1]))

    for function, kind in (model.scores, "auto"), (jax.vmap(model.scores), "explicit"):
        found = without_gathering(function, sharded(BATCH, kind))
        assert_close(found, scores)
        assert_by_clip(found)


@each_model
def test_a_model_runs_in_a_callers_shard_map(name):
    model, specs = load(name), {"in_specs": P("clips"), "out_specs": P("clips")}
    by_hand = jax.shard_map(model.scores, mesh=MESHES["auto"], **specs)
    found = without_gathering(by_hand, sharded(BATCH, "auto"))
    assert_close(found, unsharded(name)[1])
    assert_by_clip(found)


@each_model
def test_a_sharded_batch_takes_a_list_of_events_for_each_clip(name):
    loss = partial(load(name).loss, events=[WRONG, [], WRONG, []])
    assert jax.eval_shape(loss, sharded(BATCH, "explicit")).shape == ()


@each_model
def test_models_of_several_seeds_stack_and_compile_once(name):
    model = load(name)
    weights = jax.tree.map(lambda leaf: 0.9 * leaf, model.weights)
    other = dataclasses.replace(model, weights=weights, record=Record({"seed": 1}))
    program = compiled(lambda model: model.scores(SOUND), model)  # which refuses another tree
    both = jax.tree.map(lambda *leaves: jnp.stack(leaves), model, other)
    found = compiled(jax.vmap(lambda model: model.scores(SOUND)), both)(both)
    assert_close(found, jax.tree.map(lambda *each: np.stack(each), program(model), program(other)))
    assert not np.allclose(*found.logits, atol=1e-2)


@each_model
def test_bfloat16_weights_and_networks_run_save_and_load(name, tmp_path):
    model = load(name)
    dtypes = dict.fromkeys(config.paths_of(model.detector, "dtype"), "bfloat16")
    halved = dataclasses.replace(
        jax.tree.map(lambda leaf: leaf.astype(jnp.bfloat16), model),
        detector=config.with_settings(model.detector, dtypes),
    )
    halved.save(tmp_path / "model")
    loaded = sedjax.load(tmp_path / "model")
    chex.assert_trees_all_equal(loaded.weights, halved.weights, strict=True)
    assert loaded.detector == halved.detector != model.detector
    expected = unsharded(name)[1].probabilities[0]
    for each in (loaded, dataclasses.replace(loaded, detector=model.detector)):
        found = compiled(lambda model: model.scores(SOUND), each)(each).probabilities
        assert found.dtype == np.float32
        assert_allclose(found, expected, atol=0.08)


class Foreign(nn.Module):
    """What XLA would gather for, and what JAX's types refuse on a mesh."""

    @nn.compact
    def __call__(self, clip):
        frames = abs(jnp.fft.rfft(clip.reshape(-1, 200)) + 1)
        return nn.RNN(nn.GRUCell(2))(frames[jnp.argsort(frames[:, 0])])


@pytest.mark.parametrize(("kind", "is_set"), [("auto", 0), ("explicit", 0), ("explicit", 1)])
def test_any_network_is_mapped_on_each_device_with_its_weights_on_the_mesh(kind, is_set):
    shapes = jax.eval_shape(Foreign().init, jax.random.key(0), SOUND)
    weights = jax.tree.map(lambda leaf: 0.1 * noise(*leaf.shape), shapes)

    def total(weights, audio):
        outputs = map_clips(Foreign().apply, audio, weights)
        return outputs.sum(), outputs

    function = jax.grad(total, has_aux=True)
    expected = jax.jit(function)(weights, BATCH)
    with jax.set_mesh(MESHES[kind]) if is_set else nullcontext():
        found = without_gathering(function, sharded(weights, kind, P()), sharded(BATCH, kind))
    assert_close(found, expected)
    assert_by_clip(found[1])


@pytest.mark.parametrize("is_set", [False, True])
@pytest.mark.parametrize("kind", MESHES)
def test_a_sharded_batch_stays_sharded_through_a_front_end(kind, is_set):
    function = partial(sif, settings=SIF)
    by_hand = jax.shard_map(function, mesh=MESHES[kind], in_specs=P("clips"), out_specs=P("clips"))
    audio, expected = sharded(BATCH, kind), function(BATCH)
    with jax.set_mesh(MESHES[kind]) if is_set else nullcontext():
        found = [
            function(audio),
            *(without_gathering(f, audio) for f in (jax.vmap(function), by_hand)),
        ]
    assert_close(found, [expected] * 3)
    assert_by_clip(found)


@pytest.mark.parametrize("kind", MESHES)
@pytest.mark.parametrize(
    ("shape", "spec"), [((2, 2), P("a", "b")), ((4,), P(("a", "b"))), ((3,), P())], ids=str
)
def test_a_mesh_and_a_batch_may_have_several_axes_and_need_not_divide(kind, shape, spec):
    mesh = jax.make_mesh((2, 2), ("a", "b"), MESHES[kind].axis_types * 2)
    audio = jax.device_put(noise(*shape, 8), NamedSharding(mesh, spec))
    found = without_gathering(partial(map_clips, jnp.fft.rfft), audio)
    assert_close(found, np.fft.rfft(np.asarray(audio)))
    assert found.sharding.is_equivalent_to(audio.sharding, audio.ndim)
