"""The optimiser that the larger networks share."""

from collections.abc import Callable
from functools import partial

import jax
import optax
from jax import Array

SMALLEST_MATRIX = 8


def muon(schedule: Callable[[Array], Array], weight_decay: float) -> optax.GradientTransformation:
    """Orthogonalised updates for kernels, and Adam's for the rest."""

    def axes(param: Array) -> optax.contrib.MuonDimensionNumbers | None:
        if param.ndim == 4:
            return optax.contrib.MuonDimensionNumbers((0, 1, 2), 3)
        is_matrix = param.ndim > 1 and min(param.shape[-2:]) > SMALLEST_MATRIX
        return (
            optax.contrib.MuonDimensionNumbers(param.ndim - 2, param.ndim - 1)
            if is_matrix
            else None
        )

    return optax.contrib.muon(
        schedule,
        ns_steps=4,
        weight_decay=weight_decay,
        muon_weight_dimension_numbers=partial(jax.tree.map, axes),
        consistent_rms=0.2,
    )
