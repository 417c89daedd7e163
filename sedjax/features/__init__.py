"""Spectral features: pure functions of audio with any leading axes, and parts of a pipeline."""

from sedjax.features.fourier import Framing, inverse_stft, stft
from sedjax.features.frontends import (
    LogContrast,
    MelSpectrogram,
    Preprocessor,
    Sif,
    Spectrogram,
    Stft,
)
from sedjax.features.image import SifSettings, sif
from sedjax.features.learnable import BandEdges, Pcen, PowerLaw
from sedjax.features.mel import MelSettings, log_mel

__all__ = [
    "BandEdges",
    "Framing",
    "LogContrast",
    "MelSettings",
    "MelSpectrogram",
    "Pcen",
    "PowerLaw",
    "Preprocessor",
    "Sif",
    "SifSettings",
    "Spectrogram",
    "Stft",
    "inverse_stft",
    "log_mel",
    "sif",
    "stft",
]
