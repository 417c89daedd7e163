import numpy as np

from sedjax.events import Event
from sedjax.metrics import psds_from_events
from sedjax.report.psds import plot_psds, psds_figure


def result_for(labels, found):
    events = [Event(1, 2, label) for label in labels]
    return psds_from_events({"x": events}, [{"x": events[:found]}], {"x": 3600})


def test_the_drawn_curve_has_the_area_of_the_score():
    result = result_for("abcd", found=3)
    curve = psds_figure(result).axes[0].lines[0]
    x, y = curve.get_data()
    assert curve.get_drawstyle() == "steps-post"
    assert np.isclose(np.diff(x) @ y[:-1] / 100, 0.75 - np.sqrt(3) / 4)


def test_labels_stay_text(tmp_path):
    result = result_for([r"$\nonsense$", "_hidden", "<script>"], found=2)
    names = [text.get_text() for text in psds_figure(result).legends[0].get_texts()]
    assert {r"$\nonsense$ (1.000)", "_hidden (1.000)"} < set(names)
    plot_psds(result, tmp_path / "curve.svg")
    assert "<script>" not in (tmp_path / "curve.svg").read_text()


def test_of_many_classes_the_weakest_are_named():
    result = result_for([f"class {index}" for index in range(40)], found=39)
    names = [text.get_text() for text in psds_figure(result).legends[0].get_texts()]
    assert (len(names), names[1], names[-1]) == (12, "30 more", "class 39 (0.000)")
