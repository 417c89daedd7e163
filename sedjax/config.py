"""Settings as nested, typed, named values.

A part is a frozen dataclass, as every Flax module is. Its fields that hold plain values are its
settings, and those that hold dataclasses are its parts. A setting's path is the names that lead to
it, such as `pipeline.network.layers`.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import partial
from numbers import Integral, Real
from typing import Any

import msgspec
import numpy as np

from sedjax.errors import UsageError

type Auto = Any  # `int | Auto` is None until it is chosen from the data, and never after

MAX_SEED = 2**32 - 1
NOT_SETTINGS = ("parent", "name", "classes", "look_ahead", "presets")  # Flax's, or derived


def ranged(default: Any, low: float, high: float) -> Any:
    """A field that `check_ranges` holds between `low` and `high`, both included."""
    return dataclasses.field(default=default, metadata={"range": (low, high)})


def check_range(name: str, value: Any, low: float, high: float, whole: bool = False) -> None:
    kinds, kind = (Integral, "a whole number") if whole else (Real, "a number")
    fits = isinstance(value, kinds) and not isinstance(value, bool)
    if not (fits and low <= value <= high):
        raise UsageError(f"{name} must be {kind} from {low:,} to {high:,}, not {value!r}")


def check_ranges(part: Any) -> None:
    for field in dataclasses.fields(part):
        if "range" in field.metadata:
            object.__setattr__(part, field.name, _in_range(field, vars(part)[field.name]))


class Checked:
    """A base for a dataclass whose `ranged` fields are checked when it is made."""

    def __post_init__(self) -> None:
        check_ranges(self)


def check_rules(rules: Mapping[str, bool]) -> None:
    """Each key says what must hold between settings, and its value whether it does."""
    for rule, holds in rules.items():
        if not holds:
            raise UsageError(rule)


def _in_range(field: dataclasses.Field, value: Any) -> Any:
    """As a plain number: JSON cannot hold NumPy's."""
    if value is None and field.type not in (int, float):
        return None
    low, high = field.metadata["range"]
    whole = field.type in (int, int | Auto)
    value = int(value) if whole and isinstance(value, float) and value.is_integer() else value
    check_range(field.name, value, low, high, whole)
    return int(value) if whole else float(value)


def _typed(field: dataclasses.Field, now: Any, value: Any) -> Any:
    """A new `value`, which may be text, for a field that holds `now`."""
    value = _read(value) if isinstance(value, str) and not isinstance(now, str) else hashable(value)
    if "range" in field.metadata:
        return _in_range(field, value)
    if repr(value) == repr(now):  # an annotation need not fit its default, as in `size: int = None`
        return now
    kind: Any = field.type
    if kind is Any or isinstance(kind, str):  # as under `from __future__ import annotations`
        is_open = now is None or (value is None and "None" in str(kind))
        is_float = type(now) is int and "float" in str(kind)
        kind = Any if is_open else float if is_float else type(now)
    value = (value,) if isinstance(now, tuple) and isinstance(value, Real) else value
    try:
        value = value.item() if isinstance(value, np.generic) else value
        return hashable(msgspec.convert(value, kind, strict=False))
    except (msgspec.ValidationError, TypeError) as error:
        raise UsageError(f"{field.name} cannot be {value!r}: {error}") from None


def _read(text: str) -> Any:
    """A number, a truth value, nothing or a tuple, if the text reads as one."""
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    if "," in text or text.startswith(("[", "(")):
        return tuple(_read(each.strip()) for each in text.strip("()[]").split(",") if each.strip())
    return {"true": True, "false": False, "none": None, "null": None}.get(text.lower(), text)


def hashable(value: Any) -> Any:
    """With tuples for lists, at any depth, as a part is a static argument of `jit`."""
    if _is_part(value):
        fields = [each.name for each in dataclasses.fields(value) if each.name not in NOT_SETTINGS]
        return dataclasses.replace(
            value, **{name: hashable(getattr(value, name)) for name in fields}
        )
    return tuple(map(hashable, value)) if type(value) in (list, tuple) else value


def _is_plain(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, str | Real)


def _is_part(value: Any) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type)


def walk(part: Any, prefix: str = "") -> Iterator[tuple[str, dataclasses.Field, Any]]:
    """The path, field and value of everything in `part`, at any depth."""
    for field in dataclasses.fields(part):
        if field.name not in NOT_SETTINGS:
            value = getattr(part, field.name)
            yield prefix + field.name, field, value
            if _is_part(value):
                yield from walk(value, f"{prefix}{field.name}.")


def settings_of(part: Any) -> dict[str, Any]:
    """Its settings, nested as its parts are."""
    nested: dict[str, Any] = {}
    for path, _, value in walk(part):
        if _is_plain(value):
            *parts, name = path.split(".")
            level = nested
            for each in parts:
                level = level.setdefault(each, {})
            level[name] = value.item() if isinstance(value, np.generic) else value
    return nested


def kinds_of(part: Any, prefix: str = "") -> dict[str, str]:
    """The name of the class or function of everything that is code, and so cannot be stored."""

    def name(value: Any) -> str:
        if isinstance(value, partial):
            given = {key: each for key, each in sorted(value.keywords.items()) if _is_plain(each)}
            return f"{name(value.func)} with {given}"
        return getattr(value, "__name__", type(value).__name__)

    return {path: name(value) for path, _, value in walk(part, prefix) if not _is_plain(value)}


def check_kinds(stated: Mapping[str, str], given: Mapping[str, str]) -> None:
    """Refuse other code than a model was made of. Both are as `kinds_of` gives them."""
    for path, then in stated.items():  # a part that is newer than the model has its default
        if then != (now := given.get(path)):
            raise UsageError(
                f"it was made with {then} as its {path.rpartition('.')[2]}, not {now}; give the "
                "same parts, with --detector MODULE:FUNCTION or in Python"
            )


def flattened(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings by dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        is_nested = isinstance(value, Mapping)
        flat |= flattened(value, f"{prefix}{key}.") if is_nested else {f"{prefix}{key}": value}
    return flat


def paths_of(part: Any, key: str) -> list[str]:
    """The settings that `key` may mean. It ends with their name, and may leave out any part's."""
    return _matching([path for path, _, value in walk(part) if _is_plain(value)], key)


def _matching(paths: Collection[str], key: str) -> list[str]:
    *parts, name = key.split(".")

    def fits(path: str) -> bool:
        *names, last = path.split(".")
        remaining = iter(names)
        return last == name and all(each in remaining for each in parts)

    return [key] if key in paths else list(filter(fits, paths))


def by_path(part: Any, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Nested or dotted `settings` under their whole paths, each of its type and in its range."""
    fields = {path: (field, value) for path, field, value in walk(part) if _is_plain(value)}
    changes = {}
    for key, value in flattened(settings).items():
        paths = _matching(fields, key)
        if len(paths) > 1:
            raise UsageError(f"{key} may be {' or '.join(paths)}; name its part")
        if not paths:
            known = ", ".join(".".join(path.split(".")[-2:]) for path in fields)
            raise UsageError(f"there is no setting {key!r}; there are {known}")
        changes[paths[0]] = _typed(*fields[paths[0]], value)
    return changes


def with_settings[Part](part: Part, settings: Mapping[str, Any]) -> Part:
    """A changed copy. Each part changes at once, so its rules need hold only for the result."""
    return _replaced(part, by_path(part, settings))


def _replaced(part: Any, changes: Mapping[str, Any]) -> Any:
    own: dict[str, Any] = {}
    below: dict[str, dict[str, Any]] = defaultdict(dict)
    for path, value in changes.items():
        name, _, rest = path.partition(".")
        (below[name] if rest else own)[rest or name] = value
    own |= {name: _replaced(getattr(part, name), inner) for name, inner in below.items()}
    return dataclasses.replace(part, **own)
