import jax
import numpy as np
import pytest

from sedjax.events import Event, Segment
from sedjax.scenes.augmentation import Draws
from sedjax.scenes.playback import REACH
from sedjax.scenes.scale import Scale
from sedjax.scenes.segments import draw_segment, gather_stretches

RATE, CROP, SPEED = 1000, 700, 1.09
LEVELS = {"click": 1, "long": 2, "rare": 4}  # so that a sum tells which are on


def segment(seconds, events):
    audio = np.zeros(round(seconds * RATE), np.float32)
    for onset, offset, label, _ in events:
        audio[round(onset * RATE) : round(offset * RATE)] += LEVELS[label]
    return Segment(audio, events, "a.wav", 0.0)


@pytest.fixture(scope="module")
def drawn():
    clicks = [Event(at, at + 0.03, "click") for at in np.arange(0, 20, 0.25)]
    segments = [
        segment(20, sorted([*clicks, Event(3.1, 15, "long")])),
        segment(30, []),
        segment(0.3, [Event(0.1, 0.3, "rare")]),
    ]
    stretches = gather_stretches(segments, list(LEVELS), RATE, Scale.everyday(RATE), CROP, SPEED)
    draw = jax.vmap(lambda key, data: draw_segment(Draws(key), data, 3, SPEED, CROP), (0, None))
    return jax.device_get(jax.jit(draw)(jax.random.split(jax.random.key(0), 600), stretches))


def on(placed, time):
    return (placed.onsets[..., None] <= time) & (time < placed.offsets[..., None])


def test_a_crop_holds_its_events_where_they_are_placed_and_no_others(drawn):
    audio, placed = drawn
    time, levels = np.arange(CROP), np.array(list(LEVELS.values()))[placed.labels]
    expected = (on(placed, time) * levels[..., None]).sum(axis=1)
    edges = np.concatenate([placed.onsets, placed.offsets], axis=1)
    clear = (np.abs(edges[..., None] - time) > REACH + 1).all(axis=1)
    clear[:, :REACH] = clear[:, -REACH:] = False  # an event just outside rings in
    assert clear.mean() > 0.8 and set(expected[clear]) == {0, 1, 2, 3, 4}
    np.testing.assert_allclose(audio[clear], expected[clear], atol=0.02)


def test_a_rare_class_comes_far_more_often_than_its_share_of_the_time(drawn):
    _, placed = drawn
    heard = on(placed, np.arange(CROP)).any(axis=2)
    assert (heard & (placed.labels == 2)).any(axis=1).mean() > 0.06
    assert 0.15 < np.mean(~heard.any(axis=1)) < 0.5


def test_ignored_time_is_unknown_for_its_class_or_for_all():
    heard = segment(6, [Event(0, 1, "click"), Event(2, 3, "long"), Event(4, 5, "rare")])
    ignored = [Event(2, 3, "long"), Event(4, 5, ""), Event(0, 6, "not a class")]
    marked = heard._replace(events=heard.events[:1], ignored=ignored)
    stretches = gather_stretches([marked], list(LEVELS), RATE, Scale.everyday(RATE), CROP, SPEED)
    draw = jax.vmap(lambda key, data: draw_segment(Draws(key), data, 3, SPEED, CROP), (0, None))
    audio, placed = jax.device_get(
        jax.jit(draw)(jax.random.split(jax.random.key(0), 99), stretches)
    )
    middle = CROP // 2
    steady = np.ptp(audio[:, middle - 2 * REACH : middle + 2 * REACH], axis=1) < 0.05
    during = on(placed, np.array([middle]))
    labelled = (during[..., 0] & (placed.labels >= 0)).any(axis=1)
    table = np.column_stack([audio[:, middle].round(), labelled, (during & placed.unknown).any(1)])
    expected = [[0, 0, 0, 0, 0], [1, 1, 0, 0, 0], [2, 0, 0, 1, 0], [4, 0, 1, 1, 1]]
    assert np.unique(table[steady], axis=0).tolist() == expected
