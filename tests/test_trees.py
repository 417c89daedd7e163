import chex
import jax.numpy as jnp

from sedjax import trees


def test_packing_keeps_every_value_shape_and_type():
    tree = {
        "counts": [jnp.int32(2**30 + 1), jnp.arange(6).reshape(2, 3)],
        "flags": (jnp.array([True, False]), jnp.zeros(0, bool)),
        "values": [jnp.ones((2, 2)) / 3, jnp.array([0.5], jnp.bfloat16), jnp.float32(-0.1)],
    }
    packed = trees.pack(tree)
    assert len(packed) == 4
    chex.assert_trees_all_equal(trees.unpack(packed, tree), tree, strict=True)
