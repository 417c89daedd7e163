"""What a detector makes of a stretch of audio, before any threshold."""

from dataclasses import dataclass, field

import jax
from jax import Array
from jaxtyping import Bool, Float, Int

from sedjax.events import samples_to_seconds


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Scores:
    """Class scores for steps in time order. A step is a frame, or the sound around a candidate.

    Step `i` lies at sample `positions[i]` and speaks for the samples from `starts[i]` up to
    `ends[i]`. Valid steps do not overlap; the others are padding.
    """

    logits: Float[Array, "*batch steps classes"]
    probabilities: Float[Array, "*batch steps classes"]
    valid: Bool[Array, "*batch steps"]
    positions: Int[Array, "*batch steps"]
    starts: Int[Array, "*batch steps"]
    ends: Int[Array, "*batch steps"]
    sample_rate: int = field(metadata={"static": True})
    step_samples: int = field(default=1, metadata={"static": True})  # of steps that abut
    beginnings: Float[Array, "*batch steps classes"] | None = None  # that an event has just begun
    onset_logits: Float[Array, "*batch steps classes"] | None = None

    @property
    def times(self) -> Float[Array, "*batch steps"]:
        """The positions in seconds."""
        return samples_to_seconds(self.positions, self.sample_rate)
