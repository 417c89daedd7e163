import pytest

from sedjax.errors import SedjaxError
from sedjax.io.atomic import whole_file, whole_folder

CONTENTS = ("table.csv", "part-*.txt")
OURS = {"out/table.csv": "old", "out/part-1.txt": "old", "out/part-2.txt": "old"}
NEW = {"out/table.csv": "new", "out/part-1.txt": "new"}


def make(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def files_in(root):
    leaves = [path for path in root.rglob("*") if path.is_file() or not any(path.iterdir())]
    return {
        path.relative_to(root).as_posix(): path.is_file() and path.read_text() for path in leaves
    }


def write(path, meanwhile=lambda: None):
    with whole_folder(path, CONTENTS) as folder:
        make(folder, {"table.csv": "new", "part-1.txt": "new"})
        meanwhile()


def interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    "before", [{}, OURS, OURS | {"out/.DS_Store": ""}, {"out.partial/x.partial/new/table.csv": ""}]
)
def test_a_folder_is_replaced_as_a_whole(tmp_path, before):
    make(tmp_path, before)
    write(tmp_path / "out")
    assert files_in(tmp_path) == NEW


@pytest.mark.parametrize("before", [{}, OURS])
def test_an_interruption_leaves_things_as_they_were(tmp_path, before):
    make(tmp_path, before)
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path / "out", interrupt)
    assert files_in(tmp_path) == before


@pytest.mark.parametrize(
    "before",
    [
        {"out": "a file"},
        {"out/thesis.tex": "mine"},
        {"out/table.csv": "mine, under one of our names"},
        {"out.partial/notes.txt": "mine"},
        OURS | {"out/notes/a.txt": "mine"},
        OURS | {"out/.git/HEAD": "mine"},
    ],
)
def test_what_is_not_ours_is_never_replaced(tmp_path, before):
    make(tmp_path, before)
    with pytest.raises(SedjaxError, match="out"):
        write(tmp_path / "out")
    assert files_in(tmp_path) == before


def test_a_file_put_there_during_the_work_is_kept(tmp_path):
    with pytest.raises(SedjaxError, match="notes"):
        write(tmp_path / "out", lambda: make(tmp_path, {"out/notes.txt": "mine"}))
    assert files_in(tmp_path) == {"out/notes.txt": "mine"}


def test_the_working_folder_is_not_replaced(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SedjaxError, match="new folder"):
        write(tmp_path)


def test_a_link_to_a_folder_stays_a_link(tmp_path):
    make(tmp_path / "disk", OURS)
    (tmp_path / "link").symlink_to(tmp_path / "disk/out")
    write(tmp_path / "link")
    assert (tmp_path / "link").is_symlink()
    assert files_in(tmp_path / "disk") == NEW


def test_a_file_changes_only_once_it_is_whole(tmp_path):
    make(tmp_path, {"a.txt": "old"})
    with pytest.raises(KeyboardInterrupt), whole_file(tmp_path / "a.txt") as draft:
        draft.write_text("ne")
        interrupt()
    assert files_in(tmp_path) == {"a.txt": "old"}
    with whole_file(tmp_path / "a.txt") as draft:
        draft.write_text("new")
    assert files_in(tmp_path) == {"a.txt": "new"}
