import dataclasses
import itertools
from functools import partial

import jax
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_allclose
from scipy import special

from sedjax import Event, Listener, SedjaxError, open_audio
from sedjax.detection.decoders import Onsets
from sedjax.errors import UsageError
from tests import tiny, tiny_causal
from tests.tiny import RATE
from tests.tiny_causal import EVENTS, SECONDS, scene

CHUNKINGS = {"odd": [1, 0, 63, 191, 0, 193, 769, 4097], "20 ms": [80], "whole": [10**9]}


@pytest.fixture(scope="module")
def model(causal_model):
    return causal_model.with_thresholds(0.5)


@pytest.fixture(
    scope="module",
    params=[
        {"delay": 0.03, "resolution": 0.0305, "window": 0.0155, "layers": 1, "gap_steps": 1},
        {
            "delay": 0.113,
            "window": 0.065,
            "layers": 2,
            "memory_steps": 5,
            "members": 2,
        },
    ],
    ids=["no look-ahead, a short window", "the most look-ahead, a long window, an ensemble"],
)
def restless(request):
    """Untrained, so that it finds events all the time, and every score matters."""
    model = tiny.untrained(tiny_causal.detector(**request.param))
    scores = model.scores(scene())
    logits = np.hstack([scores.logits, special.logit(scores.beginnings)])
    gains = 3 / logits.std(axis=0)
    for head in (member["head"] for member in model.weights.params.values()):
        head.update(kernel=head["kernel"] * gains, bias=(head["bias"] - logits.mean(0)) * gains - 3)
    return model.with_thresholds(0.3)


def notices(model, audio, sizes=(10**9,), rate=RATE):
    listener, found, sizes = Listener(model, rate), [], itertools.cycle(sizes)
    while len(audio):
        chunk, audio = np.split(audio, [next(sizes)])
        found += listener.push(chunk)
    return found + listener.close()


def ended(found):
    return sorted(notice.event for notice in found if notice.kind == "end")


def assert_same(found, expected, seconds=1e-9, confidence=1e-4):
    assert [event.label for event in found] == [event.label for event in expected]
    assert_allclose([e[:2] for e in found], [e[:2] for e in expected], rtol=0, atol=seconds)
    assert_allclose([e[3] for e in found], [e[3] for e in expected], rtol=0, atol=confidence)


def assert_paired(found):
    """In the order of their decisions, each start is followed by its own end."""
    assert (np.diff([notice.decided_at for notice in found]) >= 0).all()
    for label in tiny.PITCHES:
        own = [notice for notice in found if notice.event.label == label]
        for start, end in zip(own[::2], own[1::2], strict=True):
            assert (start.kind, end.kind) == ("start", "end")
            assert start.event.onset == end.event.onset < end.event.offset <= end.decided_at


def test_the_events_of_the_scene_are_found(model):
    assert_same(model.detect(scene(), RATE), EVENTS, seconds=0.05, confidence=0.5)


@pytest.mark.parametrize("sizes", CHUNKINGS.values(), ids=CHUNKINGS)
@pytest.mark.parametrize("rate", [RATE, 3000, 11_025])
@pytest.mark.parametrize("offset", [0, 0.3])
def test_any_chunking_at_any_rate_and_dc_offset_gives_detects_events(model, sizes, rate, offset):
    audio = scene(rate) + np.float32(offset)
    found = notices(model, audio, sizes, rate)
    assert_same(ended(found), model.detect(audio, rate), confidence=1e-3 if offset else 1e-4)
    assert len(found) >= 2 * len(EVENTS)
    assert_paired(found)


def test_single_samples_of_pcm_give_detects_events(model):
    pcm = np.int16(2**15 * scene()[:2500])
    assert_same(ended(notices(model, pcm, [1])), model.detect(pcm, RATE))


@pytest.mark.parametrize(
    "length", [0, 1, 15, 16, 64, 65, 100, 127, 128, 129, 700, 1024, 1025, 20_011]
)
def test_any_weights_and_length_give_detects_events(restless, length):
    audio = scene()[:length]
    found = notices(restless, audio, CHUNKINGS["odd"])
    assert_same(ended(found), restless.detect(audio, RATE))
    assert len(found) > 10 or length < RATE
    assert_paired(found)


def test_detects_chunk_borders_do_not_show(model, restless):
    for each in model, restless:
        pieces = list(each.pieces(open_audio(scene(), RATE), chunk=RATE))
        assert len(pieces) > 5  # and one event lasts for more than two of them
        found = sorted(event for piece in pieces for event in piece.events)
        assert_same(found, ended(notices(each, scene())))


def test_a_decision_comes_with_the_sample_it_states_and_needs_no_later_one(model, restless):
    audio = scene()[: 2 * RATE]
    for each in model, restless:
        expected = Listener(each).push(audio)
        assert len(expected) >= 3
        for moment in sorted({notice.decided_at for notice in expected})[:6]:
            stop, listener = round(moment * RATE), Listener(each)
            before = listener.push(audio[: stop - 1])
            found = before + listener.push(np.append(audio[stop - 1], tiny.noise(RATE)))
            known = [notice for notice in expected if notice.decided_at <= moment]
            assert len(before) == sum(notice.decided_at < moment for notice in known)
            assert_same([n.event for n in found[: len(known)]], [n.event for n in known])
            assert len(Listener(each).push(audio[:stop])) == len(known)


def test_the_soonest_decision_is_within_a_step_under_the_delay_setting(model, restless):
    for each in model, restless:
        starts = [n for n in Listener(each).push(scene()) if n.kind == "start"]
        soonest = min(notice.decided_at - notice.event.onset for notice in starts)
        assert -1e-9 <= each.detector.network.delay - soonest < each.detector.frontend.resolution


def test_lost_samples_end_open_events_and_shift_no_later_time(model):
    rate, audio, listener = 11_025, scene(11_025), Listener(model, 11_025)
    gap, after = round(3.5 * rate), round(6.1 * rate)
    found = listener.push(audio[:gap]) + listener.skip(0) + listener.skip(after - gap)
    found += listener.push(audio[after:]) + listener.close()
    expected = [*EVENTS[:2], Event(3.0, 3.5, "low"), EVENTS[-1]]
    assert_same(ended(found), expected, seconds=0.05, confidence=0.5)
    assert listener.seconds == len(audio) / rate and listener.close() == []
    assert_paired(found)


def test_times_stay_exact_after_a_month(model):
    month, listener = 30 * 86_400, Listener(model)
    listener.skip(month * RATE)
    late = ended(listener.push(scene()) + listener.close())
    found = [e._replace(onset=e.onset - month, offset=e.offset - month) for e in late]
    assert_same(found, model.detect(scene(), RATE), seconds=1e-6)


@pytest.mark.parametrize(
    ("samples", "naming"),
    [([0.0, np.nan], "NaN"), (np.zeros((9, 2)), "one channel"), (np.zeros(9, int), "int64")],
)
def test_faulty_samples_are_refused_and_leave_the_stream_as_it_was(model, samples, naming):
    listener, audio = Listener(model), scene()
    found = listener.push(audio[:1000])
    with pytest.raises(SedjaxError, match=naming):
        listener.push(samples)
    found += listener.push(audio[1000:]) + listener.close()
    assert_same(ended(found), model.detect(audio, RATE))


def test_step_is_pure_under_jit_vmap_and_scan(model):
    size, streams = 250, np.stack([scene(), scene()[::-1]])[:, : int(SECONDS) * RATE]
    silent = -(-model.detector.lag // size)
    chunks = np.pad(streams.reshape(2, -1, size), ((0, 0), (0, silent), (0, 0)), constant_values=9)
    heard = np.arange(chunks.shape[1]) < chunks.shape[1] - silent

    def run(model, chunks):  # `scan` refuses a state whose shapes change
        def take(state, item):
            return model.step(state, item[0], heard=item[1])

        return lax.scan(take, model.start(), (chunks, heard))[1].finished

    finished = jax.device_get(jax.jit(jax.vmap(run, (None, 0)))(model, chunks))
    for row, audio in enumerate(streams):
        found = []
        for number in range(len(heard)):
            valid = finished.valid[row, number]
            events = type(finished)(*(field[row, number][valid] for field in finished))
            found += model.named(events, origin=number * size)
        assert_same(sorted(found), model.detect(audio, RATE))


def test_step_takes_no_more_than_its_chunk_holds(model):
    step, chunk = partial(model.step, model.start()), scene()[:250]
    for given, meant in (10**6, 250), (-5, 0):
        np.testing.assert_equal(*jax.device_get([step(chunk, given), step(chunk, meant)]))
    np.testing.assert_equal(*jax.device_get([step(chunk[:0])[0], model.start()]))
    with pytest.raises(UsageError, match="one axis"):
        step(np.zeros((2, 9), np.float32))


def test_a_model_that_cannot_stream_is_refused(model):
    with pytest.raises(UsageError, match="two-stage model cannot stream"):
        Listener(dataclasses.replace(model, detector=tiny.detector().pipeline))


def test_a_state_that_changes_its_type_is_refused_by_name(model):
    class Drifting(Onsets):
        def follow(self, state, scores):
            state, course = super().follow(state, scores)
            return state._replace(quiet=state.quiet / 1), course

    decoder = Drifting(**dataclasses.asdict(model.detector.decoder))
    drifting = dataclasses.replace(model.detector, decoder=decoder)
    with pytest.raises(UsageError, match="candidates/quiet changes"):
        Listener(dataclasses.replace(model, detector=drifting))


def test_weights_of_half_precision_give_nearly_the_same_scores(model):
    halved = jax.tree.map(lambda leaf: leaf.astype("bfloat16"), model.weights)
    found = dataclasses.replace(model, weights=halved).scores(scene()).probabilities
    assert_allclose(found, model.scores(scene()).probabilities, atol=0.05)


def test_steps_far_shorter_than_a_block_stream_as_they_detect():
    rate, step, seconds = 500_000, 128, 0.3
    times = {"resolution": step / rate, "window": 4 * step / rate, "delay": 6 * step / rate}
    model = tiny.untrained(tiny_causal.detector(sample_rate=rate, **times)).with_thresholds(0)
    audio = 0.1 * tiny.noise(round(seconds * rate))
    listener = Listener(model)
    notices = [notice for part in np.array_split(audio, 3) for notice in listener.push(part)]
    ended = sorted(event[:3] for kind, event, _ in [*notices, *listener.close()] if kind == "end")
    assert ended == [event[:3] for event in model.detect(audio, rate)] != []
