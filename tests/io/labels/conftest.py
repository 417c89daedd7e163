import pytest

from sedjax.io.labels import read_labels


@pytest.fixture
def save(tmp_path):
    """Write a file below `tmp_path`; `|` stands for a tab."""

    def save_text(text, name="labels.txt", encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.replace("|", "\t").encode(encoding))
        return path

    return save_text


@pytest.fixture
def read(save):
    return lambda *arguments, **options: read_labels(save(*arguments, **options))
