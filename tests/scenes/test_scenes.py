import dataclasses

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from sedjax.errors import SedjaxError, UsageError
from sedjax.scenes import SceneSettings, procedural_clips, synthesize
from sedjax.scenes.bank import audible_span, pack
from sedjax.scenes.recipes import draw_noise, draw_recipe, noise_gain

RATE = 8000
SETTINGS = SceneSettings(scenes=3, duration=2.0, events=6, seed=7)
# One clip a class, so that a label tells which clip sounds.
CLIPS = {
    label: [np.random.default_rng(length).uniform(0.1, 0.3, length).astype(np.float32)]
    for label, length in {"b": 800, "a": 4000, "tick": 8, "long": 20_000}.items()
}


def scenes(settings=SETTINGS, **condition):
    return list(synthesize(CLIPS, RATE, settings, **condition))


@pytest.mark.parametrize("keep", [1.0, 0.5, 0.125])
def test_a_scene_is_the_sum_of_the_first_parts_of_its_events(keep):
    labels = set()
    for (audio, events), (_, whole) in zip(scenes(keep=keep), scenes(), strict=True):
        expected = np.zeros(16_000)
        for event in events:
            clip = CLIPS[event.label][0][:16_000]
            start, length = round(event.onset * RATE), round(keep * len(clip))
            expected[start : start + length] += clip[:length]
            assert event.offset == (start + length) / RATE
            labels.add(event.label)
        assert_allclose(audio, expected, atol=1e-6)
        assert len(events) == 6
        assert [event.onset for event in events] == sorted(event.onset for event in whole)
    assert labels == set(CLIPS)


@pytest.mark.parametrize(("keep", "snr"), [(1.0, 20), (0.25, 0.0), (0.125, -6.0)])
def test_snr_compares_white_noise_with_the_whole_scene_after_cutting(keep, snr):
    noises = []
    for (noisy, _), (clean, _) in zip(scenes(keep=keep, snr=snr), scenes(keep=keep), strict=True):
        noise = noisy - clean
        assert 10 * np.log10(np.mean(clean**2) / np.mean(noise**2)) == pytest.approx(snr, abs=1e-3)
        assert stats.kstest(noise / noise.std(), "norm").pvalue > 1e-3
        noises += [noise[1:], noise[:-1]]
    assert_allclose(np.corrcoef(noises), np.eye(6), atol=0.04)


def test_a_scene_follows_from_its_seed_and_number_alone():
    (audio, events), (_, following), _ = scenes(snr=10.0)
    ((again, same_events),) = scenes(dataclasses.replace(SETTINGS, scenes=1), snr=10.0)
    assert_array_equal(again, audio)
    assert events == same_events != following
    assert scenes(dataclasses.replace(SETTINGS, seed=2**32 - 1))[0][1] not in (events, following)


def test_trimming_takes_the_fraction_of_the_audible_span():
    clips = {"a": [np.pad(CLIPS["a"][0], (3000, 1000))]}
    settings = SceneSettings(scenes=1, duration=2.0, events=1, trim=True)
    ((audio, [event]),) = synthesize(clips, RATE, settings, keep=0.25)
    assert event.offset - event.onset == pytest.approx(0.125, abs=0.002)
    assert np.count_nonzero(audio) == pytest.approx(1000, abs=16)


@pytest.mark.parametrize(("decibels", "kept"), [(-25, 4000), (-35, 2000)])
def test_the_audible_part_ends_30_db_under_the_peak(decibels, kept):
    sound = np.repeat(np.float32([0, 1, 1, 10 ** (decibels / 20), 10 ** (decibels / 20), 0]), 1000)
    part = sound[audible_span(sound, RATE)]
    assert len(part) == pytest.approx(kept, abs=0.02 * RATE)
    assert np.count_nonzero(part == 1) >= 1998


@pytest.mark.parametrize("sound", [[0.5], [0.0] * 400 + [0.5] + [0.0] * 400, [0.5] * 50])
def test_a_sound_shorter_than_the_energy_window_is_audible(sound):
    assert sound[audible_span(np.float32(sound), RATE)] == [value for value in sound if value]


def test_a_bank_holds_each_clip_on_the_grid_between_gaps():
    sounds = [CLIPS[label][0] for label in ("a", "tick", "b")]
    bank = pack({"x": sounds[:2], "none": [], "y": sounds[2:]}, gap=50, grid=7)
    assert bank.labels.tolist() == [0, 0, 2]
    for start, length, sound in zip(bank.starts, bank.lengths, sounds, strict=True):
        assert start % 7 == 0
        assert start + bank.longest <= len(bank.samples)
        assert_array_equal(bank.samples[start - 50 : start + length + 50], np.pad(sound, 50))


def test_recipes_draw_every_clip_alike_at_every_place_where_it_fits():
    bank = pack({"a": [np.ones(8, np.float32), np.ones(10, np.float32)], "b": CLIPS["tick"]})
    clips, onsets = jax.device_get(draw_recipe(jax.random.key(0), bank, 3000, 10))
    assert_allclose(np.bincount(clips), 1000, rtol=0.1)
    assert [set(onsets[clips == clip]) for clip in range(3)] == [{0, 1, 2}, {0}, {0, 1, 2}]


def test_a_short_background_wraps_around_from_a_random_start():
    background = pack({"": [np.arange(100, dtype=np.float32)]})
    stretches = np.array([draw_noise(jax.random.key(seed), 250, background) for seed in range(4)])
    assert_array_equal(stretches, (stretches[:, :1] + np.arange(250)) % 100)
    assert len(set(stretches[:, 0])) > 1


@pytest.mark.parametrize(("scene", "noise"), [(0, 1), (1, 0)])
def test_the_noise_gain_and_its_gradient_are_finite_on_silence(scene, noise):
    sounds = np.full(10, scene, np.float32), np.full(10, noise, np.float32)
    gain, gradients = jax.jit(jax.value_and_grad(noise_gain, (0, 1)))(*sounds, 10.0)
    assert gain == 0
    assert np.isfinite(gradients).all()


@pytest.mark.parametrize(
    "condition", [{"keep": 0}, {"keep": 1.5}, {"snr": float("nan")}, {"snr": -1000}]
)
def test_a_senseless_condition_is_refused_by_name(condition):
    with pytest.raises(UsageError, match=next(iter(condition))):
        scenes(**condition)


def test_scenes_need_a_clip():
    with pytest.raises(SedjaxError, match="no clips"):
        list(synthesize({"a": []}, RATE, SETTINGS))


def test_procedural_clips_vary_and_repeat_with_their_seed():
    first, again, other = (procedural_clips(2, 16_000, seed) for seed in (0, 0, 1))
    jax.tree.map(assert_array_equal, first, again)
    sounds = jax.tree.leaves([first, other])
    assert len({sound.tobytes() for sound in sounds}) == 4 * len(first)
    assert all(sound.dtype == np.float32 and 0.01 < abs(sound).max() < 1 for sound in sounds)
