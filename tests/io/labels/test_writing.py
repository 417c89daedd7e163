import csv
import io
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sedjax.errors import UsageError
from sedjax.events import Event
from sedjax.io.labels import FORMATS, SUFFIXES, Recording, read_labels, write_labels

AWKWARD = [
    *("NA", "01", "1", "None", "=1+1", "'=1+1", "-1", "-2+3", "@x", "'tis", "\\", "# x", "a.wav"),
    *("a\tb", "a\r\nb", '"', '"a"', '5" gun', "a,'b',c", "a;b", " a ", "../x", "<script>", "鳥"),
    *("onset", "filename", "Begin Time (s)"),
]
NIGHT = [
    Recording("a.wav", [Event(0.5, 1.25, "dog", 0.75)], 60.0, Path("/audio/a.wav"), 16_000),
    Recording("b.wav", [], 30.0, Path("/audio/b.wav"), 16_000),
    Recording("x/a.wav", [Event(1, 2, "door slam")], 9.0, Path("/audio/x/a.wav"), 48_000),
]

texts = st.sampled_from(AWKWARD) | st.text("a1 \t\n\r\"',;=-\\#.é", min_size=1, max_size=6)
times = st.integers(0, 86_400 * 10**6).map(lambda microseconds: microseconds / 10**6)
events = st.builds(lambda a, b, label: Event(min(a, b), max(a, b), label), times, times, texts)


def written(recordings, format):
    stream = io.StringIO()
    write_labels(stream, recordings, format)
    return stream.getvalue()


def saved(folder, recordings, format):
    path = folder / f"track{SUFFIXES[format]}"
    path.write_bytes(written(recordings, format).encode())
    return path


@pytest.mark.parametrize("format", FORMATS)
def test_awkward_names_and_labels_come_back_unchanged(tmp_path, format):
    for text in AWKWARD:
        events = [Event(35999.000001, 36000.123456, text)] * 2
        labels = read_labels(saved(tmp_path, [Recording(text, events, 36001)], format))
        assert labels == {"track" if format == "audacity" else text: events}


@pytest.mark.parametrize("format", FORMATS)
@given(labels=st.dictionaries(texts, st.lists(events, max_size=4), min_size=1, max_size=4))
def test_any_labels_come_back_unchanged(tmp_path_factory, format, labels):
    if format == "audacity":
        labels = {"track": next(iter(labels.values()))}
    recordings = [Recording(name, events, 86_400.1) for name, events in labels.items()]
    if format == "raven":  # it has no row for a recording without events
        labels = {name: events for name, events in labels.items() if events} or {"track": []}
    assert read_labels(saved(tmp_path_factory.getbasetemp(), recordings, format)) == labels


@pytest.mark.parametrize("format", ["tsv", "raven", "json"])
def test_confidences_come_back(tmp_path, format):
    assert read_labels(saved(tmp_path, NIGHT, format))["a.wav"] == NIGHT[0].events


def test_the_dcase_table():
    assert written(NIGHT[:2], "tsv").splitlines() == [
        "filename\tonset\toffset\tevent_label\tconfidence",
        "a.wav\t0.500000\t1.250000\tdog\t0.750000",
        "b.wav\t\t\t\t",
    ]


def test_a_raven_table_lays_files_end_to_end():
    _, last = csv.DictReader(written(NIGHT, "raven").splitlines(), delimiter="\t")
    expected = {
        "Selection": "2",
        "Begin Time (s)": "91.000000",
        "End Time (s)": "92.000000",
        "File Offset (s)": "1.000000",
        "Begin Path": str(NIGHT[2].path.absolute()),
        "High Freq (Hz)": "24000.0",
    }
    assert expected.items() <= last.items()


def test_an_audacity_row_has_three_cells_whatever_the_label():
    track = written([Recording("a", [Event(0, 1, label) for label in AWKWARD], 1)], "audacity")
    assert [line.count("\t") for line in track.splitlines()] == [2] * len(AWKWARD)
    assert "\t=1+1\n" in track


@pytest.mark.parametrize("format", ["tsv", "raven"])
@pytest.mark.parametrize("text", ["=1+1", "+1+1", "-1+1", "@SUM(A1)", "\t=1+1"])
def test_a_formula_stays_text_in_a_spreadsheet(format, text):
    table = written([Recording(text, [Event(0, 1, text)], 1)], format)
    _, row = csv.reader(io.StringIO(table), delimiter="\t")
    assert not any(cell.startswith(tuple("=+-@\t")) for cell in row)


def test_names_that_start_with_a_dash_stay_as_other_tools_expect():
    assert "\n-0RW_30.000.wav\t" in written([Recording("-0RW_30.000.wav", [], 1)], "tsv")


@pytest.mark.parametrize("format", FORMATS)
def test_a_recording_is_written_before_the_next_is_asked_for(format):
    stream, seen = io.StringIO(), []

    def recordings():
        yield NIGHT[0]
        seen.append(stream.getvalue())

    write_labels(stream, recordings(), format)
    assert "dog" in seen[0]


def test_no_recordings_are_valid_json():
    assert json.loads(written([], "json")) == []


def test_wrong_usage():
    with pytest.raises(UsageError, match="holds one recording"):
        written(NIGHT, "audacity")
    with pytest.raises(UsageError, match="unknown label format 'xml'"):
        written(NIGHT, "xml")


def test_crowsetta_reads_what_we_write(tmp_path):
    formats = pytest.importorskip("crowsetta").formats
    events = [Event(0.5, 1.000001, "door slam"), Event(2, 3, '5" gun'), Event(4, 5, '"owl"')]
    expected = [event[:3] for event in events]
    night = [Recording("a.wav", events, 9, tmp_path / "a.wav", 16_000)]

    boxes = formats.bbox.Raven.from_file(saved(tmp_path, night, "raven")).to_bbox()
    assert [(box.onset, box.offset, box.label) for box in boxes] == expected

    track = formats.seq.AudSeq.from_file(saved(tmp_path, night, "audacity"))
    assert list(zip(track.start_times, track.end_times, track.labels, strict=True)) == expected

    table = formats.seq.SimpleSeq.from_file(
        saved(tmp_path, night, "tsv").rename(tmp_path / "table.csv"),
        columns_map={"onset": "onset_s", "offset": "offset_s", "event_label": "label"},
        read_csv_kwargs={"sep": "\t"},
    )
    assert list(zip(table.onsets_s, table.offsets_s, table.labels, strict=True)) == expected


@pytest.mark.parametrize(
    ("rate", "band", "cells"),
    [
        (11_025, None, ["0.0", "5512.5"]),
        (None, None, ["0.0", "20000.0"]),
        (1000, (7.85, 62.5), ["7.85", "62.5"]),
        (None, (0.125, 31.25), ["0.125", "31.25"]),
        (250_000, (11_000, 187_500), ["11000.0", "125000.0"]),
        (16_000, (11_000, 187_500), ["0.0", "8000.0"]),
    ],
)
def test_a_selection_spans_what_the_recording_holds_of_the_band(rate, band, cells):
    table = written([Recording("a.wav", [Event(0, 1, "call")], 2, None, rate, band)], "raven")
    assert table.splitlines()[1].split("\t")[5:7] == cells
