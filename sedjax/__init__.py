"""Sound event detection in JAX and Flax."""

from sedjax.errors import SedjaxError
from sedjax.events import Event

__all__ = ["Event", "SedjaxError"]
