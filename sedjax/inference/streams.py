"""A model on a live stream: samples in, in any amounts, and events out as they start and end."""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import soxr
from jax import Array
from jax.typing import ArrayLike

from sedjax import trees
from sedjax.config import check_range
from sedjax.detection.decoding import Events
from sedjax.detectors.protocol import Tree
from sedjax.errors import SedjaxError, UsageError
from sedjax.events import (
    Event,
    frames_to_samples,
    samples_to_frames,
    samples_to_seconds,
    seconds_to_samples,
)
from sedjax.inference.model import Model
from sedjax.io.audio import limits
from sedjax.io.audio.arrays import as_frames, to_float
from sedjax.io.audio.source import warn_of_empty_bands

KINDS = "end", "start"  # within a step, one event ends before the next starts
# Two sizes are compiled: for keeping up with a sound card's blocks, and for catching up.
BLOCK_SECONDS, MANY_STEPS, MANY_BLOCKS = 0.02, 64, 4


class Notice(NamedTuple):
    """Times are seconds of the stream. Until an event's end, its offset is its latest sound."""

    kind: str  # "start" or "end"
    event: Event
    decided_at: float


class Listener:
    """Its memory, and its work for each second of audio, stay the same however long it runs."""

    def __init__(self, model: Model, sample_rate: int | None = None) -> None:
        self._model, self._fresh = model, _start(model)
        self._detector = model.detector
        self._rate = limits.checked_rate(model.sample_rate if sample_rate is None else sample_rate)
        if self._rate < model.sample_rate:
            warn_of_empty_bands(self._rate, model.sample_rate)
        self._received = 0  # samples at the stream's rate, lost ones included
        step = self._detector.step_samples
        few = samples_to_frames(seconds_to_samples(BLOCK_SECONDS, model.sample_rate), step)
        many = max(MANY_STEPS, MANY_BLOCKS * few)  # a bat's steps are many in one block already
        self._sizes = frames_to_samples(few, step), frames_to_samples(many, step)
        self._restart()
        for size in self._sizes:  # compile now, while no audio waits
            _step(model, self._state, np.zeros(size + 2, np.float32))

    def _restart(self) -> None:
        self._state, self._origin = self._fresh, self.seconds
        self._position = 0  # samples at the model's rate since the origin
        self._resampler = soxr.ResampleStream(self._rate, self._model.sample_rate, 1)

    @property
    def seconds(self) -> float:
        """How long the stream has run."""
        return samples_to_seconds(self._received, self._rate)

    def push(self, samples: ArrayLike) -> list[Notice]:
        """Take the next mono samples: floats with full scale at 1, or PCM."""
        frames = as_frames(samples, "the stream")
        if frames.shape[1] > 1:
            raise UsageError(f"a stream takes one channel, not {frames.shape[1]}")
        audio = to_float(frames[:, 0])
        if not np.abs(audio).max(initial=0) <= limits.MAX_MAGNITUDE:
            raise SedjaxError(
                f"the stream holds NaN, infinite or huge samples after {self.seconds:.3f} s"
            )
        self._received += len(audio)
        return self._take(self._resampled(audio))

    def close(self) -> list[Notice]:
        """End the events that are open. Any more samples count as a new recording, from here."""
        notices = self._take(self._resampled(np.zeros(0, np.float32), last=True))
        end = self._origin + samples_to_seconds(self._position, self._model.sample_rate)
        for kind, event, _ in self._take(np.zeros(self._detector.lag, np.float32), heard=False):
            notices.append(Notice(kind, event._replace(offset=min(event.offset, end)), end))
        self._restart()
        return notices

    def skip(self, count: int) -> list[Notice]:
        """Pass over lost samples, so that later times stay true. Open events end at the gap."""
        check_range("the number of lost samples", count, 0, 2**62, whole=True)
        self._received += count
        return self.close() if count else []

    def _resampled(self, audio: np.ndarray, last: bool = False) -> np.ndarray:
        same = self._rate == self._model.sample_rate
        return audio if same else self._resampler.resample_chunk(audio, last)

    def _take(self, audio: np.ndarray, heard: bool = True) -> list[Notice]:
        notices: list[Notice] = []
        small, large = self._sizes
        while len(audio):
            size = large if len(audio) > MANY_BLOCKS * small else small
            part, audio = audio[:size], audio[size:]
            message = np.zeros(size + 2, np.float32)
            message[:2], message[2 : 2 + len(part)] = (len(part), heard), part
            self._state, table = _step(self._model, self._state, message)
            notices += self._notices(np.asarray(table))
            self._position += len(part)
        return notices

    def _notices(self, table: np.ndarray) -> Iterator[Notice]:
        for step, kind, label in zip(*np.nonzero(table[0]), strict=True):
            _, *samples, confidence = table[:, step, kind, label]
            onset, offset, decided = (
                self._origin + samples_to_seconds(self._position + int(at), self._model.sample_rate)
                for at in samples
            )
            event = Event(
                onset, offset, self._model.classes[label], float(confidence.view(np.float32))
            )
            yield Notice(KINDS[kind], event, decided)


@jax.jit
def _start(model: Model) -> Tree:
    return trees.pack(model.start())


@jax.jit
def _step(model: Model, packed: Tree, message: Array) -> tuple[Tree, Array]:
    """Few arrays go in and out, as each costs a good part of the work itself."""
    before = trees.unpack(packed, jax.eval_shape(model.start))
    state, update = model.step(before, message[2:], message[0], message[1] > 0)
    if (now := trees.layout(state)) != (then := trees.layout(before)):
        name = min(key for key in now.keys() | then.keys() if now.get(key) != then.get(key))
        raise UsageError(f"a stream's state must keep its shapes and types, but {name} changes")

    def rows(events: Events) -> Array:
        decided = jnp.broadcast_to(update.decided[:, None], events.valid.shape)
        confidences = events.confidences.view(jnp.int32)
        return jnp.stack([events.valid, events.onsets, events.offsets, decided, confidences])

    return trees.pack(state), jnp.stack([rows(update.finished), rows(update.started)], axis=2)
