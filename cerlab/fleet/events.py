"""From enriched fixes to the input events of the rules."""

from collections.abc import Collection, Mapping

import polars as pl
import polars.selectors as cs

from cerlab.calculus import Rules
from cerlab.core.columns import Frame, check
from cerlab.core.errors import DataError

# Each event, and the parameters that decide when it happens.
_ALWAYS: dict[str, tuple[str, ...]] = {
    "moving": ("restSpeed",),
    "stopped": ("restSpeed",),
    "abruptAcceleration": ("hardAcceleration",),
    "abruptDeceleration": ("hardBraking",),
    "abruptCornering": ("hardCornering",),
    "fuelLevel": ("tankSize",),
    "closeToGas": ("stationRadius",),
    "iceOnRoad": (),
    "signalLost": ("maxSilence",),
}
_ONLY_IF_READ: dict[str, tuple[str, ...]] = {
    "position": (),
    "postedLimit": (),
    "atZone": (),
    "enterZone": ("maxSilence",),
    "leaveZone": ("maxSilence",),
    "nearBegins": ("nearDistance", "maxSilence"),
    "nearEnds": ("nearDistance", "maxSilence"),
}
EVENTS = _ALWAYS | _ONLY_IF_READ
ABRUPT = ("abruptAcceleration", "abruptDeceleration", "abruptCornering")
AT_FIXES = ("moving", "stopped", *ABRUPT, "closeToGas", "iceOnRoad", "position")  # those that `derive` gives
OF_FUEL = ("fuelLevel", "fuel")  # They need no motion, but more of the earlier fixes.
OF_ZONES = ("atZone", "enterZone", "leaveZone")
OF_PAIRS = ("nearBegins", "nearEnds")
LONGEST_SILENCE = 10 * 366 * 86_400


def wanted(rules: Rules, given: Collection[str]) -> list[str]:
    """The events and signals to derive for the `rules`: none that they define themselves, or that are `given`."""
    skipped = {*rules.output_events, *rules.fluents, *given}
    return [name for name in dict.fromkeys([*_ALWAYS, *rules.input_events]) if name not in skipped]


def check_events(events: Mapping[str, Frame] | None) -> dict[str, pl.DataFrame]:
    """A user's further `events` as Polars frames. Their timestamps are kept to the microsecond, as those of fixes."""
    if not isinstance(events, Mapping | None):
        raise DataError(f"events is a mapping from names to frames, not {type(events).__name__}.")
    frames = {name: check(frame, f"Event {name!r}") for name, frame in (events or {}).items()}
    times = (cs.datetime() | cs.duration()) & cs.by_name("time", "start", "end", "arrival", require_all=False)
    return {name: frame.with_columns(times.dt.cast_time_unit("us")) for name, frame in frames.items()}


def check_params(params: Mapping[str, float]) -> None:
    """Refuses `params` that mean nothing."""
    for name in (name for deciding in EVENTS.values() for name in deciding):
        may_be_zero = name in ("stationRadius", "maxSilence")
        if params[name] < 0 or (params[name] == 0 and not may_be_zero):
            raise DataError(f"{name} must be {'0 or more' if may_be_zero else 'more than 0'}; got {params[name]:g}.")
    if params["maxSilence"] > LONGEST_SILENCE:
        raise DataError(f"maxSilence is in seconds and can be ten years at most; got {params['maxSilence']:g}.")
    if not 0 <= params["lowFuelShare"] <= 1:
        raise DataError(f"lowFuelShare is a share of the tank, from 0 to 1; got {params['lowFuelShare']:g}.")


def happening(fixes: pl.DataFrame, params: Mapping[str, float], name: str) -> pl.Series:
    """Whether the event of that `name` happens at each of the `fixes`, which are sorted and enriched."""
    speed, acceleration, is_believed = pl.col("sure_kmh"), pl.col("acceleration"), ~pl.col("stray")

    def begins(hard: pl.Expr) -> pl.Expr:
        # A track's last fix has no acceleration, so a maneuver never runs on from one vehicle to the next.
        return hard & ~hard.shift().fill_null(False)

    happens = {
        "moving": speed >= params["restSpeed"],
        "stopped": speed < params["restSpeed"],
        "abruptAcceleration": begins(acceleration > params["hardAcceleration"]),
        "abruptDeceleration": begins(acceleration < -params["hardBraking"]),
        "abruptCornering": begins(pl.col("cornering") > params["hardCornering"]),
        "closeToGas": (pl.col("place_m") <= params["stationRadius"]) & is_believed,
        "iceOnRoad": pl.col("frozen_precipitation") & is_believed,
        "position": is_believed,
    }[name]
    if not set(happens.meta.root_names()) <= set(fixes.columns):  # There are no stations, or no weather.
        return pl.repeat(False, len(fixes), eager=True)
    return fixes.select(happens).to_series()


def derive(fixes: pl.DataFrame, params: Mapping[str, float], name: str) -> pl.DataFrame:
    """The event of that `name`, at those of the `fixes` where it is `happening`."""
    arguments = {"moving": [pl.col("sure_kmh").alias("speed_kmh")], "position": [pl.col("lat"), pl.col("lon")]}
    return fixes.select("time", "vehicle", *arguments.get(name, ())).filter(happening(fixes, params, name))
