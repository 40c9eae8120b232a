"""The number at a fix that decided whether a derived event happened, in words for explanations."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import polars as pl

from cerlab.calculus.language.terms import Term
from cerlab.core.explanation import Explanation, Signal
from cerlab.core.time import MICROS, Time, in_largest_unit
from cerlab.fleet.fixes import micros
from cerlab.fleet.observations import Observations


class _Maneuver(NamedTuple):
    noun: str
    strength: pl.Expr
    parameter: str


_MANEUVERS = {
    "abruptAcceleration": _Maneuver("acceleration", pl.col("acceleration"), "hardAcceleration"),
    "abruptDeceleration": _Maneuver("braking", -pl.col("acceleration"), "hardBraking"),
    "abruptCornering": _Maneuver("cornering", pl.col("cornering"), "hardCornering"),
}
_MOST_DECIMALS = 6


def behind(observed: Observations, event: str, args: Sequence[Term], time: Time | None) -> Explanation | None:
    """What was `observed` that decided an `event` with these `args` at a `time`; with no time, its nearest miss."""
    if event in observed.enrichment.events or not args:
        return None
    fixes = _track(observed, args[0])
    if event in _MANEUVERS:
        return _maneuver(_MANEUVERS[event], fixes, time, observed.params[_MANEUVERS[event].parameter])
    if time is None:
        return None
    text = _silence(fixes, time) if event == "signalLost" else _at_fix(observed, event, fixes.filter(time=time))
    return Explanation(text) if text else None


def _track(observed: Observations, vehicle: Term) -> pl.DataFrame:
    tracks = observed.tracks
    number = tracks.names.cast(pl.String).index_of(str(vehicle))
    return tracks.fixes.clear() if number is None else tracks.fixes[tracks.firsts[number] : tracks.firsts[number + 1]]


def _maneuver(maneuver: _Maneuver, fixes: pl.DataFrame, time: Time | None, limit: float) -> Explanation | None:
    series = fixes.select("time", value=maneuver.strength.clip(0).fill_nan(None)).drop_nulls()
    strength = (series if time is None else series.filter(time=time)).select(pl.max("value")).item()
    if strength is None:
        return None
    subject = f"its hardest {maneuver.noun}" if time is None else maneuver.noun
    relation = "above" if strength > limit else "not above"
    text = f"{subject} was {_beside(strength, limit)} m/s², {relation} {maneuver.parameter}, {limit:g} m/s²"
    return Explanation(text, signals=[Signal(f"{maneuver.noun} (m/s²)", series, limit)])


def _at_fix(observed: Observations, event: str, fixes: pl.DataFrame) -> str:
    if fixes.is_empty():
        return ""
    fix, params = fixes.row(0, named=True), observed.params
    if event == "stopped" and fix["sure_kmh"] is not None:
        speed, limit = fix["sure_kmh"], params["restSpeed"]
        relation = "below" if speed < limit else "not below"
        return f"the speed was {_beside(speed, limit)} km/h, {relation} restSpeed, {limit:g} km/h"
    if event == "closeToGas" and "place_m" in fix:
        radius = params["stationRadius"]
        if fix["place_m"] is None:
            return f"no station was within stationRadius, {radius:g} m"
        relation = "within" if fix["place_m"] <= radius else "beyond"
        distance = _beside(fix["place_m"], radius, decimals=0)
        return f"{_station(observed, fix)} was {distance} m away, {relation} stationRadius, {radius:g} m"
    if event == "iceOnRoad" and fix.get("frozen_precipitation") is not None:
        cold = "" if fix.get("temperature_c") is None else f", at {fix['temperature_c']:.1f} °C"
        return f"the weather had {'' if fix['frozen_precipitation'] else 'no '}frozen precipitation there{cold}"
    return ""


def _station(observed: Observations, fix: dict[str, Any]) -> str:
    stations = observed.enrichment.stations
    if stations is None:
        return "the nearest station"
    station = stations.row(fix["place"], named=True)
    name = station.get("name") or f"at {station['lat']:.5f}, {station['lon']:.5f}"
    return f"the nearest station, {name},"


def _silence(fixes: pl.DataFrame, time: Time) -> str:
    after = fixes.filter(pl.col("time") >= time)
    if len(after) and after["set_aside"][0] == "frozen tracker":
        return "the tracker went on to repeat one position, and may have been frozen"
    moments = fixes.select(moment=micros(fixes), is_before=pl.col("time") < time)
    last, following = moments.select(
        last=pl.col("moment").filter("is_before").max(), following=pl.col("moment").filter(~pl.col("is_before")).min()
    ).row(0)
    if last is None:
        return ""
    if following is None:
        return "there is no later fix"
    return f"the next fix came {in_largest_unit((following - last) / MICROS)} after the last"


def _beside(number: float, limit: float, decimals: int = 1) -> str:
    """A `number` with enough `decimals` to show on which side of a `limit` it lies."""
    while decimals < _MOST_DECIMALS and number != limit and (round(number, decimals) - limit) * (number - limit) <= 0:
        decimals += 1
    return f"{number:.{decimals}f}"
