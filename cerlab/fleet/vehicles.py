"""The table of vehicles: values that replace a parameter for one vehicle."""

import math
import re
import string
from functools import partial

import polars as pl

from cerlab.core.columns import Frame, Numbers, check, letters
from cerlab.core.errors import DataError, nearest
from cerlab.core.files import Files
from cerlab.fleet.fixes import VehicleIds
from cerlab.readers import read_table
from cerlab.readers.arguments import frame_from

# For each parameter, the predicate that the rules read and the usual column names, as letters in lower case.
OWN = {
    "speedLimit": ("ownSpeedLimit", r"(speed)?limit(kmh|kph)?"),
    "tankSize": ("ownTankSize", r"tank(size|capacity)?(l|liters|litres)?"),
    "lowFuelShare": ("ownLowFuelShare", r"lowfuel(share)?"),
}


def check_vehicles(frame: Frame | Files | None) -> pl.DataFrame:
    """One row per vehicle of the `frame`: `vehicle` as text, and each parameter in `OWN`, null where none is given."""
    if frame is None:
        return pl.DataFrame(schema={"vehicle": pl.String} | dict.fromkeys(OWN, pl.Float64))
    table = _with_vehicle_column(frame_from(frame, "vehicles", partial(read_table, time=False)))
    labels = _own_columns(table.columns)
    ranges = {
        label: Numbers(low=0, high=1 if name == "lowFuelShare" else math.inf, nullable=True, finite=False)
        for name, label in labels.items()
    }
    table = check(table, "vehicles", vehicle=VehicleIds(nullable=True), **ranges)
    if not labels:
        raise DataError(f"vehicles needs one of the columns {', '.join(OWN)}; it has {', '.join(table.columns)}.")
    values = {name: pl.col(labels[name]) if name in labels else pl.lit(None, pl.Float64) for name in OWN}
    table = table.select(pl.col("vehicle").cast(pl.String), **values).drop_nulls("vehicle").unique(maintain_order=True)
    twice = table.filter(pl.col("vehicle").is_duplicated())
    if len(twice):
        raise DataError(f"vehicles gives different values for the vehicle {twice['vehicle'][0]!r}.")
    return table


def _with_vehicle_column(table: pl.DataFrame) -> pl.DataFrame:
    spellings = [label for label in table.columns if letters(label) in ("vehicle", "vehicleid")]
    if "vehicle" in table.columns or not spellings:
        return table
    return table.rename({spellings[0]: "vehicle"})


def _own_columns(labels: list[str]) -> dict[str, str]:
    """The label of the column that gives each parameter."""
    found: dict[str, str] = {}
    for label in labels:
        spelling = letters(label).strip(string.digits)  # A year, as in "limit 2024", leaves the meaning as it is.
        name = next((name for name, (_, usual) in OWN.items() if re.fullmatch(usual, spelling)), None)
        meant = nearest(spelling, OWN)
        if name in found:
            raise DataError(f"vehicles has two columns for {name}.")
        if name:
            found[name] = label
        elif meant:
            raise DataError(f"vehicles has a column {label!r}. Rename it {meant!r} (km/h, liters, 0 to 1), or drop it.")
    return found


def own_facts(vehicles: pl.DataFrame, ids: pl.DataType) -> dict[str, pl.DataFrame]:
    """The table of `vehicles` as facts for the rules, with `ids` of the type that the fixes have."""
    return {predicate: _given(vehicles, name, ids) for name, (predicate, _) in OWN.items()}


def _given(vehicles: pl.DataFrame, name: str, ids: pl.DataType) -> pl.DataFrame:
    return vehicles.select(pl.col("vehicle").cast(ids, strict=False), name).drop_nulls()


def own_value(vehicles: pl.DataFrame, name: str, default: float | None, ids: pl.DataType) -> pl.Expr:
    """For the vehicle of each row, with `ids` of that type: its parameter `name` in `vehicles`, or the `default`."""
    given = _given(vehicles, name, ids)
    if given.is_empty():
        return pl.lit(default, pl.Float64)
    return pl.col("vehicle").replace_strict(given["vehicle"], given[name], default=default, return_dtype=pl.Float64)
