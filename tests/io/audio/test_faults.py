"""A bad file is named with its cause; an unfinished one is used."""

import contextlib
import os
import struct
import subprocess
import sys

import numpy as np
import pytest

from sedjax.errors import SedjaxError
from sedjax.io.audio import limits, open_audio
from tests.io.audio.sounds import RATE, chirps, encode, error_db, load, noise, patch, write

FFMPEG_CODECS = {"m4a": "aac", "mp4": "aac", "mkv": "flac", "avi": "pcm_s16le", "aac": "aac"}
KINDS = ["wav", "rf64", "w64", "aiff", "caf", "au", "nist", "flac", "ogg", "opus", "mp3"]
KINDS += FFMPEG_CODECS


def noise_file(folder, kind):
    path, samples = folder / f"a.{kind}", noise(RATE)
    if kind in FFMPEG_CODECS:
        options = {"movflags": "faststart"} if kind == "mp4" else None
        return encode(path, samples, RATE, FFMPEG_CODECS[kind], options=options)
    return write(path, samples, **({"format": "OGG", "subtype": "OPUS"} if kind == "opus" else {}))


@pytest.mark.parametrize("kind", KINDS)
def test_truncation(tmp_path, kind):
    path = noise_file(tmp_path, kind)
    data = path.read_bytes()
    for kept in (len(data) * 6 // 10, len(data) - 50):
        path.write_bytes(data[:kept])
        with pytest.raises(SedjaxError, match=rf"a\.{kind}: is truncated"):
            load(path)


def test_truncation_behind_much_metadata(tmp_path):
    data = write(tmp_path / "a.wav", noise(RATE)).read_bytes()
    (tmp_path / "a.wav").write_bytes(data[:36] + b"note\1\0\0\0x\0" * 300 + data[36:-2])
    with pytest.raises(SedjaxError, match="is truncated"):
        open_audio(tmp_path / "a.wav")


@pytest.mark.parametrize("kind", ["flac", "ogg", "mp3"])
def test_damage_in_the_middle(tmp_path, kind):
    path = write(tmp_path / f"a.{kind}", noise(6 * RATE))
    patch(path, path.stat().st_size // 2, np.random.default_rng(0).bytes(2000))
    with pytest.raises(SedjaxError, match="truncated or damaged"):
        load(path)


@pytest.mark.parametrize("kind", KINDS)
def test_damaged_headers_give_samples_or_our_error(tmp_path, kind):
    path = noise_file(tmp_path, kind)
    data, random = path.read_bytes(), np.random.default_rng(0)
    for _ in range(12):
        path.write_bytes(data)
        patch(path, random.integers(100), random.bytes(2))
        with contextlib.suppress(SedjaxError):
            assert np.isfinite(load(path)).all()
        path.write_bytes(data[: random.integers(100)])
        with contextlib.suppress(SedjaxError):
            assert len(load(path)) == 0


@pytest.mark.parametrize(
    ("riff_size", "data_size"),
    [(0, 0), (36, 0), (8, 0), (2**32 - 1, 2**32 - 1), (0x7FFF_F024, 0x7FFF_F000), (4036, 4000)],
)
def test_unfilled_wav_length_is_read_with_a_warning(tmp_path, caplog, riff_size, data_size):
    path = write(tmp_path / "a.wav", np.c_[chirps(RATE), chirps(RATE)])
    patch(path, 4, struct.pack("<I", riff_size))
    patch(path, 40, struct.pack("<I", data_size))
    path.write_bytes(path.read_bytes() + b"\0")  # power failed in the middle of a sample
    assert open_audio(path).duration == pytest.approx(2, abs=0.01)
    assert "a.wav: its length was never filled in" in caplog.text
    assert error_db(load(path), chirps(RATE)) < -60


@pytest.mark.parametrize(
    ("name", "position", "size"), [("a.rf64", 20, bytes(24)), ("a.w64", 96, b"\xff" * 7 + b"\x7f")]
)
def test_unfilled_64_bit_length(tmp_path, caplog, name, position, size):
    path = patch(write(tmp_path / name, chirps(RATE), subtype="PCM_24"), position, size)
    assert error_db(load(path), chirps(RATE)) < -60
    assert "never filled in" in caplog.text


def test_ogg_that_stops_after_a_whole_page_is_read_with_a_warning(tmp_path, caplog):
    path = write(tmp_path / "a.ogg", noise(4 * RATE))
    path.write_bytes(path.read_bytes().rpartition(b"OggS")[0])
    assert RATE < len(load(path)) < 4 * RATE
    assert "never filled in" in caplog.text


@pytest.mark.parametrize("trailer", [b"LIST\4\0\0\0INFO", b"TAG".ljust(128), bytes(468)])
def test_what_follows_a_whole_wav_is_not_audio(tmp_path, caplog, trailer):
    path = write(tmp_path / "a.wav", chirps(RATE))
    path.write_bytes(path.read_bytes() + trailer)
    assert len(load(path)) == 2 * RATE
    assert caplog.text == ""


@pytest.mark.parametrize(
    ("value", "cause"), [(np.nan, "NaN"), (-np.inf, "infinite"), (1e30, "as large as 1e.30")]
)
def test_impossible_samples(tmp_path, value, cause):
    samples = noise(5 * RATE, 2)
    samples[round(4.5 * RATE), 1] = value
    with pytest.raises(SedjaxError, match=rf"a\.wav: holds .*{cause}.* at 4\.500 s"):
        load(write(tmp_path / "a.wav", samples, subtype="FLOAT"))


@pytest.mark.parametrize("name", ["a.wav", "a.mp3", "a.m4a", "a.flac"])
@pytest.mark.parametrize("text", [b"Notes on the recording.\n" * 99, "No".encode("utf-16"), b""])
def test_text_is_not_audio(tmp_path, capfd, name, text):
    (tmp_path / name).write_bytes(text)
    with pytest.raises(SedjaxError, match=f"{name}: is not audio"):
        open_audio(tmp_path / name)
    assert capfd.readouterr().err == ""


def test_paths_that_are_not_files(tmp_path):
    os.mkfifo(tmp_path / "pipe.wav")
    for name, cause in [("gone.wav", "No such file"), ("pipe.wav", "pipe"), ("", "directory")]:
        with pytest.raises(SedjaxError, match=f"{name}: .*{cause}"):
            open_audio(tmp_path / name)


def test_a_silent_film(tmp_path):
    with pytest.raises(SedjaxError, match=r"a\.mp4: has no sound track"):
        open_audio(encode(tmp_path / "a.mp4", None, RATE, None, video=True))


def test_a_change_of_rate_part_way_is_refused(tmp_path):
    path = tmp_path / "a.mp3"
    path.write_bytes(b"".join(write(path, chirps(r), r).read_bytes() for r in (44_100, 32_000)))
    with pytest.raises(SedjaxError, match="changes its sample rate"):
        load(path)


def test_a_change_of_loudspeakers_part_way_is_refused(tmp_path):
    path, samples = tmp_path / "a.ac3", noise(9600, 3)
    parts = (encode(path, samples, 48_000, "ac3", layout=name) for name in ("3.0", "2.1"))
    path.write_bytes(b"".join(part.read_bytes() for part in parts))
    with pytest.raises(SedjaxError, match="changes its sample rate, channels"):
        load(path)


@pytest.mark.parametrize(
    ("name", "playlist"),
    [
        ("list.wav", "ffconcat version 1.0\nfile a.aac\n"),
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\na.aac\n#EXT-X-ENDLIST\n"),
    ],
)
def test_playlists_are_not_followed(tmp_path, name, playlist):
    noise_file(tmp_path, "aac")
    (tmp_path / name).write_text(playlist)
    with pytest.raises(SedjaxError, match="is not audio"):
        open_audio(tmp_path / name)


CAPPED_READER = """
import resource, sys
from sedjax.errors import SedjaxError
from sedjax.io.audio import open_audio
resource.setrlimit(resource.RLIMIT_DATA, (2**29, 2**29))
for path in sys.argv[1:]:
    try:
        print(len(open_audio(path).read(16_000)), "samples")
    except SedjaxError as error:
        print(error)
"""


def test_limits_under_a_cap_on_memory_and_time(tmp_path):
    def claiming(name, position, claim):
        return patch(write(tmp_path / name, noise(RATE)), position, claim)

    def leap(position):
        return position + 7200 * RATE * (position > 0)

    huge = struct.pack("<I", 3 * 10**9)
    expected = {
        claiming("fast.wav", 24, struct.pack("<I", 2 * 10**9)): "is outside 100 to 1,000,000 Hz",
        claiming("slow.wav", 24, struct.pack("<I", 1)): "is outside 100 to 1,000,000 Hz",
        patch(claiming("huge.wav", 40, huge), 4, huge): "is truncated",
        claiming("miscounted.wav", 40, huge): "16000 samples",
        claiming("weeks.flac", 21, b"\xff" * 5): "the limit is 31",
        claiming("days.flac", 22, b"\xff" * 4): "16000 samples",
        write(tmp_path / "wide.wav", noise(99, 65)): "has 65 channels",
        encode(tmp_path / "gap.mka", noise(RATE), RATE, "pcm_s16le", times=leap): "timestamps jump",
        write(tmp_path / "most.wav", noise(100_000, 64), limits.MAX_SAMPLE_RATE): "1600 samples",
        write(tmp_path / "least.wav", noise(500, 64), limits.MIN_SAMPLE_RATE): "80000 samples",
    }
    lines = subprocess.check_output(
        [sys.executable, "-c", CAPPED_READER, *expected],
        env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
        text=True,
        timeout=30,
    ).splitlines()
    for line, message in zip(lines, expected.values(), strict=True):
        assert message in line
