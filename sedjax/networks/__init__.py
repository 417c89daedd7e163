"""Flax modules and the layers they share."""
