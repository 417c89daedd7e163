import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal

from sedjax.features.fourier import Framing, inverse_stft
from tests import reference
from tests.tiny import noise


@pytest.mark.parametrize(
    ("window", "hop", "fft"), [(882, 441, 882), (400, 80, 512), (101, 30, 128)]
)
def test_the_inverse_gives_the_audio_up_to_the_last_frames_centre(window, hop, fft):
    audio = noise(12 * hop + 1)
    spectrum = reference.stft(audio, window, hop, fft).astype(np.complex64)
    assert_allclose(inverse_stft(spectrum, Framing(window, hop, fft)), audio[:-1], atol=1e-5)


def test_a_masked_spectrum_is_inverted_as_scipy_does():
    spectrum = reference.stft(noise(12 * 441 + 1), 882, 441, 882) * (noise(13, 442, seed=1) > 0)
    scipys = signal.ShortTimeFFT(signal.get_window("hann", 882), 441, 1, phase_shift=None)
    found = inverse_stft(spectrum.astype(np.complex64), Framing(882, 441, 882))
    assert_allclose(found, scipys.istft(spectrum.T, k1=12 * 441), atol=1e-5)
