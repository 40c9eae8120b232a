"""Columns inside groups, by their dotted paths."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import polars as pl

from cerlab.core.errors import DataError


def field(path: str) -> pl.Expr:
    """A column inside the groups that a join gives, for use in `select`, `where=` or `by=`.

    Args:
        path: The names from the outside in, with dots between them, such as "record1.plate".

    Returns:
        A Polars expression that is named after the last part of the path.
    """
    column, *inner = path.split(".")
    expression = pl.col(column)
    for name in inner:
        expression = expression.struct.field(name)
    return expression


def columns_of(schema: Mapping[str, object], parent: pl.Expr | None = None) -> dict[str, pl.Expr]:
    """The columns of a frame or of the struct `parent`. They are taken by number, since a name may be a pattern."""
    if parent is None:
        return {name: pl.nth(number) for number, name in enumerate(schema)}
    numbered = parent.struct.rename_fields([str(number) for number in range(len(schema))])
    return {name: numbered.struct.field(str(number)).alias(name) for number, name in enumerate(schema)}


def fields(schema: Mapping[str, object], parent: pl.Expr | None = None) -> dict[str, pl.Expr]:
    """Every column by its dotted path. A group's `record0` also lends it the names that it lacks."""
    own = columns_of(schema, parent)
    inner: dict[str, pl.Expr] = {}
    for name, dtype in schema.items():
        if isinstance(dtype, pl.Struct):
            nested = fields(dtype.to_schema(), own[name])
            inner |= {f"{name}.{path}": expression for path, expression in nested.items()}
            if name == "record0":
                inner = nested | inner
    return inner | own


def is_member(name: str) -> bool:
    """Whether a column is named as the members of a group are: `record0`, `record1`..."""
    return re.fullmatch(r"record\d+", name) is not None


@contextmanager
def explained(what: str) -> Iterator[None]:
    """Reports a failure of Polars on the user's columns or expressions as the user's."""
    try:
        yield
    except pl.exceptions.PolarsError as error:
        problem = str(error).strip().splitlines()[0]
        if isinstance(error, pl.exceptions.StructFieldNotFoundError):
            problem = f"there is no field {problem!r}"
        raise DataError(f"{what}: {problem}") from error
