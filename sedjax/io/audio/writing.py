"""Write WAV files."""

import os
from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import ArrayLike

from sedjax.errors import SedjaxError
from sedjax.io.atomic import whole_file
from sedjax.io.audio.arrays import as_frames, to_float
from sedjax.io.audio.limits import checked_rate

MAX_WAV_BYTES = 2**32 - 2**17  # clear of the sizes that stand for "unknown"


def write_audio(path: str | os.PathLike[str], samples: ArrayLike, sample_rate: int) -> None:
    """Write 32-bit float WAV (RF64 past 4 GiB), which neither clips nor rounds quiet sounds away.

    The file appears whole or not at all, and the same samples give the same bytes.
    """
    rate = checked_rate(sample_rate)
    frames = to_float(as_frames(samples, f"audio for {path}"))
    if not np.isfinite(frames).all():
        raise SedjaxError(f"{path}: not written, as the audio holds NaN or infinite samples")
    container = "WAV" if frames.nbytes <= MAX_WAV_BYTES else "RF64"
    try:
        with whole_file(Path(path)) as draft, draft.open("w+b", buffering=0) as file:
            soundfile.write(os.dup(file.fileno()), frames, rate, "FLOAT", format=container)
            # libsndfile stamps the PEAK chunk with the time of day.
            file.seek(0)
            peak = file.read(128).partition(b"data")[0].find(b"PEAK")
            if peak >= 0:
                file.seek(peak + 12)
                file.write(bytes(4))
    except OSError as error:
        raise SedjaxError(f"{path}: cannot be written ({error.strerror})") from error
    except soundfile.LibsndfileError as error:
        raise SedjaxError(f"{path}: cannot be written; is the disk full?") from error
