import csv

import numpy as np
import pytest
import soundfile

import sedjax
from sedjax.scenes import SceneSettings, synthesize

OPTIONS = "--duration 3 --events 4 --keep 0.5 --snr 10 --trim --seed 5".split()  # noqa: SIM905


def test_synth_writes_the_librarys_scenes_and_replaces_its_own_folder(run, clip_folders, tmp_path):
    out = tmp_path / "scenes"
    for scenes in (3, 2):
        outcome = run("synth", clip_folders, "--out", out, "--scenes", scenes, *OPTIONS)
        assert (outcome.code, outcome.out) == (0, "")

    settings = SceneSettings(scenes=2, duration=3.0, events=4, trim=True, seed=5)
    expected = synthesize(sedjax.read_clips(clip_folders, 16_000), 16_000, settings, 0.5, 10.0)
    rows = list(csv.DictReader((out / "reference.tsv").read_text().splitlines(), delimiter="\t"))
    assert len(rows) == 8
    for file, (audio, events) in zip(sorted(out.glob("*.wav")), expected, strict=True):
        np.testing.assert_equal(soundfile.read(file, dtype="float32"), (audio, 16_000))
        own = [row for row in rows if row["filename"] == file.name]
        assert [row["event_label"] for row in own] == [event.label for event in events]
        times = [float(row[column]) for row in own for column in ("onset", "offset")]
        assert times == pytest.approx([time for event in events for time in event[:2]], abs=1e-3)
