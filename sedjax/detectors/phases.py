"""What every recipe gives to the training loop, and the optimiser that the built-in ones share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
import optax
from jax import Array

from sedjax.config import Auto, Checked, ranged
from sedjax.detectors.pipeline import Pipeline
from sedjax.detectors.protocol import Tree, Weights
from sedjax.errors import UsageError
from sedjax.scenes.sound_bank import DataSet

SMALLEST_MATRIX = 8
POOL_SAMPLES = 2**24  # 17 minutes at 16 kHz, which a hundred steps play a few times


class Teaching(NamedTuple):
    """`label(teacher, step, batch)` fills in a batch's targets from the weights' running mean."""

    decay: float
    label: Callable[[Weights, Array, Tree], Tree]


@dataclass(frozen=True)
class Phase:
    """One stretch of training with its own optimiser.

    `example(data, key)` makes one example on the device. `loss(weights, batch)` gives a batch's
    mean loss and the statistics that it changes. To save memory, a batch can go through the
    network in `splits` equal parts, whose gradients are averaged.
    """

    name: str
    data: Tree
    example: Callable[[Tree, Array], Tree]
    loss: Callable[[Weights, Tree], tuple[Array, dict[str, Tree]]]
    optimiser: optax.GradientTransformation
    steps: int
    batch_size: int
    splits: int = 1
    frozen: tuple[str, ...] = ()  # the parts whose parameters stay as they are
    built_in: bool = False  # as its pipeline is; a CPU then takes many steps in one program
    pack: Callable[[DataSet], Tree] | None = None  # makes `data` anew, from a streamed pool
    teaching: Teaching | None = None


class AnyRecipe(Protocol):
    """A frozen dataclass that says how a pipeline learns."""

    def phases(self, pipeline: Pipeline, data_set: DataSet) -> Sequence[Phase]: ...


@runtime_checkable
class TakesAnyData(Protocol):
    """A recipe that learns from weak labels and unlabelled audio too, and whose phases `pack`."""

    @property
    def pool_samples(self) -> int:
        """Those of a streamed data set that it wants for each hundred steps."""


@dataclass(frozen=True)
class Optimiser(Checked):
    """AdamW, or with `muon` orthogonalised updates for the kernels, after clipping the gradient.

    The `schedule` is a warm-up and a `linear` or `cosine` fall, or paper B's `exponential` one.
    """

    learning_rate: float = ranged(0.007, 1e-8, 1)
    weight_decay: float | Auto = ranged(None, 0, 1)
    muon: bool = True
    schedule: Literal["linear", "cosine", "exponential"] = "linear"
    clip_norm: float = ranged(1.0, 1e-6, 1e12)  # a recurrent network meets the odd cliff

    def rates(self, steps: int) -> Callable[[Array], Array]:
        peak = self.learning_rate
        if self.schedule == "cosine":
            return optax.warmup_cosine_decay_schedule(0, peak, steps // 8, steps)
        if self.schedule == "exponential":  # of a hundred epochs, 60 are level
            return lambda step: peak * 0.9 ** jnp.maximum(0, jnp.floor(step * (100 / steps)) - 59)
        warm_up = steps // 20 + 1
        ramps = (
            optax.linear_schedule(0, peak, warm_up),
            optax.linear_schedule(peak, 0, steps - warm_up + 1),
        )
        return optax.join_schedules(ramps, [warm_up])


def transformation(
    optimiser: Optimiser | optax.GradientTransformation, steps: int
) -> optax.GradientTransformation:
    """For a phase of so many steps. One of Optax's own is used as it is."""
    if isinstance(optimiser, optax.GradientTransformation):
        return optimiser
    if not isinstance(optimiser, Optimiser):
        raise UsageError(f"give an optimiser such as optax.adam(1e-3), not {optimiser!r}")
    update = _muon if optimiser.muon else optax.adamw
    return optax.chain(
        optax.clip_by_global_norm(optimiser.clip_norm),
        update(optimiser.rates(steps), weight_decay=optimiser.weight_decay),
    )


def _kernel_axes(param: Array) -> optax.contrib.MuonDimensionNumbers | None:
    if param.ndim == 4:
        return optax.contrib.MuonDimensionNumbers((0, 1, 2), 3)
    if param.ndim > 1 and min(param.shape[-2:]) > SMALLEST_MATRIX:
        return optax.contrib.MuonDimensionNumbers(param.ndim - 2, param.ndim - 1)
    return None


_muon = partial(
    optax.contrib.muon,
    ns_steps=4,
    muon_weight_dimension_numbers=partial(jax.tree.map, _kernel_axes),
    consistent_rms=0.2,
)
