"""What a network may declare of itself, and how one that declares nothing is called.

A plain network is any Flax module from `(features, training)` to logits. It sees one window at a
time, always of the length that it trained on.
"""

import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, ClassVar, Literal, Protocol, cast, runtime_checkable

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float

from sedjax.config import check_ranges, hashable
from sedjax.errors import UsageError

type DType = Literal["float32", "bfloat16"]  # that a network computes in
EXAMPLES = "examples"  # the mapped axis of a batch, for a network that takes one example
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


def as_network(given: nn.Module | Callable[..., nn.Module]) -> nn.Module:
    """An instance, whose fields are then settings. Its `classes` are set when they are known."""
    try:
        network = given if isinstance(given, nn.Module) else given(classes=0)
        inspect.signature(network.__call__).bind_partial("features", "training")
        return as_static(network.clone(classes=network.classes))
    except (TypeError, AttributeError) as error:
        raise UsageError(
            "a network must be a Flax module with a field `classes` and a value for each other "
            f"field, which is called with (features, training) by position: {error}"
        ) from None


def as_static(module: nn.Module) -> nn.Module:
    """Refused now, and not by `jit` when training is over."""
    try:
        hash(module := hashable(module))
    except TypeError:
        raise UsageError(
            f"{type(module).__name__} has a field that cannot be hashed, such as a dict or an "
            "array; give a tuple, or make it inside the module"
        ) from None
    return module


def init_network(network: Any, key: Array, rows: Float[Array, "1 rows *width"]) -> dict[str, Any]:
    """Its variables, by their collections."""
    mask, inputs = jnp.ones(rows.shape[:2], bool), [rows[0], False]
    if isinstance(network, Masked):
        inputs = [rows, False, mask] if network.takes_batches else [*inputs, mask[0]]
    variables = cast(nn.Module, network).init(key, *inputs)
    return {name: each for name, each in variables.items() if not _is_sown(each)}


def _is_sown(collection: Any) -> bool:
    """`sow` lengthens a tuple at each call, so that is no state to keep."""
    leaves = jax.tree.leaves(collection, lambda node: isinstance(node, tuple))
    return any(isinstance(leaf, tuple) for leaf in leaves)


def apply_network(
    network: Any, variables: Any, rows: Array, mask: Array | None, keys: Array | None
) -> tuple[Float[Array, "batch steps outputs"], dict[str, Any]]:
    """A batch's logits, and the new statistics. With a key for each example, it trains."""
    training, mutable = keys is not None, [name for name in variables if name != "params"]
    apply, is_masked = (
        partial(network.apply, variables, mutable=mutable),
        isinstance(network, Masked),
    )
    if is_masked and network.takes_batches:
        return apply(rows, training, mask, keys)

    def of_one(rows: Array, mask: Array | None, key: Array | None) -> Any:
        rngs = None if key is None else {"params": key}  # Flax's default for any stream
        if is_masked:
            return apply(rows, training, mask, rngs=rngs)
        rows = rows.reshape(len(rows), -1)
        return apply(
            rows if mask is None else jnp.where(mask[:, None], rows, 0), training, rngs=rngs
        )

    if len(rows) == 1 and not training:
        logits, updated = of_one(rows[0], None if mask is None else mask[0], None)
        return logits[None], updated
    with batch_norm_over(EXAMPLES):
        logits, updated = jax.vmap(of_one, axis_name=EXAMPLES)(rows, mask, keys)
    return logits, jax.tree.map(lambda leaf: leaf[0], updated)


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
    cut = partial(lax.dynamic_slice_in_dim, padded, slice_size=window)
    logits = network(jax.vmap(cut)(firsts * rows_per_step))
    nearest = jnp.clip((steps - (size - advance) // 2) // advance, 0, count - 1)
    return logits[nearest, jnp.minimum(steps - firsts[nearest], size - 1)]
