"""The kinds of column that ranking adds to the core's, and the scaled integers that keep ties exact."""

from dataclasses import dataclass
from numbers import Integral

import polars as pl

from cerlab.core.columns import Column, Identifiers, Numbers, refuse
from cerlab.core.errors import DataError
from cerlab.core.time import to_micros

SCALE = 10**15

SHARES = Numbers(above=0, high=1)
CONFIDENCES = Numbers(above=0, high=1, optional=True)


@dataclass(frozen=True, kw_only=True)
class Names(Identifiers):
    """Identifiers that a database can store. With `as_text`, whole numbers come back as text."""

    as_text: bool = False

    def read(self, column: pl.Series, table: str) -> pl.Series:
        names = super().read(column, table)
        if names.dtype == pl.String:
            refuse(names, names.str.contains("\0", literal=True), table, "text without a NUL character")
            return names
        return names.cast(pl.String) if self.as_text else names


@dataclass(frozen=True, kw_only=True)
class Lengths(Column):
    """Durations, numbers of seconds or text like "30s", which come back as microseconds. An empty cell is 0."""

    def read(self, column: pl.Series, table: str) -> pl.Series:
        if column.dtype == pl.String:
            what = f"{table}: {column.name}"
            lengths = {text: to_micros(text, what) / 1e6 for text in column.drop_nulls().unique()}
            column = pl.Series(column.name, [lengths.get(text) for text in column], pl.Float64)
        elif column.dtype == pl.Duration:
            column = column.dt.total_microseconds() / 1e6
        seconds = Numbers(low=0, high=1e12).read(column, table)
        return (seconds.fill_null(0) * 1e6).round().cast(pl.Int64)


def scaled(shares: pl.Series) -> pl.Series:
    """Shares as whole multiples of 1 / SCALE. A share never rounds to zero."""
    return (shares * SCALE).round().cast(pl.Int64).clip(1)


def whole(value: object, name: str, least: int = 1) -> int:
    """A user's option that must be a whole number."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise DataError(f"{name} must be a whole number of at least {least}; got {value!r}.")
    return int(value)
