import re
from pathlib import Path

import numpy as np
import pytest

from tests import tiny_causal

DOCS = Path(__file__).parents[1] / "docs"


@pytest.fixture
def run_examples(clip_folders, tmp_path, monkeypatch):
    """A function that runs a page's Python beside `clips/`, and returns the names it defined."""
    (tmp_path / "clips").symlink_to(clip_folders)
    monkeypatch.chdir(tmp_path)

    def run(page, **given):
        names = {"__name__": __name__, **given}
        text = (DOCS / page).read_text("utf-8")
        for example in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
            exec(example, names)
        return names

    return run


def labels(events):
    return {event.label for event in events}


def test_the_api_examples_run(run_examples):
    names = run_examples("api.md")
    assert labels(names["events"]) == labels(names["truth"])
    assert np.isfinite(names["saliency"]).all() and np.any(names["saliency"])
    assert names["result"].best("shape", 1, None).f1 > 0.5


def test_the_streaming_examples_run(run_examples, causal_model):
    audio = tiny_causal.scene()
    names = run_examples("listen.md", model=causal_model, audio=audio)
    detected = causal_model.detect(audio, causal_model.sample_rate)
    assert sorted(event[:3] for event in names["events"]) == [event[:3] for event in detected]
    assert names["started"] == len(detected) > 0


def test_the_gradient_examples_run(run_examples):
    names = run_examples("gradients.md")
    assert np.any(names["model"].weights.params["gains"])
    assert labels(names["events"]) == labels(names["truth"])

    by_frame, event = np.abs(names["saliency"]).sum(axis=1), names["events"][0]
    assert event.onset <= by_frame.argmax() / 200 <= event.offset
    assert Path("saliency.png").is_file()

    assert names["after"] > names["before"] + 0.2
