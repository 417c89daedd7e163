"""At every threshold, the stretches above it are the events that `detect` finds."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sedjax
from sedjax.detection.decoding import Events, Scores
from sedjax.inference import confidences
from sedjax.inference.chunks import Window
from tests import tiny, tiny_causal

STORED = Path(__file__).parents[1] / "formats" / "1"


def stretches_above(threshold, all_rows):
    edges = np.hstack([0, *(rows.edges[1:] for rows in all_rows)])
    assert (np.diff(edges) > 0).all()
    assert [rows.edges[0] for rows in all_rows[1:]] == [rows.edges[-1] for rows in all_rows[:-1]]
    above = np.vstack([rows.confidences for rows in all_rows]) > threshold
    labels, places = np.nonzero(np.diff(above.T, prepend=False, append=False))
    return np.column_stack([labels[::2], edges[places].reshape(-1, 2)])


@pytest.mark.parametrize("detector", ["causal", "seed-cnn", "two-stage"])
def test_the_rows_give_detects_events_at_any_threshold(detector):
    model = sedjax.load(STORED / detector)
    audio = np.hstack([tiny_causal.scene(noise=level) for level in (0.01, 0.2, 0.5)])
    source = sedjax.open_audio(audio, tiny.RATE)
    all_rows = [rows for piece in model.pieces(source, 5 * tiny.RATE) for rows in piece.rows]
    assert all_rows[-1].edges[-1] == source.duration
    counts = set()
    for threshold in 0.01, 0.3, 0.6, 0.9, 0.99:
        pieces = model.with_thresholds(threshold).pieces(source, 5 * tiny.RATE)
        events = [event for piece in pieces for event in piece.events]
        expected = sorted((model.classes.index(label), *span) for *span, label, _ in events)
        found = stretches_above(threshold, all_rows)
        assert_allclose(found, np.reshape(expected, (-1, 3)), atol=1.01 / tiny.RATE)
        counts.add(len(events))
    assert len(counts) > 1


def test_touching_events_stay_two_and_a_long_one_spans_many_pieces(monkeypatch):
    monkeypatch.setattr(confidences, "ROWS_AT_ONCE", 2)
    spans = np.int32([[0, 90, 1], [10, 20, 0], [20, 30, 0], [50, 100, 0]])
    events = Events(*spans.T, np.float32([0.9, 0.8, 0.7, 0.4]), np.ones(4, bool))
    steps = np.zeros(0, np.int32)
    scores = Scores(*np.zeros((2, 0, 2)), steps > 0, steps, steps, steps, sample_rate=1)
    window = Window(np.zeros(0), length=100, origin=0, first=0, stop=100, advance=100, last=True)
    all_rows = list(confidences.EventConfidences(1).take(window, scores, events))
    assert stretches_above(0.5, all_rows).tolist() == [[0, 10, 19], [0, 20, 30], [1, 0, 90]]
