"""Settings are frozen dataclasses whose numbers have stated ranges."""

import dataclasses
from collections import Counter
from collections.abc import Mapping
from inspect import get_annotations
from numbers import Integral, Real
from typing import Any, TypeVar

from sedjax.errors import UsageError

Number = TypeVar("Number", int, float)
MAX_SEED = 2**32 - 1


def ranged(default: Number, low: float, high: float) -> Number:
    """A dataclass field that `check_ranges` holds between `low` and `high`, both included."""
    return dataclasses.field(default=default, metadata={"range": (low, high)})


def check_range(name: str, value: Any, low: float, high: float, whole: bool = False) -> None:
    kinds, kind = (Integral, "a whole number") if whole else (Real, "a number")
    fits = isinstance(value, kinds) and not isinstance(value, bool)
    if not (fits and low <= value <= high):
        raise UsageError(f"{name} must be {kind} from {low:,} to {high:,}, not {value!r}")


def check_ranges(settings: Any) -> None:
    for field in dataclasses.fields(settings):
        if "range" in field.metadata:
            object.__setattr__(settings, field.name, _checked(field, getattr(settings, field.name)))


def _checked(field: dataclasses.Field, value: Any) -> float:
    """A plain number, as JSON cannot hold NumPy's."""
    low, high = field.metadata["range"]
    whole = isinstance(field.default, int)
    check_range(field.name, value, low, high, whole)
    return int(value) if whole else float(value)


def check_rules(rules: Mapping[str, bool]) -> None:
    """Each key says what must hold between settings, and its value whether it does."""
    for rule, holds in rules.items():
        if not holds:
            raise UsageError(rule)


def check_changes(settings: Any, changes: Mapping[str, Any]) -> None:
    """Each by itself: its name exists, and its value is in range."""
    fields = {field.name: field for field in dataclasses.fields(settings)}
    for name, value in changes.items():
        if name not in fields:
            raise UsageError(f"there is no setting {name!r}; there are {', '.join(fields)}")
        if "range" in fields[name].metadata:
            _checked(fields[name], value)


def with_changes(settings: Any, changes: Mapping[str, Any]) -> Any:
    """`dataclasses.replace`, with a message for a name that does not exist."""
    check_changes(settings, changes)
    return dataclasses.replace(settings, **changes)


def chosen(settings: Any) -> dict[str, Any]:
    """Those that were `passed`, differ from their defaults, or got new ones in a subclass."""
    declared = Counter(name for kind in type(settings).__mro__ for name in get_annotations(kind))
    return {
        field.name: getattr(settings, field.name)
        for field in dataclasses.fields(settings)
        if field.name in getattr(settings, "passed", ())
        or getattr(settings, field.name) != field.default
        or declared[field.name] > 1
    }
