import numpy as np
import pytest
import soundfile

from sedjax.errors import SedjaxError
from sedjax.io.audio import write_audio, writing
from tests.io.audio.sounds import RATE, chirps, load, noise


@pytest.mark.parametrize("shape", [(999,), (999, 2)])
@pytest.mark.parametrize("level", [1e-7, 3])
def test_loud_and_quiet_samples_are_kept_exactly(tmp_path, shape, level):
    samples = noise(*shape, level=level)
    write_audio(tmp_path / "new" / "a.wav", samples, RATE)
    found, rate = soundfile.read(tmp_path / "new" / "a.wav", dtype="float32")
    np.testing.assert_array_equal(found, samples)
    assert rate == RATE


def test_the_file_holds_no_time_of_day(tmp_path):
    write_audio(tmp_path / "a.wav", noise(99), RATE)
    assert "time stamp : 0\n" in soundfile.info(tmp_path / "a.wav").extra_info


def test_too_much_for_wav_becomes_rf64(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "MAX_WAV_BYTES", 1000)
    write_audio(tmp_path / "a.wav", chirps(RATE), RATE)
    assert soundfile.info(tmp_path / "a.wav").format == "RF64"
    np.testing.assert_array_equal(load(tmp_path / "a.wav"), chirps(RATE))


def test_failures_are_named_and_leave_nothing(tmp_path):
    with pytest.raises(SedjaxError, match=r"a\.wav: not written.*NaN"):
        write_audio(tmp_path / "a.wav", [0.0, np.nan], RATE)
    assert not any(tmp_path.iterdir())
    (tmp_path / "file").touch()
    with pytest.raises(SedjaxError, match=r"a\.wav: cannot be written"):
        write_audio(tmp_path / "file" / "a.wav", noise(99), RATE)


@pytest.mark.parametrize(
    ("shape", "rate"), [((0,), RATE), ((99, 9), RATE), ((99,), 655_360), ((99,), 65_536)]
)
def test_what_flac_cannot_hold_is_named(tmp_path, shape, rate):
    with pytest.raises(SedjaxError, match=r"a\.flac: FLAC cannot hold .* write a \.wav"):
        write_audio(tmp_path / "a.flac", noise(*shape), rate)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("rate", [65_535, 655_350])
def test_flac_at_its_limits(tmp_path, caplog, rate):
    write_audio(tmp_path / "a.flac", noise(99, 8), rate)
    np.testing.assert_allclose(soundfile.read(tmp_path / "a.flac")[0], noise(99, 8), atol=2e-7)
    assert not caplog.records


def test_flac_clips_aloud(tmp_path, caplog):
    write_audio(tmp_path / "a.flac", [3, -2, 0.5], RATE)
    assert soundfile.read(tmp_path / "a.flac")[0] == pytest.approx([1, -1, 0.5])
    assert "a.flac: peaks of up to 3 are clipped" in caplog.text
