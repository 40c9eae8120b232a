"""The one vocabulary of the engines: Polars frames."""

from collections.abc import Iterable
from datetime import timedelta, timezone
from typing import TYPE_CHECKING, TypeAlias, Union

import polars as pl

from cerlab.core.errors import DataError, did_you_mean

if TYPE_CHECKING:
    import pandas as pd

Frame: TypeAlias = Union[pl.DataFrame, pl.LazyFrame, "pd.DataFrame"]


def to_frame(frame: object, name: str, required: Iterable[str] = ()) -> pl.DataFrame:
    """A Polars frame from a Polars or pandas one, checked for its columns; `name` is what errors call it."""
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    elif type(frame).__name__ == "DataFrame" and type(frame).__module__.startswith("pandas"):
        frame = _from_pandas(frame, name)
    if not isinstance(frame, pl.DataFrame):
        raise DataError(f"{name} must be a Polars or pandas frame, not {type(frame).__name__}.")
    for column in required:
        if column not in frame.columns:
            raise DataError(f"{name} has no column {column!r}.{did_you_mean(column, frame.columns)}")
    return frame


def without_copied_time(frame: pl.DataFrame) -> pl.DataFrame:
    """Intervals without the `time` that `read_table` gives every table, which is their `start` again."""
    is_copy = {"time", "start", "end"} <= set(frame.columns) and frame["time"].equals(frame["start"], check_dtypes=True)
    return frame.drop("time") if is_copy else frame


def _from_pandas(frame: "pd.DataFrame", name: str) -> pl.DataFrame:
    frame = frame.reset_index() if any(frame.index.names) else frame.copy(deep=False)
    for column, dtype in frame.dtypes.items():
        # Polars has no zone for a bare offset such as +05:30.
        if isinstance(zone := getattr(dtype, "tz", None), timezone) and zone.utcoffset(None) % timedelta(hours=1):
            frame[column] = frame[column].dt.tz_convert("UTC")
    try:
        return pl.DataFrame(frame)
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise DataError(f"{name} cannot be read as a table: {error}") from error
