import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose

from sedjax.detectors import Weights
from sedjax.detectors.two_stage import DenoisedMel
from sedjax.features.frontends import Stft
from sedjax.inference.denoising import denoised_blocks, write_denoised
from sedjax.io.audio import open_audio
from tests import tiny, tones

NO_WEIGHTS = Weights({}, {})


class Ones(DenoisedMel):
    def spectral_mask(self, frames, mask, grid):
        return jnp.ones_like(frames)


class Gate(DenoisedMel):
    """Passes what is under 1.5 kHz, while 3 kHz sounds."""

    def spectral_mask(self, frames, mask, grid):
        return (frames[..., 120:121] > 16) * (jnp.arange(frames.shape[-1]) < 60) * 1.0


def pipeline_of(denoiser):
    """With bins of 25 Hz, and a network that adds no context."""
    parts = {"frontend": Stft(16_000, hop=0.02), "preprocessor": denoiser(reach=0.1)}
    return tones.ToneDetector().with_parts(**parts).pipeline


def in_short_chunks(denoiser, source):
    return list(denoised_blocks(pipeline_of(denoiser), NO_WEIGHTS, source, chunk=1000))


@pytest.mark.parametrize("rate", [16_000, 8000, 11_025, 22_050, 44_100, 48_000])
def test_a_mask_of_ones_returns_the_input_of_any_length(rate):
    hop = round(0.02 * rate)
    for length in (0, 1, hop - 1, 8 * hop, 24 * hop, 24 * hop + 1, 48 * hop - 1, rate + 17):
        source = open_audio(0.1 * tiny.noise(length), rate)
        blocks = in_short_chunks(Ones, source)
        assert sum(map(len, blocks)) == length
        assert_allclose(np.concatenate(blocks), source.read(rate), atol=1e-6)
    assert len(blocks) > 3


@pytest.mark.parametrize("rate", [16_000, 8000, 11_025, 48_000])
def test_the_mask_falls_on_the_same_seconds_and_hertz_at_any_rate(rate):
    time = np.arange(2 * rate) / rate
    kept, removed, pilot = (tiny.tone(hertz, 2, rate) for hertz in (1350, 1650, 3000))
    unheard = tiny.tone(12_000, 2, rate) * (rate > 24_000)
    audio = kept + removed + unheard + 2 * pilot * (np.abs(time - 1.01) < 0.3)
    found = np.concatenate(in_short_chunks(Gate, open_audio(audio, rate)))
    # The last frames that pass are centred 10 ms inside the pilot's ends.
    inside, outside = np.abs(time - 1.01) < 0.265, np.abs(time - 1.01) > 0.315
    assert_allclose(found[inside], kept[inside], atol=0.005)
    assert_allclose(found[outside], 0, atol=1e-6)


def test_a_network_whose_output_is_one_returns_the_input():
    model = tiny.untrained(tiny.detector())
    bias = np.log(np.e - 1)  # whose softplus is 1
    params = jax.tree.map(
        lambda leaf: np.full_like(leaf, bias * (leaf.ndim == 1)), model.weights.params
    )
    model = dataclasses.replace(model, weights=model.weights._replace(params=params))
    audio = np.pad(0.1 * tiny.noise(3001), 500)
    assert_allclose(model.denoise(audio, tiny.RATE), audio, atol=1e-5)


@pytest.mark.parametrize("name", ["out.wav", "out.FLAC"])
def test_a_stereo_source_is_written_as_mono_of_its_length_and_rate(tmp_path, name):
    source, reports = open_audio(0.1 * tiny.noise(5001, 2), 22_050), []
    write_denoised(
        tmp_path / name, pipeline_of(Ones), NO_WEIGHTS, source, lambda *now: reports.append(now)
    )
    written, rate = soundfile.read(tmp_path / name)
    assert (written.shape, rate, reports[-1]) == ((5001,), 22_050, (5001, 5001))
    assert_allclose(written, source.read(22_050), atol=1e-6)
