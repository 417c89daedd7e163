"""A trained detector, and detection over audio of any length."""

import dataclasses
import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float

from sedjax import config, trees
from sedjax.config import check_range
from sedjax.detection.counting import References
from sedjax.detection.decoding import Events, Scores, Update
from sedjax.detection.losses import event_arrays
from sedjax.detectors import streaming
from sedjax.detectors.pipeline import Pipeline, score_audio
from sedjax.detectors.protocol import Tree, Weights
from sedjax.errors import SedjaxError, UsageError
from sedjax.events import Event, samples_to_seconds
from sedjax.features.fourier import check_floating, map_clips
from sedjax.inference import chunks
from sedjax.inference.batching import Result, run_windows
from sedjax.inference.confidences import EventConfidences, Rows, StepConfidences
from sedjax.inference.denoising import denoised_blocks
from sedjax.io.audio import Source, open_audio
from sedjax.io.model_folder import StoredModel, write_model
from sedjax.losses import detection_loss
from sedjax.scenes.bank import Clips


class Piece(NamedTuple):
    """What one chunk adds to a recording's results."""

    events: list[Event]
    rows: Iterable[Rows]
    reached: float  # the seconds of the recording that are done

    def later_by(self, seconds: float) -> Piece:
        return Piece(
            [e._replace(onset=e.onset + seconds, offset=e.offset + seconds) for e in self.events],
            (Rows(edges + seconds, confidences) for edges, confidences in self.rows),
            self.reached + seconds,
        )


@dataclass(frozen=True)
class Record:
    """How a model was trained."""

    training: Mapping[str, Any] = field(default_factory=dict, hash=False)
    history: Sequence[Mapping[str, Any]] = field(default_factory=list, hash=False)
    recipe: Mapping[str, Any] = field(default_factory=dict, hash=False)  # its settings
    recipe_parts: Mapping[str, str] = field(default_factory=dict, hash=False)


@partial(
    jax.tree_util.register_dataclass,
    data_fields=["weights", "thresholds"],
    meta_fields=["detector", "classes"],
    drop_fields=["record"],
)
@dataclass(frozen=True, eq=False)
class Model:
    """A pytree whose leaves are the weights and the thresholds.

    Its `record` is no part of the tree, so models of several seeds stack and compile once.
    """

    weights: Weights = field(repr=False)
    thresholds: Float[Array, " classes"] = field(repr=False)
    detector: Pipeline
    classes: tuple[str, ...]
    record: Record = field(default=Record(), repr=False)

    @property
    def sample_rate(self) -> int:
        return self.detector.sample_rate

    @jax.jit
    def scores(self, audio: Float[Array, "*batch samples"]) -> Scores:
        """The scores of audio at `sample_rate`, as a pure function."""
        length = jnp.int32(audio.shape[-1])
        audio = audio if audio.shape[-1] else jnp.zeros((*audio.shape[:-1], 1))
        one = partial(score_audio, self.detector, length=length)
        return map_clips(one, audio, self.weights, in_turn=self.detector.built_in)

    def loss(
        self,
        audio: Float[Array, "*batch samples"],
        events: Sequence[Event] | Sequence[Sequence[Event]] | References,
    ) -> Float[Array, ""]:
        """The cross-entropy of `scores` against the true events, as a pure function."""
        if not isinstance(events, References):
            events = event_arrays(events, self.classes, self.sample_rate)
        return detection_loss(self.scores(audio), events, self.detector.decoder)

    @jax.jit
    def start(self) -> Tree:
        """The state of a stream before its first sample."""
        return streaming.start(self.detector, self.weights)

    @jax.jit
    def step(
        self,
        state: Tree,
        chunk: Float[Array, " samples"],
        length: ArrayLike | None = None,
        heard: ArrayLike = True,
    ) -> tuple[Tree, Update]:
        """Take a stream's next samples, or the first `length` of them, as a pure function.

        To end a stream, give it `detector.lag` samples that are not `heard`.
        """
        check_floating(chunk)
        if chunk.ndim != 1:
            raise UsageError(f"a stream's chunk has one axis, not {chunk.ndim}; batch with vmap")
        length = jnp.clip(jnp.int32(len(chunk) if length is None else length), 0, len(chunk))
        heard = jnp.bool(heard)
        chunk = chunk.astype(jnp.float32) if len(chunk) else jnp.zeros(1, jnp.float32)
        weights, thresholds = self.weights, self.thresholds
        return streaming.step(self.detector, weights, thresholds, state, chunk, length, heard)

    def with_thresholds(self, thresholds: float | Mapping[str, float]) -> Model:
        """A copy with one threshold for every class, or new ones for the classes named."""
        changes = (
            thresholds
            if isinstance(thresholds, Mapping)
            else dict.fromkeys(self.classes, thresholds)
        )
        values = np.array(self.thresholds)
        for label, value in changes.items():
            if label not in self.classes:
                raise UsageError(f"the model has no class {label!r}: {', '.join(self.classes)}")
            check_range("a threshold", float(value), 0, 1)
            values[self.classes.index(label)] = value
        return dataclasses.replace(self, thresholds=jax.device_put(values))

    def in_class_order(self, clips: Clips) -> Clips:
        """Clips of some or all of the model's classes, numbered as the model numbers them."""
        if unknown := [label for label in clips if label not in self.classes]:
            raise SedjaxError(f"the model has no class {unknown[0]!r}: {', '.join(self.classes)}")
        return {label: clips.get(label, []) for label in self.classes}

    def detect(
        self, audio: str | PathLike[str] | ArrayLike | Source, sample_rate: int | None = None
    ) -> list[Event]:
        """The events in a file, or in an array at `sample_rate`, by onset."""
        source = audio if isinstance(audio, Source) else open_audio(audio, sample_rate)
        return sorted(event for piece in self.pieces(source, rows=False) for event in piece.events)

    def denoise(
        self, audio: str | PathLike[str] | ArrayLike | Source, sample_rate: int | None = None
    ) -> Float[np.ndarray, " samples"]:
        """The model's sounds without the background: mono, of the input's length and rate."""
        source = audio if isinstance(audio, Source) else open_audio(audio, sample_rate)
        return np.concatenate(list(denoised_blocks(self.detector, self.weights, source)))

    def pieces(
        self, source: Source, chunk: int = chunks.CHUNK_SAMPLES, rows: bool = True
    ) -> Iterator[Piece]:
        """Detect `chunk` samples at a time. Without `rows` of confidences, in constant memory."""
        return next(pieces_of_each(self, [source], chunk, rows))

    def named(self, events: Events, origin: int) -> list[Event]:
        """Events on the host, all valid, whose times count from the sample `origin`."""
        onsets, offsets, labels, confidences, _ = (values.tolist() for values in events)
        return [
            Event(
                samples_to_seconds(origin + onset, self.sample_rate),
                samples_to_seconds(origin + offset, self.sample_rate),
                self.classes[label],
                confidence,
            )
            for onset, offset, label, confidence in zip(
                onsets, offsets, labels, confidences, strict=True
            )
        ]

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model folder, whole or not at all."""
        stored = StoredModel(
            detector=self.detector.name,
            parts=config.kinds_of(self.detector, "pipeline.") | dict(self.record.recipe_parts),
            settings={"pipeline": config.settings_of(self.detector), "recipe": self.record.recipe},
            classes=list(self.classes),
            thresholds=[float(str(value)) for value in np.asarray(self.thresholds)],
            training=dict(self.record.training),
            history=[dict(row) for row in self.record.history],
            arrays=trees.flatten(self.weights),
        )
        write_model(Path(path), stored)


def pieces_of_each(
    model: Model, sources: Sequence[Source], chunk: int = chunks.CHUNK_SAMPLES, rows: bool = True
) -> Iterator[Iterator[Piece]]:
    """`model.pieces` of each source in turn, with their windows sharing batches.

    A source that cannot be read raises from its own pieces, and the others are still done.
    """
    recorded = [source.recorded() for source in sources]
    recordings = (part.blocks(model.sample_rate) for parts in recorded for _, part in parts)
    # Where thresholds only choose among events, the faint ones have rows too.
    by_event = rows and model.detector.decoder.thresholds_filter
    thresholds, rate = np.asarray(model.thresholds), model.sample_rate
    decoding: Any = np.zeros_like(thresholds) if by_event else model.thresholds
    results = run_windows(model.detector, model.weights, decoding, recordings, chunk)

    def of_next_recording() -> Iterator[Result | SedjaxError]:
        for result in results:
            yield result
            if isinstance(result, SedjaxError) or result.window.last:
                return
        raise SedjaxError("the detector stopped at an earlier recording")

    def pieces_of(own: Iterable[Result | SedjaxError]) -> Iterator[Piece]:
        best_only = model.detector.decoder.closed_set
        confidences = EventConfidences(rate) if by_event else StepConfidences(rate, best_only)
        for result in own:
            if isinstance(result, SedjaxError):
                raise result
            window, scores, events = result
            made = confidences.take(window, scores, events) if rows else ()
            if by_event:
                passes = events.confidences > thresholds[events.labels]
                events = Events(*(values[passes] for values in events))
            reached = samples_to_seconds(window.origin + window.stop, rate)
            yield Piece(model.named(events, window.origin), made, reached)

    for source, parts in zip(sources, recorded, strict=True):
        own = [of_next_recording() for _ in parts]
        pieces = zip((start for start, _ in parts), map(pieces_of, own), strict=True)
        yield (
            _across_gaps(pieces, source, len(model.classes))
            if source.stretches
            else next(pieces)[1]
        )
        deque(itertools.chain(*own), maxlen=0)  # what the caller left is not the next one's


def _across_gaps(
    stretches: Iterable[tuple[float, Iterable[Piece]]], source: Source, classes: int
) -> Iterator[Piece]:
    """The pieces of the stretches that start at these times, with no confidence between them."""
    covered = 0.0

    def gap_until(end: float) -> Iterator[Piece]:
        if end > covered:
            yield Piece(
                [], [Rows(np.array([covered, end]), np.zeros((1, classes), np.float32))], end
            )

    for start, pieces in stretches:
        yield from gap_until(start)
        for piece in pieces:
            yield (piece := piece.later_by(start))
            covered = piece.reached
    yield from gap_until(source.duration)
