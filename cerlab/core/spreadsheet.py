"""Frames as text that a spreadsheet shows as it is."""

import json
import re
from collections.abc import Container

import polars as pl


def free_name(name: str, taken: Container[str]) -> str:
    """A column's `name`, with underscores added until it is not `taken`."""
    while name in taken:
        name += "_"
    return name


def plain(table: pl.DataFrame) -> pl.DataFrame:
    """The `table` with each column as from `plain_column`. The name of one of durations gets `_s`."""
    columns, taken = [], set(table.columns)
    for column in table:
        name = free_name(f"{column.name}_s", taken) if column.dtype == pl.Duration else column.name
        taken.add(name)
        columns.append(plain_column(column).alias(name))
    return pl.DataFrame(columns)


def plain_column(column: pl.Series) -> pl.Series:
    """A `column` in a type that text formats have: ISO 8601 for times, seconds for durations, JSON for records."""
    dtype = column.dtype
    if dtype == pl.Duration:
        return (column.dt.total_microseconds() / 1e6).round(6)
    if isinstance(dtype, pl.Datetime):
        return column.dt.to_string("%Y-%m-%dT%H:%M:%S%.f" + ("%:z" if dtype.time_zone else ""))
    if dtype == pl.List(pl.String):
        return column.list.join(", ")
    if dtype.is_nested():
        texts = [None if one is None else json.dumps(one, default=str, ensure_ascii=False) for one in column.to_list()]
        return pl.Series(column.name, texts, pl.String)
    if dtype == pl.Binary:
        return column.bin.encode("hex")
    if dtype in (pl.Categorical, pl.Enum):
        return column.cast(pl.String)
    return column.fill_nan(None) if dtype.is_float() else column


def to_csv(table: pl.DataFrame) -> str:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    formula = r"^(\s*[=+\-@]|[\t\r])"
    table = plain(table).rename(lambda name: re.sub(formula, r"'\1", name))
    text = pl.col(pl.String)
    return table.with_columns(
        pl.when(text.str.contains(r"^-\d+(\.\d+)?$")).then(text).otherwise(text.str.replace(formula, "'$1"))
    ).write_csv()
