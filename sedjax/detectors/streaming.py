"""A pipeline on a stream: the same layers, each remembering what it last saw."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from sedjax.detection.candidates import Candidates
from sedjax.detection.decoders import Onsets
from sedjax.detection.decoding import Update
from sedjax.detectors.pipeline import Pipeline
from sedjax.detectors.protocol import Remembering, Tree, Weights
from sedjax.errors import UsageError
from sedjax.events import frames_to_samples, samples_to_frames
from sedjax.features.fourier import hold_ends
from sedjax.networks.calling import MEMORY, Streaming


class State(NamedTuple):
    audio: Float[Array, "2 kept"]  # the latest samples, and 1 for each that is no padding
    pending: Int[Array, ""]  # how many of them the next step's frames can use already
    mask: Bool[Array, " ahead"]  # of the steps that the network still holds
    memory: dict[str, Tree]  # by part
    candidates: Candidates


def _decoder(pipeline: Pipeline) -> Onsets:
    streams = isinstance(pipeline.preprocessor, Remembering)
    if streams and isinstance(pipeline.network, Streaming) and isinstance(pipeline.decoder, Onsets):
        return pipeline.decoder
    raise UsageError(f"a {pipeline.name} model cannot stream; train a causal one")


def _span(pipeline: Pipeline, steps: int) -> int:
    return pipeline.framing.span(steps * pipeline.preprocessor.frames_per_row)


def _logits(
    pipeline: Pipeline, weights: Weights, memory: Tree, audio: Array, mask: Array, count: Array
) -> tuple[Float[Array, "steps outputs"], dict[str, Tree]]:
    following = {}

    def streamed(module: Any, part: str, *inputs: Array) -> Array:
        variables = weights.of(part) | memory.get(part, {})
        result, following[part] = module.apply(
            variables, *inputs, count, method="stream", mutable=MEMORY
        )
        return result

    frames = pipeline.features(weights, pipeline.spectrum(audio))
    rows = streamed(pipeline.preprocessor, "preprocessor", frames, mask)
    mask = mask[:: pipeline.preprocessor.frames_per_row]
    each = [streamed(pipeline.module, part, rows, mask) for part in pipeline.networks]
    return jnp.stack(each).astype(jnp.float32).mean(axis=0), following


def start(pipeline: Pipeline, weights: Weights) -> State:
    """The state before the first sample. `step` keeps its shapes and types."""
    decoder, audio = _decoder(pipeline), jnp.zeros((2, _span(pipeline, 1)))
    mask = jnp.zeros(pipeline.preprocessor.frames_per_row, bool)
    _, memory = jax.eval_shape(lambda: _logits(pipeline, weights, {}, audio[0], mask, jnp.int32(1)))
    return State(
        audio=audio,
        pending=jnp.int32(pipeline.framing.window // 2),
        mask=jnp.zeros(pipeline.module.look_ahead, bool),
        memory=jax.tree.map(jnp.zeros_like, memory),
        candidates=decoder.start(pipeline.classes),
    )


def step(
    pipeline: Pipeline,
    weights: Weights,
    thresholds: Float[Array, " classes"],
    state: State,
    chunk: Float[Array, " samples"],
    length: Int[Array, ""],
    heard: Bool[Array, ""],
) -> tuple[State, Update]:
    """Take the chunk's first `length` samples, which lie past the stream's end unless `heard`."""
    decoder, framing = _decoder(pipeline), pipeline.framing
    size, kept, half = pipeline.step_samples, state.audio.shape[1], framing.window // 2
    most, frames_per_step = samples_to_frames(len(chunk), size), size // framing.hop
    count = jnp.maximum(state.pending + length - kept + size, 0) // size

    is_audio = (jnp.arange(len(chunk)) < length) & heard
    joined = jnp.hstack([state.audio, jnp.stack([chunk, jnp.ones_like(chunk)]) * is_audio])
    padded = jnp.pad(joined, ((0, 0), (0, kept + size)))
    audio, flags = lax.dynamic_slice_in_dim(padded, kept - state.pending, _span(pipeline, most), 1)
    if framing.holds_ends:
        audio = hold_ends(audio, flags.argmax(), len(flags) - flags[::-1].argmax())
    centred = flags[half :: framing.hop][: most * frames_per_step] > 0
    centred &= flags.sum() >= pipeline.shortest
    logits, memory = _logits(pipeline, weights, state.memory, audio, centred, count)

    mask = jnp.concatenate([state.mask, centred[::frames_per_step]])
    starts = half - state.pending + frames_to_samples(jnp.arange(most) - len(state.mask), size)
    scores = pipeline.scored(logits, mask[:most], starts, starts, starts + size)
    # A step of padding scores zero, and still counts towards ending an event.
    scores = dataclasses.replace(scores, valid=jnp.arange(most) < count)
    candidates, course = decoder.follow(state.candidates, scores)
    following = State(
        audio=lax.dynamic_slice_in_dim(joined, length, kept, axis=1),
        pending=state.pending + length - count * size,
        mask=lax.dynamic_slice_in_dim(mask, count, len(state.mask)),
        memory=memory,
        candidates=candidates,
    )
    return following, Update(
        course.started(thresholds), course.finished(thresholds), starts + pipeline.wait
    )
