import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal

from sedjax.errors import UsageError
from sedjax.features import Framing, MelSettings, SifSettings, log_mel, sif, stft
from sedjax.features.mel import mel_bands
from tests import reference


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype(np.float32)


@pytest.mark.parametrize(
    ("window", "hop", "fft", "samples"),
    [
        (400, 80, 512, 50_001),  # several tiles, the last one not full
        (400, 80, 512, 1),
        (400, 80, 512, 0),
        (101, 30, 128, 900),  # an odd window that is no whole number of hops
        (64, 64, 64, 1000),  # the last samples lie in no frame
    ],
)
def test_stft_is_the_fft_of_centred_hann_frames(window, hop, fft, samples):
    audio = noise(samples)
    found, expected = (
        stft(audio, Framing(window, hop, fft)),
        reference.stft(audio, window, hop, fft),
    )
    assert found.shape == expected.shape
    assert_allclose(found, expected, atol=1e-4)


def test_stft_magnitudes_are_scipys_under_any_leading_axes():
    audio = noise(2, 3, 1000)
    scipy_stft = signal.ShortTimeFFT(signal.get_window("hann", 400), 80, 16_000, mfft=512)
    expected = np.abs(np.apply_along_axis(scipy_stft.stft, -1, audio, p0=0, p1=13)).swapaxes(-1, -2)
    assert_allclose(np.abs(stft(audio, Framing(400, 80, 512))), expected, atol=1e-4)


def test_sif_is_the_mean_magnitude_in_52_linear_bands():
    audio = noise(2, 16_001)
    expected = [reference.sif(clip) for clip in audio]
    assert_allclose(sif(audio, SifSettings()), expected, rtol=1e-4, atol=1e-5)
    assert_allclose(jax.vmap(sif, (0, None))(audio, SifSettings()), expected, rtol=1e-4, atol=1e-5)


def test_sif_follows_its_settings():
    audio = noise(3000)
    found = sif(audio, SifSettings(window=200, hop=75, fft=256, bands=16))
    assert_allclose(found, reference.sif(audio, 200, 75, 256, 16), rtol=1e-4, atol=1e-5)


def test_log_mel_has_paper_bs_triangles():
    audio, settings = noise(44_100), MelSettings()
    mels = np.linspace(*2595 * np.log10(1 + np.array([300, 22_050]) / 700), 130)
    edges = 700 * (10 ** (mels / 2595) - 1)
    triangles = [np.interp(25 * np.arange(883), edges[i : i + 3], [0, 1, 0]) for i in range(128)]
    bands = np.abs(reference.stft(audio, 1764, 882, 1764)) @ np.transpose(triangles)
    assert bands.shape == (50, 128)
    assert_allclose(log_mel(audio, settings), np.log(bands + settings.floor), atol=1e-3)


@pytest.mark.parametrize(("feature", "settings"), [(sif, SifSettings()), (log_mel, MelSettings())])
def test_gradients_are_right_on_sound_and_finite_on_silence(feature, settings):
    total = jax.jit(jax.value_and_grad(lambda audio: feature(audio, settings).sum()))
    audio = noise(6000)
    for silent in (np.zeros_like(audio), audio * (np.arange(6000) < 1000), audio * 1e-25):
        value, gradient = total(silent)
        assert np.isfinite(value)
        assert np.isfinite(gradient).all()

    gradient = total(audio)[1]
    step = 0.1 * gradient / np.linalg.norm(gradient)
    rise = total(audio + step)[0] - total(audio - step)[0]
    assert rise == pytest.approx(2 * float(gradient @ step), rel=0.05)


def test_mel_bands_end_at_half_the_rate_unless_told_otherwise():
    assert mel_bands(MelSettings(sample_rate=16_000)).any(axis=0).all()
    with pytest.raises(UsageError, match="8000"):
        mel_bands(MelSettings(sample_rate=16_000, highest=22_050.0))


def test_derivatives_of_any_order_pass_through_the_tiles():
    """The STFT is linear, so its energy's Hessian times the audio is that energy's gradient."""
    audio, framing = noise(9000), Framing(400, 80, 512)
    gradient = jax.grad(lambda audio: (stft(audio, framing).view(float) ** 2).sum())
    first, second = jax.jit(lambda audio: jax.jvp(gradient, (audio,), (audio,)))(audio)
    energy = (np.abs(reference.stft(audio, 400, 80, 512)) ** 2).sum()
    assert float(first @ audio) == pytest.approx(2 * energy, rel=1e-4)
    assert_allclose(second, first, rtol=1e-3, atol=0.1)
