import re
from pathlib import Path

import numpy as np

PAGE = Path(__file__).parents[1] / "docs" / "api.md"


def test_the_api_examples_run(clip_folders, tmp_path, monkeypatch):
    (tmp_path / "clips").symlink_to(clip_folders)
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL):
        exec(example, names)
    assert {event.label for event in names["events"]} == {event.label for event in names["truth"]}
    assert np.isfinite(names["saliency"]).all() and np.any(names["saliency"])
    assert names["result"].best("shape", 1, None).f1 > 0.5
