"""The speed limit that is posted at each fix: the lowest that its zones, its road and a column of the fixes give."""

import numpy as np
import polars as pl

from cerlab.core.columns import Numbers, check, letters
from cerlab.core.errors import DataError, warn
from cerlab.fleet.visits import zone_pairs
from cerlab.geo.roads.maxspeed import limits_kmh, possible_limits, unreadable, with_named_unit
from cerlab.geo.sphere import Array

# A limit in the fixes sets the parameter aside, so only these very names ask for that.
_LIMIT_COLUMNS = ("speedLimit", "speed_limit", "speed_limit_kmh", "speed_limit_mph")
_NOTHING_POSTED = {"limit_kmh": pl.Float64, "set_by": pl.String}


def limit_columns(fixes: pl.DataFrame) -> list[str]:
    """The columns in which the `fixes` state a limit themselves."""
    return [name for name in fixes.columns if name in _LIMIT_COLUMNS]


def unused_limit_columns(fixes: pl.DataFrame) -> list[str]:
    """The other columns of the `fixes` whose names suggest a speed limit."""
    return [name for name in fixes.columns if "speedlimit" in letters(name) and name not in _LIMIT_COLUMNS]


def check_limits(fixes: pl.DataFrame) -> None:
    """Refuses `fixes` that state a limit which cannot be read."""
    check(fixes, "fixes", road_limit_kmh=Numbers(above=0, optional=True, nullable=True, finite=False))
    for name in limit_columns(fixes):
        column = fixes[name]
        if not column.dtype.is_numeric() and (wrong := unreadable(column)):
            raise DataError(f"fixes: {name} must be a speed limit such as 50 or '30 mph', not {wrong[0]!r}.")


def stated_limits(attribute: pl.Series, source: str) -> pl.Series:
    """The limits in km/h that an `attribute` of zones or roads states. `source` is what errors call them."""
    written = with_named_unit(attribute)
    if wrong := unreadable(written):
        raise DataError(f"{source}: {attribute.name} must be a speed limit such as 30 or '20 mph', not {wrong[0]!r}.")
    return limits_kmh(written)


def warn_of_unread_limits(features: pl.DataFrame, source: str) -> None:
    """Warns if `features` in which no limit was found seem to have them under another name."""
    if names := possible_limits(features):
        warn(f"{source}: no speed limits were found. If {names[0]} holds them, give speed_limit={names[0]!r}.")


def posted_limits(fixes: pl.DataFrame, zones: pl.DataFrame | None, roads: pl.DataFrame | None) -> pl.DataFrame | None:
    """For each of the enriched `fixes`, its `limit_kmh` or null, and which of the `zones` or `roads` it is `set_by`.

    It is None if nothing could give these fixes a limit. A road that is known to have no limit has an infinite one.
    """
    sources = [_of_column(fixes[name]) for name in limit_columns(fixes)]
    if "road_limit_kmh" in fixes.columns:
        sources.append(_of_roads(fixes, roads))
    if zones is not None and zones["speedLimit"].count():
        sources.append(_of_zones(fixes, zones))
    if not sources:
        return None
    lowest, *others = sources
    for other in others:
        is_lower = (other["limit_kmh"] <= lowest["limit_kmh"]).fill_null(lowest["limit_kmh"].is_null())
        lowest = pl.DataFrame([other[name].zip_with(is_lower, lowest[name]) for name in lowest.columns])
    return lowest


def with_benefit_of_doubt(posted: pl.DataFrame, fixes: pl.DataFrame, own: pl.Series, default: float) -> pl.DataFrame:
    """The `posted` limits, and that of a road which one of the `fixes` may be on, if it is above the `default`.

    Otherwise a car on a motorway would be held to the default wherever an untagged lane runs beside it. A vehicle
    with a limit of its `own` is not held to the default anyway.
    """
    if "way_floor_kmh" not in fixes.columns:
        return posted
    possible = fixes["way_floor_kmh"]
    applies = pl.when(posted["limit_kmh"].is_null() & own.is_null() & (possible > default))
    return posted.select(
        limit_kmh=applies.then(possible).otherwise("limit_kmh"),
        set_by=applies.then(pl.lit("a road that the vehicle may be on")).otherwise("set_by"),
    )


def nothing_posted(count: int) -> pl.DataFrame:
    """What `posted_limits` would give for a `count` of fixes at which no limit is known."""
    return pl.DataFrame(schema=_NOTHING_POSTED).clear(count)


def _of_column(column: pl.Series) -> pl.DataFrame:
    distinct = column.drop_nulls().unique()
    if distinct.is_empty():
        return nothing_posted(len(column))
    limits = column.replace_strict(
        distinct, limits_kmh(with_named_unit(distinct)), default=None, return_dtype=pl.Float64
    )
    return limits.to_frame("limit_kmh").with_columns(set_by=pl.lit(f"the column {column.name}"))


def _of_roads(fixes: pl.DataFrame, roads: pl.DataFrame | None) -> pl.DataFrame:
    """A speed is judged by the highest limit along the way on which it was measured, if the match shows that."""
    here = fixes["road_limit_kmh"].cast(pl.Float64).fill_nan(None)
    limits = fixes.get_column("way_limit_kmh", default=here).cast(pl.Float64).fill_nan(None)
    road = pl.lit("the road") if roads is None else pl.lit(_road_names(roads).gather(fixes["road"]))
    set_by = pl.when(limits == here).then(road).otherwise(pl.lit("a road just before or beside the fix"))
    return limits.to_frame("limit_kmh").with_columns(set_by=set_by)


def _road_names(roads: pl.DataFrame) -> pl.Series:
    row = pl.int_range(pl.len())
    names = [pl.col(name).cast(pl.String) for name in ("name", "Name", "NAME", "ref") if name in roads.columns]
    named = [pl.format("road {} [row {}]", name, row) for name in names]
    return roads.select(pl.coalesce(*named, pl.format("the road in row {}", row))).to_series()


def _of_zones(fixes: pl.DataFrame, zones: pl.DataFrame) -> pl.DataFrame:
    limits = zones.select(limit_kmh="speedLimit", set_by="zone " + pl.col("zone"))
    strictest_first = limits.select(pl.arg_sort_by("limit_kmh", nulls_last=True, maintain_order=True)).to_series()
    rank = np.argsort(strictest_first.to_numpy())
    rows, zone_rows = zone_pairs(fixes)
    best = np.full(len(fixes), len(zones))
    np.minimum.at(best, rows, rank[zone_rows])
    ranked = pl.concat([limits[strictest_first], nothing_posted(1)])
    return ranked[best[_judging_rows(fixes, ranked["limit_kmh"].fill_null(np.inf).to_numpy()[best])]]


def _judging_rows(fixes: pl.DataFrame, limits: Array) -> Array:
    """For each fix, the row whose limit it is judged by: its own, or that of the fix across a border.

    A speed from the positions is measured between fixes, so at a border it may be that of the way outside. It is held
    to the lower limit only if the next fix on that side is too fast as well.
    """
    rows, speed = np.arange(len(fixes)), fixes["sure_kmh"].to_numpy()
    is_first = fixes["vehicle"].ne_missing(fixes["vehicle"].shift()).to_numpy()
    before, after = rows - ~is_first, rows + ~np.roll(is_first, -1)
    outer = np.where(limits[before] > limits[after], before, after)
    inner = before + after - outer
    is_borne_out = (limits[inner] <= limits) & (speed[inner] > limits)
    is_from_positions = ~fixes["has_speed_reading"].to_numpy()
    is_in_doubt = is_from_positions & (limits[outer] > limits) & (speed > limits) & ~is_borne_out
    return np.where(is_in_doubt, outer, rows)
