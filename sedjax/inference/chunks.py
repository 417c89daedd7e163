"""Cut a stream of audio into overlapping windows of a few fixed lengths."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from sedjax.events import frames_to_samples, samples_to_frames
from sedjax.features.frontends import Context

CHUNK_SAMPLES = 2**21  # two minutes at 16 kHz
CHUNK_FRAMES = 2**15  # the most: where a hop is a few samples, it is they that take the memory
SHORTER_BY = (32, 16, 8, 4, 2, 1)  # a last window takes the first such fraction that holds it


class Window(NamedTuple):
    """A chunk with its context. All but `origin` count from the window's first sample."""

    audio: Float[np.ndarray, " samples"]  # zeros after `length`
    length: int
    origin: int  # the window's first sample in the recording
    first: int  # the chunk: the steps from here up to `stop` belong to this window
    stop: int
    advance: int  # to the next window's first sample
    last: bool


def window_size(context: Context, chunk: int) -> int:
    """The samples in every window but a recording's last."""
    return sum(_on_grid(part, context) for part in (context.before, chunk, context.after))


def _on_grid(samples: int, context: Context) -> int:
    return frames_to_samples(samples_to_frames(samples, context.stride), context.stride)


def windows(blocks: Iterable[np.ndarray], context: Context, chunk: int) -> Iterator[Window]:
    """The same windows, however the audio is split into `blocks`."""
    on_grid = partial(_on_grid, context=context)
    before, after, advance = on_grid(context.before), on_grid(context.after), on_grid(chunk)
    size = window_size(context, chunk)
    audio, filled, origin, first = np.zeros(size, np.float32), 0, 0, 0
    for block in blocks:
        while len(block):
            if filled == size:
                yield Window(audio, size, origin, first, size - after, advance, last=False)
                audio = np.concatenate([audio[advance:], np.zeros(advance, np.float32)])
                filled, origin, first = size - advance, origin + advance, before
            taken, block = block[: size - filled], block[size - filled :]
            audio[filled : filled + len(taken)] = taken
            filled += len(taken)
    shape = next(n for n in (on_grid(size // part) for part in SHORTER_BY) if n >= max(filled, 1))
    audio = audio[:shape].copy()  # a view would keep the whole buffer while it waits for a batch
    yield Window(audio, filled, origin, first, filled, advance, last=True)
