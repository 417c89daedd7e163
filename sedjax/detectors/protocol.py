"""What training, detection, sweeps and storage ask of a detector."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple, Protocol, TypeAlias, runtime_checkable

import jax
import optax
from jax import Array
from jaxtyping import Bool, Complex, Float, Int

from sedjax.detection.counting import Marks
from sedjax.detection.decoding import Chunk, Events, Update
from sedjax.detection.scores import Scores
from sedjax.features.fourier import Framing, hold_ends, map_tiles
from sedjax.scenes.sound_bank import DataSet

Tree: TypeAlias = Any  # a pytree of arrays


class Weights(NamedTuple):
    """Both are keyed by the detector's parts. A front end that learns is one of them."""

    params: dict[str, Tree]
    statistics: dict[str, Tree]  # what training updates without a gradient


NO_WEIGHTS = Weights({}, {})  # for the parts of a front end that run while examples are made


class Context(NamedTuple):
    """In samples: the audio that a chunk needs either side, and the grid its borders keep."""

    before: int
    after: int
    stride: int


@dataclass(frozen=True)
class Phase:
    """One stretch of training with its own optimiser.

    `example(data, key)` makes one example on the device, with any keys that dropout needs.
    `loss(weights, batch)` gets a device's share of a batch, and returns its mean loss and the new
    `statistics`, which it averages over the axis `BATCH_AXIS`. To save memory, a batch can go
    through the network in `splits` equal parts, whose gradients are averaged. If its examples are
    `independent`, as without batch norm, a CPU splits a large batch by itself.
    """

    name: str
    data: Tree
    example: Callable[[Tree, Array], Tree]
    loss: Callable[[Weights, Tree], tuple[Array, dict[str, Tree]]]
    trainable: tuple[str, ...]
    schedule: Callable[[Any], Any]  # the learning rate at a step
    steps: int
    batch_size: int
    optimiser: Callable[[Any], optax.GradientTransformation] = optax.adam  # of the schedule
    splits: int = 1
    independent: bool = False


class Detector(Protocol):
    """A frozen dataclass of settings, whose methods are pure.

    It may also have:

    - `suited_to(survey, given)`, the settings that follow from the sounds, and a `summary` of them;
    - the parts of `Streaming`;
    - `thresholds_filter = True`, if a threshold only chooses among events by their confidence;
    - `denoise(weights, features, length)`, a `[frames, bins]` mask for the STFT;
    - `threshold`, with which it trains on every clip, unless it is given validation data;
    - `closed_set = True`, if it gives every sound one of its classes, and `separation`, the
      seconds that it needs between onsets; training warns of data that these do not suit;
    - `compare(weights, features, length, variants)`, the `scores` of variants that share work;
    - `features_scale = True`, if its `features` double when the audio does. A sweep then skips
      the stretches that hold only noise.
    """

    name: ClassVar[str]
    presets: ClassVar[Mapping[str, Mapping[str, Any]]]  # changes to the settings
    variants: ClassVar[tuple[str, ...]]  # what a sweep compares; `detect` uses the first

    @property
    def sample_rate(self) -> int: ...

    @property
    def framing(self) -> Framing: ...

    @property
    def context(self) -> Context: ...

    def init(self, key: Array, classes: int) -> Weights:
        """Untrained weights."""

    def phases(self, data_set: DataSet) -> Sequence[Phase]:
        """How to train on these sounds."""

    def spectrum(
        self, weights: Weights, segment: Float[Array, "*batch samples"]
    ) -> Complex[Array, "*batch frames bins"]:
        """Frame by frame and linear, so that a sweep can add noise afterwards."""

    def features(
        self, weights: Weights, spectrum: Complex[Array, "*batch frames bins"]
    ) -> Float[Array, "*batch frames width"]:
        """Frame by frame, so that it runs while the spectrum is still in cache."""

    def scores(
        self,
        weights: Weights,
        features: Float[Array, "frames width"],
        length: Int[Array, ""],
        variant: str,
    ) -> Scores:
        """The rest of the costly work. What follows the first `length` samples is padding."""

    def marks(self, scores: Scores, thresholds: Float[Array, " classes"]) -> Marks:
        """The detections that a sweep counts, and when each could be known."""

    def start(self, classes: int) -> Tree:
        """The state of `decode` before a recording's first chunk."""

    def decode(
        self, state: Tree, scores: Scores, thresholds: Float[Array, " classes"], chunk: Chunk
    ) -> tuple[Tree, Events]:
        """The state for the next chunk, and the events that are finished."""


@runtime_checkable
class Streaming(Protocol):
    """What a detector adds to run on a live stream."""

    @property
    def step_samples(self) -> int: ...

    @property
    def lag(self) -> int:
        """The samples after a stream's end that bring out its last event."""

    def start_stream(self, weights: Weights) -> Tree:
        """The state before the first sample. `step` keeps its shapes and types."""

    def step(
        self,
        weights: Weights,
        thresholds: Float[Array, " classes"],
        state: Tree,
        chunk: Float[Array, " samples"],
        length: Int[Array, ""],
        heard: Bool[Array, ""],
    ) -> tuple[Tree, Update]:
        """Take the chunk's first `length` samples, which lie past the end unless `heard`."""


def features_of(
    detector: Detector, weights: Weights, audio: Float[Array, " samples"]
) -> Float[Array, "frames width"]:
    def of_segment(segment: Array) -> Array:
        return detector.features(weights, detector.spectrum(weights, segment))

    return map_tiles(of_segment, audio, detector.framing)


@partial(jax.jit, static_argnames="detector")
def score_audio(
    detector: Detector, weights: Weights, audio: Float[Array, " samples"], length: Int[Array, ""]
) -> Scores:
    """A detector's stages in a row."""
    if detector.framing.holds_ends:
        audio = hold_ends(audio, 0, length)
    features = features_of(detector, weights, audio)
    return detector.scores(weights, features, length, detector.variants[0])
