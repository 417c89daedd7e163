"""Between pytrees and flat arrays: named ones for files, and a few long ones for quick calls."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from sedjax.errors import SedjaxError


def by_name(tree: Any) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): leaf for path, leaf in leaves}


def flatten(tree: Any) -> dict[str, np.ndarray]:
    return {name: np.array(leaf, order="C") for name, leaf in by_name(tree).items()}


def unflatten(arrays: Mapping[str, np.ndarray], like: Any) -> Any:
    """The tree of `like`, whose names, shapes and kinds of number the arrays must have."""
    wanted = by_name(like)
    for name in sorted(wanted.keys() | arrays.keys()):
        found, expected = arrays.get(name), wanted.get(name)
        if found is None or expected is None:
            raise SedjaxError(f"the array {name} is {'missing' if found is None else 'unknown'}")
        are_floats = all(jnp.issubdtype(each.dtype, jnp.floating) for each in (found, expected))
        if found.shape != expected.shape or not (are_floats or found.dtype == expected.dtype):
            raise SedjaxError(
                f"the array {name} is {found.dtype}{list(found.shape)}, "
                f"not {expected.dtype}{list(expected.shape)}"
            )
    return jax.tree.unflatten(jax.tree.structure(like), [arrays[name] for name in wanted])


def layout(tree: Any) -> dict[str, tuple[Any, Any]]:
    """Each leaf's shape and type, by its name."""
    return {name: (jnp.shape(leaf), jnp.result_type(leaf)) for name, leaf in by_name(tree).items()}


def pack(tree: Any) -> dict[str, jax.Array]:
    """One vector for each type of leaf."""
    by_type = defaultdict(list)
    for leaf in jax.tree.leaves(tree):
        by_type[leaf.dtype.name].append(leaf.ravel())
    return {name: jnp.concatenate(leaves) for name, leaves in by_type.items()}


def unpack(vectors: Mapping[str, jax.Array], like: Any) -> Any:
    """The tree that `pack` was given, whose shapes and types `like` has."""
    rest = dict(vectors)

    def take(leaf: Any) -> jax.Array:
        taken, rest[leaf.dtype.name] = jnp.split(rest[leaf.dtype.name], [leaf.size])
        return taken.reshape(leaf.shape)

    return jax.tree.map(take, like)
