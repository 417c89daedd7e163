"""`seed-cnn` with band edges and compression that are trained with its network."""

import dataclasses
from dataclasses import dataclass
from typing import Any, ClassVar

from jax import Array
from jaxtyping import Complex, Float

from sedjax.config import ranged
from sedjax.detectors.protocol import Weights
from sedjax.detectors.seed_cnn import SeedCnn
from sedjax.features.bands import project
from sedjax.features.learnable import BandEdges, Pcen, PowerLaw


@dataclass(frozen=True)
class LearnedSeedCnn(SeedCnn):
    """It starts as `seed-cnn`, unless `pcen` is 1: PCEN then compresses each patch."""

    name: ClassVar[str] = "learned-seed-cnn"
    features_scale: ClassVar[bool] = True

    pcen: int = ranged(0, 0, 1)

    @classmethod
    def like(cls, detector: SeedCnn, weights: Weights) -> tuple["LearnedSeedCnn", Weights]:
        """A trained `seed-cnn` with the same scores, and a front end that has gradients."""
        learned = cls(**dataclasses.asdict(detector))
        return learned, learned._with_front_end(weights)

    def init(self, key: Array, classes: int) -> Weights:
        return self._with_front_end(super().init(key, classes))

    @property
    def _compression(self) -> type[Pcen | PowerLaw]:
        return Pcen if self.pcen else PowerLaw

    def _with_front_end(self, weights: Weights) -> Weights:
        kinds: dict[str, Any] = {"edges": BandEdges, "compression": self._compression}
        parts = {name: kind.start(self.bands)._asdict() for name, kind in kinds.items()}
        return weights._replace(params=parts | weights.params)

    def features(
        self, weights: Weights, spectrum: Complex[Array, "*batch frames bins"]
    ) -> Float[Array, "*batch frames bands"]:
        return project(spectrum, BandEdges(**weights.params["edges"]).matrix(self.framing.bins))

    def compress(
        self, weights: Weights, patches: Float[Array, "n patch bands"]
    ) -> Float[Array, "n patch bands"]:
        return self._compression(**weights.params["compression"]).compress(
            patches, self.compression
        )
