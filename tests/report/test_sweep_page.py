import dataclasses
from html.parser import HTMLParser

import numpy as np
import pytest

from sedjax.report.sweep_page import (
    earliness_spectrograms,
    f1_by_delay,
    f1_by_earliness,
    precision_recall,
    write_sweep,
)
from sedjax.report.tables import f1_table
from sedjax.scenes import SceneSettings
from sedjax.sweep import Conditions, SweepResult
from tests import tiny, tiny_causal, tones

# 20 references and 20 detections everywhere, so that F1 is hits / 20.
HITS = np.reshape([[19, 2, 3], [4, 15, 6], [11, 8, 9], [0, 7, 1]], (2, 2, 1, 3))
# Without noise, two sounds are named after 30 ms and one after 50; in noise, all six after 90.
DELAYS = np.zeros((2, 2, 1, 101), int)
DELAYS[0, 0, 0, [30, 50]], DELAYS[0, 1, 0, 90] = (2, 1), 6
RESULT = SweepResult(
    ("tones",),
    Conditions(keeps=(1.0, 0.125), snrs=(None, 0.0), thresholds=(0.2, 0.6)),
    SceneSettings(scenes=2, duration=3.0, events=10),
    HITS,
    np.full_like(HITS, 20),
    DELAYS,
)
PUBLISHED = {("tones", 0.125, None): 0.123}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def report(folder, model, classes):
    clips = dict.fromkeys(classes, tones.CLIPS["low"])
    write_sweep(folder, RESULT, dataclasses.replace(model, classes=classes), clips, PUBLISHED)
    return Page(folder / "report.html")


def test_the_page_needs_no_other_file_and_class_names_stay_text(tone_model, tmp_path):
    classes = ("<script>alert(1)</script>", r"$x$ $\nonsense{$ {{ 7 * 7 }}")
    page = report(tmp_path / "out", tone_model, classes)
    assert "script" not in page.tags
    assert all(label in page.text for label in classes)
    assert len(page.links) == 4
    assert all(link.startswith("data:image/png;base64,iVBOR") for link in page.links)
    assert all(figure in page.text for figure in ("0.950", "0.750", "0.450", "0.123"))


def test_the_text_table_has_a_row_per_kept_fraction_and_a_column_per_noise_level():
    def cells(table):
        return [[cell.strip() for cell in line.split("|")[2:-1]] for line in table.splitlines()]

    header, _, *rows = cells(f1_table(RESULT, PUBLISHED))
    assert header == ["kept", "clean", "0 dB"]
    assert rows == [["100%", "0.950", "0.750"], ["12.5%", "0.550 (0.123)", "0.350"]]
    own = cells(f1_table(RESULT, own=True))[2:]
    assert own == [["100%", "0.150", "0.300"], ["12.5%", "0.450", "0.050"]]


def test_the_figures_plot_the_counts():
    def lines(figure):
        return {line.get_label(): list(line.get_ydata()) for line in figure.axes[0].lines}

    assert lines(precision_recall(RESULT)) == {"clean": [0.95, 0.1], "0 dB": [0.2, 0.75]}
    by_earliness = lines(f1_by_earliness(RESULT, {}))
    assert (by_earliness["clean"], by_earliness["0 dB"]) == ([0.95, 0.55], [0.75, 0.35])


def test_the_delay_figure_rises_to_the_models_own_f1_as_labels_come_in_time():
    clean, noisy = f1_by_delay(RESULT).axes[0].lines
    assert clean.get_label() == "clean: median never"
    seconds = [0.029, 0.03, 0.05, 0.09]
    assert np.interp(seconds, *clean.get_data()).tolist() == [0, 0.1, 0.15, 0.15]
    assert np.interp(seconds, *noisy.get_data()).tolist() == [0, 0, 0, 0.3]


def test_a_bats_excerpt_is_brief_and_shows_its_band():
    rate, band = 256_000, {"low_hz": 11e3, "high_hz": 120e3}
    times = {"resolution": 0.0005, "window": 0.001, "delay": 0.003}
    model = tiny.untrained(tiny_causal.detector(sample_rate=rate, **band, **times), ("bat",))
    result = dataclasses.replace(RESULT, scenes=SceneSettings(1, duration=0.5, events=3))
    whole, cut = earliness_spectrograms(result, {"bat": [tiny.tone(4e4, 0.005, rate)]}, model).axes
    assert (cut.get_xlabel(), cut.get_ylim()) == ("time (milliseconds)", (11, 120))
    assert np.ptp(cut.get_xlim()) == pytest.approx(187.5)
    assert np.ptp(whole.lines[0].get_xdata()) == pytest.approx(5)
    assert whole.images[0].get_clim() == cut.images[0].get_clim()
