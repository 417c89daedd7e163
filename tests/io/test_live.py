import os
import sys
import time
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sedjax.io import live
from sedjax.io.audio.mixing import mix_to_mono


def test_an_overflow_is_timed_by_the_host_where_the_device_has_no_clock(monkeypatch):
    """PortAudio takes the samples that it held back off a device time of zero."""

    def stream(callback, blocksize, **_):
        for device_time, overflow in ((-0.004, False), (-0.008, True)):
            times = SimpleNamespace(inputBufferAdcTime=device_time)
            status = SimpleNamespace(input_overflow=overflow)
            callback(np.zeros((blocksize, 1), np.float32), blocksize, times, status)
        return nullcontext()

    module = SimpleNamespace(InputStream=stream, query_devices=lambda *_: {"max_input_channels": 1})
    monkeypatch.setitem(sys.modules, "sounddevice", module)
    monkeypatch.setattr(live, "monotonic", iter([7, 7.5 + live.BLOCK_SECONDS]).__next__)
    with live.microphone(None, 16_000) as feed:
        feed.stop()
        assert [block.lost for block in feed] == [0, 8000]


@given(st.integers(2, 5), st.lists(st.tuples(st.sampled_from([0, 0, 7]), st.integers(1, 400))))
def test_each_unbroken_stretch_is_mixed_as_a_file_would_be(channels, sizes):
    random = np.random.default_rng(0)
    blocks = [live.Block(lost, random.random((channels, size), np.float32)) for lost, size in sizes]

    def stretches(blocks):
        found = [[]]
        for lost, samples in blocks:
            found += [[]] * bool(lost)
            found[-1].append(samples)
        return found

    mono = live.in_mono(blocks, 8000, 8000)
    for given_, mixed in zip(stretches(blocks), stretches(mono), strict=True):
        expected = np.concatenate([*mix_to_mono(given_, channels, 8000)])
        np.testing.assert_allclose(np.concatenate([[], *mixed]), expected, atol=1e-5)


def test_a_sound_card_is_mixed_in_frames_that_suit_an_infrasound_model():
    turns = 2 * np.pi * np.arange(4 * 48_000) / 48_000
    channels = np.float32([np.sin(10 * turns), np.cos(10 * turns)])
    blocks = (live.Block(0, part) for part in np.split(channels, 200, axis=1))
    mono = np.concatenate([block.samples for block in live.in_mono(blocks, 48_000, 1000)])
    amplitudes = np.abs(np.fft.rfft(mono[48_000:-48_000])) / 48_000
    assert abs(amplitudes[20] - 1) < 0.01 and np.delete(amplitudes, 20).max() < 0.01


def test_a_non_blocking_pipe_is_waited_for_and_left_as_it_was():
    reader, writer = os.pipe()
    os.set_blocking(reader, False)
    with live.pipe(reader) as feed:
        for part in (b"\1\0\2", b"\0\3\0"):
            time.sleep(0.05)  # so that the reader finds it empty
            os.write(writer, part)
        os.close(writer)
        assert np.concatenate([block.samples for block in feed]).tolist() == [1, 2, 3]
    assert not os.get_blocking(reader)
    os.close(reader)
