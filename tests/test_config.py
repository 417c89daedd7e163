from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import pytest

from sedjax.config import Auto, Checked, kinds_of, ranged, settings_of, with_settings
from sedjax.errors import UsageError


@dataclass(frozen=True)
class Inner(Checked):
    count: int = ranged(3, 1, 5)
    level: float | Auto = ranged(None, 0, 1)
    shape: Literal["flat", "steep"] = "flat"
    sizes: tuple[int, ...] = (1, 2)
    on: bool = False


@dataclass(frozen=True)
class Outer:
    inner: Inner = Inner()
    count: int = 7
    function: object = abs


def test_both_ends_of_a_range_are_allowed():
    assert with_settings(Inner(), {"count": 1, "level": 1}) == Inner(1, 1.0)
    assert with_settings(Inner(level=0), {"count": np.int64(5), "level": None}) == Inner(5)


@pytest.mark.parametrize(
    ("name", "value"),
    [("count", value) for value in (0, 6, 2.5, True, "three", None)]
    + [("level", value) for value in (-0.1, float("nan"), float("inf"), 10**400)]
    + [("colour", 1), ("shape", "round"), ("sizes", [0.5]), ("on", 2)],
    ids=lambda value: str(value)[:10],
)
def test_a_wrong_setting_is_refused_by_name(name, value):
    with pytest.raises(UsageError, match=name):
        with_settings(Inner(), {name: value})


def test_a_key_is_bare_dotted_or_nested_and_a_value_takes_its_fields_type():
    changed = with_settings(Outer(), {"shape": "steep", "inner.count": 4, "inner": {"sizes": [3]}})
    assert with_settings(changed, {"on": 1}) == Outer(Inner(4, None, "steep", (3,), True))


@dataclass(frozen=True)
class Postponed:
    """As under `from __future__ import annotations`."""

    on: "bool" = True
    width: "int" = 8
    scale: "float" = 1
    sizes: "tuple[int, ...]" = (1, 2)
    act: "str" = "relu"
    limit: "int | None" = 3


def test_text_is_read_as_its_field_needs():
    text = {
        "on": "False",
        "width": "1e2",
        "scale": ".5",
        "sizes": "4",
        "act": "none",
        "limit": "none",
    }
    assert repr(with_settings(Postponed(), text)) == repr(
        Postponed(False, 100, 0.5, (4,), "none", None)
    )
    text = {"count": "1e0", "level": "1e-05", "sizes": "[3, 4]"}
    assert with_settings(Inner(), text) == Inner(1, 1e-5, sizes=(3, 4))
    for name, value in [("on", "off"), ("width", "abc"), ("width", "2.5")]:
        with pytest.raises(UsageError, match=name):
            with_settings(Postponed(), {name: value})


def test_a_whole_path_is_never_ambiguous_and_a_name_of_two_parts_is():
    assert with_settings(Outer(), {"count": 9}) == Outer(count=9)

    @dataclass(frozen=True)
    class Pair:
        left: Inner
        right: Inner

    with pytest.raises(UsageError, match=r"left\.count or right\.count"):
        with_settings(Pair(Inner(), Inner()), {"count": 1})


def test_settings_come_back_whole_and_code_is_only_named():
    changed = Outer(Inner(2, 0.5, "steep", (4, 5), True), 1)
    assert with_settings(Outer(), settings_of(changed)) == changed
    assert kinds_of(changed) == {"inner": "Inner", "function": "abs"}
    assert (
        kinds_of(Outer(function=partial(round, ndigits=2)))["function"]
        == "round with {'ndigits': 2}"
    )
