import jax
import jax.numpy as jnp
import numpy as np
from numpy.testing import assert_allclose

from sedjax.networks.layers import map_valid

ITEMS = np.linspace(1, 2, 70, dtype=np.float32)
STEPS = np.arange(70)
MASKS = np.array([STEPS < 0, STEPS >= 0, STEPS < 17, STEPS == 69, STEPS % 33 == 0])


def powers(scale, valid):
    return map_valid(lambda x: scale * jnp.stack([x, x**2], axis=1), jnp.asarray(ITEMS), valid)


def test_valid_items_get_the_functions_value_and_the_rest_zero(lowering):
    expected = 3 * np.c_[ITEMS, ITEMS**2] * MASKS[..., None]
    one = jax.jit(lambda valid: powers(3.0, valid))
    assert_allclose([one(valid) for valid in MASKS], expected, rtol=1e-6)
    assert_allclose(jax.vmap(one)(MASKS), expected, rtol=1e-6)


def test_only_valid_items_add_to_the_gradient(lowering):
    gradient = jax.jit(jax.vmap(lambda valid: jax.grad(lambda s: powers(s, valid).sum())(3.0)))
    assert_allclose(gradient(MASKS), MASKS @ (ITEMS + ITEMS**2), rtol=1e-5)
