from pathlib import Path

import pytest

from tests.archive.recordings import record_archive


@pytest.fixture
def truth(tmp_path, monkeypatch):
    """The events in `audio/`, a folder of recordings in a new working directory."""
    monkeypatch.chdir(tmp_path)
    return record_archive(Path("audio"))


@pytest.fixture
def detect(run, model_folder, truth):
    return lambda *arguments: run("detect", model_folder, *arguments)
