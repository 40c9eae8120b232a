"""The table of vehicles: values that replace a parameter for one vehicle."""

import math
import re

import polars as pl

from cerlab.core.columns import Frame, to_frame
from cerlab.core.errors import DataError, nearest
from cerlab.geo.sphere import numbers

# For each parameter, the predicate that the rules read and the usual column names, as letters in lower case.
OWN = {
    "speedLimit": ("ownSpeedLimit", r"(speed)?limit(kmh|kph)?"),
    "tankSize": ("ownTankSize", r"tank(size|capacity)?(l|liters|litres)?"),
    "lowFuelShare": ("ownLowFuelShare", r"lowfuel(share)?"),
}


def check_vehicles(frame: Frame | None) -> pl.DataFrame:
    """One row per vehicle: `vehicle` and a column for each parameter in `OWN`, null where the parameter applies."""
    table = pl.DataFrame(schema={"vehicle": pl.String}) if frame is None else to_frame(frame, "vehicles")
    columns: dict[str, pl.Series] = {}
    for column in table.columns:
        letters = re.sub("[^a-z]", "", column.lower())
        name = next((name for name, (_, usual) in OWN.items() if re.fullmatch(usual, letters)), None)
        if letters in ("vehicle", "vehicleid") and "vehicle" not in table.columns:
            table = table.rename({column: "vehicle"})
        elif name in columns:
            raise DataError(f"vehicles has two columns for {name}.")
        elif name:
            columns[name] = numbers(table, column, "vehicles").fill_nan(None).alias(name)
            most = 1 if name == "lowFuelShare" else math.inf
            if len(wrong := columns[name].filter(~columns[name].is_between(0, most))):
                raise DataError(f"{column} in vehicles must be from 0 to {most}; got {wrong[0]:g}.")
        elif meant := nearest(letters, OWN):
            raise DataError(
                f"vehicles has a column {column!r}. Rename it {meant!r} (km/h, liters, 0 to 1), or drop it."
            )
    vehicle = to_frame(table, "vehicles", ["vehicle"])["vehicle"]
    if frame is not None and not columns:
        raise DataError(f"vehicles needs one of the columns {', '.join(OWN)}; it has {', '.join(table.columns)}.")
    if vehicle.dtype.is_float() and (vehicle % 1 == 0).all():
        vehicle = vehicle.cast(pl.Int64, strict=False)
    table = pl.DataFrame(vehicle.cast(pl.String))
    table = table.with_columns(columns.get(name, pl.lit(None, pl.Float64).alias(name)) for name in OWN)
    table = table.drop_nulls("vehicle").unique(maintain_order=True)
    if len(twice := table.filter(pl.col("vehicle").is_duplicated())):
        raise DataError(f"vehicles gives different values for the vehicle {twice['vehicle'][0]!r}.")
    return table


def own_facts(vehicles: pl.DataFrame, ids: pl.DataType) -> dict[str, pl.DataFrame]:
    """The table as facts for the rules, with vehicles of the type that the fixes have."""
    typed = vehicles.with_columns(pl.col("vehicle").cast(ids, strict=False))
    return {predicate: typed.select("vehicle", name).drop_nulls() for name, (predicate, _) in OWN.items()}


def own_value(vehicles: pl.DataFrame, name: str, default: float, ids: pl.DataType) -> pl.Expr:
    """The parameter for the vehicle of each row."""
    given = own_facts(vehicles, ids)[OWN[name][0]]
    if given.is_empty():
        return pl.lit(default, pl.Float64)
    return pl.col("vehicle").replace_strict(given["vehicle"], given[name], default=default, return_dtype=pl.Float64)
