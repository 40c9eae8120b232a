"""What a run knows besides the fixes and the rules, and how that turns fixes into events and facts."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import polars as pl

from cerlab.core.columns import ANYTHING, Frame, check
from cerlab.core.errors import DataError
from cerlab.fleet import gauge
from cerlab.fleet.events import EVENTS, derive
from cerlab.fleet.fixes import FULL_TANK, Tracks, check_fixes, check_zone, clock_of, liters, micros
from cerlab.fleet.motion import add_motion
from cerlab.fleet.silence import signal_lost, silences
from cerlab.fleet.vehicles import check_vehicles, own_facts, own_value
from cerlab.geo.places import PlaceIndex
from cerlab.geo.sphere import coordinates

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True)
class Enrichment:
    """`other_facts` are the user's. `fuel_is_share` tells the unit of a column `fuel`, once fixes have shown it."""

    stations: pl.DataFrame | None
    weather: "xr.Dataset | None"
    vehicles: pl.DataFrame
    roads: pl.DataFrame | None
    other_facts: Mapping[str, Frame]
    fuel_is_share: bool | None = None

    @classmethod
    def of(
        cls,
        stations: Frame | None,
        weather: "xr.Dataset | None",
        vehicles: Frame | None,
        roads: Frame | None,
        facts: Mapping[str, Frame] | None,
    ) -> "Enrichment":
        """From the user's `stations`, `weather`, `vehicles`, `roads` and `facts`, checked."""
        if not isinstance(facts, Mapping | None):
            raise DataError(f"facts is a mapping from predicates to frames, not {type(facts).__name__}.")
        if stations is not None:
            stations = check(stations, "stations")
            coordinates(stations, "stations")
        if roads is not None:
            roads = check(roads, "roads", road=ANYTHING, lat=ANYTHING, lon=ANYTHING)
        return cls(stations, weather, check_vehicles(vehicles), roads, facts or {})

    def checked(self, frame: Frame) -> pl.DataFrame:
        """What `check_fixes` makes of a user's `frame`, whose timestamps need a zone if there is weather."""
        given = check(frame, "fixes")
        fixes = check_fixes(given)
        if self.weather is not None:
            check_zone(given["time"])
        return fixes

    def index(self, params: Mapping[str, float]) -> PlaceIndex | None:
        """The stations, if there are any, indexed for the radius among the `params`."""
        return None if self.stations is None else PlaceIndex(self.stations, params["stationRadius"])

    def enrich(self, tracks: Tracks, index: PlaceIndex | None) -> Tracks:
        """The `tracks` with their motion, their weather and their nearest place in the `index`."""
        return add_motion(replace(tracks, fixes=self.surround(tracks.fixes, index)))

    def surround(self, fixes: pl.DataFrame, index: PlaceIndex | None) -> pl.DataFrame:
        """The `fixes` with what depends on no other fix: the weather, and the nearest station in the `index`."""
        if self.weather is not None:
            from cerlab.fleet.weather import weather_at  # It brings in xarray, which is slow to import.

            _check_for_weather(fixes)
            fixes = fixes.with_columns(weather_at(fixes, self.weather))
        return fixes if index is None else fixes.with_columns(index.nearest(fixes))

    def events(
        self, enriched: Tracks, params: Mapping[str, float], names: Collection[str] = EVENTS
    ) -> dict[str, pl.DataFrame]:
        """The events with these `names`, from `enriched` tracks and the thresholds among the `params`."""
        fixes = enriched.fixes.with_columns(enriched.keys)
        events = derive(fixes, params, [name for name in names if name not in ("fuelLevel", "signalLost")])
        if "fuelLevel" in names:
            events["fuelLevel"] = fixes.select("time", "vehicle", self.fuel_levels(enriched, params)).drop_nulls()
        if "signalLost" in names:
            found = silences(enriched, params["maxSilence"])
            events["signalLost"] = signal_lost(enriched, found, params["maxSilence"]).select("time", "vehicle")
        return {name: events[name] for name in names}

    def fuel_levels(self, tracks: Tracks, params: Mapping[str, float]) -> pl.Series:
        """The `liters` in the tank at each fix of the `tracks`, or null. The `params` give the size of a tank."""
        fixes = tracks.fixes.with_columns(tracks.keys)
        if not FULL_TANK.keys() & set(fixes.columns):
            return pl.repeat(None, len(fixes), dtype=pl.Float64, eager=True).alias("liters")
        tank = own_value(self.vehicles, "tankSize", params["tankSize"], tracks.keys.dtype)
        time, readings = fixes.select(micros(fixes), liters(fixes, tank, self.fuel_is_share).alias("liters"))
        tanks = tracks.keys[tracks.firsts[:-1]].to_frame().with_columns(tank=tank)["tank"]
        levels = gauge.levels(tracks.firsts, time.to_numpy(), readings.to_numpy(), tanks.to_numpy())
        return pl.Series("liters", levels, nan_to_null=True)

    def facts(self, ids: pl.DataType) -> dict[str, Frame]:
        """All facts for the rules, where the vehicles have `ids` of that type."""
        return {**own_facts(self.vehicles, ids), **self.other_facts}


def _check_for_weather(fixes: pl.DataFrame) -> None:
    clock = clock_of(fixes)
    if len(fixes) and clock.kind != "timestamp":
        raise DataError(
            f"Weather needs fixes whose time is a timestamp, but these have {clock}, which do not say what day it is. "
            "Add them to the time that they count from, or leave out weather=."
        )
