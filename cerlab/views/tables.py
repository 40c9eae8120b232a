"""Episodes as tables for files."""

import polars as pl

from cerlab.core.errors import DataError
from cerlab.core.results import BaseResult


def episode_table(result: BaseResult) -> pl.DataFrame:
    """All the episodes of a `result`: `fluent`, then the columns of `result[fluent]`."""
    try:
        parts = [result[name].select(pl.lit(name).alias("fluent"), pl.exclude("fluent")) for name in result.fluents]
    except DataError:  # a name with several arities has no typed frame
        parts = []
    if not parts:
        return result.intervals
    table: pl.DataFrame = pl.concat([part.cast({"value": pl.String}) for part in parts], how="diagonal_relaxed")
    leading = dict.fromkeys(name for part in parts for name in before_value(part))
    return table.select(*leading, pl.exclude(*leading))


def before_value(table: pl.DataFrame) -> list[str]:
    """The columns of a `table` of episodes that hold their fluent and its arguments."""
    return table.columns[: table.columns.index("value")]
