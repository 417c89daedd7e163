"""The type checker that jaxtyping's import hook applies to the pure packages."""

import typing

from beartype import beartype
from jaxtyping import AbstractArray


def _mentions_an_array(hint):
    hint = hint.__value__ if isinstance(hint, typing.TypeAliasType) else hint
    is_array = isinstance(hint, type) and issubclass(hint, AbstractArray)
    return is_array or any(map(_mentions_an_array, typing.get_args(hint)))


def check(function):
    """Check the array annotations alone: under `jit`, a `float` argument arrives as a tracer.

    Constructors are left out, as JAX rebuilds pytrees with placeholders and extra axes.
    """
    hints = {
        name: hint for name, hint in function.__annotations__.items() if _mentions_an_array(hint)
    }
    if function.__name__ == "__init__" or not hints:
        return function
    function.__annotations__ = hints
    return beartype(function)
