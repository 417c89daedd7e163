"""What the parts of a pipeline pass to each other, and what a preprocessor may declare."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, runtime_checkable

from jax import Array
from jaxtyping import Bool, Float, Int

from sedjax.features.fourier import Framing, map_tiles
from sedjax.features.frontends import Frames, Grid, Mask

type Tree = Any  # a pytree of arrays


class Weights(NamedTuple):
    """Both are keyed by the parts that have any: `frontend`, `preprocessor` and `network`."""

    params: dict[str, Tree]
    statistics: dict[str, Tree]  # Flax's other collections, which have no gradient

    def of(self, part: str) -> dict[str, Tree]:
        """The variables that the part's `apply` takes."""
        return {"params": self.params.get(part, {}), **self.statistics.get(part, {})}


class Selection(NamedTuple):
    """Candidate frames in time order, and the frames of the sound around each."""

    frames: Int[Array, " candidates"]
    valid: Bool[Array, " candidates"]
    starts: Int[Array, " candidates"]
    ends: Int[Array, " candidates"]


@runtime_checkable
class Selecting(Protocol):
    """A preprocessor that chooses frames, so that the network sees only a patch around each."""

    variants: ClassVar[tuple[str, ...]]  # the ways to choose; `detect` uses the first
    patch: int  # its rows

    @property
    def separation(self) -> int:
        """The frames that it needs between two candidates, and so waits after one."""

    def select(
        self, frames: Float[Array, "frames bands"], length: Array, grid: Grid, ways: Sequence[str]
    ) -> tuple[list[Selection], Tree]:
        """Each way's candidates, and what `around` needs to know of the recording."""

    def around(
        self, frames: Float[Array, "frames bands"], centres: Int[Array, " n"], recording: Tree
    ) -> Float[Array, "n patch bands"]:
        """The network's input."""


@runtime_checkable
class Denoising(Protocol):
    """A preprocessor that can say how much of each cell of a spectrogram is the model's sounds."""

    @property
    def denoises(self) -> bool: ...

    def spectral_mask(self, frames: Frames, mask: Mask, grid: Grid) -> Frames: ...

    def masked(self, frames: Frames, mask: Mask, grid: Grid, by: Frames | None) -> Array:
        """The network's input, after the spectral mask `by`."""


@runtime_checkable
class Remembering(Protocol):
    """A preprocessor that uses the past alone, and so can run on a stream."""

    def stream(
        self, frames: Float[Array, "frames bands"], mask: Bool[Array, " frames"], count: Array
    ) -> Float[Array, "rows *width"]:
        """Only the first `count` rows are new. It keeps the past in its `MEMORY`."""


class FrameWise(Protocol):
    @property
    def framing(self) -> Framing: ...

    def spectrum(self, audio: Array) -> Array: ...

    def features(self, weights: Weights, spectrum: Array) -> Array: ...


def features_of(
    pipeline: FrameWise, weights: Weights, audio: Float[Array, " samples"]
) -> Float[Array, "frames bands"]:
    """The front end's frames. Frame `i` is centred on sample `i * hop`."""
    return map_tiles(
        lambda tile: pipeline.features(weights, pipeline.spectrum(tile)), audio, pipeline.framing
    )
