"""Forms of an operation that only a CPU is quicker at, and the one switch that chooses them.

Each gives the result of the plain form that accelerators take, to rounding.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jax
from jax import Array, lax

# A user context is part of the key of every compiled program, so no stale one is used.
_enabled = jax.make_user_context(os.environ.get("SEDJAX_CPU_KERNELS") != "0")


@contextmanager
def cpu_kernels(enabled: bool) -> Iterator[None]:
    """Within `cpu_kernels(False)`, a CPU runs an accelerator's programs, in every thread."""
    before = _enabled.value
    _enabled.set_global(enabled)
    try:
        yield
    finally:
        _enabled.set_global(before)


def on_cpu() -> bool:
    """For the host's choices, such as the size of a batch."""
    return _enabled.value and jax.default_backend() == "cpu"


def by_platform(*arguments: Any, cpu: Callable[..., Any], plain: Callable[..., Any]) -> Any:
    """Apply the form that suits the platform for which the program is compiled."""
    if not _enabled.value:
        return plain(*arguments)
    return lax.platform_dependent(*arguments, cpu=cpu, default=plain)


def varying_like(array: Array, *others: Array) -> Array:
    """Under `shard_map`, let the array vary over the axes that the others do.

    A loop's carry must, and weights that don't have their gradient exchanged in every turn.
    """
    axes = {axis for other in others for axis in jax.typeof(other).manual_axis_type.varying}
    axes -= jax.typeof(array).manual_axis_type.varying
    return lax.pcast(array, tuple(sorted(axes)), to="varying") if axes else array
