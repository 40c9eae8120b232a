"""Where episodes gather, as a map and a table."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import polars as pl
import shapely
from IPython.display import display

from cerlab.core.columns import Frame
from cerlab.core.errors import DataError, did_you_mean
from cerlab.core.files import FilePath
from cerlab.core.results import BaseResult
from cerlab.core.time import Time
from cerlab.fleet.motion import REST_KMH
from cerlab.geo.hotspots import find_hotspots
from cerlab.geo.sphere import EARTH_RADIUS, Array, points
from cerlab.views import style
from cerlab.views.arguments import as_names, require_result
from cerlab.views.episodes import Episodes
from cerlab.views.gathering import of_result
from cerlab.views.maps.features import Features
from cerlab.views.maps.figure import Bounds, RouteMap, to_hide
from cerlab.views.maps.mercator import Box, meters_per_unit
from cerlab.views.maps.routes import Routes
from cerlab.views.maps.scene import Scene
from cerlab.views.maps.subject import Subject
from cerlab.views.style import Spec

# What episodes can be counted against: its column, the column of the rate, the rate's base, and its words.
_EXPOSURES = {
    "km": ("distance_km", "per_100km", 100, "the distance driven"),
    "hour": ("hours", "per_hour", 1, "the time spent"),
}
_LEAST_STAY_H = 1 / 60  # what a visit counts for at least; by distance, it is the radius
_THIN_RING = "M-1,0A1,1 0 1 0 1,0A1,1 0 1 0 -1,0ZM-.88,0A.88,.88 0 1 1 .88,0A.88,.88 0 1 1 -.88,0Z"
_CHANCE = "could be chance"
_MARGIN = 3  # radii that the map shows around the places
_MOST_DOTS = 10_000  # of one fluent


class Hotspots(RouteMap):
    """A map of the places where episodes gather, with their `table`."""

    table: pl.DataFrame

    def _ipython_display_(self) -> None:
        super()._ipython_display_()
        display(self.table)


def hotspots(
    result: BaseResult,
    fluents: Iterable[str] | None = None,
    *,
    radius_m: float = 250,
    per: str = "km",
    top: int = 10,
    entities: Iterable[object] | None = None,
    between: Sequence[Time] | None = None,
    fixes: Frame | None = None,
    roads: Frame | FilePath | None = None,
    zones: Frame | FilePath | None = None,
    layers: Any = None,
    bounds: Bounds | None = None,
    hide: Iterable[str] = (),
    tiles: Any = None,
    credit: str = "",
) -> Hotspots:
    """Finds the places where episodes begin more often than the driving there explains.

    A busy road is no hotspot merely for being busy, nor is the home street of a driver who speeds everywhere. Several
    episodes on one visit count as one.

    Args:
        result: A result with routes, as that of `fleet.recognize`.
        fluents: One or several fluents, or events such as "abruptDeceleration". Each is searched by itself. By
            default all fluents but `inZone`.
        radius_m: The radius of a place, from 10 to 100,000 meters.
        per: "km" judges a place by the distance driven in it, and "hour" by the time spent there.
        top: The most places to list.
        entities, between: As in `timeline`.
        fixes, roads, zones, layers, bounds, hide, tiles, credit: As in `route_map`.

    Returns:
        A map, which `views.save` writes as a figure or as a table. Its `table` has a row for each place, the clearest
        first: `rank`, `fluent`, `lat`, `lon`, `episodes`, the `visits` on which they began, their `vehicles`,
        `distance_km` and `per_100km` (or `hours` and `per_hour`), the visits `expected`, the `ratio` to that,
        `p_value`, and whether it is `significant` when 5% of such findings may be false.
    """
    result = require_result(result, "hotspots", "weighs episodes against all the driving")
    if per not in _EXPOSURES:
        raise DataError(f"per= must be 'km' or 'hour'; got {per!r}.")
    if not isinstance(radius_m, Real) or not 10 <= float(radius_m) <= 100_000:
        raise DataError(f"radius_m= must be a number of meters from 10 to 100,000; got {radius_m!r}.")
    if not isinstance(top, int) or top < 1:
        raise DataError(f"top= must be a whole number above 0; got {top!r}.")
    subject = Subject(result, fixes=fixes, roads=roads, zones=zones, layers=layers)
    if not (routes := subject.routes):
        raise DataError("hotspots weighs episodes against all the driving, so it needs the fixes. Pass them as fixes=.")
    names = [name for name in result.fluents if name != "inZone"] if fluents is None else as_names(fluents)
    episodes = _episodes(result, names).only(entities, between=between)
    began = _beginnings(routes, episodes, result)
    is_counted = episodes.axis.position("time").is_between(*episodes.domain)
    if entities is not None:
        is_counted &= pl.col("vehicle").cast(pl.String).is_in(as_names(entities))
    driving = _driving(routes, per).filter(routes.fixes.select(is_counted).to_series())
    least = radius_m / 1000 if per == "km" else _LEAST_STAY_H
    table = _ranked(find_hotspots(began, driving, float(radius_m), least), per, top)

    ground = subject.ground(entities, episodes)
    colors = {name: color for name, color in style.colors([*result.fluents, *names]).items() if name in names}
    *_, words = _EXPOSURES[per]
    note = f"Places of {radius_m:,g} m radius, ranked by how far their episodes exceed what {words} there explains."
    if table.is_empty():
        note = f"No place of {radius_m:,g} m radius has episodes on several visits, and more than {words} explains."
    if began["fluent"].unique_counts().gt(_MOST_DOTS).any():
        note += f" At most {_MOST_DOTS:,} beginnings of each kind have a dot."
    marks = Scene(_marks(routes, began, table, colors, radius_m), ground.box, [note])
    box = _around(routes, table, radius_m) if table.height else ground.box
    ground = replace(ground, box=box, features=[*ground.features, _numbers(routes, table)])
    figure = Hotspots(ground, marks, tiles, bounds, to_hide(hide, ground + marks, result), credit)
    figure.table = table
    return figure


def _episodes(result: BaseResult, names: list[str]) -> Episodes:
    """The episodes of the fluents with these names, and the instants of the events, be they derived or given."""
    inputs = getattr(result, "inputs", {})
    known = [*result.counts(), *inputs]
    parts = [result.intervals.filter(pl.col("fluent").is_in(names))]
    for name in names:
        if name not in known:
            raise DataError(f"There is no fluent or event {name!r}.{did_you_mean(name, known)}")
        if name not in result.counts() and "time" in inputs[name].columns:
            events = inputs[name]
            args = pl.concat_list(pl.exclude("time", "arrival").cast(pl.String))
            parts.append(events.select(fluent=pl.lit(name), args=args, value=pl.lit("true"), start="time", end="time"))
    episodes = of_result(result, pl.concat(parts, how="diagonal_relaxed"))
    return replace(episodes, table=episodes.table.filter(pl.col("fluent").is_in(names)))


def _beginnings(routes: Routes, episodes: Episodes, result: BaseResult) -> pl.DataFrame:
    """The `fluent` of each episode that has a vehicle, with the `row` of the fix at which it began and its position."""
    table = routes.with_vehicles(episodes.table, result).drop_nulls("vehicle")
    is_mirror = pl.concat_list("fluent", pl.min_horizontal("vehicle", "other"), pl.max_horizontal("vehicle", "other"))
    table = table.filter(pl.col("other").is_null() | pl.struct(is_mirror, "start").is_first_distinct())
    rows, _ = routes.stretches(table)
    return table.select("fluent").with_columns(row=rows, lat=routes.lat[rows], lon=routes.lon[rows])


def _driving(routes: Routes, per: str) -> pl.DataFrame:
    """Each fix with its `exposure`: half of the way or the time from the fix before it to the one after."""
    if per == "km":
        chords = np.linalg.norm(np.diff(points(routes.lat, routes.lon), axis=0), axis=1)
        steps = 2 * EARTH_RADIUS * np.arcsin(np.minimum(chords / (2 * EARTH_RADIUS), 1)) / 1000
        if "speed_kmh" in routes.fixes:  # The positions of a vehicle at rest wander, and that is no driving.
            is_at_rest = routes.fixes["speed_kmh"].to_numpy() < REST_KMH
            steps[is_at_rest[1:] & is_at_rest[:-1]] = 0
    else:
        steps = np.diff(routes.ticks) / (1 if routes.clock.kind == "integer" else routes.clock.per_unit) / 3600
    steps = np.where(np.diff(routes.legs) == 0, steps, 0)
    exposure = (np.r_[0, steps] + np.r_[steps, 0])[: len(routes.lat)] / 2
    vehicle = pl.col("vehicle").rle_id()
    return routes.fixes.select(vehicle, "lat", "lon", row=pl.int_range(pl.len()), leg=routes.legs, exposure=exposure)


def _ranked(found: pl.DataFrame, per: str, top: int) -> pl.DataFrame:
    exposure, rate, base, _ = _EXPOSURES[per]
    per_base = pl.when(pl.col("exposure") > 0).then(pl.col("episodes") / pl.col("exposure") * base)
    return found.head(top).select(
        pl.int_range(1, pl.len() + 1).alias("rank"),
        *["fluent", "lat", "lon", "episodes", "visits", "vehicles"],
        pl.col("exposure").alias(exposure),
        per_base.alias(rate),
        *["expected", "ratio", "p_value", "significant"],
    )


def _marks(
    routes: Routes, began: pl.DataFrame, table: pl.DataFrame, colors: dict[str, str], radius_m: float
) -> list[Spec]:
    """A small dot where each episode began, and over them each place: its true circle, and a ring that always shows."""
    layers: list[Spec] = []
    for (fluent,), part in began.partition_by("fluent", as_dict=True).items():
        spots = np.unique(routes.points(part["lat"], part["lon"]), axis=0)
        spots = spots[:: math.ceil(len(spots) / _MOST_DOTS)]
        look = {"label": fluent, "color": colors[fluent], "symbol": style.DOT, "size": 2.6, "bare": True, "under": True}
        layers.append(look | {"paths": spots.tolist(), "ids": [-1] * len(spots)})
    for place in table.reverse().iter_rows(named=True):
        center = routes.points([place["lat"]], [place["lon"]])
        outline = shapely.Point(center[0]).buffer(radius_m / meters_per_unit(place["lat"]))
        ring = shapely.get_coordinates(outline).round().astype(np.int64).ravel().tolist()
        color = colors[place["fluent"]]
        layers.append({"label": "", "color": color, "fill": color, "tint": 0.2, "paths": [ring]})
        look = {"label": f"hotspot of {place['fluent']}", "symbol": style.RING, "color": color}
        if not place["significant"]:
            look = {"label": f"{place['fluent']}, {_CHANCE}", "symbol": _THIN_RING, "color": color}
        layers.append(look | {"size": 8, "paths": center.tolist(), "tips": [_tip(place)], "ids": [-1]})
    return layers


def _around(routes: Routes, table: pl.DataFrame, radius_m: float) -> Box:
    """The places with their surroundings. On a map of all the routes, those of one town would be a single heap."""
    margin = _MARGIN * radius_m / meters_per_unit(table["lat"][0])
    return Box.around(routes.points(table["lat"], table["lon"])).grown(float(margin))


def _tip(place: dict[str, Any]) -> str:
    counts = (
        f"{place['episodes']:,} episodes on {place['visits']:,} visits, where {place['expected']:.2g} were expected"
    )
    return "\n".join([f"{place['rank']}. {place['fluent']}", counts, *([] if place["significant"] else [_CHANCE])])


def _numbers(routes: Routes, table: pl.DataFrame) -> Features:
    """Each rank lies in its ring, since beside it, it could be taken for that of a neighbor."""
    look = {"label": "", "color": style.INK, "font": 10, "bold": True, "priority": 0, "offset": 0}
    centers: Array = shapely.points(routes.points(table["lat"], table["lon"]))
    return Features(look | {"insists": table.height}, centers, table["rank"].cast(pl.String).to_numpy())
