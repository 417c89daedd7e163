import dataclasses
import io
import warnings

from matplotlib.figure import Figure

from sedjax.report.drawing import write_label
from sedjax.report.tables import validation_report
from sedjax.report.text import padded, printable, shortened

CLEARS_THE_SCREEN = "\x1b[2J"


def test_only_what_cannot_be_shown_is_escaped():
    assert printable("a\x1b\n\x9b\udce9") == r"a\x1b\n\x9b\udce9"
    assert printable("犬\u3000é\u200c\\") == "犬\u3000é\u200c\\"


def test_a_long_name_keeps_both_ends():
    assert shortened("warbler, call 12", 10) == "warb…ll 12"


def test_columns_line_up_after_escaping():
    assert padded([["a\t", "1"], ["b", "22"]], numbers=True) == [[r"a\t", " 1"], ["b  ", "22"]]


def test_a_letter_that_the_usual_font_lacks_comes_from_another(caplog):
    axes = Figure().subplots()
    write_label(axes, 0.5, 0.5, "\N{SCRIPT SMALL G}\N{MATHEMATICAL BOLD FRAKTUR CAPITAL A}")
    with warnings.catch_warnings(action="error"):  # matplotlib warns of a missing glyph
        axes.figure.savefig(io.BytesIO())
    assert len(axes.texts[0].get_fontfamily()) > 1
    assert not caplog.records  # it logs each family that is not installed


def test_a_label_does_not_drive_the_terminal(tone_model, run, tmp_path):
    figures = tone_model.record.training["validation"]
    figures = figures | {
        "classes": {CLEARS_THE_SCREEN: figures["classes"]["low"]},
        "confusions": [[CLEARS_THE_SCREEN, "dog", 1]],
    }
    record = dataclasses.replace(tone_model.record, training={"validation": figures})
    model = dataclasses.replace(tone_model, classes=(CLEARS_THE_SCREEN, "dog"), record=record)
    model.save(tmp_path / "model")
    shown = run("info", tmp_path / "model").out, run("info", tmp_path / CLEARS_THE_SCREEN).err
    for text in (*shown, validation_report(model)):
        assert r"\x1b[2J" in text and "\x1b" not in text
