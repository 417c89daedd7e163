"""The polyphonic sound detection score, from operating points or exactly from scores."""
