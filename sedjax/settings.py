"""Settings are frozen dataclasses whose numbers have stated ranges."""

import dataclasses
from collections.abc import Mapping
from typing import Any, TypeVar

from sedjax.errors import UsageError

Number = TypeVar("Number", int, float)
MAX_SEED = 2**32 - 1


def ranged(default: Number, low: float, high: float) -> Number:
    """A dataclass field that `check_ranges` holds between `low` and `high`, both included."""
    return dataclasses.field(default=default, metadata={"range": (low, high)})


def check_range(name: str, value: Any, low: float, high: float, whole: bool = False) -> None:
    kinds, kind = ((int,), "a whole number") if whole else ((int, float), "a number")
    if isinstance(value, bool) or not isinstance(value, kinds) or not low <= value <= high:
        raise UsageError(f"{name} must be {kind} from {low:,} to {high:,}, not {value!r}")


def check_ranges(settings: Any) -> None:
    for field in dataclasses.fields(settings):
        if "range" in field.metadata:
            low, high = field.metadata["range"]
            whole = isinstance(field.default, int)
            check_range(field.name, getattr(settings, field.name), low, high, whole)


def with_changes(settings: Any, changes: Mapping[str, Any]) -> Any:
    """`dataclasses.replace`, with a message for a name that does not exist."""
    names = [field.name for field in dataclasses.fields(settings)]
    for name in changes:
        if name not in names:
            raise UsageError(f"there is no setting {name!r}; there are {', '.join(names)}")
    return dataclasses.replace(settings, **changes)
