"""Arrays, levels, offsets and long streams."""

import itertools
import tracemalloc

import numpy as np
import pytest
import soxr

from sedjax.errors import UsageError
from sedjax.io.audio import Source, open_audio
from sedjax.io.audio.source import warn_of_empty_bands
from tests.io.audio.sounds import RATE, chirps, error_db, load, noise, tone, write


@pytest.mark.parametrize(
    ("dtype", "subtype"), [("int16", "PCM_16"), ("int32", "PCM_32"), ("float64", "DOUBLE")]
)
def test_an_array_equals_its_file(tmp_path, dtype, subtype):
    scale = 1 if dtype == "float64" else np.iinfo(dtype).max
    samples = (noise(22_050, 2) * scale).astype(dtype)
    path = write(tmp_path / "a.wav", samples, 22_050, subtype=subtype)
    np.testing.assert_allclose(load(samples, 22_050), load(path), atol=1e-6)


def test_unsigned_bytes_are_centred_on_128():
    assert error_db(load(np.round(chirps(RATE) * 128 + 128).astype("u1"), RATE), chirps(RATE)) < -35


def test_jax_arrays_and_lists():
    import jax.numpy as jnp

    sound = chirps(RATE)
    for audio in (jnp.asarray(sound), jnp.asarray(sound, jnp.bfloat16), sound.tolist()):
        found = load(audio, RATE)
        assert found.dtype == np.float32
        assert error_db(found, sound) < -45


def test_the_callers_array_is_left_alone():
    samples = noise(RATE) + 0.5
    load(samples, RATE)
    np.testing.assert_array_equal(samples, noise(RATE) + 0.5)


@pytest.mark.parametrize("shape", [(2, 1000), (1, 1000), (8, 8), (1000, 65), (9, 0), (9, 2, 2), ()])
def test_ambiguous_shapes(shape):
    with pytest.raises(UsageError, match="is ambiguous"):
        open_audio(np.zeros(shape), RATE)


@pytest.mark.parametrize("audio", [[1, 2], np.zeros(9, complex), None, [[0.0], [0.0, 0.0]]])
def test_arrays_that_are_not_samples(audio):
    with pytest.raises(UsageError, match="audio array"):
        open_audio(audio, RATE)


@pytest.mark.parametrize("rate", [None, 0, 99, 44.1, 16_000.5, 10**9, np.nan, "16000"])
def test_senseless_rates(rate):
    with pytest.raises(UsageError, match="sample_rate"):
        open_audio(np.zeros(9), rate)
    with pytest.raises(UsageError, match="sample_rate"):
        open_audio(np.zeros(9), RATE).blocks(rate)


@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize("length", [0, 3, 30, 3 * RATE])
def test_empty_short_and_silent(tmp_path, length, channels):
    silence = np.zeros((length, channels))
    for found in (load(silence, 48_000), load(write(tmp_path / "a.wav", silence, 48_000))):
        np.testing.assert_array_equal(found, np.zeros(length // 3, np.float32), strict=True)


@pytest.mark.parametrize("gain", [0.1, 10])
def test_level_only_scales_the_samples(gain):
    samples = noise(5 * RATE, 2)
    np.testing.assert_allclose(load(samples * gain, RATE) / gain, load(samples, RATE), atol=1e-4)


@pytest.mark.parametrize("rate", [RATE, 44_100])
@pytest.mark.parametrize("floor", [0, 0.01])
def test_an_offset_changes_nothing_even_at_the_ends(rate, floor):
    samples = chirps(rate, 6.6) + noise(round(6.6 * rate), level=floor)
    np.testing.assert_allclose(load(samples + 0.3, rate), load(samples, rate), atol=1e-6)


def test_each_channel_has_its_own_offset():
    samples = np.c_[chirps(RATE), chirps(RATE)] + [0.2, -0.4]
    np.testing.assert_allclose(load(samples, RATE), chirps(RATE), atol=1e-6)


@pytest.mark.parametrize("sound", [noise(5 * RATE), tone(50, 5), tone(443, 5), tone(97, 5) * 9])
def test_audio_without_an_offset_is_kept(sound):
    clipped = np.clip(sound, -1, 1)
    assert error_db(load(clipped, RATE), clipped) < -40


def test_digital_silence_between_lopsided_sounds_stays_zero():
    samples = np.abs(noise(9 * RATE))
    silences = [slice(0, RATE), slice(3 * RATE, 4 * RATE), slice(6 * RATE, 7 * RATE)]
    for silence in silences:
        samples[silence] = 0
    found = load(samples, RATE)
    assert not any(found[silence].any() for silence in silences)


def test_a_clipped_plateau_is_not_taken_for_silence():
    samples = noise(RATE, level=0.01)
    samples[4000:6000] = 1
    np.testing.assert_allclose(load(samples, RATE), samples, atol=0.02)


def test_a_drifting_offset_is_followed_without_steps():
    found = load(np.linspace(0, 0.2, 40 * RATE), RATE)
    assert np.abs(found).max() < 0.01
    assert np.abs(np.diff(found)).max() < 1e-5


def infrasound(rate, seconds=7):
    """A sweep, and steady calls whose flat parts are not at their middle."""
    time = np.arange(seconds * rate) / rate
    turns = 2 * np.pi * time
    swell = np.sin(np.pi * time / seconds) ** 2
    yield 0.3 * swell * np.sin(turns * (5 + 10 * time / seconds))
    yield 0.2 * np.sin(6.1 * turns) + 0.1 * np.cos(12.2 * turns)
    yield np.round(0.3 * np.sin(25 * turns + np.pi / 4), 4)  # at 100 Hz, pairs of equal samples
    yield np.clip(2 * np.sin(5 * turns), -0.5, 0.5)


@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize(
    ("own", "asked"), [(100, 100), (250, 250), (250, 1000), (2000, 250), (48_000, 48_000)]
)
def test_infrasound_loses_its_offset_and_nothing_else(own, asked, channels):
    for call in infrasound(own):
        found = open_audio(np.outer(call, [1, -1][:channels]) + 0.1, own).read(asked)
        expected = soxr.resample(call, own, asked)
        assert error_db(found, expected) < -35
        assert error_db(found - np.mean(found - expected), expected) < -50


@pytest.mark.parametrize("asked", [100, 500_000])
def test_infrasound_survives_an_ultrasonic_recorder(asked):
    call = next(infrasound(500_000, seconds=4)).astype(np.float32)
    found = open_audio(np.c_[call, call] + 0.1, 500_000).read(asked)
    assert error_db(found, call[:: 500_000 // asked]) < -50


def test_a_low_rate_is_mentioned_once(caplog):
    warn_of_empty_bands.cache_clear()
    for rate in (8000, 8000, RATE, 48_000):
        load(chirps(rate), rate)
    assert len(caplog.messages) == 1
    assert "above 4000 Hz, are empty" in caplog.text


def test_clicks_at_the_ends_and_on_a_border_keep_their_places():
    samples = np.zeros((6 * 48_000, 2))
    samples[[0, 2 * 48_000, -3]] = 1
    assert list(np.flatnonzero(load(samples, 48_000) > 0.2)) == [0, 2 * RATE, 6 * RATE - 1]


def stream_with_a_last_click(seconds):
    """The length, the click's distance from the end and the peak memory, from 1,102 to 1,000 Hz."""
    quiet = np.zeros((60 * 1102, 1), np.float32)
    last = quiet.copy()
    last[-1102] = 1
    minutes = itertools.chain(itertools.repeat(quiet, seconds // 60 - 1), [last])
    source = Source("long", 1102, 1, 0, lambda: minutes)
    length = click = 0
    tracemalloc.start()
    for block in source.blocks(1000):
        if block.max() > 0.5:
            click = length + block.argmax()
        length += len(block)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert source.duration == seconds
    return length, length - click, peak


def test_an_hour_ends_on_the_sample_in_the_memory_of_ten_minutes():
    *_, short_peak = stream_with_a_last_click(600)
    length, from_end, peak = stream_with_a_last_click(3600)
    assert (length, from_end) == (3_600_000, 1000)
    assert peak < short_peak + 200_000  # the samples would take 14 MB
