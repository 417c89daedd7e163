"""Front-end parts with parameters: band edges, a power law and PCEN.

Each has a value for every band. Parameters are unbounded, and zero at the usual values, so that no
step of an optimiser makes one invalid and weight decay pulls towards the usual front end.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from sedjax.features.bands import linear_layout
from sedjax.roots import safe_power

NARROWEST = 0.1  # bins
PCEN_SMOOTHING, PCEN_GAIN, PCEN_BIAS, PCEN_POWER = 0.04, 0.8, 2.0, 0.5


class BandEdges(NamedTuple):
    """Changes to `linear_bands`."""

    shift: Float[Array, " bands"]  # of the centre, in the starting width
    stretch: Float[Array, " bands"]  # the logarithm of the factor on the width

    @classmethod
    def start(cls, bands: int) -> Self:
        return cls(jnp.zeros(bands), jnp.zeros(bands))

    def in_bins(self, bins: int) -> tuple[Array, Array]:
        """The lower and the upper edges. Bin `k` reaches from `k` to `k + 1`."""
        starts, width = linear_layout(bins, len(self.shift))
        centres = jnp.clip(starts + width * (0.5 + self.shift), 0, bins)
        half = jnp.maximum(width * jnp.exp(self.stretch) / 2, NARROWEST)
        return centres - half, centres + half

    def matrix(self, bins: int) -> Float[Array, "bins bands"]:
        """For `project`: each band's mean, in which a bin counts by its share inside the edges."""
        lower, upper = (
            jnp.clip(edges - jnp.arange(bins)[:, None], 0, 1) for edges in self.in_bins(bins)
        )
        return (upper - lower) / (upper - lower).sum(axis=0)


class PowerLaw(NamedTuple):
    """Compression by an exponent."""

    stretch: Float[Array, " bands"]  # the logarithm of the factor on the exponent

    @classmethod
    def start(cls, bands: int) -> Self:
        return cls(jnp.zeros(bands))

    def compress(
        self, values: Float[Array, "*batch frames bands"], power: float = 0.5
    ) -> Float[Array, "*batch frames bands"]:
        return safe_power(values, power * jnp.exp(self.stretch))


class Pcen(NamedTuple):
    """Per-channel energy normalisation.

    It gives `(x / (floor + m) ** gain + bias) ** power - bias ** power`, where `m` follows `x`
    from zero, by `m += smoothing * (x - m)` at each frame.
    """

    smoothing: Float[Array, " bands"]  # added to the log odds of the usual value
    gain: Float[Array, " bands"]  # likewise
    bias: Float[Array, " bands"]  # the logarithm of the factor on the usual value
    power: Float[Array, " bands"]  # likewise

    @classmethod
    def start(cls, bands: int) -> Self:
        return cls(*(jnp.zeros(bands) for _ in cls._fields))

    def compress(
        self,
        values: Float[Array, "*batch frames bands"],
        power: float = PCEN_POWER,
        floor: float = 1e-3,
    ) -> Float[Array, "*batch frames bands"]:
        smoothing, gain = _share(PCEN_SMOOTHING, self.smoothing), _share(PCEN_GAIN, self.gain)
        bias, powers = PCEN_BIAS * jnp.exp(self.bias), power * jnp.exp(self.power)

        def follow(mean: Array, frame: Array) -> tuple[Array, Array]:
            mean += smoothing * (frame - mean)
            return mean, mean

        frames = jnp.moveaxis(values, -2, 0)
        means = jnp.moveaxis(lax.scan(follow, jnp.zeros_like(frames[0]), frames)[1], 0, -2)
        # This form is exactly zero on silence, and keeps its precision near it.
        relative = values * (floor + means) ** -gain / bias
        return bias**powers * jnp.expm1(powers * jnp.log1p(relative))


def _share(usual: float, change: Array) -> Array:
    return jax.nn.sigmoid(jnp.log(usual / (1 - usual)) + change)
