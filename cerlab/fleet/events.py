"""From enriched fixes to the input events of the rules."""

from collections.abc import Iterable, Mapping

import polars as pl

from cerlab.calculus import Rules
from cerlab.core.errors import DataError

# Each event, and the parameter that it depends on.
EVENTS = {
    "moving": "restSpeed",
    "stopped": "restSpeed",
    "abruptAcceleration": "hardAcceleration",
    "abruptDeceleration": "hardBraking",
    "abruptCornering": "hardCornering",
    "fuelLevel": "tankSize",
    "closeToGas": "stationRadius",
    "iceOnRoad": None,
    "signalLost": "maxSilence",
    "position": None,
}
ABRUPT = ("abruptAcceleration", "abruptDeceleration", "abruptCornering")
LONGEST_SILENCE = 10 * 366 * 86_400


def wanted(rules: Rules) -> list[str]:
    """The events to derive: `position` only for rules that read it, and none that the rules define themselves."""
    skipped = {*rules.output_events, *rules.fluents}
    if "position" not in rules.input_events:
        skipped.add("position")
    return [name for name in EVENTS if name not in skipped]


def check_params(params: Mapping[str, float]) -> None:
    """Refuses `params` that mean nothing."""
    for name in filter(None, EVENTS.values()):
        may_be_zero = name in ("stationRadius", "maxSilence")
        if params[name] < 0 or (params[name] == 0 and not may_be_zero):
            raise DataError(f"{name} must be {'0 or more' if may_be_zero else 'more than 0'}; got {params[name]:g}.")
    if params["maxSilence"] > LONGEST_SILENCE:
        raise DataError(f"maxSilence is in seconds and can be ten years at most; got {params['maxSilence']:g}.")
    if not 0 <= params["lowFuelShare"] <= 1:
        raise DataError(f"lowFuelShare is a share of the tank, from 0 to 1; got {params['lowFuelShare']:g}.")


def derive(fixes: pl.DataFrame, params: Mapping[str, float], names: Iterable[str]) -> dict[str, pl.DataFrame]:
    """The named events that happen at fixes, which are sorted and have their motion, and whatever else is known."""
    time, speed, acceleration = pl.col("time"), pl.col("speed_kmh"), pl.col("acceleration")
    fixes = fixes.with_columns(
        pl.lit(None, dtype).alias(name)
        for name, dtype in (("place_m", pl.Float64), ("frozen_precipitation", pl.Boolean))
        if name not in fixes.columns
    )

    def begins(hard: pl.Expr) -> pl.Expr:
        # A track's last fix has no acceleration, so a maneuver never runs on from one vehicle to the next.
        return hard & ~hard.shift().fill_null(False)

    happens = {
        "moving": speed >= params["restSpeed"],
        "stopped": speed < params["restSpeed"],
        "abruptAcceleration": begins(acceleration > params["hardAcceleration"]),
        "abruptDeceleration": begins(acceleration < -params["hardBraking"]),
        "abruptCornering": begins(pl.col("cornering") > params["hardCornering"]),
        "closeToGas": (pl.col("place_m") <= params["stationRadius"]) & ~pl.col("stray"),
        "iceOnRoad": pl.col("frozen_precipitation") & ~pl.col("stray"),
        "position": ~pl.col("stray"),
    }
    columns = {
        "moving": (time, "vehicle", speed),
        "position": (time, "vehicle", "lat", "lon"),
    }
    return {
        name: fixes.select(*columns.get(name, (time, "vehicle")), happens=happens[name])
        .filter("happens")
        .drop("happens")
        for name in names
    }
