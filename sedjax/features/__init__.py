"""Spectral features, as pure functions of audio with any leading batch axes."""

from sedjax.features.fourier import Framing, inverse_stft, stft
from sedjax.features.image import SifSettings, sif
from sedjax.features.learnable import BandEdges, Pcen, PowerLaw
from sedjax.features.mel import MelSettings, log_mel

__all__ = [
    "BandEdges",
    "Framing",
    "MelSettings",
    "Pcen",
    "PowerLaw",
    "SifSettings",
    "inverse_stft",
    "log_mel",
    "sif",
    "stft",
]
