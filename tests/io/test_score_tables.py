import numpy as np
import pytest

from sedjax.errors import SedjaxError
from sedjax.io.estimates import read_score_tables
from sedjax.io.score_tables import (
    read_durations,
    read_score_table,
    score_writer,
)

HEADER = "onset\toffset\tdog\n"


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_pieces_come_back_as_one_table_to_the_last_bit(tmp_path, dtype):
    classes = ("dog bark", "=1+1", 'a\t"b"', "é", "01")
    edges = 36_000 + np.arange(5001) / 86.13
    scores = (np.random.default_rng(0).random((5000, 5)) ** 20).astype(dtype)
    with score_writer(tmp_path / "a.tsv", classes) as writer:
        for start, stop in ((0, 1), (1, 1), (1, 5000)):
            writer.write(edges[start : stop + 1], scores[start:stop])
    table = read_score_table(tmp_path / "a.tsv")
    assert table.classes == classes
    assert "\t=" not in (tmp_path / "a.tsv").read_text()
    np.testing.assert_array_equal(table.edges, edges)
    np.testing.assert_array_equal(table.scores.astype(dtype), scores)


def test_rounding_between_pieces_is_closed(tmp_path):
    with score_writer(tmp_path / "a.tsv", ["dog"]) as writer:
        writer.write([0, 0.3], [[0.5]])
        writer.write([0.1 + 0.2, 0.6], [[0.25]])
    assert (tmp_path / "a.tsv").read_text() == HEADER + "0.0\t0.3\t0.5\n0.3\t0.6\t0.25\n"


def test_a_gap_between_pieces_leaves_no_file(tmp_path):
    with pytest.raises(ValueError, match="starts at 2"), score_writer(tmp_path / "a", ["x"]) as out:
        out.write([0, 1], [[0.5]])
        out.write([2, 3], [[0.5]])
    assert not list(tmp_path.iterdir())


def test_a_recording_without_frames(tmp_path):
    with score_writer(tmp_path / "a.tsv", ["dog"]):
        pass
    assert read_score_table(tmp_path / "a.tsv").scores.shape == (0, 1)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        "onset|offset|café\r\n0|0.5|1e-3\r\n0.5|1|0.25\r\n\r\n",
        "Onset |Offset |café \n0|0.5|0.001\n0.5|1|0.25\n",
        "onset|offset|café|\n0|0.5|0.001|\n \n0.5|1|0.25|\n|||\n",
        ",onset,offset,café\n0,0,0.5,0.001\n1,0.5,1,0.25\n",
        "|onset|offset|café\n0|0|0.5|0.001\n1|0.5|1|0.25\n",
        'Night 3\n\n"onset";"offset";"café"\n"0";"0,5";"0,001"\n"0,5";"1";"0,25"\n',
    ],
)
def test_a_score_table_saved_again_by_pandas_or_a_spreadsheet(tmp_path, text, encoding):
    (tmp_path / "a.csv").write_bytes(text.replace("|", "\t").encode(encoding))
    (tmp_path / "notes.txt").write_bytes(b"\0")
    [(name, table)] = read_score_tables(tmp_path).items()
    assert (name, table.classes) == ("a", ("café",))
    assert (table.edges.tolist(), table.scores.tolist()) == ([0, 0.5, 1], [[0.001], [0.25]])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_large_score_table_in_any_encoding(tmp_path, monkeypatch, encoding):
    monkeypatch.setattr("sedjax.io.score_tables.MAX_RESAVED_BYTES", 10)
    rows = "".join(f"{second}\t{second + 1}\t0.5\n" for second in range(20))
    (tmp_path / "a.tsv").write_text("onset\toffset\tcafé\n" + rows, encoding)
    table = read_score_tables(tmp_path)["a"]
    assert (table.classes, table.scores.shape) == (("café",), (20, 1))


def test_a_large_score_table_must_be_plain(tmp_path, monkeypatch):
    monkeypatch.setattr("sedjax.io.score_tables.MAX_RESAVED_BYTES", 10)
    (tmp_path / "a.tsv").write_text(HEADER + "0\t1\t0.5\n")
    (tmp_path / "b.tsv").write_text(HEADER + "0\t1\t0,5\n")
    assert read_score_table(tmp_path / "a.tsv").scores.tolist() == [[0.5]]
    with pytest.raises(SedjaxError, match=r"b\.tsv: .* must be plain .*'0,5'"):
        read_score_tables(tmp_path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "header"),
        (HEADER + "0\t1\thigh\n", "line 2: the score of 'dog' is 'high'"),
        (HEADER + "0\t1\t0.5\t0.5\n", "line 2: has 4 cells"),
        (HEADER + "0\t1\t0.5\n1\t2\n", "line 3: the score of 'dog' is missing"),
        (HEADER + "0\t1\t0.5\n1\t2\tnan\n", "line 3.*finite"),
        (HEADER + "0\t1\t0.5\n2\t3\t0.5\n", "line 3.*start where"),
    ],
)
def test_damaged_score_tables(tmp_path, text, message):
    (tmp_path / "a.tsv").write_text(text)
    with pytest.raises(SedjaxError, match=f"a.tsv.*{message}"):
        read_score_table(tmp_path / "a.tsv")


def test_events_with_their_times_first_are_not_scores(tmp_path):
    (tmp_path / "a.tsv").write_text("onset\toffset\tevent_label\tfilename\n0\t1\t7\t01\n")
    assert not read_score_tables(tmp_path)


def test_durations_in_any_dialect_with_repeats_and_failed_files(tmp_path):
    rows = ["Night 3", "Status;Duration;Filename", "ok;9,5;a.wav", "ok;9,5;a.wav", "failed;;b.wav"]
    rows += [rows[1], "ok;3;01"]
    (tmp_path / "d.csv").write_text("\r\n".join(rows), encoding="utf-16")
    assert read_durations(tmp_path / "d.csv") == {"a.wav": 9.5, "01": 3}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "header"),
        ("a.wav\t10\n", "header"),
        ("filename\tduration\na.wav\t-1\n", "line 2.*negative"),
        ("filename\tduration\na.wav\tlong\n", "line 2.*long"),
        ("filename\tduration\na.wav\t1\na.wav\t2\n", "line 3.*a.wav"),
        ("filename\tduration\na.wav\t1\nb.wav\t2\nSumme\t3\n", "line 4: 'Summe' .* total"),
    ],
)
def test_damaged_durations(tmp_path, text, message):
    (tmp_path / "d.tsv").write_text(text)
    with pytest.raises(SedjaxError, match=f"d.tsv.*{message}"):
        read_durations(tmp_path / "d.tsv")
