from functools import partial

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from sedjax.detectors import SeedCnn
from sedjax.detectors.pipeline import score_audio
from sedjax.detectors.seed_cnn.recipe import PatchSet, draw_patch, gated_patches
from sedjax.errors import UsageError
from sedjax.features import SifSettings
from tests import reference, tiny


def test_the_paper_preset_has_the_papers_numbers():
    paper = partial(tiny.settings, SeedCnn(**SeedCnn().preset("paper")))
    window, hop, rate = paper("window", "hop", "sample_rate")
    assert (window / rate, hop / rate) == (0.025, 0.005)
    assert paper("bands", "patch") == (52, 40)
    assert paper("box", "hold_off", "min_height") == (240, 240, 1)
    assert paper("patches_per_clip", "gate_hold_off", "gate_fraction") == (9, 20, 0.1)


def test_training_patches_lie_around_each_clips_strongest_frames():
    random = np.random.default_rng(0)

    def burst(samples, level, decay):
        envelope = level * np.exp(-decay * np.arange(samples))
        return (envelope * random.standard_normal(samples)).astype(np.float32)

    clips = {
        "steady": [burst(24_000, 0.001, 0), burst(5001, 1, 0)],
        "brief": [burst(30, 0.01, 0)],
        "dying": [burst(16_000, 1, 5e-4)],
    }
    found = gated_patches(clips, SifSettings(), width=40, hold_off=20, fraction=0.1, most=9)
    for sounds, first, count in zip(clips.values(), found.firsts, found.counts, strict=True):
        expected = []
        for sound in sounds:
            image = reference.sif(np.pad(sound, 4000))
            energy = image.sum(axis=1)
            frames = reference.greedy_peaks(energy, energy > 0.1 * energy.max(), 20)
            strongest = sorted(frames, key=lambda frame: -energy[frame])[:9]
            expected += [image[frame - 20 : frame + 20] for frame in strongest]
        assert_allclose(found.patches[first : first + count], expected, rtol=1e-3, atol=1e-6)


def test_a_class_of_one_patch_is_drawn_as_often_as_one_of_a_hundred():
    stored = np.arange(101 * 6, dtype=np.float32).reshape(101, 6, 1)
    patches = PatchSet(stored, np.int32([0, 1]), np.int32([1, 100]))
    draws = np.random.default_rng(0).random((4000, 3), np.float32)
    draws[:2] = [[0], [np.nextafter(np.float32(1), 0)]]
    draw = jax.jit(jax.vmap(lambda patches, draws: draw_patch(patches, draws, 4), (None, 0)))
    drawn, labels = jax.device_get(draw(patches, draws))
    numbers, shifts = np.divmod(drawn[:, 0, 0], 6)
    assert labels.mean() == pytest.approx(0.5, abs=0.03)
    assert labels.tolist() == (numbers > 0).tolist()
    assert (set(numbers), set(shifts)) == (set(range(101)), {0, 1, 2})


@pytest.mark.parametrize(
    "changes",
    [{"patch": 16, "bands": 16, "time_pool": 3}, {"patch": 19, "bands": 33, "hop": 77, "box": 1}],
)
def test_other_sizes_fit_together(changes):
    pipeline = SeedCnn(**changes).configured().pipeline.for_classes(3)

    def scores(key, audio, length):
        return score_audio(pipeline, pipeline.init(key), audio, length)

    found = jax.eval_shape(scores, jax.random.key(0), np.zeros(50_000, "f4"), np.int32(50_000))
    assert found.logits.shape == (*found.valid.shape, 3)


@pytest.mark.parametrize("changes", [{"window": 600, "fft": 512}, {"hop": 500, "window": 400}])
def test_settings_that_contradict_each_other_are_refused(changes):
    with pytest.raises(UsageError, match="window"):
        SeedCnn(**changes)
