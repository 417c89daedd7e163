"""What `--plot` shows, and the band in Raven tables."""

from pathlib import Path

import pytest

from sedjax.archive import Shard, detect_files
from sedjax.archive.resuming import Journal
from sedjax.errors import UsageError
from sedjax.events import Event
from sedjax.io.audio import write_audio
from sedjax.report import detection
from sedjax.report.overview import Truth
from tests import tiny, tiny_causal
from tests.archive.recordings import contents

REFERENCE = """filename\tonset\toffset\tevent_label\tkind
site/A.flac\t1\t2\tlow\tsong
site/A.flac\t3\t4\tunsure\tcall
site/A.flac\t5\t6\towl\tcall
b.wav\t\t\t\t
elsewhere.wav\t1\t2\tfox\tcall
"""


def banded(low, high):
    """It finds something in any recording."""
    return tiny.untrained(tiny_causal.detector(low_hz=low, high_hz=high)).with_thresholds(0)


@pytest.fixture(scope="module")
def model():
    return banded(107.85, 1500.0)


@pytest.fixture(scope="module")
def model_folder(model, tmp_path_factory):
    model.save(path := tmp_path_factory.mktemp("saved") / "model")
    return path


@pytest.fixture
def truth(tmp_path, monkeypatch):
    """`audio/` and `reference.tsv`, in a new working directory. `c.wav` is at half the rate."""
    monkeypatch.chdir(tmp_path)
    for name, rate, seconds in (("a", 4000, 8), ("b", 4000, 5), ("c", 2000, 5)):
        write_audio(f"audio/{name}.wav", 0.1 * tiny.noise(seconds * rate), rate)
    Path("reference.tsv").write_text(REFERENCE)


@pytest.fixture
def drawn(monkeypatch):
    """Each picture's truth, by recording. Its file holds its span and truth, as that is quick."""
    truths = {}

    def plot(path, model, recording, overview, truth):
        truths[recording.name] = truth
        path.write_text(repr((overview.span, truth)))

    monkeypatch.setattr(detection, "plot_detection", plot)
    return truths


@pytest.fixture
def interrupt(detect, monkeypatch):
    """Run `detect` until two recordings are done."""

    def add(journal, recording, stamp, add=Journal.add):
        if len(journal.stamps()) == 2:
            raise KeyboardInterrupt
        add(journal, recording, stamp)

    def until_two(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr(Journal, "add", add)
            assert detect("audio", *arguments).code == 130

    return until_two


def test_a_range_changes_the_pictures_alone_even_past_a_recordings_end(detect):
    whole = detect("audio", "--scores", "whole")
    part = detect("audio", "--scores", "part", "--plot", "plots", "--plot-range", "6,7")
    assert (part.code, part.out) == (0, whole.out)
    assert contents(Path("part")) == contents(Path("whole"))
    assert [picture[:4] for picture in contents(Path("plots")).values()] == [b"\x89PNG"] * 3


def test_the_reference_is_paired_as_score_pairs_it(detect, drawn):
    outcome = detect("audio", "--plot", "p", "--reference", "reference.tsv", "--ignore", "unsure")
    assert drawn == {
        "a.wav": Truth([Event(1, 2, "low"), Event(5, 6, "owl")], [Event(3, 4, "")]),
        "b.wav": Truth([], []),
        "c.wav": Truth(listed=False),
    }
    assert "does not list c.wav\n" in outcome.err and "the model lacks: owl\n" in outcome.err


def test_a_column_may_be_chosen_and_a_shard_may_lack_labels(model, truth, drawn):
    options = {"plot": "p", "reference": "reference.tsv", "label_column": "kind"}
    for index in range(1, 6):
        detect_files(model, "audio", "out", shard=Shard(index, 5), **options)
    assert [event.label for event in drawn["a.wav"].events] == ["song", "call", "call"]
    assert not drawn["c.wav"].listed


def test_one_track_goes_with_one_recording_whatever_its_name(detect, drawn):
    Path("Label Track.txt").write_text("1\t2\tlow\n")
    detect("audio/c.wav", "--plot", "p", "--reference", "Label Track.txt")
    assert drawn["c.wav"].events == [Event(1, 2, "low")]


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        ("--plot-range 1,2", 2, "go with --plot"),
        ("--reference reference.tsv", 2, "go with --plot"),
        ("--plot p --ignore owl", 2, "go with --reference"),
        ("--plot p --label-column kind", 2, "go with --reference"),
        *((f"--plot p --plot-range={r}", 2, "START,END") for r in ("1", "2,2", "-1,2", "1,nan")),
        ("--plot p --plot-range 1:2", 2, "not a number"),
        ("--plot p --plot-range 1e300,inf", 2, "no recording is so long"),
        ("--plot p --reference reference.tsv --label-column species", 2, "no table has"),
        ("--plot p --reference reference.tsv", 1, "lists none of the recordings"),
        ("--plot p --reference typo.tsv", 1, "typo.tsv"),
    ],
)
def test_wrong_options_write_nothing(detect, arguments, code, cause):
    before = contents(Path())
    outcome = detect("audio/c.wav", "--out", "e.tsv", *arguments.split())
    assert (outcome.code, contents(Path())) == (code, before)
    assert cause in outcome.err


def test_python_refuses_a_range_without_pictures_too(model, truth):
    with pytest.raises(UsageError, match="go with --plot"):
        detect_files(model, "audio", "e.tsv", plot_range=(1, 2))


@pytest.mark.parametrize(
    ("then", "now", "redone"),
    [
        ("--plot-range 1,2", "--plot-range 1,2", "c"),
        ("--plot-range 1,2", "--plot-range 1,3", "abc"),
        ("--plot-range 1,2", "", "abc"),
        ("", "--reference reference.tsv", "abc"),
        ("--reference reference.tsv", "--reference reference.tsv --ignore owl", "ac"),
    ],
)
def test_resuming_redraws_what_shows_something_else(detect, interrupt, drawn, then, now, redone):
    interrupt("--out", "e.tsv", "--plot", "p", *then.split())
    drawn.clear()
    assert detect("audio", "--out", "e.tsv", "--plot", "p", "--resume", *now.split()).code == 0
    assert "".join(name[0] for name in drawn) == redone
    detect("audio", "--plot", "whole", *now.split())
    assert contents(Path("p")) == contents(Path("whole"))


def test_resuming_redraws_what_another_run_has_replaced(detect, interrupt, drawn):
    interrupt("--out", "e.tsv", "--plot", "p")
    whole = Path("p/a.png").read_text()
    detect("audio/a.wav", "--plot", "p", "--plot-range", "1,2")
    assert Path("p/a.png").read_text() != whole
    detect("audio", "--out", "e.tsv", "--plot", "p", "--resume")
    assert Path("p/a.png").read_text() == whole


def bands(table):
    rows = [line.split("\t") for line in table.splitlines() if not line.startswith("Selection")]
    return {(row[7], row[5], row[6]) for row in rows}


def test_every_raven_table_has_the_band_that_its_recording_holds(detect, interrupt):
    tops = {"a.wav": "1500.0", "b.wav": "1500.0", "c.wav": "1000.0"}
    expected = {(name, "107.85", top) for name, top in tops.items()}
    assert bands(detect("audio", "--format", "raven").out) == expected
    detect("audio", "--format", "raven", "--out", "out")
    assert bands("".join(path.read_text() for path in Path("out").glob("*.txt"))) == expected
    interrupt("--out", "e.selections.txt")
    detect("audio", "--out", "e.selections.txt", "--resume")
    assert bands(Path("e.selections.txt").read_text()) == expected


def test_the_rows_kept_of_a_spoilt_recording_keep_their_models_band(model, truth):
    Path("audio/c.wav").unlink()
    detect_files(model, "audio", "e.selections.txt")
    Path("audio/b.wav").write_text("spoilt")
    detect_files(banded(200.0, 900.0), "audio", "e.selections.txt")
    table = Path("e.selections.txt").read_text()
    assert bands(table) == {("a.wav", "200.0", "900.0"), ("b.wav", "107.85", "1500.0")}
