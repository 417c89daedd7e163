"""Apply a detector's mask to audio of any length, at the audio's own rate."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import soxr
from jax import Array

from sedjax.detectors.pipeline import Pipeline
from sedjax.detectors.protocol import Denoising, Weights, features_of
from sedjax.errors import UsageError
from sedjax.events import frames_to_samples, samples_to_frames, seconds_to_samples
from sedjax.features.fourier import Framing, inverse_stft, stft
from sedjax.features.frontends import Context
from sedjax.inference import chunks
from sedjax.io.audio import Source
from sedjax.io.audio.writing import write_blocks

TRUSTED = 0.9  # of the model's band; resampling empties the rest


def denoised_blocks(
    detector: Pipeline, weights: Weights, source: Source, chunk: int = chunks.CHUNK_SAMPLES
) -> Iterator[np.ndarray]:
    """Mono blocks that add up to the source's length."""
    if not isinstance(detector.preprocessor, Denoising):
        raise UsageError(f"a {detector.name} model cannot denoise; train one with two-stage")
    if not detector.preprocessor.denoises:
        raise UsageError("the model was trained without a denoiser (unet_levels is 0)")
    ratio, (before, after, stride) = source.sample_rate / detector.sample_rate, detector.margins
    hop = max(2, round(detector.framing.hop * ratio))
    framing = Framing(2 * hop, hop, 2 * hop)
    grid = frames_to_samples(samples_to_frames(stride, detector.framing.hop), hop)
    context = Context(round(before * ratio), round(after * ratio), grid)
    chunk = min(chunk, round(chunk * ratio))
    for window in chunks.windows(source.blocks(source.sample_rate), context, chunk):
        # The last samples need a frame that is centred after them.
        audio = np.pad(window.audio, (0, hop))
        resampled = (
            audio if ratio == 1 else soxr.resample(audio, source.sample_rate, detector.sample_rate)
        )
        length = round((window.length + hop) / ratio)
        cleaned = _apply_mask(detector, weights, resampled, length, audio, framing, ratio)
        yield np.asarray(cleaned)[window.first : window.stop]


@partial(jax.jit, static_argnames=("detector", "framing", "ratio"))
def _apply_mask(
    detector: Pipeline,
    weights: Weights,
    resampled: Array,
    length: Array,
    audio: Array,
    framing: Framing,
    ratio: float,
) -> Array:
    """Each cell of `audio` takes the mask's nearest; `resampled` is at the model's rate."""
    features = features_of(detector, weights, resampled)
    if features.shape[1] != detector.framing.bins:
        raise UsageError("to denoise, a model's front end must give each bin of its STFT")
    inputs = features[None], detector.frame_mask(len(features), length)[None], detector.grid
    mask = detector.preprocess(weights, *inputs, method="spectral_mask")[0]
    spectrum, theirs = stft(audio, framing), detector.framing
    frames = np.round(np.arange(len(spectrum)) * framing.hop / (ratio * theirs.hop)).astype(int)
    bins = np.round(np.arange(framing.bins) * ratio * theirs.fft / framing.fft).astype(int)
    if ratio > 1:  # what the model cannot hear follows the top octave of what it can
        top = int(TRUSTED * theirs.bins)
        mask = jnp.hstack([mask[:, :top], mask[:, top // 2 : top].mean(axis=1, keepdims=True)])
    mask = mask.take(frames, axis=0, mode="clip").take(bins, axis=1, mode="clip")
    return inverse_stft(spectrum * mask, framing)


def write_denoised(
    path: Path,
    detector: Pipeline,
    weights: Weights,
    source: Source,
    progress: Callable[[int, int], None],
) -> None:
    """Whole or not at all."""
    total = seconds_to_samples(source.duration, source.sample_rate)

    def blocks() -> Iterator[np.ndarray]:
        done = 0
        for block in denoised_blocks(detector, weights, source):
            done += len(block)
            progress(done, max(done, total))
            yield block

    write_blocks(path, blocks(), source.sample_rate, (total, 1))
