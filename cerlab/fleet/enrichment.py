"""What a run knows besides the fixes and the rules, and what that adds to each fix."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from operator import call
from typing import TYPE_CHECKING, Any

import polars as pl

from cerlab.core.columns import ANYTHING, Frame, check
from cerlab.core.errors import DataError
from cerlab.core.files import Files
from cerlab.core.threads import in_parallel
from cerlab.fleet import gauge
from cerlab.fleet.fixes import FULL_TANK, Tracks, check_fixes, check_zone, clock_of, liters, micros
from cerlab.fleet.motion import add_motion
from cerlab.fleet.posted import check_limits
from cerlab.fleet.roads import allowing_for_noise, match_roads, read_roads
from cerlab.fleet.signals import with_own_columns_kept
from cerlab.fleet.vehicles import check_vehicles, own_facts, own_value
from cerlab.fleet.visits import without_stray_visits, zones_around
from cerlab.fleet.zones import check_zones
from cerlab.geo.places import PlaceIndex
from cerlab.geo.roads.network import Network
from cerlab.geo.sphere import CHUNK, coordinates
from cerlab.geo.zones import ZoneIndex
from cerlab.readers.arguments import fixes_from, frame_from, places_from

if TYPE_CHECKING:
    import xarray as xr

    from cerlab.fleet.weather.source import Sources

_OF_MOTION = ("acceleration", "cornering", "step_m", "sure_kmh", "has_speed_reading", "looks_ahead", "stray")
_ALWAYS_ADDED = (*_OF_MOTION, "withdrawn")  # The last is live.


@dataclass(frozen=True)
class Enrichment:
    """`other_facts` and `events` are the user's.

    `fuel_is_share` tells the unit of a column `fuel`, once fixes have shown it. `zone_index` and `network` are the
    `zones` and `roads`, made ready for the join and the match. Roads that are only drawn have no network.
    """

    stations: pl.DataFrame | None
    weather: "xr.Dataset | None"
    vehicles: pl.DataFrame
    roads: pl.DataFrame | None
    other_facts: Mapping[str, Frame]
    zones: pl.DataFrame | None
    zone_index: ZoneIndex | None
    network: Network | None
    events: Mapping[str, pl.DataFrame] = field(default_factory=dict)
    fuel_is_share: bool | None = None
    weather_sources: "Sources" = field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def of(
        cls,
        stations: Frame | Files | None = None,
        weather: "xr.Dataset | None" = None,
        vehicles: Frame | Files | None = None,
        roads: Frame | Files | None = None,
        facts: Mapping[str, Frame] | None = None,
        zones: Frame | Files | None = None,
    ) -> "Enrichment":
        """From the user's `stations`, `weather`, `vehicles`, `roads`, `facts` and `zones`, checked."""
        if not isinstance(facts, Mapping | None):
            raise DataError(f"facts is a mapping from predicates to frames, not {type(facts).__name__}.")
        if stations is not None:
            stations = places_from(stations, "stations")
            coordinates(stations, "stations")
        network = zone_index = None
        if roads is not None:
            roads = frame_from(roads, "roads", read_roads)
            if "geometry" in roads.columns:
                network = Network.of(roads)
            else:
                check(roads, "roads", road=ANYTHING, lat=ANYTHING, lon=ANYTHING)
        if zones is not None:
            zones = check_zones(zones)
            zone_index = ZoneIndex(zones)
        return cls(stations, weather, check_vehicles(vehicles), roads, facts or {}, zones, zone_index, network)

    def checked(self, frame: Frame | Files, *, needs_zone: bool = True) -> pl.DataFrame:
        """What `check_fixes` makes of a user's `frame`. With weather its times are refused if it `needs_zone`."""
        given = fixes_from(frame)
        fixes = check_fixes(given)
        if self.weather is not None and needs_zone:
            check_zone(given["time"])
        check_limits(fixes)
        added = list(_ALWAYS_ADDED)
        if self.network is not None and "road_limit_kmh" not in fixes.columns:  # Otherwise it is from `add_roads`.
            added.append("road")
        if self.stations is not None and "place_m" not in fixes.columns:
            added.append("place")
        return with_own_columns_kept(fixes, added)

    def index(self, params: Mapping[str, float]) -> PlaceIndex | None:
        """The stations, if there are any, indexed for the radius among the `params`."""
        return None if self.stations is None else PlaceIndex(self.stations, params["stationRadius"])

    def enrich(self, tracks: Tracks, index: PlaceIndex | None) -> Tracks:
        """The `tracks` with their motion, weather, zones, roads and nearest place in the `index`."""
        return self.follow(replace(tracks, fixes=self.surround(tracks.fixes, index)))

    def surround(self, fixes: pl.DataFrame, index: PlaceIndex | None) -> pl.DataFrame:
        """The `fixes` with what depends on no other fix: the weather, zones and nearest station in the `index`."""
        lookups: list[Callable[[], Any]] = []
        if self.weather is not None:
            from cerlab.fleet.weather import weather_at  # It brings in xarray, which is slow to import.

            _check_for_weather(fixes)
            lookups.append(partial(weather_at, fixes, self.weather, self.weather_sources))
        if self.zone_index is not None:
            lookups.append(partial(zones_around, fixes, self.zone_index))
        if index is not None:
            lookups.append(partial(index.nearest, fixes))
        # The weather's lookup keeps only one core busy, so the others run beside it.
        for columns in in_parallel(call, lookups, worthwhile=len(fixes) > CHUNK):
            fixes = fixes.with_columns(columns)
        return fixes

    def follow(self, tracks: Tracks) -> Tracks:
        """The `tracks` that have their surroundings, with what depends on neighboring fixes: roads and motion."""
        moving = add_motion(tracks)
        if self.network is not None:
            roads = match_roads(tracks, self.network, moving.fixes["looks_ahead"])
            moving = replace(moving, fixes=allowing_for_noise(moving.fixes.with_columns(roads)))
        return moving if self.zones is None else without_stray_visits(moving)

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
