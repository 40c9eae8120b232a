"""The operators that tasks and task files may name."""

from collections.abc import Callable
from typing import TypeAlias, TypeVar

import polars as pl

from cerlab.esp.operators.base import Operator

Function: TypeAlias = Callable[..., pl.DataFrame]
Registered = TypeVar("Registered", bound=Function)

OPERATORS: dict[Function, type[Operator]] = {}


def register(operator: type[Operator]) -> Callable[[Registered], Registered]:
    """A decorator for the function of an operator, after which a `Task` takes the function and a task file its type."""

    def add(function: Registered) -> Registered:
        OPERATORS[function] = operator
        return function

    return add
