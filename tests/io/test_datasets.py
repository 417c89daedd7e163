import numpy as np
import pytest
from numpy.testing import assert_allclose

from sedjax.errors import SedjaxError
from sedjax.io.audio import Source, write_audio
from sedjax.io.datasets import read_backgrounds, read_clips
from tests.tones import RATE, tone, write_folders

LOW, HIGH = tone("low", 1), tone("high", 1)


def test_class_folders_give_clips_at_one_rate_without_the_litter(tmp_path):
    write_audio(tmp_path / "b é/deep/er/a.WAV", tone("low", 1, 44_100), 44_100)
    write_audio(tmp_path / "b é/z.wav", np.c_[LOW, LOW], RATE)
    write_audio(tmp_path / "01/a.wav", HIGH, RATE)
    (tmp_path / ".git").mkdir()
    for litter in ("README.txt", "01/._a.wav", "01/.DS_Store"):
        (tmp_path / litter).write_text("not audio")
    clips = read_clips(tmp_path, RATE)
    assert list(clips) == ["01", "b é"]
    found = np.array(clips["01"] + clips["b é"])
    assert_allclose(found[:, 50:-50], np.array([HIGH, LOW, LOW])[:, 50:-50], atol=0.01)


def test_silent_clips_are_left_out_and_a_silent_class_is_named(tmp_path, caplog):
    write_folders(tmp_path, {"low": [LOW, 0 * LOW, LOW[:0]]})
    assert len(read_clips(tmp_path, RATE)["low"]) == 1
    assert "2 silent" in caplog.text
    write_folders(tmp_path, {"hush": [0 * LOW]})
    with pytest.raises(SedjaxError, match=r"hush.*add"):
        read_clips(tmp_path, RATE)


def test_every_unreadable_clip_is_named_at_once(tmp_path):
    write_folders(tmp_path, {"a": [LOW, LOW], "b": [LOW]})
    (tmp_path / "a/text.wav").write_text("not audio")
    (tmp_path / "b/cut.wav").write_bytes((tmp_path / "b/0.wav").read_bytes()[:1000])
    with pytest.raises(SedjaxError, match=r"(?s)text\.wav.*cut\.wav"):
        read_clips(tmp_path, RATE)


def test_a_clip_outside_the_class_folders_is_named(tmp_path):
    write_audio(tmp_path / "stray.wav", LOW, RATE)
    with pytest.raises(SedjaxError, match="no class folders"):
        read_clips(tmp_path, RATE)
    write_folders(tmp_path, {"a": [LOW]})
    with pytest.raises(SedjaxError, match=r"stray\.wav"):
        read_clips(tmp_path, RATE)


def test_too_much_sound_is_refused_before_any_is_read():
    day = Source("day.wav", 16_000, 1, 86_400, lambda: pytest.fail("it was read"))
    with pytest.raises(SedjaxError, match=r"day\.wav.*limit"):
        read_clips({"a": [day] * 10}, 16_000)


def test_backgrounds_are_every_recording_below_a_folder(tmp_path):
    with pytest.raises(SedjaxError, match=tmp_path.name):
        read_backgrounds(tmp_path, RATE)
    write_folders(tmp_path, {".": [LOW], "street": [HIGH]})
    assert_allclose(read_backgrounds(tmp_path, RATE), [LOW, HIGH], atol=0.01)


def test_a_class_name_that_is_not_utf8_is_refused():
    with pytest.raises(SedjaxError, match=r"caf.*rename"):
        read_clips({b"caf\xe9".decode(errors="surrogateescape"): []}, 16_000)
