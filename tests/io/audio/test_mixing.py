"""No arrangement of channels loses a sound."""

import numpy as np
import pytest

from sedjax.io.audio.mixing import mix_to_mono
from tests.io.audio.sounds import RATE, chirps, error_db, load, noise, tone


def amplitude(samples, hertz):
    return 2 * np.abs(np.fft.rfft(samples)[hertz * len(samples) // RATE]) / len(samples)


@pytest.mark.parametrize(
    "gains",
    [(1, 1), (1, 0), (0, 1), (1, -1), (0.5, -1), (1, -1, -1, 1), (0, 0, 0, 0, 0, 1), (1, 1, -2)],
)
def test_one_sound_keeps_its_waveform_and_mean_power(gains):
    sound = chirps(RATE, 5)
    found = load(np.outer(sound, gains), RATE)
    expected = sound * np.sqrt(np.mean(np.square(gains)))
    assert min(error_db(found, expected), error_db(-found, expected)) < -100
    assert not found[: RATE * 48 // 100].any()


@pytest.mark.parametrize("degrees", [45, 90, 135, 180, 270])
def test_no_phase_difference_cancels(degrees):
    found = load(np.c_[tone(1000), tone(1000, phase=np.radians(degrees))], RATE)
    assert amplitude(found, 1000) == pytest.approx(1, abs=0.02)


def test_faint_sounds_survive_under_a_loud_one():
    hum, inverted, one_sided = tone(200), 0.01 * tone(3000), 0.01 * tone(5000)
    found = load(np.c_[hum + inverted, hum - inverted + one_sided], RATE)
    assert amplitude(found, 3000) == pytest.approx(0.01, rel=0.05)
    assert amplitude(found, 5000) == pytest.approx(0.01 / np.sqrt(2), rel=0.05)


def test_only_some_events_are_in_opposite_phase():
    sound, background = chirps(RATE, 4), noise(4 * RATE, level=0.003)
    signs = np.repeat([1, -1, 1, -1], RATE)
    found = load(np.c_[background + sound, background + signs * sound], RATE)
    assert error_db(found, background + sound) < -30


def test_changing_balance_adds_no_clicks():
    swell = np.sin(np.linspace(0, np.pi, 6 * RATE)) ** 2
    left, right = swell * tone(300, 6), swell * tone(303, 6)  # in and out of phase, thrice a second
    power = np.abs(np.fft.rfft(load(np.c_[left, right], RATE))) ** 2
    assert power[6 * 2000 :].sum() < 1e-6 * power.sum()


@pytest.mark.parametrize("size", [1, 127, 128, 1000])
def test_block_size_changes_nothing(size):
    samples = noise(3, 2048)
    blocks = [samples[:, start : start + size] for start in range(0, 2048, size)]
    whole = np.concatenate([*mix_to_mono([samples], 3, RATE)])
    assert len(whole) == 2048
    np.testing.assert_allclose(np.concatenate([*mix_to_mono(blocks, 3, RATE)]), whole, atol=1e-6)


@pytest.mark.parametrize("rate", [100, 250, 1000])
def test_infrasound_is_kept_out_of_phase_and_beside_another_sound(rate):
    turns = 2 * np.pi * np.arange(8 * rate) / rate
    channels = np.float32([np.sin(10 * turns), np.cos(10 * turns) + np.sin(40 * turns)])
    middle = np.concatenate([*mix_to_mono([channels], 2, rate)])[2 * rate : 6 * rate]
    amplitudes = np.abs(np.fft.rfft(middle)) / (2 * rate)
    assert amplitudes[[40, 160]] == pytest.approx([1, np.sqrt(0.5)], abs=0.01)
    assert np.delete(amplitudes, [40, 160]).max() < 0.01


def test_a_bats_calls_on_two_channels_stay_apart():
    call = np.hanning(1000) * np.sin(np.arange(1000))  # 2 ms
    channels = np.zeros((2, 20_000), np.float32)
    channels[0, 5000:6000] = channels[1, 7500:8500] = call
    found = np.concatenate([*mix_to_mono([channels], 2, 500_000)])
    assert error_db(found, channels.sum(axis=0) / np.sqrt(2)) < -60
