"""The join of fixes with polygons against Shapely's STRtree, on clustered points."""

import numpy as np
import polars as pl
import shapely

from benchmarks.bench_fleet_places import clustered
from benchmarks.harness import agree, best_of, report
from cerlab.fleet.zones import check_zones
from cerlab.geo.zones import ZoneIndex


def polygons(centers, rng):
    """Ragged outlines of 32 corners, mostly a few hundred meters to some kilometers wide. Every fifth has a hole."""
    centers = centers.select("lon", "lat").to_numpy()
    radii = rng.lognormal(np.log(0.005), 0.8, (len(centers), 1))
    angles = np.linspace(0, 2 * np.pi, 32, endpoint=False)
    circle = np.column_stack([1.5 * np.cos(angles), np.sin(angles)])
    shells = centers[:, None] + circle * (radii * rng.uniform(0.6, 1, (len(centers), 32)))[:, :, None]
    holes = centers[:, None] + circle * 0.3 * radii[:, :, None]
    shapes = shapely.polygons(shells)
    shapes[::5] = shapely.polygons(shells[::5], holes[::5, None])
    return shapes


def with_tree(fixes, shapes):
    """The tree holds the polygons."""
    points = shapely.points(fixes["lon"].to_numpy(), fixes["lat"].to_numpy())
    return shapely.STRtree(shapes).query(points, predicate="intersects")


def with_tree_of_points(fixes, shapes):
    """The tree holds the fixes, so that each polygon is prepared once."""
    points = shapely.points(fixes["lon"].to_numpy(), fixes["lat"].to_numpy())
    return shapely.STRtree(points).query(shapes, predicate="intersects")[::-1]


def main():
    rng = np.random.default_rng(1)
    sizes = 1 / np.arange(10, 310)
    cities = rng.uniform([37, -8], [60, 28], (300, 2)), sizes / sizes.sum(), 0.4 * np.sqrt(sizes)
    fixes, shapes = clustered(4_000_000, cities, rng), polygons(clustered(10_000, cities, rng), rng)
    zones = pl.DataFrame({"geometry": shapely.to_wkb(shapes).tolist()})
    ours, found = best_of(lambda: ZoneIndex(check_zones(zones)).containing(fixes), 2)
    theirs = []
    for baseline in with_tree, with_tree_of_points:
        seconds, pairs = best_of(lambda baseline=baseline: baseline(fixes, shapes), 1)
        agree(np.array_equal(found.to_numpy(), pairs.T[np.lexsort(pairs[::-1])]), "the zones around each fix")
        theirs.append(seconds)
    detail = f"({ours:.2f} s against {theirs[0]:.2f} s and {theirs[1]:.2f} s; {len(found):,} fixes in zones)"
    report("4 million fixes, 10,000 polygons", ours / min(theirs), "of STRtree's time", at_most=1, detail=detail)
