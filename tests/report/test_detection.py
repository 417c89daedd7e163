import dataclasses
import tracemalloc

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb
from matplotlib.text import Text

from sedjax.detectors import built_in
from sedjax.events import Event
from sedjax.io.labels import Recording
from sedjax.report.detection import BAR, BASE, FOUND, MOST_LANES, SCORE_HEIGHT, detection_figure
from sedjax.report.overview import COLUMNS, ROWS, WHOLE, Columns, Overview, Span, Truth
from sedjax.report.tables import side_by_side
from tests import tiny, tiny_causal, tones


@pytest.fixture(scope="module")
def tone_model():
    """Drawing needs no training."""
    return tiny.untrained(tones.ToneDetector())


def blank(model, span=WHOLE):
    return Overview.for_model(model, 0, span)


def heard(overview, audio):
    for block in np.array_split(audio, 37):
        overview.add_audio(block)
    overview.end_audio()
    return overview


@pytest.mark.parametrize("step", [0.3, 20, 30_000])
@pytest.mark.parametrize("rows_shown", [(0, 3000), (500, 1500)])
def test_each_column_is_the_largest_of_the_rows_that_it_overlaps(step, rows_shown):
    random = np.random.default_rng(0)
    edges = np.append(0, np.cumsum(step * random.lognormal(0, 2, 3000)))
    rows = random.random((3000, 2), np.float32)
    first, stop = edges[list(rows_shown)].astype(int)
    columns = Columns(2, 1, first, stop)
    for start in range(0, 3000, 70):
        columns.add(edges[start : start + 71], rows[start : start + 70])
    assert COLUMNS / 2 <= len(columns.peaks) <= COLUMNS
    expected = [
        rows[(edges[1:] > start) & (edges[:-1] < min(start + columns.samples, stop))].max(axis=0)
        for start in columns.edges[:-1]
    ]
    np.testing.assert_array_equal(columns.peaks, expected)


@pytest.mark.parametrize(
    ("rate", "window", "band", "hertz", "centre", "span", "names"),
    [
        (16_000, 512, None, 2000, 40, WHOLE, ("seconds", "kHz")),
        (48_000, 4096, None, 3000, 10, Span(9, 12), ("seconds", "kHz")),
        (375_000, 256, (11e3, 187e3), 46_875, 0.9, Span(0.88, 0.91), ("milliseconds", "kHz")),
        (1000, 256, (8, 62.5), 15.625, 600, Span(400, np.inf), ("minutes", "Hz")),
    ],
)
def test_a_short_tone_is_drawn_at_its_time_pitch_and_level(
    rate, window, band, hertz, centre, span, names
):
    settings = {"sample_rate": rate, "window": window / rate, "resolution": window / rate / 2}
    settings |= dict(zip(("low_hz", "high_hz"), band or (), strict=False))
    model = tiny.untrained(tiny_causal.detector(**settings, delay=3 * window / rate))
    audio, middle = np.zeros(2**20, np.float32), round(centre * rate)
    audio[middle - window : middle + window] = tiny.tone(hertz, 2 * window / rate, rate)
    duration = len(audio) / rate
    overview = heard(Overview.for_model(model, duration, span), audio)
    lanes, axes = detection_figure(model, Recording("a.wav", [], duration), overview).axes

    unit, pitch_unit = map(
        {"milliseconds": 1e-3, "seconds": 1, "minutes": 60, "Hz": 1, "kHz": 1e3}.get, names
    )
    assert (lanes.get_xlabel(), axes.get_ylabel()) == (
        f"time ({names[0]})",
        f"frequency ({names[1]})",
    )
    assert np.multiply(axes.get_xlim(), unit) == pytest.approx(np.minimum(span, duration))
    assert np.multiply(axes.get_ylim(), pitch_unit) == pytest.approx(band or (0, rate / 2))
    decibels, (left, right, bottom, top) = axes.images[0].get_array(), axes.images[0].get_extent()
    assert decibels.shape[0] <= ROWS and COLUMNS / 2 <= decibels.shape[1] <= COLUMNS
    assert decibels.max() == pytest.approx(20 * np.log10(0.2), abs=0.1)
    row, column = (np.argwhere(decibels > decibels.max() - 3).mean(axis=0) + 0.5) / decibels.shape
    assert left + column * (right - left) == pytest.approx(centre / unit, abs=(right - left) / 900)
    pitch = hertz / pitch_unit
    assert bottom + row * (top - bottom) == pytest.approx(pitch, abs=(top - bottom) / 250)


def test_a_late_range_is_as_sharp_as_an_early_one_and_holds_no_other_audio():
    overview, silence = Overview(16_000, 512, 3600, Span(3000, 3001), classes=1), np.zeros(16_000)
    tracemalloc.start()
    for _ in range(3600):
        overview.add_audio(silence.astype(np.float32))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6  # the samples would take 230 MB
    overview.add_scores(np.array([0, 3000.5, 3000.501, 3600]), np.array([[0.0], [1.0], [0.0]]))
    assert overview.scores.edges[np.flatnonzero(overview.scores.peaks)].tolist() == [48_008_000]
    assert overview.magnitudes.samples == overview.scores.samples == 16


def test_the_spectrogram_reaches_the_last_sample():
    overview = heard(Overview(1000, 256, 1.0), tiny.tone(125, 1, 1000))
    assert overview.magnitudes.edges[-1] == 1000
    assert overview.magnitudes.peaks[-1].max() > 0.09


def texts_of(figure):
    return [text.get_text() for text in figure.findobj(Text)]


def shapes_named(figure, name):
    (shapes,) = (each for each in figure.axes[0].collections if each.get_label() == name)
    return [path.vertices for path in shapes.get_paths()]


def test_a_range_has_its_own_events_and_a_lane_for_a_class_that_the_model_lacks(tone_model):
    found = [Event(1, 2, "low"), Event(3604, 3605.5, "low")]
    true = [Event(1, 2, "fox"), Event(3605, 3605, "low"), Event(3605.1, 3605.2, "$owl$")]
    truth = Truth(true, [Event(3605.3, 3605.4, ""), Event(3605.5, 3606, "low")])
    overview = blank(tone_model, Span(3605, 3606))
    figure = detection_figure(tone_model, Recording("a.wav", found, 7200), overview, truth)
    FigureCanvasAgg(figure).draw()
    texts = set(texts_of(figure))
    assert {"a.wav    1 found here, of 2; 2 true", "low (1)", "3605.2", "$owl$"} <= texts
    assert "not a class of the model" in texts and "fox" not in texts
    lanes = [(bar[:, 0].min(), int(-bar[:, 1].max())) for bar in shapes_named(figure, "true")]
    assert lanes == [(3605, 1), (3605.1, 2)]
    heights = [(box[:, 1].min(), box[:, 1].max()) for box in shapes_named(figure, "ignored")]
    assert heights == [(-3, 0), (-2, -1)]


def test_a_picture_says_what_it_has_nothing_of(tone_model):
    overview, recording = blank(tone_model, Span(60, 70)), Recording("a.wav", [], 3.5)
    texts = texts_of(detection_figure(tone_model, recording, overview, Truth(listed=False)))
    assert "the recording ends at 3.5 s, before this range" in texts
    assert "a.wav    0 found; not in the reference" in texts and "true" not in texts


def test_the_longest_title_stops_before_the_legend(tone_model):
    true = [Event(1, 2, str(number)) for number in range(60)]
    recording, truth = Recording("W" * 99, [], 9), Truth(true, [Event(3, 4, "")])
    figure = detection_figure(tone_model, recording, blank(tone_model), truth)
    (title,) = (text for text in figure.findobj(Text) if "50 of 62 classes" in text.get_text())
    assert title.get_window_extent().x1 < figure.legends[0].get_window_extent().x0


def test_a_brief_event_in_an_hour_shows_among_many_classes_and_names_stay_text(tone_model):
    classes = (*(f"class {number}" for number in range(99)), r"$\nonsense$")
    many = dataclasses.replace(tone_model, classes=classes, thresholds=np.full(100, 0.5))
    recording = Recording("$\\x$ \udce9.wav", [Event(900, 900.05, classes[-1])], 3600)
    figure = detection_figure(many, recording, blank(many))
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    texts = texts_of(figure)
    assert r"$\nonsense$ (1)" in texts
    assert sum(text.startswith("class ") for text in texts) == MOST_LANES - 1
    x, y = figure.axes[0].transData.transform((15, BASE - BAR - MOST_LANES)).astype(int)
    near = np.asarray(canvas.buffer_rgba())[::-1][y, x - 2 : x + 3, :3] / 255
    assert np.abs(near - to_rgb(FOUND)).max(axis=1).min() < 0.3


def test_the_longest_name_fits_and_every_column_has_a_pixel(tone_model):
    model = dataclasses.replace(tone_model, classes=("a", "W" * 99))
    figure = detection_figure(model, Recording("a.wav", [], 1), blank(model))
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
    figure = detection_figure(model, Recording("a.wav", events, 10.0), blank(model))
    return shapes_named(figure, name)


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
