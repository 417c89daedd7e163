"""Run the windows of one recording or of many over the local devices, and keep their order."""

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from sedjax import devices
from sedjax.detection.decoders import Decoder
from sedjax.detection.decoding import Chunk, Events, Scores
from sedjax.detectors.pipeline import Pipeline, score_audio
from sedjax.detectors.protocol import Tree, Weights
from sedjax.errors import SedjaxError
from sedjax.inference import chunks
from sedjax.inference.chunks import Window
from sedjax.networks.kernels import on_cpu

NO_AUDIO = np.zeros(0, np.float32)
CPU_WINDOWS = 4  # that a CPU device takes in one call, in turn: more would mostly be padding


class Result(NamedTuple):
    """What a window holds, on the host."""

    window: Window  # without its audio
    scores: Scores
    events: Events  # only the valid ones


Item = Window | SedjaxError  # a recording ends with its last window, or with why it has none
Batch = tuple[list[int], Any]  # places in a round, and the results that the devices are making


def run_windows(
    detector: Pipeline,
    weights: Weights,
    thresholds: Array,
    recordings: Iterable[Iterable[np.ndarray]],
    chunk: int,
) -> Iterator[Result | SedjaxError]:
    """The results of each recording's blocks in turn. One that cannot be read ends in its error.

    Windows go in rounds of about one full window a device, so memory does not grow with the audio.
    """
    chunk = min(chunk, chunks.CHUNK_FRAMES * detector.hop)
    count, size = jax.local_device_count(), chunks.window_size(detector.margins, chunk)
    rounds = _rounds(_windows(detector, recordings, chunk), count * size)
    items = next(rounds, [])
    # One window in all, as a short clip has, is not worth a program for several devices.
    alone = len(items) == 1 and _samples(items[0]) < count * size
    run = _Run(detector, weights, thresholds, 1 if alone else count, 0 if alone else size)
    batches = run.start(items)
    while items:
        following = next(rounds, [])  # read while the devices work
        results = run.finish(items, batches)
        items, batches = following, run.start(following)
        yield from results


def _windows(
    detector: Pipeline, recordings: Iterable[Iterable[np.ndarray]], chunk: int
) -> Iterator[Item]:
    for blocks in recordings:
        try:
            yield from chunks.windows(blocks, detector.margins, chunk)
        except SedjaxError as error:
            yield error


def _rounds(items: Iterable[Item], samples: int) -> Iterator[list[Item]]:
    taken, filled = [], 0
    for item in items:
        taken.append(item)
        filled += _samples(item)
        if filled >= samples:
            yield taken
            taken, filled = [], 0
    if taken:
        yield taken


def _samples(item: Item) -> int:
    return len(item.audio) if isinstance(item, Window) else 0


class _Run:
    """Uses `count` devices. Each takes as many windows at a time as fit into `room` samples."""

    def __init__(
        self, detector: Pipeline, weights: Weights, thresholds: Array, count: int, room: int
    ) -> None:
        self._detector = detector
        self._thresholds, self._count, self._room = thresholds, count, room
        self._state = detector.decoder.start(len(thresholds))
        self._common = devices.in_common((weights, thresholds, self._state), count)

    def start(self, items: list[Item]) -> list[Batch]:
        """Send off the windows, batched by their shapes, and take their audio out of `items`."""
        shapes: dict[int, list[tuple[int, Window]]] = defaultdict(list)
        for place, item in enumerate(items):
            if isinstance(item, Window):
                shapes[len(item.audio)].append((place, item))
                items[place] = item._replace(audio=NO_AUDIO)
        program, batches = _program(self._detector, self._count, on_cpu()), []
        for samples, waiting in shapes.items():
            each = max(1, round(self._room / samples))
            size = self._count * (min(each, CPU_WINDOWS) if on_cpu() else each)
            for first in range(0, len(waiting), size):
                places, windows = zip(*waiting[first : first + size], strict=True)
                batch = _stack(windows, size, self._count)
                batches.append((list(places), program(self._common, batch)))
        return batches

    def finish(self, items: list[Item], batches: list[Batch]) -> list[Result | SedjaxError]:
        found: dict[int, Any] = {}
        for places, batch in batches:
            rows = itertools.chain.from_iterable(
                zip(*map(_on_host, devices.parts(batch)), strict=True)
            )
            found.update(zip(places, rows, strict=False))  # what is left over is padding
        return [
            self._in_turn(item, *found[place]) if isinstance(item, Window) else item
            for place, item in enumerate(items)
        ]

    def _in_turn(self, window: Window, state: Tree, scores: Scores, events: Events) -> Result:
        """Only a first window is decoded with its scores: the others need the one before."""
        if window.origin:
            chunk = Chunk(np.int32(window.advance), np.bool(window.last))  # type: ignore[arg-type]
            state, events = _decode(
                self._detector.decoder, self._state, scores, self._thresholds, chunk
            )
            events = devices.fetch(events, np.flatnonzero(np.asarray(events.valid)))
        self._state = state
        return Result(window, scores, events)


def _stack(windows: Sequence[Window], size: int, count: int) -> Window:
    """A batch of `size`, dealt out to `count` devices in turn.

    Padding has the length -1, and `origin` only tells first windows.
    """
    audio = np.zeros((size, len(windows[0].audio)), np.float32)
    numbers: Any = np.full((len(Window._fields) - 1, size), -1, np.int32)
    for row, window in zip(np.arange(size).reshape(count, -1).T.flat, windows, strict=False):
        audio[row], numbers[:, row] = (
            window.audio,
            window._replace(origin=min(window.origin, 1))[1:],
        )
    return Window(audio, *numbers)


def _on_host(part: tuple[Tree, Scores, Events]) -> Iterator[tuple[Tree, Scores, Events]]:
    """Each window of a device's part. Of the events' large capacity, only the mask is copied."""
    state, scores, events = part
    state, scores, valid = jax.device_get((state, scores, events.valid))
    indices = np.flatnonzero(valid)
    events, owners = devices.fetch(events, indices), indices // max(1, valid[0].size)
    for row in range(len(valid)):
        yield *_select((state, scores), row), _select(events, owners == row)


def _select(tree: Tree, index: Any) -> Tree:
    return jax.tree.map(lambda leaf: leaf[index], tree)


@lru_cache(maxsize=16)
def _program(detector: Pipeline, count: int, in_turn: bool) -> Callable[[Any, Window], Any]:
    def detect_windows(common: Any, windows: Any) -> Any:
        weights, thresholds, state = common
        one = partial(_detect_window, detector, weights, thresholds, state)
        if len(windows.audio) * count == 1:
            return _select(one(_select(windows, 0)), None)
        if in_turn:  # under `vmap`, no work could be skipped
            return lax.map(lambda window: _only_if(window.length >= 0, one, window), windows)
        return jax.vmap(one)(windows)

    return devices.split_batch(detect_windows, count)


def _detect_window(
    detector: Pipeline, weights: Weights, thresholds: Array, state: Tree, window: Any
) -> tuple[Tree, Scores, Events]:
    scores = score_audio(detector, weights, window.audio, jnp.maximum(window.length, 0))
    owned = (scores.positions >= window.first) & (scores.positions < window.stop)
    scores = dataclasses.replace(scores, valid=scores.valid & owned)
    chunk = Chunk(window.advance, window.last > 0)
    decode = partial(_decode, detector.decoder)
    state, events = _only_if(window.origin == 0, decode, state, scores, thresholds, chunk)
    return state, scores, events


@partial(jax.jit, static_argnames="decoder")
def _decode(
    decoder: Decoder, state: Tree, scores: Scores, thresholds: Array, chunk: Chunk
) -> tuple[Tree, Events]:
    return decoder.decode(state, scores, thresholds, chunk)


def _only_if(wanted: Array, function: Callable[..., Any], *arguments: Any) -> Any:
    """The function's result, or zeros without the work."""
    like = jax.eval_shape(function, *arguments)
    return lax.cond(wanted, function, lambda *_: jax.tree.map(jnp.zeros_like, like), *arguments)
