from functools import partial

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage

from sedjax.detectors import TwoStage
from sedjax.detectors.two_stage.recipe import ERROR_SCALE
from sedjax.events import QUIETEST
from sedjax.scenes.sound_bank import DataSet
from tests import tiny
from tests.tiny import RATE

CLIPS = tiny.CLIPS | {"tick": [tiny.tone(1000, 0.005)]}
DETECTOR = tiny.detector(
    denoise_weight=0.0, lowest_ebr=40.0, highest_ebr=40.0, event_chance=0.7, layer_chance=0.0
)


def phases_of(detector):
    phases = detector.recipe.phases(detector.pipeline.for_classes(len(CLIPS)), DataSet(CLIPS))
    return {phase.name: phase for phase in phases}


@pytest.fixture(scope="module")
def phases():
    return phases_of(DETECTOR)


@pytest.fixture(scope="module")
def drawn(phases):
    draw = jax.jit(jax.vmap(phases["joint"].example, (None, 0)))
    return jax.device_get(draw(phases["joint"].data, jax.random.split(jax.random.key(0), 200)))


@pytest.fixture(scope="module")
def examples(drawn):
    """As magnitudes, with each mixture at a mean square of 1."""
    noisy, clean = np.abs(drawn.noisy), np.abs(drawn.clean)
    scale = (np.mean(noisy**2, axis=(1, 2), keepdims=True) + QUIETEST**2) ** -0.5
    return drawn._replace(noisy=scale * noisy, clean=scale * clean)


@pytest.fixture(scope="module")
def batch(drawn):
    return jax.tree.map(lambda leaf: leaf[:2], drawn)


@pytest.fixture(scope="module")
def weights():
    return tiny.untrained(DETECTOR, tuple(CLIPS)).weights


def loss_of(phase, weights, params, batch):
    return phase.loss(weights._replace(params=params), batch)[0]


@pytest.fixture(scope="module")
def detection_gradient(phases, weights):
    """The joint loss with λ = 0, and its gradient, as a function of the batch."""
    loss = partial(loss_of, phases["joint"], weights)
    return partial(jax.jit(jax.value_and_grad(loss)), weights.params)


def sounding_steps(examples):
    """The windows of a step's last three frames cover its 80 ms and no more."""
    return examples.clean.any(axis=2).reshape(len(examples.clean), -1, 4)[..., 1:].any(axis=2)


def test_a_step_is_on_exactly_where_the_clean_spectrogram_sounds(examples):
    without_ticks = ~examples.targets[..., 2].any(axis=1)
    on, sounding = examples.targets.any(axis=2), sounding_steps(examples)
    assert 0.2 < on[without_ticks].mean() < 0.8
    assert np.mean((on != sounding)[without_ticks]) < 0.002  # an edge within a sample of a border
    assert set(np.unique(examples.targets)) == {0, 1}


def test_a_steps_class_is_the_one_that_sounds(examples):
    spectra = examples.clean.reshape(200, -1, 4, 81)[:, :, 1:].sum(axis=2)
    lasting = ndimage.binary_erosion(examples.targets, np.ones((1, 3, 1)))
    # Between two events of a class, a step may hold no more than the click of the first one's end.
    lasting &= examples.clean.any(axis=2).reshape(200, -1, 4, 1).all(axis=2)
    for label, hertz in enumerate(tiny.PITCHES.values()):
        alone = lasting[..., label] & (examples.targets.sum(axis=2) == 1)
        assert alone.sum() > 50
        assert_allclose(25 * spectra[alone].argmax(axis=1), hertz, rtol=0.13)


def test_a_ticks_target_starts_with_it_and_survives_the_median(examples):
    ticks = examples.targets[..., 2] > 0
    onsets = ticks & ~np.pad(ticks, ((0, 0), (1, 0)))[:, :-1]
    assert onsets.sum() > 50
    assert sounding_steps(examples)[onsets].mean() > 0.97
    assert ndimage.median_filter(ticks, (1, 3), mode="nearest")[ticks].all()


def test_the_clean_target_is_on_the_mixtures_scale(examples):
    loud = examples.clean > 5
    assert_allclose(examples.noisy[loud], examples.clean[loud], rtol=0.1)
    assert loud.any()
    assert examples.noisy[examples.clean == 0].mean() > 0


def test_the_denoisers_error_is_taken_with_each_mixture_at_a_mean_square_of_one(
    phases, weights, batch, examples
):
    def passing(leaf):  # a network whose output is one: the softplus of this bias
        return np.full_like(leaf, np.log(np.e - 1) * (leaf.ndim == 1))

    loss = jax.jit(partial(loss_of, phases["denoiser"], weights))
    expected = ERROR_SCALE * np.mean((examples.noisy[:2] - examples.clean[:2]) ** 2)
    assert loss(jax.tree.map(passing, weights.params), batch) == pytest.approx(expected, rel=0.01)


def test_the_detection_loss_alone_gives_every_weight_of_the_denoiser_a_gradient(
    detection_gradient, batch
):
    loss, gradient = jax.device_get(detection_gradient(batch))
    assert min(np.abs(leaf).max() for leaf in jax.tree.leaves(gradient["preprocessor"])) > 1e-6
    assert detection_gradient(batch._replace(clean=0 * batch.clean + 9))[0] == loss


def test_the_joint_loss_adds_lambda_times_the_denoisers(detection_gradient, weights, batch):
    weighted = phases_of(tiny.detector(denoise_weight=0.7))
    joint, denoiser = (
        jax.jit(partial(loss_of, weighted[name], weights))(weights.params, batch)
        for name in ("joint", "denoiser")
    )
    assert denoiser > 0.01
    assert_allclose(joint, detection_gradient(batch)[0] + 0.7 * denoiser, rtol=1e-4)


def test_the_loss_and_its_gradient_are_finite_on_a_silent_batch(detection_gradient, batch):
    silent = batch._replace(noisy=0 * batch.noisy, clean=0 * batch.clean)
    results = jax.device_get(detection_gradient(silent))
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(results))


def test_each_block_trains_alone_then_both_and_a_lone_crnn_gets_as_many_updates(phases, weights):
    def plan(phases, weights):
        return [(p.name, weights.params.keys() - p.frozen, p.steps) for p in phases.values()]

    assert plan(phases, weights) == [
        ("denoiser", {"preprocessor"}, 100),
        ("detector", {"network"}, 200),
        ("joint", {"preprocessor", "network"}, 150),
    ]
    alone = tiny.detector(unet_levels=0)
    assert plan(phases_of(alone), tiny.untrained(alone).weights) == [("detector", {"network"}, 350)]


def rates_of(phase):
    """Under a steady gradient, Adam moves by its rate."""

    def step(state, _):
        update, state = phase.optimiser.update(one, state, one)
        return state, -update

    one = jax.numpy.float32(1)
    return jax.lax.scan(step, phase.optimiser.init(one), length=phase.steps)[1]


def test_the_papers_rate_is_level_for_60_epochs_then_falls_by_a_tenth_in_each():
    paper = TwoStage(**TwoStage().preset("paper")).with_settings({"sample_rate": RATE})
    expected = 0.001 * 0.9 ** np.array([0, 0, 1, 40])
    for phase in phases_of(paper).values():
        assert phase.steps * phase.batch_size == pytest.approx(100 * 5000, rel=0.01)
        steps = np.int32(np.array([0, 59.5, 60.5, 99.5]) * phase.steps / 100)
        assert_allclose(paper.recipe.optimiser.rates(phase.steps)(steps), expected, rtol=1e-5)
        assert_allclose(rates_of(phase)[steps], expected, rtol=1e-3)
