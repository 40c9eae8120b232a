"""The station join against SciPy's k-d tree, on clustered points."""

import numpy as np
import polars as pl
from scipy.spatial import cKDTree

from benchmarks.harness import agree, best_of, report
from cerlab.geo.places import add_places

RADIUS = 6_371_008.8


def clustered(count, cities, rng):
    """Points in no order around cities of very different sizes, and a tenth in the country between them."""
    centers, shares, spreads = cities
    city = rng.choice(len(shares), count, p=shares)
    spread = np.where(rng.random(count) < 0.1, 1.0, spreads[city])
    lat, lon = (centers[city] + rng.normal(size=(count, 2)) * spread[:, None] * [1, 1.5]).T
    return pl.DataFrame({"lat": lat, "lon": lon})


def in_space(frame):
    lat, lon = np.radians(frame["lat"].to_numpy()), np.radians(frame["lon"].to_numpy())
    ring = np.cos(lat)
    return np.column_stack([ring * np.cos(lon), ring * np.sin(lon), np.sin(lat)])


def with_tree(fixes, stations, meters):
    tree = cKDTree(in_space(stations))
    bound = 2 * np.sin(meters / RADIUS / 2)
    chord, place = tree.query(in_space(fixes), distance_upper_bound=bound, workers=pl.thread_pool_size())
    return np.where(np.isfinite(chord), place, -1)


def main():
    rng = np.random.default_rng(1)
    sizes = 1 / np.arange(10, 310)
    cities = rng.uniform([37, -8], [60, 28], (300, 2)), sizes / sizes.sum(), 0.4 * np.sqrt(sizes)
    fixes, stations = clustered(4_000_000, cities, rng), clustered(140_000, cities, rng)
    add_places(fixes.head(10), stations.head(10), within_m=300)
    for meters in 300, 600, 1200:
        ours, found = best_of(lambda meters=meters: add_places(fixes, stations, within_m=meters), 3)
        theirs, expected = best_of(lambda meters=meters: with_tree(fixes, stations, meters), 2)
        agree(np.array_equal(found["place"].fill_null(-1), expected), f"nearest stations within {meters} m")
        detail = f"({ours:.2f} s against {theirs:.2f} s; {(expected >= 0).mean():.0%} of the fixes are near a station)"
        report(
            f"4 million fixes, 140,000 stations, {meters} m", theirs / ours, "times faster", at_least=3, detail=detail
        )
