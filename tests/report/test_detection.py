import dataclasses

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb
from matplotlib.text import Text

from sedjax.detectors import built_in
from sedjax.events import Event
from sedjax.io.labels import Recording
from sedjax.report.detection import BAR, BASE, FOUND, MOST_LANES, SCORE_HEIGHT, detection_figure
from sedjax.report.overview import COLUMNS, Columns, Overview
from sedjax.report.tables import side_by_side


@pytest.mark.parametrize("step", [0.0003, 0.02, 30])
def test_each_column_is_the_largest_of_the_rows_that_it_overlaps(step):
    random = np.random.default_rng(0)
    edges = np.append(0, np.cumsum(step * random.lognormal(0, 2, 3000)))
    rows = random.random((3000, 2), np.float32)
    columns = Columns(2)
    for start in range(0, 3000, 70):
        columns.add(edges[start : start + 71], rows[start : start + 70])
    assert COLUMNS / 2 <= len(columns.peaks) <= COLUMNS
    starts = np.arange(len(columns.peaks)) * columns.seconds
    expected = [
        rows[(edges[1:] > start) & (edges[:-1] < start + columns.seconds)].max(axis=0)
        for start in starts
    ]
    np.testing.assert_array_equal(columns.peaks, expected)


def test_a_short_tone_keeps_its_time_pitch_and_level():
    audio = np.zeros(60 * 16_000, np.float32)
    audio[640_000:641_000] = 0.5 * np.sin(2 * np.pi * 2000 * np.arange(1000) / 16_000)
    overview = Overview(16_000, classes=1)
    for block in np.array_split(audio, 37):
        overview.add_audio(block)
    peaks = overview.magnitudes.peaks
    column, band = np.unravel_index(peaks.argmax(), peaks.shape)
    assert column * overview.magnitudes.seconds == pytest.approx(40, abs=0.07)
    assert band / (peaks.shape[1] - 1) * 8000 == 2000
    assert peaks.max() == pytest.approx(0.5, rel=0.01)


def test_a_brief_event_in_an_hour_shows_among_many_classes_and_names_stay_text(tone_model):
    classes = (*(f"class {number}" for number in range(99)), r"$\nonsense$")
    many = dataclasses.replace(tone_model, classes=classes, thresholds=np.full(100, 0.5))
    recording = Recording("$\\x$ \udce9.wav", [Event(900, 900.05, classes[-1])], 3600)
    figure = detection_figure(many, recording, Overview(16_000, 100))
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    texts = [text.get_text() for text in figure.findobj(Text)]
    assert r"$\nonsense$ (1)" in texts
    assert sum(text.startswith("class ") for text in texts) == MOST_LANES - 1
    x, y = figure.axes[0].transData.transform((15, BASE - BAR - MOST_LANES)).astype(int)
    near = np.asarray(canvas.buffer_rgba())[::-1][y, x - 2 : x + 3, :3] / 255
    assert np.abs(near - to_rgb(FOUND)).max(axis=1).min() < 0.3


def test_the_longest_name_fits_and_every_column_has_a_pixel(tone_model):
    model = dataclasses.replace(tone_model, classes=("a", "W" * 99))
    figure = detection_figure(model, Recording("a.wav", [], 1), Overview(16_000, 2))
    lanes = figure.axes[0]
    assert 0 < lanes.texts[1].get_window_extent().x0 < 30
    assert round(lanes.get_window_extent().width) >= COLUMNS


def test_found_events_stand_beside_the_true_ones_in_order():
    truth = [Event(1, 2, "dog"), Event(5, 6, "cat")]
    found = [Event(1.1, 2, "dog", 0.9), Event(1.5, 3, "dog"), Event(5.1, 6, "dog")]
    _, *rows = side_by_side(truth, found).splitlines()
    assert [row.split("  ")[-1].strip() for row in rows] == [
        "hit",
        "false alarm",
        "missed",
        "false alarm",
    ]
    assert "1.10" in rows[0] and "0.90" in rows[0]


def drawn(model, events, name):
    """The corners of what is drawn under a name in the legend, for ten seconds."""
    figure = detection_figure(model, Recording("a.wav", events, 10.0), Overview(16_000, 2))
    (shapes,) = (each for each in figure.axes[0].collections if each.get_label() == name)
    return [path.vertices for path in shapes.get_paths()]


@pytest.mark.parametrize("detector", ["causal", "two-stage"])
def test_each_lane_has_its_threshold(tone_model, detector):
    model = dataclasses.replace(
        tone_model, detector=built_in(detector).configured().pipeline, thresholds=np.array([0, 1])
    )
    heights = [line[0, 1] for line in drawn(model, [], "threshold")]
    assert heights == pytest.approx([BASE - 1, BASE - 2 + SCORE_HEIGHT])


def test_events_that_touch_are_drawn_apart(tone_model):
    events = [Event(*span, "low") for span in [(1, 2), (2, 3), (3.001, 4), (6, 7)]]
    *touching, alone = (
        (bar[:, 1].min(), bar[:, 1].max()) for bar in drawn(tone_model, events, "found")
    )
    low, middle, high = alone[0], np.mean(alone), alone[1]
    np.testing.assert_allclose(touching, [(middle, high), (low, middle), (middle, high)])
