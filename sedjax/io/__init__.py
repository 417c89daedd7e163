"""Files in and out, as arrays, events and plain dicts."""
