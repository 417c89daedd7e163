"""What a network may declare of itself, and how one that declares nothing is called.

A plain network is any Flax module from `(features, training)` to logits. It sees one window at a
time, always of the length that it trained on.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, ClassVar, Literal, Protocol, TypeAlias, runtime_checkable

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float

from sedjax.config import check_ranges

DType: TypeAlias = Literal["float32", "bfloat16"]  # that a network computes in
MEMORY = "memory"  # the collection in which a stream keeps what each layer has seen


class Part(nn.Module):
    """A Flax module whose `ranged` settings are checked."""

    def __post_init__(self) -> None:
        check_ranges(self)
        if "dtype" in vars(self):  # as text, it is stored with the model
            object.__setattr__(self, "dtype", jnp.dtype(vars(self)["dtype"]).name)
        super().__post_init__()


@runtime_checkable
class Masked(Protocol):
    """A network that takes a recording of any length whole, as it is told what is padding.

    It is called as `(features, training, mask)`. One that `takes_batches` gets a leading axis on
    both, and then each example's key for dropout.
    """

    takes_batches: ClassVar[bool]
    rows_per_step: ClassVar[int]

    def reach(self) -> tuple[int, int]:
        """The rows before and after a step's own that its logits depend on."""


@runtime_checkable
class Streaming(Masked, Protocol):
    """A network that decides within `delay` seconds, as it reads only `look_ahead` rows on."""

    delay: float
    look_ahead: int

    def longest_look_ahead(self) -> int: ...

    def stream(
        self, features: Float[Array, "rows *width"], mask: Bool[Array, " rows"], count: Array
    ) -> Float[Array, "rows outputs"]:
        """Take `count` new rows, and answer `look_ahead` rows late. `Extend` keeps its past."""


class Extend(nn.Module):
    """Add the `before` rows that precede the input and the `after` rows that follow it.

    Beyond a whole recording they are zeros. A stream, of whose input only the first `count` rows
    are new, cannot look ahead: it remembers both, and so runs `after` rows late.
    """

    before: int
    after: int = 0

    @nn.compact
    def __call__(self, rows: Array, count: Array | None) -> Array:
        if count is None:
            return jnp.pad(rows, [(self.before, self.after)] + [(0, 0)] * (rows.ndim - 1))
        shape = (self.before + self.after, *rows.shape[1:])
        past = self.variable(MEMORY, "past", jnp.zeros, shape, rows.dtype)
        extended = jnp.concatenate([past.value, rows])
        past.value = lax.dynamic_slice_in_dim(extended, count, shape[0])
        return extended


def batch_norm_over(axis: str) -> AbstractContextManager[Any]:
    """Within this, every `BatchNorm` also averages over the mapped `axis`.

    So a network that is written for one example, on one device, has a whole batch's statistics.
    """

    def intercept(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        if isinstance(norm := context.module, nn.BatchNorm):
            others = norm.axis_name if isinstance(norm.axis_name, tuple) else ()
            object.__setattr__(norm, "axis_name", tuple(sorted({*others, axis})))
        return call(*args, **kwargs)

    return nn.intercept_methods(intercept)


def window_advance(window: int, rows_per_step: int) -> int:
    """The steps from one window's start to the next's."""
    return max(1, window // rows_per_step // 2)


def in_windows(
    network: Callable[[Array], Array],
    features: Float[Array, "rows width"],
    mask: Bool[Array, " rows"],
    window: int,
    rows_per_step: int,
) -> Float[Array, "steps outputs"]:
    """Each step's logits come from the window that it lies nearest the middle of.

    The last window ends with the recording, so only one that is shorter than a window is padded.
    """
    size, advance = window // rows_per_step, window_advance(window, rows_per_step)
    steps = jnp.arange(-(-len(features) // rows_per_step))
    count = max(0, -(-(len(steps) - size) // advance)) + 1
    latest = jnp.maximum(mask[::rows_per_step].sum() - size, 0)
    firsts = jnp.minimum(advance * jnp.arange(count), latest)
    padded = jnp.pad(features, ((0, window), (0, 0)))
    logits = network(
        jax.vmap(lambda first: lax.dynamic_slice_in_dim(padded, first * rows_per_step, window))(
            firsts
        )
    )
    nearest = jnp.clip((steps - (size - advance) // 2) // advance, 0, count - 1)
    return logits[nearest, jnp.minimum(steps - firsts[nearest], size - 1)]
