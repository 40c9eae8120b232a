"""Frames as text that a spreadsheet shows as it is."""

import re

import polars as pl

from cerlab.core.errors import DataError


def plain(table: pl.DataFrame) -> pl.DataFrame:
    """The table in types that text formats have: times in ISO 8601 with their offset, durations in seconds."""
    columns = []
    for column in table:
        if column.dtype == pl.Duration:
            column = (column.dt.total_microseconds() / 1e6).round(6).alias(f"{column.name}_s")
        elif isinstance(column.dtype, pl.Datetime):
            column = column.dt.to_string("%Y-%m-%dT%H:%M:%S%.f" + ("%:z" if column.dtype.time_zone else ""))
        elif column.dtype == pl.List(pl.String):
            column = column.list.join(", ")
        elif column.dtype.is_nested():
            raise DataError(f"The column {column.name!r} is nested, which only .parquet can hold.")
        columns.append(column.fill_nan(None) if column.dtype.is_float() else column)
    return pl.DataFrame(columns).cast({pl.selectors.categorical() | pl.selectors.enum(): pl.String})


def to_csv(table: pl.DataFrame) -> str:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    formula = r"^(\s*[=+\-@]|[\t\r])"
    table = plain(table).rename(lambda name: re.sub(formula, r"'\1", name))
    text = pl.col(pl.String)
    return table.with_columns(
        pl.when(text.str.contains(r"^-\d+(\.\d+)?$")).then(text).otherwise(text.str.replace(formula, "'$1"))
    ).write_csv()
