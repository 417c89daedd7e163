import os
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sedjax.errors import SedjaxError
from sedjax.io import tables
from sedjax.io.tables import read_table, read_text


@pytest.fixture
def table(tmp_path):
    def read(content):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path)

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("delimiter", "\t,; ")
def test_encodings_line_ends_and_delimiters(table, encoding, newline, delimiter):
    rows = [["filename", "duration"], ["mésange.wav", "1.5"], ["€.wav", "2"]]
    text = "".join(delimiter.join(row) + newline for row in rows)
    assert table(text.encode(encoding)).rows == rows


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff")))
def test_utf8_is_never_taken_for_another_encoding(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.txt"
    path.write_bytes(b"1\t" + text.encode())
    assert read_text(path) == "1\t" + text


def test_rows_know_their_lines(table):
    read = table('\na,b\n,\n"two\nlines",c\n  \nd,e\n')
    assert read.rows == [["a", "b"], ["two\nlines", "c"], ["d", "e"]]
    assert list(read.lines) == [2, 4, 7]
    assert str(read.below(0).error(1, "why")).endswith("table.csv, line 7: why")


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_line_breaks_in_cells_count_towards_later_lines(table, newline):
    text = 'a,b\n"x\n\ny","\nz"\n\nc,d\n'.replace("\n", newline)
    assert list(table(text).lines) == [1, 2, 7]
    with pytest.raises(SedjaxError, match="line 8: a quote is not closed"):
        table(f'{text}e,"f{newline}g,h{newline}')


def test_titles_short_rows_and_odd_cells_do_not_change_the_delimiter(table):
    read = table("Site 1; night\nname,a,b\nx\ny,1,dog;cat\nz,2,'owl'\nw,3,\"a;b;c\"\n")
    assert read.delimiter == ","
    assert read.column(2) == ["", "b", "", "dog;cat", "'owl'", "a;b;c"]


@pytest.mark.parametrize(
    ("text", "values"),
    [("a;1,250\nb;2,500", [1.25, 2.5]), ("a\t1,250\nb\t0,5", [1.25, 0.5]), ('a,"1,5"', [1.5])],
)
def test_decimal_commas(table, text, values):
    assert table(text).numbers(1, "time") == values


@pytest.mark.parametrize("text", ["a\t500\nb\t1,250", "a;0.5\nb;1,250"])
def test_a_comma_that_may_mark_thousands_is_refused(table, text):
    with pytest.raises(SedjaxError, match=r"line 2: .*decimals or thousands"):
        table(text).numbers(1, "time")


@pytest.mark.parametrize("cell", ["nan", "inf", "1e999", "1:30", "soon", ""])
def test_a_bad_number_is_refused_by_line(table, cell):
    with pytest.raises(SedjaxError, match="line 2: the time is"):
        table(f"a\t1\nb\t{cell}\n").numbers(1, "time")


def test_an_unclosed_quote_does_not_swallow_rows(table):
    with pytest.raises(SedjaxError, match="line 2: a quote is not closed"):
        table('a,1\n"b,2\nc,3\n')


def test_binary_and_missing_files(table, tmp_path):
    with pytest.raises(SedjaxError, match="is not a text file"):
        table(b"PK\3\4\0\0")
    with pytest.raises(SedjaxError, match=r"absent\.tsv: cannot be read"):
        read_table(tmp_path / "absent.tsv")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no named pipes")
def test_a_pipe(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    threading.Thread(target=pipe.write_text, args=["a\t1\n"], daemon=True).start()
    assert read_table(pipe).rows == [["a", "1"]]


def test_limits(table, tmp_path):
    with (tmp_path / "big").open("wb") as stream:
        stream.truncate(tables.MAX_BYTES + 1)
    with pytest.raises(SedjaxError, match=r"more than [\d,]+ bytes"):
        read_table(tmp_path / "big")
    with pytest.raises(SedjaxError, match=r"more than [\d,]+ lines"):
        table(b"1\n" * (tables.MAX_LINES + 1))
    with pytest.raises(SedjaxError, match=r"more than [\d,]+ cells"):
        table(b"," * (tables.MAX_CELLS + 1))
