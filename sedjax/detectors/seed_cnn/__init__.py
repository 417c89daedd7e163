"""Paper A: find candidate frames in the spectrogram's energy, and classify a patch around each."""

from typing import Any

import flax.linen as nn
from jax import Array
from jaxtyping import Complex, Float

from sedjax.detection.decoders import BestClass
from sedjax.detectors.configuration import Detector
from sedjax.detectors.pipeline import Pipeline
from sedjax.detectors.seed_cnn.patches import Patches
from sedjax.detectors.seed_cnn.recipe import PatchRecipe
from sedjax.features.bands import project
from sedjax.features.frontends import Sif
from sedjax.features.learnable import BandEdges, Pcen, PowerLaw
from sedjax.networks.patch_cnn import PatchCnn

PRESETS = {"quick": {"recipe.steps": 600}, "paper": {}}  # the paper gives no schedule


def SeedCnn(**settings: Any) -> Detector:
    """Paper A's detector, with any of its `settings` changed. See docs/paper-a.md."""
    pipeline = Pipeline(Sif(), PatchCnn, BestClass(), preprocessor=Patches(), name="seed-cnn")
    return Detector(pipeline, PatchRecipe(), PRESETS).with_settings(settings)


def LearnedSeedCnn(**settings: Any) -> Detector:
    """`SeedCnn` with band edges and compression that are trained with its network."""
    parts = {"frontend": LearnedSif(), "preprocessor": LearnedPatches()}
    return SeedCnn().with_parts(**parts, name="learned-seed-cnn").with_settings(settings)


class LearnedSif(Sif):
    """It starts as `Sif`."""

    scales_with_audio = True

    @nn.compact
    def of_spectrum(
        self, spectrum: Complex[Array, "*batch frames bins"]
    ) -> Float[Array, "*batch frames bands"]:
        edges = self.param("edges", lambda _: BandEdges.start(self.bands)._asdict())
        return project(spectrum, BandEdges(**edges).matrix(self.framing.bins))


class LearnedPatches(Patches):
    """It starts as `Patches`, unless `pcen` compresses each patch."""

    pcen: bool = False

    @nn.compact
    def compress(self, patches: Float[Array, "n patch bands"]) -> Float[Array, "n patch bands"]:
        kind: Any = Pcen if self.pcen else PowerLaw
        values = self.param("compressor", lambda _: kind.start(patches.shape[-1])._asdict())
        return kind(**values).compress(patches, self.compression)
