import jax
import numpy as np
import pytest
from jax.test_util import check_grads
from numpy.testing import assert_allclose
from scipy.special import expit

from sedjax.networks.recurrent import Bidirectional
from tests.tiny import noise, random_like

UNITS = 4
SEQUENCES = 2 * noise(3, 9, 5)


def lstm(sequence, w, b, u):
    h = c = np.zeros(UNITS)
    for x in sequence:
        i, f, g, o = np.split(x @ w + h @ u + b, 4)
        c = expit(f + 1) * c + expit(i) * np.tanh(g)  # the forget gate starts open
        h = expit(o) * np.tanh(c)
        yield h


def gru(sequence, w, b, u):
    h = np.zeros(UNITS)
    for x in sequence:
        (xr, xz, xn), (hr, hz, hn) = np.split(x @ w + b, 3), np.split(h @ u, 3)
        r, z = expit(xr + hr), expit(xz + hz)
        h = z * h + (1 - z) * np.tanh(xn + r * hn)
        yield h


def both_directions(recurrence, sequence, params):
    kernels, biases = (np.split(params["inputs"][name], 2, axis=-1) for name in ("kernel", "bias"))
    forward, backward = zip(kernels, biases, params["recurrent"], strict=True)
    return np.hstack(
        [list(recurrence(sequence, *forward)), list(recurrence(sequence[::-1], *backward))[::-1]]
    )


@pytest.mark.parametrize("lengths", [None, [9, 4, 1]])
@pytest.mark.parametrize("recurrence", [lstm, gru])
def test_a_layer_is_the_plain_recurrence_over_the_steps_that_are_present(recurrence, lengths):
    layer = Bidirectional(recurrence.__name__, UNITS)
    variables = random_like(jax.eval_shape(layer.init, jax.random.key(0), SEQUENCES))
    present = lengths and np.arange(9) < np.array(lengths)[:, None]
    outputs = np.asarray(jax.jit(layer.apply)(variables, SEQUENCES, present))
    assert outputs.shape == (3, 9, 2 * UNITS)
    for found, sequence, length in zip(outputs, SEQUENCES, lengths or [9] * 3, strict=True):
        expected = both_directions(recurrence, sequence[:length], variables["params"])
        assert_allclose(found[:length], expected, atol=1e-5)
        assert not found[length:].any()


@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_derivatives_in_both_modes_are_finite_differences(cell):
    layer, present = Bidirectional(cell, UNITS), jax.numpy.arange(9) < np.array([[9], [4], [1]])
    variables = random_like(jax.eval_shape(layer.init, jax.random.key(0), SEQUENCES))
    apply = jax.jit(lambda variables, sequences: layer.apply(variables, sequences, present))
    check_grads(apply, (variables, SEQUENCES), order=1, eps=1e-3, atol=0.01, rtol=0.01)
