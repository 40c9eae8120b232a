"""The depot, the school zone and the speed limits of the simulated fleet's region."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import shapely

from cerlab.core.compiled import kernel
from cerlab.geo.sphere import Array
from cerlab.simulate.region import Region, to_degrees

TOWN_KMH, BEND_KMH, OPEN_KMH = 50, 70, 90
TOWN_M, BEND_M = 600, 200  # how far a limit reaches from the middle of a town, or of a sharp bend


class Zone(NamedTuple):
    """A rectangle that reaches so far east and north of its `center`, and as far the other way."""

    name: str
    center: complex
    east_m: float
    north_m: float
    limit_kmh: float | None

    def covers(self, positions: Array) -> Array:
        """Whether each of the `positions` lies in it."""
        offsets = positions - self.center
        covered: Array = (np.abs(offsets.real) <= self.east_m) & (np.abs(offsets.imag) <= self.north_m)
        return covered


def zones_of(region: Region) -> list[Zone]:
    """A depot in the town with the most roads, and a school zone in the next busiest, which no driver heeds."""
    first, second = np.argsort(-np.bincount(region.ends.ravel()), kind="stable")[:2]
    return [Zone("Depot", region.towns[first], 160, 120, None), Zone("School", region.towns[second], 400, 300, 30)]


@kernel
def road_limit(along: float, length: float, bend: float) -> int:
    """The km/h allowed so many meters `along` a road of this `length`, whose `bend` is there or NaN."""
    if min(along, length - along) < TOWN_M:
        return TOWN_KMH
    return BEND_KMH if abs(along - bend) < BEND_M else OPEN_KMH


def zone_frame(zones: list[Zone]) -> pl.DataFrame:
    """The `zones` as `fleet.read_zones` gives them."""
    corners = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j])
    outlines = [zone.center + corners.real * zone.east_m + 1j * corners.imag * zone.north_m for zone in zones]
    return pl.DataFrame(
        {
            "zone": [zone.name for zone in zones],
            "speedLimit": pl.Series([zone.limit_kmh for zone in zones], dtype=pl.Float64),
            "geometry": [shapely.Polygon(_lon_lat(outline)).wkb for outline in outlines],
        }
    )


def road_frame(region: Region) -> pl.DataFrame:
    """The `region`'s roads as a line for each stretch with one limit: `name`, `maxspeed` and `geometry`."""
    stretches = []
    for road, (points, bend) in enumerate(zip(region.points, region.bend, strict=True)):
        spacing, steps = abs(points[1] - points[0]), len(points) - 1
        length = spacing * steps
        limits = np.array([road_limit((step + 0.5) * spacing, length, bend * length) for step in range(steps)])
        begins = np.flatnonzero(np.diff(limits, prepend=0))
        for first, last in zip(begins, [*begins[1:], steps], strict=True):
            line = shapely.LineString(_lon_lat(points[np.r_[first:last:2, last]]))
            stretches.append((f"Road {road + 1}", str(limits[first]), line.wkb))
    return pl.DataFrame(stretches, ["name", "maxspeed", "geometry"], orient="row")


def _lon_lat(positions: Array) -> Array:
    degrees = to_degrees(positions)
    return np.column_stack([degrees["lon"], degrees["lat"]])


def write_geojson(path: Path, frame: pl.DataFrame) -> None:
    """Writes a `frame` with a WKB `geometry` to the `path`, a feature on each line."""
    features = [
        {"type": "Feature", "geometry": shapely.from_wkb(row.pop("geometry")).__geo_interface__, "properties": row}
        for row in frame.to_dicts()
    ]
    lines = ",\n".join(json.dumps(feature, separators=(",", ":")) for feature in features)
    path.write_text(f'{{"type":"FeatureCollection","description":"Simulated","features":[\n{lines}\n]}}\n', "utf-8")
