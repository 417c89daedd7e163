import dataclasses
from functools import cache, partial

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from sedjax.events import Event, Segment
from sedjax.io.segments import clips_in
from sedjax.scenes.augmentation import Augmentation
from sedjax.scenes.playback import REACH
from sedjax.scenes.scale import Scale
from sedjax.scenes.sound_bank import DataSet, lone_clips, sound_bank
from sedjax.scenes.tracks import Layout, draw_mixture
from tests.tiny import PITCHES, RATE, noise, tone

SAMPLES = 2 * RATE
TIME = np.arange(SAMPLES)
EBR = 3.0
AUGMENTATION = Augmentation(
    event_chance=0.4,
    distractor_chance=0.0,
    layer_chance=0.0,
    quiet_chance=0.0,
    cut_chance=0.0,
    lowest_ebr=EBR,
    highest_ebr=EBR,
    speed=1.25,
)
CASES = {  # the seconds of a sound, how the augmentation differs, and the layout
    "usual": (0.5, {}, Layout()),
    "clicks": (0.01, {"event_chance": 0.1}, Layout(slots=6)),
    "long and cut": (60, {"cut_chance": 0.3}, Layout(slots=2, shortest_cut=200)),
    "runs": (0.1, {}, Layout(run_chance=0.5, run_gaps=(100, 1000))),
}


def drawer(case):
    _, changes, layout = CASES[case]
    how = dataclasses.replace(AUGMENTATION, **changes), SAMPLES, layout
    draw = jax.vmap(lambda key, sounds: draw_mixture(key, sounds, *how), (0, None))
    return partial(jax.jit(draw), jax.random.split(jax.random.key(0), 300))


@cache
def drawn(case):
    """Of padded clips, over a short background that swells and fades by 20 dB."""
    seconds, *_ = CASES[case]
    clips = {label: [np.pad(tone(hertz, seconds), RATE)] for label, hertz in PITCHES.items()}
    swelling = noise(6000) * np.float32(0.01 + 0.09 * np.hanning(6000))
    return jax.device_get(
        drawer(case)(sound_bank(DataSet(clips, [swelling]), Scale.everyday(RATE)))
    )


def spans(placed, margin=0):
    """`[mixtures, events, samples]`: where each event lies."""
    onsets, offsets = placed.onsets[..., None], placed.offsets[..., None]
    return (onsets - margin <= TIME) & (offsets + margin > TIME) & (offsets > onsets)


@pytest.mark.parametrize("case", CASES)
def test_events_sound_where_they_are_placed_and_nowhere_else(case):
    clean, background, placed = drawn(case)
    # Interpolation rings for a few samples into a clip's own quiet.
    assert np.abs(clean[~spans(placed, margin=2 * REACH).any(axis=1)]).max() < 1e-20
    assert np.mean(clean[spans(placed).any(axis=1)] != 0) > 0.99
    assert np.isfinite([clean, background]).all()


def test_events_are_heard_over_a_background_that_is_mostly_silent():
    clips = {"one sample": [np.float32([0.5])], "tone": [tone(600, 0.5)]}
    sounds = sound_bank(DataSet(clips, [np.pad(0.1 * noise(30), 20_000)]), Scale.everyday(RATE))
    clean, background, placed = jax.device_get(drawer("usual")(sounds))
    assert np.isfinite([clean, background]).all()
    assert np.abs(clean).max(axis=1)[spans(placed).any(axis=(1, 2))].min() > 1e-10


@pytest.mark.parametrize("case", ["usual", "clicks"])
def test_events_come_as_often_as_asked(case):
    chance = CASES[case][1].get("event_chance", AUGMENTATION.event_chance)
    assert spans(drawn(case)[2]).any(axis=2).mean() == pytest.approx(chance, rel=0.17)


def test_a_sound_far_longer_than_a_mixture_is_heard_starting_lasting_and_ending():
    inside = spans(drawn("long and cut")[2])
    ends = {tuple(row) for row in inside[inside.any(axis=2)][:, [0, -1]].tolist()}
    assert ends == {(False, True), (True, True), (True, False), (False, False)}


def lone_events(case, label):
    """Of mixtures with one event: its audio, the background under it, and its length."""
    clean, background, placed = drawn(case)
    for row, inside in enumerate(spans(placed)):
        (slots,) = np.nonzero(inside.any(axis=1))
        if placed.labels[row, slots].tolist() == [list(PITCHES).index(label)]:
            length = (placed.offsets - placed.onsets)[row, slots[0]]
            yield clean[row], background[row, inside[slots[0]]], length


@pytest.mark.parametrize("label", PITCHES)
def test_one_speed_changes_an_events_pitch_and_its_length(label):
    cleans, _, lengths = zip(*lone_events("usual", label), strict=True)
    pitches = np.abs(np.fft.rfft(cleans)).argmax(axis=1) * RATE / SAMPLES
    speeds = 0.5 * RATE / np.array(lengths)
    assert_allclose(pitches, PITCHES[label] * speeds, rtol=0.01)
    assert_allclose([min(speeds), max(speeds)], [0.8, 1.25], atol=0.07)


@pytest.mark.parametrize("label", PITCHES)
@pytest.mark.parametrize("case", ["usual", "clicks", "long and cut"])
def test_an_event_has_its_ebr_whatever_its_pitch_and_length(case, label):
    ratios = [np.linalg.norm(a) / np.linalg.norm(b) for a, b, _ in lone_events(case, label)]
    errors = np.abs(20 * np.log10(ratios) - EBR)
    # The background is measured in blocks, which are longer than a click, or an event's last bit.
    assert len(errors) > 10 and np.percentile(errors, 50 if case == "clicks" else 90) < 1


def test_a_run_is_one_class_again_and_again_with_gaps_in_their_range():
    _, _, placed = drawn("runs")
    onsets, offsets, labels = (field[:, :-1] for field in placed[:3])  # of the first track
    runs = (offsets > onsets).all(axis=1)
    assert runs.mean() == pytest.approx(0.5, abs=0.1)
    assert (labels[runs] == labels[runs, :1]).all()
    gaps = onsets[runs, 1:] - offsets[runs, :-1]
    assert 100 <= gaps.min() < 200 and 900 < gaps.max() < 1100


def test_no_background_or_distractor_is_made_of_the_users_sounds():
    def others(clips):
        sounds = sound_bank(DataSet({"a": clips}, [noise(3 * RATE)]), Scale.everyday(RATE))
        return sounds.bank.samples[sounds.bank.starts[sounds.firsts[1]] :]

    np.testing.assert_array_equal(others([tone(600, 0.2)]), others([tone(1400, 0.2)]))


def test_a_class_that_overlaps_a_labelled_event_is_unknown_wherever_that_is_played():
    events = [Event(0, 1, "a"), Event(0.5, 1.5, "b"), Event(1.5, 2, "c"), Event(3, 4, "d")]
    segments = [Segment(noise(5 * RATE), events, "a.wav", 0, ignored=[Event(3.9, 5, "")])]
    sounds = sound_bank(DataSet(clips_in(segments, RATE), [], segments), Scale.everyday(RATE))
    _, _, placed = jax.device_get(drawer("usual")(sounds))
    expected = np.bool([[0, 1, 0, 0], [1, 0, 0, 0], [0, 0, 0, 0], [1, 1, 1, 1]])
    assert set(placed.labels.flat) == {0, 1, 2, 3}
    np.testing.assert_array_equal(placed.unknown, expected[placed.labels])


def test_lone_clips_hold_no_other_class_unless_their_class_has_no_others():
    events = [Event(0, 1, "a"), Event(0.5, 1.5, "b"), Event(2, 4, "a"), Event(3, 6, "a")]
    segments = [Segment(noise(6 * RATE), events, "a.wav", 0)]
    lone = lone_clips(DataSet(clips_in(segments, RATE), [], segments))
    assert {label: [len(s) / RATE for s in lone[label]] for label in lone} == {
        "a": [2, 3],
        "b": [1],
    }


@pytest.mark.parametrize(("samples", "ebr"), [(16, 10 * np.log10(8 / 16**0.5 / 0.1)), (6400, EBR)])
def test_a_sound_too_brief_to_be_told_from_noise_is_played_louder(samples, ebr):
    def loudness(layout):
        steady = dataclasses.replace(AUGMENTATION, speed=1, event_chance=1)
        return np.std(draw_mixture(jax.random.key(0), sounds, steady, SAMPLES, layout)[0])

    click = np.resize(np.float32([1, 0, -1, 0]), samples)
    data_set = DataSet({"a": [click]}, segments=[Segment(click, [Event(0, 1, "a")], "a", 0)])
    sounds = jax.device_put(sound_bank(data_set, Scale.everyday(RATE)))
    gained = 20 * np.log10(loudness(Layout(bandwidth=0.01)) / loudness(Layout()))
    assert gained == pytest.approx(ebr - EBR, abs=0.2)
