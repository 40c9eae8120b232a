"""From enriched fixes to the input events of the rules."""

from collections.abc import Iterable, Mapping

import polars as pl

from cerlab.calculus import Rules
from cerlab.core.errors import DataError
from cerlab.fleet.fixes import MICROS, clock_of, ticks
from cerlab.fleet.motion import REST_KMH

# Each event, and the parameter that it depends on.
EVENTS = {
    "moving": None,
    "stopped": None,
    "abruptAcceleration": "hardAcceleration",
    "abruptDeceleration": "hardBraking",
    "abruptCornering": "hardCornering",
    "fuelLevel": "tankSize",
    "closeToGas": "stationRadius",
    "iceOnRoad": None,
    "signalLost": "maxSilence",
    "position": None,
}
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
        is_allowed = params[name] >= 0 if name == "stationRadius" else params[name] > 0
        if not is_allowed:
            raise DataError(f"{name} must be more than 0; got {params[name]:g}.")
    if params["maxSilence"] > LONGEST_SILENCE:
        raise DataError(f"maxSilence is in seconds and can be ten years at most; got {params['maxSilence']:g}.")
    if not 0 <= params["lowFuelShare"] <= 1:
        raise DataError(f"lowFuelShare is a share of the tank, from 0 to 1; got {params['lowFuelShare']:g}.")


def derive(
    fixes: pl.DataFrame, liters: pl.Expr, params: Mapping[str, float], names: Iterable[str]
) -> dict[str, pl.DataFrame]:
    """The named events, from sorted fixes that have their motion, and their places and weather if known."""
    time, speed, acceleration = pl.col("time"), pl.col("speed_kmh"), pl.col("acceleration")
    fixes = fixes.with_columns(
        pl.lit(None, dtype).alias(name)
        for name, dtype in (("place_m", pl.Float64), ("frozen_precipitation", pl.Boolean))
        if name not in fixes.columns
    )
    clock, seconds = clock_of(fixes), params["maxSilence"]
    silence = max(int(seconds), 1) if clock.kind == "integer" else round(seconds * MICROS)
    given_up = ticks(clock) + silence
    answered = (pl.col("vehicle") == pl.col("vehicle").shift(-1)) & (ticks(clock).shift(-1) <= given_up)

    def begins(hard: pl.Expr) -> pl.Expr:
        # A track's last fix has no acceleration, so a maneuver never runs on from one vehicle to the next.
        return hard & ~hard.shift().fill_null(False)

    happens = {
        "moving": speed >= REST_KMH,
        "stopped": speed < REST_KMH,
        "abruptAcceleration": begins(acceleration > params["hardAcceleration"]),
        "abruptDeceleration": begins(acceleration < -params["hardBraking"]),
        "abruptCornering": begins(pl.col("cornering") > params["hardCornering"]),
        "fuelLevel": liters.is_not_null(),
        "closeToGas": (pl.col("place_m") <= params["stationRadius"]) & ~pl.col("stray"),
        "iceOnRoad": pl.col("frozen_precipitation") & ~pl.col("stray"),
        "signalLost": ~answered.fill_null(False),
        "position": ~pl.col("stray"),
    }
    columns = {
        "moving": (time, "vehicle", speed),
        "fuelLevel": (time, "vehicle", liters.alias("liters")),
        "signalLost": (clock.decode(given_up), "vehicle"),
        "position": (time, "vehicle", "lat", "lon"),
    }
    return {
        name: fixes.select(*columns.get(name, (time, "vehicle")), happens=happens[name])
        .filter("happens")
        .drop("happens")
        for name in names
    }
