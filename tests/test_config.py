from dataclasses import dataclass

import pytest

from sedjax.config import check_ranges, ranged, with_changes
from sedjax.errors import UsageError


@dataclass(frozen=True)
class Settings:
    count: int = ranged(3, 1, 5)
    level: float = ranged(0.5, 0, 1)

    def __post_init__(self):
        check_ranges(self)


def test_both_ends_of_a_range_are_allowed():
    assert with_changes(Settings(), {"count": 1, "level": 1}) == Settings(1, 1.0)
    assert with_changes(Settings(), {"count": 5}) == Settings(5, 0.5)


@pytest.mark.parametrize(
    ("name", "value"),
    [("count", value) for value in (0, 6, 2.5, True, "3", None)]
    + [("level", value) for value in (-0.1, float("nan"), float("inf"), 10**400)]
    + [("colour", 1)],
    ids=lambda value: str(value)[:10],
)
def test_a_wrong_setting_is_refused_by_name(name, value):
    with pytest.raises(UsageError, match=name):
        with_changes(Settings(), {name: value})
