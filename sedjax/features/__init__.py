"""Spectral features."""
