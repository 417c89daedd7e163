"""Whatever a file holds, reading gives sound events or our own error, and soon."""

import math
import random
import re
import time
from contextlib import suppress

import pytest

from sedjax.errors import SedjaxError
from sedjax.io.labels import labels_for_recordings, read_labels

SAMPLES = {
    "dcase": "filename\tonset\toffset\tevent_label\tscore\na.wav\t0.5\t1\tdog\t0.5\nb.wav\n",
    "headerless": "b.wav\na.wav;home;0,5;1;dog\na.wav;home;2;3;owl\n",
    "audacity": "0.5\t1\tdog\n\\\t100\t200\n2\t2\t\n",
    "raven": "Selection\tView\tBegin Time (s)\tEnd Time (s)\tBegin Path\tFile Offset (s)\tCall\n"
    "1\tWaveform 1\t1\t2\ta.wav\t1\towl\n2\tWaveform 1\t61\t62\tb.wav\t1\towl\n",
    "json": '[{"filename": "a.wav", "events": [{"onset": 0.5, "offset": 1, "label": "dog"}]}]',
}
PIECES = [
    *"\t\n\r ,;\"'\\#[]{}:\0\ufeffé²",
    *("", "-1", "0", "1e308", "1e999", "nan", "NA", "null", "true", "1,000", "[]", "{}"),
    *("a.wav", "onset", "offset", "label", "filename", "events"),
]


def mutated(text, rng):
    tokens = re.findall(r"[\w.]+|.", text, re.DOTALL)
    for _ in range(rng.randint(1, 4)):
        start = rng.randrange(len(tokens) + 1)
        stop = start + rng.choice([0, 1, 1, 1, 3, 1000])
        tokens[start:stop] = [rng.choice(PIECES), *tokens[start:stop] * rng.choice([0, 0, 0, 2])]
    data = bytearray("".join(tokens).encode(rng.choice(["utf-8"] * 4 + ["utf-16"])))
    if data and rng.random() < 0.1:
        data[rng.randrange(len(data))] = rng.randrange(256)
    return data


def reads(path):
    try:
        labels = read_labels(path)
    except SedjaxError as error:
        assert str(path) in str(error)
        return False
    for name, events in labels.items():
        assert name
        for onset, offset, label, confidence in events:
            assert 0 <= onset <= offset < math.inf and label and math.isfinite(confidence)
    with suppress(SedjaxError):
        labels_for_recordings(path, {"a.wav": 2.5, "b.wav": 60})
    return True


@pytest.mark.parametrize("format", SAMPLES)
def test_damaged_files(tmp_path, format):
    rng, path, outcomes = random.Random(0), tmp_path / "a.txt", set()
    for _ in range(500):
        path.write_bytes(mutated(SAMPLES[format], rng))
        outcomes.add(reads(path))
    assert outcomes == {True, False}


@pytest.mark.parametrize("start", ["", "1\t2\t", "onset,offset,label\n1,2,"])
def test_long_runs_take_no_quadratic_time(tmp_path, start):
    path, began = tmp_path / "a.txt", time.process_time()
    for piece in ('"', "'", " ", "\n", "1", "-", ',"', "a ", "\t", "("):
        path.write_text(start + piece * 60_000)
        reads(path)
    assert time.process_time() - began < 5
