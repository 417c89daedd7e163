"""Spreading work over the local devices."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from sedjax.networks.layers import BATCH_AXIS


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def sharing_evenly(size: int) -> int:
    """The most devices that `size` items divide evenly among."""
    return max(count for count in range(1, jax.local_device_count() + 1) if size % count == 0)


def parallel(function: Callable[..., Any], count: int) -> Callable[..., Any]:
    """Map the first axis of every argument over `count` devices, as the axis `BATCH_AXIS`."""
    return jax.pmap(function, BATCH_AXIS, devices=jax.local_devices()[:count])


def replicate(tree: Any, count: int) -> Any:
    """A copy on each device, as an argument for `parallel` that is sent only once."""
    mesh = Mesh(np.array(jax.local_devices()[:count]), (BATCH_AXIS,))
    if (
        on_cpu()
    ):  # CPU devices share memory that JAX has aligned, where they would each copy NumPy's
        tree = jax.device_put(tree)
    copies = jax.tree.map(lambda leaf: np.broadcast_to(leaf, (count, *np.shape(leaf))), tree)
    return jax.device_put(copies, NamedSharding(mesh, PartitionSpec(BATCH_AXIS)))


def first_copy(tree: Any) -> Any:
    """What the first device holds of a replicated tree, on the host."""
    return jax.tree.map(lambda leaf: np.asarray(leaf.addressable_data(0))[0], tree)
