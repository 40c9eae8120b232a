"""pandas frames as Polars frames. Polars' own conversion needs PyArrow for all but NumPy's types; this one does not."""

from datetime import timedelta, timezone
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np
import polars as pl

from cerlab.core.errors import DataError

if TYPE_CHECKING:
    import pandas as pd


def is_pandas(frame: object) -> "TypeGuard[pd.DataFrame]":
    """Whether it is a frame of pandas or of GeoPandas, told without importing either."""
    return any(kind.__name__ == "DataFrame" and kind.__module__.startswith("pandas") for kind in type(frame).__mro__)


def from_pandas(frame: "pd.DataFrame", name: str) -> pl.DataFrame:
    """The frame, with a named index as its first columns and every kind of missing value as null."""
    try:
        if any(frame.index.names):
            frame = frame.reset_index()
        return pl.DataFrame([_convert(column).alias(str(label)) for label, column in frame.items()])
    except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError) as error:
        raise DataError(f"{name} cannot be read as a table: {error}") from error


def _convert(column: "pd.Series") -> pl.Series:
    dtype = column.dtype
    if getattr(dtype, "storage", None) == "pyarrow":  # The user has PyArrow, and nothing need be copied.
        return pl.Series(column)
    if dtype.name == "geometry" and column.array.crs:  # GeoPandas knows the coordinate system, and WKB does not.
        column = column.to_crs("EPSG:4326")
    if dtype.name == "category":
        return _categories(column)
    if getattr(dtype, "tz", None):
        instants = _convert(column.dt.tz_convert(None))
        return instants.dt.replace_time_zone("UTC").dt.convert_time_zone(_zone_name(dtype.tz))
    if dtype.name.startswith(("period", "interval")):
        return _objects(column.map(str, na_action="ignore"))
    if dtype.kind in "mM" and column.dt.unit == "s":  # Polars' coarsest unit is the millisecond.
        return pl.Series(column.dt.as_unit("ms").to_numpy())
    if dtype.kind == "O":
        return _objects(column)
    if hasattr(dtype, "numpy_dtype"):  # Int64, Float64, boolean and the like mark their missing values apart.
        values = pl.Series(column.to_numpy(dtype.numpy_dtype, na_value=0), nan_to_null=True)
        return values.scatter(np.flatnonzero(column.isna()), None)
    return pl.Series(column.to_numpy(), nan_to_null=True)


def _categories(column: "pd.Series") -> pl.Series:
    categories = _convert(column.cat.categories.to_series())
    if categories.dtype == pl.String:
        categories = categories.cast(pl.Categorical)
    codes = pl.Series(column.cat.codes.to_numpy()).replace(-1, None)
    return categories.gather(codes)


def _objects(column: "pd.Series") -> pl.Series:
    """Text, dates, lists and whatever else pandas keeps as Python objects."""
    objects = column.to_numpy(object, copy=True)
    objects[column.isna().to_numpy()] = None
    cells = objects.tolist()
    types = set(map(type, cells)) - {type(None)}
    if not types:
        return pl.Series(cells, dtype=pl.String)
    if all(hasattr(kind, "wkb") for kind in types):  # Shapely's shapes
        return pl.Series([None if cell is None else cell.wkb for cell in cells], dtype=pl.Binary)
    is_numeric = all(issubclass(kind, int | float | np.number) for kind in types)
    if is_numeric and any(issubclass(kind, float | np.floating) for kind in types):
        return pl.Series(cells, dtype=pl.Float64)
    if np.ndarray in types:
        cells = [cell.tolist() if isinstance(cell, np.ndarray) else cell for cell in cells]
    converted = pl.Series(cells)
    if converted.dtype == pl.Object:
        raise TypeError(f"the column {column.name!r} holds objects of the type {types.pop().__name__}.")
    return converted


def _zone_name(zone: Any) -> str:
    """Polars knows named zones and offsets of whole hours. Times in any other zone keep their instants, in UTC."""
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)  # As zoneinfo and pytz call it.
    if name:
        return str(name)
    if "zoneinfo/" in getattr(zone, "_filename", ""):  # dateutil knows a zone only by its file.
        return str(zone._filename.rpartition("zoneinfo/")[2])
    if isinstance(zone, timezone):
        hours, rest = divmod(zone.utcoffset(None), timedelta(hours=1))
        if hours and not rest:
            return f"Etc/GMT{-hours:+d}"  # These names count westwards.
    return "UTC"
