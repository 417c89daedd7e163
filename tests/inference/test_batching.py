"""Detection gives the same on any number of devices, and in an accelerator's batches."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sedjax import devices
from sedjax.archive import detect_files
from sedjax.detection.decoders import Runs
from sedjax.errors import SedjaxError
from sedjax.inference.model import pieces_of_each
from sedjax.io.audio import Source, open_audio, write_audio
from sedjax.io.labels import read_labels
from sedjax.networks.kernels import cpu_kernels
from tests import tones

RATE, CHUNK = tones.RATE, 4000


def recording(*parts):
    """Audio and its events, from pairs of a label, or None for silence, and seconds."""
    audio = [tones.tone(label or "low", seconds) * bool(label) for label, seconds in parts]
    ends = np.cumsum([seconds for _, seconds in parts])
    events = [(end - part[1], end, part[0]) for part, end in zip(parts, ends, strict=True)]
    return np.concatenate(audio), [event for event in events if event[2]]


# The long ones have events over several borders, and take seven windows and three.
RECORDINGS = [
    recording(("low", 0.5), (None, 0.3)),
    recording((None, 1), ("high", 18), (None, 2), ("low", 4)),
    *(recording((None, n / 10), ("high", 0.4)) for n in range(2, 7)),
    recording(("low", 11)),
    recording((None, 0.9)),
]


def assert_found(events, expected):
    assert [event.label for event in sorted(events)] == [label for *_, label in expected]
    assert_allclose([e[:2] for e in sorted(events)], [e[:2] for e in expected], atol=0.07)


@pytest.fixture
def batches(monkeypatch):
    """For each batch that has run, the number of windows on each device."""
    seen, real = [], devices.parts

    def parts(tree):
        each = real(tree)
        seen.append({scores.valid.device: len(scores.valid) for _, scores, _ in each})
        return each

    monkeypatch.setattr(devices, "parts", parts)
    return seen


@pytest.mark.parametrize(("count", "on_cpu"), [(1, True), (2, True), (4, True), (2, False)])
def test_recordings_that_share_devices_get_what_each_gets_alone(
    tone_model, use_devices, batches, count, on_cpu
):
    decoder = Runs(median_steps=1)  # its events have the capacity `[classes, steps]`
    overlapping = dataclasses.replace(tone_model.detector, decoder=decoder)
    model = dataclasses.replace(tone_model, detector=overlapping)
    sources = [open_audio(audio, RATE) for audio, _ in RECORDINGS]
    alone = [list(model.pieces(source, chunk=40_000)) for source in sources]
    assert {len(batch) for batch in batches} == {1}
    batches.clear()

    use_devices(count)
    with cpu_kernels(on_cpu):
        shared = [list(pieces) for pieces in pieces_of_each(model, sources, CHUNK)]
    assert {len(batch) for batch in batches} == {count}
    assert max(max(batch.values()) for batch in batches) == 4
    for pieces, [whole], (_, truth) in zip(shared, alone, RECORDINGS, strict=True):
        events = sorted(event for piece in pieces for event in piece.events)
        assert_found(events, truth)
        assert [event[:3] for event in events] == [event[:3] for event in sorted(whole.events)]
        assert_allclose([e[3] for e in events], [e[3] for e in sorted(whole.events)], atol=1e-5)
        confidences = np.vstack([rows.confidences for piece in pieces for rows in piece.rows])
        assert_allclose(confidences, whole.rows[0].confidences, atol=1e-5)


def test_a_recording_that_breaks_or_is_abandoned_leaves_nothing_to_the_next(tone_model):
    def breaking():
        yield tones.tone("high", 20)[:, None]
        raise SedjaxError("it broke")

    (long, _), (last, truth) = RECORDINGS[1], RECORDINGS[7]
    sources = [Source("", RATE, 1, 0, breaking), open_audio(long, RATE), open_audio(last, RATE)]
    each = pieces_of_each(tone_model, sources, CHUNK)
    with pytest.raises(SedjaxError, match="it broke"):
        list(next(each))
    next(next(each))
    assert_found([event for piece in next(each) for event in piece.events], truth)


def test_reading_stays_a_bounded_way_ahead(tone_model):
    read = []

    def endless():
        while True:
            read.append(RATE)
            yield tones.tone("low", 1)[:, None]

    pieces = tone_model.pieces(Source("endless", RATE, 1, 0, endless), CHUNK)
    ahead = [sum(read) - RATE * next(pieces).reached for _ in range(60)]
    assert 0 < max(ahead[30:]) <= max(ahead[:30]) + CHUNK


@pytest.mark.parametrize("count", [1, 2, 4])
def test_files_come_out_in_order_on_any_devices(tone_model, tmp_path, use_devices, batches, count):
    truth = {}
    for number in range(35):
        audio, truth[f"{number:02}.wav"] = RECORDINGS[number % len(RECORDINGS)]
        write_audio(tmp_path / f"{number:02}.wav", audio, RATE)
    Path(tmp_path, "03 bad.wav").write_text("not a sound")
    use_devices(count)
    statuses = detect_files(tone_model, tmp_path, tmp_path / "events.tsv")
    assert [status.name for status in statuses if status.error] == ["03 bad.wav"]
    assert {len(batch) for batch in batches} == {count} and len(batches) < 35 / count
    found = read_labels(tmp_path / "events.tsv")
    assert list(found) == list(truth)
    for name, events in found.items():
        assert_found(events, truth[name])
