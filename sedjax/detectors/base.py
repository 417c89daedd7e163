"""What the built-in detectors have in common."""

import dataclasses
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

from jax import Array
from jaxtyping import Complex, Float

from sedjax.detectors.protocol import Weights
from sedjax.features.fourier import Framing, transform


class Extensible(ABC):
    """A user's subclass inherits neither the name nor a promise that it may not keep."""

    name: ClassVar[str]
    features_scale: ClassVar[bool]

    def __new__(cls, *values: Any, **named: Any) -> Self:
        """Note the arguments, as one that equals its default is still the user's choice."""
        detector = super().__new__(cls)
        first = [field.name for field in dataclasses.fields(cls)][: len(values)]  # type: ignore[arg-type]
        object.__setattr__(detector, "passed", frozenset([*first, *named]))
        return detector

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):  # else its model would load as another's, without its parts
            cls.name = cls.__name__
        latest = next(c for c in cls.__mro__ if vars(c).keys() & {"features", "features_scale"})
        cls.features_scale = vars(latest).get("features_scale", False)

    @property
    @abstractmethod
    def framing(self) -> Framing: ...

    def spectrum(
        self, weights: Weights, segment: Float[Array, "*batch samples"]
    ) -> Complex[Array, "*batch frames bins"]:
        return transform(segment, self.framing)
