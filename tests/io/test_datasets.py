import numpy as np
import pytest
from numpy.testing import assert_allclose

from sedjax.errors import SedjaxError
from sedjax.io.audio import Source, write_audio
from sedjax.io.datasets import cut_labelled_clips, read_backgrounds, read_clips
from tests.tones import RATE, tone, write_folders

LOW, HIGH = tone("low", 1), tone("high", 1)


def write_labels(path, rows):
    lines = ["filename onset offset event_label", *rows]
    path.write_text("".join(line.replace(" ", "\t") + "\n" for line in lines))
    return path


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


def test_labelled_events_are_cut_out_of_their_recordings(tmp_path, caplog):
    audio = np.random.default_rng(0).uniform(-0.5, 0.5, 200 * RATE).astype(np.float32)
    write_folders(tmp_path, {"audio": [audio, LOW, LOW]})
    rows = [
        "0.wav 1.5 150.25 long",
        "0.wav 0 2 a",
        "0.wav 199.5 200.05 a",
        "0.wav 7 7 point",
        "1.wav",
    ]
    labels = write_labels(tmp_path / "labels.tsv", rows)
    (clips,) = cut_labelled_clips([tmp_path / "audio"], labels, RATE)
    whole = read_backgrounds(tmp_path / "audio", RATE)[0]
    expected = {"a": [whole[:2000], whole[199_500:]], "long": [whole[1500:150_250]]}
    np.testing.assert_equal(clips, expected | {"point": [whole[6900:7100]]})
    assert "2.wav" in caplog.text


@pytest.mark.parametrize("validation", ["held", "train/held"])
def test_one_label_file_serves_training_and_validation(tmp_path, validation):
    write_folders(tmp_path, {"train": [LOW], validation: [HIGH]})
    rows = ["train/0.wav 0 0.5 low", f"{validation}/0.wav 0 0.5 high"]
    labels = write_labels(tmp_path / "labels.tsv", rows)
    sets = cut_labelled_clips([tmp_path / "train", tmp_path / validation], labels, RATE)
    assert [list(clips) for clips in sets] == [["low"], ["high"]]


def test_labels_without_an_event_are_refused(tmp_path):
    write_folders(tmp_path, {"audio": [LOW]})
    with pytest.raises(SedjaxError, match=r"labels\.tsv.*no event"):
        cut_labelled_clips(
            [tmp_path / "audio"], write_labels(tmp_path / "labels.tsv", ["0.wav"]), RATE
        )


def test_a_class_name_that_is_not_utf8_is_refused():
    with pytest.raises(SedjaxError, match=r"caf.*rename"):
        read_clips({b"caf\xe9".decode(errors="surrogateescape"): []}, 16_000)


@pytest.mark.parametrize(("separation", "warns"), [(0.4, False), (0.6, True)])
def test_events_too_close_for_the_detector_are_warned_of(tmp_path, caplog, separation, warns):
    write_audio(tmp_path / "audio" / "a.wav", np.sin(np.arange(3.0 * RATE)), RATE)
    (tmp_path / "a.txt").write_text("".join(f"{at}\t{at + 0.1}\tx\n" for at in (0, 0.5, 1)))
    cut_labelled_clips([tmp_path / "audio"], tmp_path / "a.txt", RATE, separation)
    assert ("2 of 3 events" in caplog.text) == warns
