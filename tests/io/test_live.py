import sys
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np

from sedjax.io import live


def test_an_overflow_is_timed_by_the_host_where_the_device_has_no_clock(monkeypatch):
    """PortAudio takes the samples that it held back off a device time of zero."""

    def stream(callback, blocksize, **_):
        for device_time, overflow in ((-0.004, False), (-0.008, True)):
            time = SimpleNamespace(inputBufferAdcTime=device_time)
            status = SimpleNamespace(input_overflow=overflow)
            callback(np.zeros((blocksize, 1), np.float32), blocksize, time, status)
        return nullcontext()

    monkeypatch.setitem(sys.modules, "sounddevice", SimpleNamespace(InputStream=stream))
    monkeypatch.setattr(live, "monotonic", iter([7, 7.5 + live.BLOCK_SECONDS]).__next__)
    with live.microphone(None, 16_000) as feed:
        feed.stop()
        assert [block.lost for block in feed] == [0, 8000]
