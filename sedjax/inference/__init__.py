"""A trained model over audio of any length: in chunks, as a stream, or to denoise it."""
