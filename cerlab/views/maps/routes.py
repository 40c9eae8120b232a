"""The fixes of some vehicles, indexed so that any stretch of a vehicle's time becomes lines."""

import math
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import shapely

from cerlab.calculus import Result
from cerlab.calculus.columns.searches import first_at_least
from cerlab.core.time import LATEST, Clock
from cerlab.fleet import FleetResult
from cerlab.fleet.observed import observed_tracks
from cerlab.geo.sphere import Array
from cerlab.views.maps.mercator import WORLD, as_lines, as_paths, middle_meridian, to_points
from cerlab.views.maps.shapes import position_columns, with_positions

_COLUMNS = ("vehicle", "time", "lat", "lon", "speed_kmh", "frozen_precipitation")
_MANY_POINTS = 5000  # Fewer are drawn so quickly that it does not pay to simplify them.


class Lines(NamedTuple):
    """`paths` through ranges of fixes, and as `owners` the range that each belongs to.

    They have one in `stride` fixes, and were then simplified for a `pixel` of so many units, unless that is 0.
    """

    paths: list[list[int]]
    owners: Array
    stride: int = 1
    pixel: float = 0


class Routes:
    """Some `fixes`, sorted by vehicle and time, of which a silence follows the rows `last_heard`.

    `clock` is that of their episodes, and `entity` is what the rules' input calls the column of vehicles.
    `vehicles` has their names, as text.
    """

    def __init__(
        self, fixes: pl.DataFrame, last_heard: Array, clock: Clock | None = None, entity: str = "vehicle"
    ) -> None:
        self.fixes, self.entity = fixes.select(name for name in _COLUMNS if name in fixes), entity
        self.legs = np.searchsorted(last_heard, np.arange(len(self.fixes))).astype(np.int32)
        if "stray" in fixes and fixes["stray"].any():
            is_believed = ~fixes["stray"]
            self.fixes, self.legs = self.fixes.filter(is_believed), self.legs[is_believed.to_numpy()]
        self.lat, self.lon = self.fixes["lat"].to_numpy(), self.fixes["lon"].to_numpy()
        self.clock = Clock.shared({"time": self.fixes["time"]}, clock) or Clock()
        self.ticks = self.clock.encode(self.fixes["time"], "time").to_numpy(writable=True)
        self.middle = middle_meridian(self.lon)

        runs = self.fixes["vehicle"].rle().struct.unnest()
        stops = np.cumsum(runs["len"].to_numpy(), dtype=np.int64)
        firsts = stops - runs["len"].to_numpy()
        self.vehicles = runs["value"].cast(pl.String)
        self._firsts, self._stops = firsts, stops
        # A line is broken where the tracker was silent, rather than drawn across country.
        self._breaks = np.diff(self.legs, prepend=-1) > 0

    @staticmethod
    def of_fixes(frame: pl.DataFrame) -> "Routes":
        """The routes in a `frame` that `fleet.recognize` would take."""
        tracks, last_heard = observed_tracks(with_positions(frame, "fixes"), None)
        return Routes(tracks.fixes, last_heard)

    @staticmethod
    def of_result(result: object) -> "Routes | None":
        """The routes of a fleet, or those in the input events of any `result` that have positions and an entity."""
        if isinstance(result, FleetResult):
            return Routes(result.fixes, result.last_heard, result.inputs.clock)
        if not isinstance(result, Result):
            return None
        frames, entity = [], ""
        for name, given in result.inputs.inputs.items():
            found = position_columns(given.schema)
            others = [column for column in given.schema if column not in (found or ())]
            if found and others and not given.lasting and all(given.schema[one].is_numeric() for one in found):
                events, entity = result.inputs[name], others[0]
                fixes = events.select("time", vehicle=events[entity].cast(pl.String), lat=found[0], lon=found[1])
                frames.append(fixes.cast({"lat": pl.Float64, "lon": pl.Float64}))
        if not frames:
            return None
        fixes = pl.concat(frames)
        if not fixes.select((pl.col("lat").abs() <= 90).all() & (pl.col("lon").abs() <= 360).all()).item():
            return None  # They are no degrees.
        tracks, last_heard = observed_tracks(fixes, None)
        # Its times need not be seconds, so its speeds mean nothing, and no position is too far from the last.
        return Routes(tracks.fixes.drop("stray", "speed_kmh", strict=False), last_heard, result.inputs.clock, entity)

    def with_vehicles(self, table: pl.DataFrame, result: object) -> pl.DataFrame:
        """A `table` of episodes with the first `vehicle` among their `args` and the `other` of a pair, or nulls.

        A zone or a bus line may be named like a vehicle, so the rules of a `result` say which arguments count.
        """
        names = self.vehicles.implode()
        known = pl.col("args").list.filter(pl.element().is_in(names))
        if not isinstance(result, Result):
            return table.with_columns(vehicle=known.list.first(), other=known.list.get(1, null_on_oob=True))
        places = self._places_of_vehicles(result)
        table = table.with_columns(vehicle=_nth_argument(places, 0), other=_nth_argument(places, 1))
        vehicle, other = (pl.when(pl.col(name).is_in(names)).then(name) for name in ("vehicle", "other"))
        table = table.with_columns(vehicle=vehicle.otherwise(other), other=pl.when(vehicle.is_not_null()).then(other))
        is_placed = table["fluent"].is_in(list(places))
        if is_placed.all():  # To search all arguments is slow.
            return table
        return table.with_columns(vehicle=pl.when(is_placed).then("vehicle").otherwise(known.list.first()))

    def _places_of_vehicles(self, result: Result) -> dict[str, list[int]]:
        """Which arguments are vehicles, for each fluent of a `result` whose rules tell that."""
        places = {
            fluent: [
                at for at, source in enumerate(result.argument_sources(fluent)) if source in (self.entity, "other")
            ]
            for fluent in result.fluents
        }
        return {fluent: own for fluent, own in places.items() if own or isinstance(result, FleetResult)}

    def stretches(self, table: pl.DataFrame) -> tuple[Array, Array]:
        """For each episode of a `table`, the rows of its vehicle's latest fixes at its start and at its end."""
        edges = [self.clock.encode(table[edge], edge).fill_null(LATEST).to_numpy() for edge in ("start", "end")]
        numbers = table["vehicle"].cast(pl.Enum(self.vehicles)).to_physical().to_numpy()
        low, high = self._firsts[numbers], self._stops[numbers]
        first, last = (np.maximum(first_at_least(self.ticks, low, high, times + 1) - 1, low) for times in edges)
        return first, last

    def positions(self, rows: Array, times: pl.Series) -> tuple[Array, Array]:
        """The latitudes and longitudes at some `times`, on the way from the fixes in these `rows` to the next."""
        onward = np.minimum(rows + 1, len(self.ticks) - 1)
        onward = np.where(self.legs[onward] == self.legs[rows], onward, rows)
        ticks = self.clock.encode(times, "time").cast(pl.Float64).fill_null(math.inf).to_numpy()
        share = np.clip((ticks - self.ticks[rows]) / np.maximum(self.ticks[onward] - self.ticks[rows], 1), 0, 1)
        east = (self.lon[onward] - self.lon[rows] + 180) % 360 - 180
        return self.lat[rows] + share * (self.lat[onward] - self.lat[rows]), self.lon[rows] + share * east

    def meetings(self, pairs: pl.DataFrame) -> tuple[Array, Array]:
        """The latitudes and longitudes halfway between each `vehicle` and `other` of some `pairs`, at the start."""
        lat, lon = self.positions(self.stretches(pairs)[0], pairs["start"])
        other_rows, _ = self.stretches(pairs.with_columns(vehicle="other"))
        other_lat, other_lon = self.positions(other_rows, pairs["start"])
        return (lat + other_lat) / 2, lon + ((other_lon - lon + 180) % 360 - 180) / 2

    def runs(self, mask: Array) -> tuple[Array, Array]:
        """The first and last row of each unbroken run of the fixes that a `mask` chooses."""
        goes_on = mask & np.roll(mask, 1) & ~self._breaks
        return np.flatnonzero(mask & ~goes_on), np.flatnonzero(mask & ~np.roll(goes_on, -1))

    def lines(self, first: Array, last: Array, budget: int, pixel: float = 0) -> Lines:
        """The paths from each `first` row to its `last`, with about so many points in all as the `budget` allows.

        If they are many, those are left out that would not show where a `pixel` is so many units.
        """
        stride = max(1, math.ceil((last - first + 1).sum() / budget))
        # Each range takes two points at least, so with very many ranges some are left out.
        every = max(1, math.ceil(2 * len(first) / budget))
        ranges = np.arange(0, len(first), every)
        counts = np.ceil((last - first)[ranges] / stride).astype(np.int64) + 1
        owner = np.repeat(ranges, counts)
        within = np.arange(len(owner)) - np.repeat(np.cumsum(counts) - counts, counts)
        rows = np.minimum(first[owner] + stride * within, last[owner])
        points = self.points(self.lat[rows], self.lon[rows])
        leaves_map = np.abs(np.diff(points[:, 0], prepend=0)) > WORLD / 2  # on a voyage around the world
        is_new = (np.diff(owner, prepend=-1) != 0) | (np.diff(self.legs[rows], prepend=-1) != 0)
        begins = np.flatnonzero(is_new | leaves_map)
        lengths = np.diff(begins, append=len(points))
        if pixel and len(points) > _MANY_POINTS:
            simple = shapely.simplify(as_lines(points, lengths), pixel / 2, preserve_topology=False)
            paths = as_paths(shapely.get_coordinates(simple), shapely.get_num_coordinates(simple))
            return Lines(paths, owner[begins], stride * every, pixel)
        return Lines(as_paths(points, lengths), owner[begins], stride * every)

    def points(self, lat: Any, lon: Any) -> Array:
        """A row of x and y for each `lat` and `lon`, on the same turn of the world as the routes."""
        return to_points(lat, lon, self.middle)


def _nth_argument(places: dict[str, list[int]], nth: int) -> pl.Expr:
    """Of each episode's arguments, that at the `nth` of the `places` of its fluent, or null."""
    wanted = {fluent: own[nth] for fluent, own in places.items() if nth < len(own)}
    if not wanted:
        return pl.lit(None, pl.String)
    place = pl.col("fluent").replace_strict(wanted, default=None, return_dtype=pl.Int64)
    return pl.col("args").list.get(place, null_on_oob=True)
