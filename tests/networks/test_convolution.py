import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal

from sedjax.networks.layers import Conv
from tests.tiny import noise


def convolve(maps, kernel):
    return Conv(kernel.shape[-1], use_bias=False).apply({"params": {"kernel": kernel}}, maps)


def by_scipy(maps, kernel, cotangent):
    """The outputs, and the gradients for the maps and for the kernel."""
    outputs, of_maps, of_kernel = (np.zeros(array.shape) for array in (cotangent, maps, kernel))
    for item, channel, feature in np.ndindex(len(maps), *kernel.shape[2:]):
        image, taps = maps[item, ..., channel], kernel[..., channel, feature]
        back = cotangent[item, ..., feature]
        outputs[item, ..., feature] += signal.correlate2d(np.pad(image, 1), taps, "valid")
        of_maps[item, ..., channel] += signal.convolve2d(np.pad(back, 1), taps, "valid")
        of_kernel[..., channel, feature] += signal.correlate2d(np.pad(image, 1), back, "valid")
    return outputs, of_maps, of_kernel


@pytest.mark.parametrize(
    ("batch", "time", "frequency", "channels", "features"),
    [
        (2, 48, 64, 3, 5),  # frequencies in fours, and several tiles of time
        (2, 5, 9, 2, 40),  # too many features to group
        (1, 3, 1031, 1, 2),  # a prime, and more than a tile holds
        (3, 1, 1, 2, 2),
    ],
)
def test_values_and_gradients_are_scipys(lowering, batch, time, frequency, channels, features):
    maps, kernel = noise(batch, time, frequency, channels), noise(3, 3, channels, features, seed=1)
    cotangent = noise(batch, time, frequency, features, seed=2)

    @jax.jit
    def both_ways(maps, kernel, cotangent):
        outputs, pull_back = jax.vjp(convolve, maps, kernel)
        return outputs, *pull_back(cotangent)

    arguments = maps, kernel, cotangent
    for found, expected in zip(both_ways(*arguments), by_scipy(*arguments), strict=True):
        assert found.shape == expected.shape
        assert_allclose(found, expected, atol=1e-5 * np.abs(expected).max())


def test_each_example_of_a_vmap_has_its_own_kernel_gradient(lowering):
    maps, kernel = noise(2, 1, 4, 6, 2), noise(3, 3, 2, 3, seed=1)
    gradient = jax.grad(lambda maps, kernel: convolve(maps, kernel).sum(), argnums=1)
    expected = [by_scipy(one, kernel, np.ones((1, 4, 6, 3)))[2] for one in maps]
    assert_allclose(jax.jit(jax.vmap(gradient, (0, None)))(maps, kernel), expected, atol=1e-4)
