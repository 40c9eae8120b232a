"""Places where more episodes begin than the traffic there explains.

Each episode is the center of a circle. The visits to it on which an episode began are compared with the number that
is expected if each vehicle had them at its own rate wherever it went. Chance is judged by the Poisson distribution.
"""

import numpy as np
import polars as pl

from cerlab.geo.sphere import Array, points

FALSE_DISCOVERIES = 0.05  # the share of significant places that may be due to chance
_PRIOR_VISITS = 2  # A vehicle's rate leans on the fleet's as if it had had so many more at that rate.
_CELLS_TO_A_RADIUS = 5  # Positions are gathered into cells, which bounds the neighbors of each circle.
_BATCH = 2000  # circles whose neighbors are held at a time
_NEXT_TO_NONE = 1e-6  # the least that is expected anywhere
_CELL = ["x", "y", "z"]
_SCHEMA = {
    "fluent": pl.String,
    "lat": pl.Float64,
    "lon": pl.Float64,
    "episodes": pl.Int64,
    "visits": pl.Int64,
    "vehicles": pl.Int64,
    "exposure": pl.Float64,
    "expected": pl.Float64,
    "ratio": pl.Float64,
    "p_value": pl.Float64,
    "significant": pl.Boolean,
}


def find_hotspots(began: pl.DataFrame, driving: pl.DataFrame, radius_m: float, least: float) -> pl.DataFrame:
    """The circles of `radius_m` with more episodes than expected, the clearest first. Those of a fluent do not overlap.

    `driving` has each fix in the order of vehicle and time: its `row`, `vehicle` (a number), `leg` (the same between
    silences), `lat`, `lon` and `exposure`. `began` has each episode's `fluent` and the `row` of its fix. A visit with
    an episode counts for the `least` exposure at least, since a vehicle that only stood there was there nonetheless.
    """
    cell_m = radius_m / _CELLS_TO_A_RADIUS
    x, y, z = np.round(points(driving["lat"].to_numpy(), driving["lon"].to_numpy()) / cell_m).astype(np.int32).T
    driving = driving.with_columns(x=x, y=y, z=z)
    traffic = driving.group_by("vehicle", *_CELL).agg(pl.col("exposure").sum())
    found = [pl.DataFrame(schema=_SCHEMA)]
    for (fluent,), rows in began.partition_by("fluent", as_dict=True).items():
        episodes = _with_visits(rows.select("row").join(driving, on="row").sort("row"), driving)
        if episodes.height:
            circles = _circles(episodes, traffic, least)
            found.append(
                _apart(circles).with_columns(fluent=pl.lit(fluent)).select(list(_SCHEMA)).cast(found[0].schema)
            )
    return pl.concat(found).sort("p_value", "ratio", "fluent", descending=[False, True, False])


def _with_visits(episodes: pl.DataFrame, driving: pl.DataFrame) -> pl.DataFrame:
    """An episode begins a new `visit` unless its vehicle has stayed within a circle's width of where the last began."""
    cells, legs = driving.select(_CELL).to_numpy().astype(np.int64), episodes["leg"].to_numpy()
    fixes = np.searchsorted(driving["row"].to_numpy(), episodes["row"].to_numpy())
    visit, first = np.zeros(len(fixes), np.int64), 0
    for episode in range(1, len(fixes)):
        stayed = legs[episode] == legs[first]
        if stayed:
            moves = cells[fixes[episode - 1] : fixes[episode] + 1] - cells[fixes[first]]
            stayed = (moves**2).sum(axis=1).max() <= (2 * _CELLS_TO_A_RADIUS) ** 2
        first = first if stayed else episode
        visit[episode] = first
    return episodes.with_columns(visit=visit)


def _circles(episodes: pl.DataFrame, traffic: pl.DataFrame, least: float) -> pl.DataFrame:
    """A circle around each cell in which an episode began, with its counts and how likely they are by chance."""
    from scipy import special

    cells = _with_expected(traffic, episodes, least)
    centers = episodes.group_by(_CELL).agg(pl.col("lat", "lon").first()).sort(_CELL)
    counts = _sums(
        centers, episodes, episodes=pl.len(), visits=pl.col("visit").n_unique(), vehicles=pl.col("vehicle").n_unique()
    )
    at_least_floor = pl.max_horizontal(pl.sum("expected"), pl.sum("floor"), _NEXT_TO_NONE)
    circles = centers.hstack(counts).hstack(_sums(centers, cells, exposure=pl.sum("exposure"), expected=at_least_floor))
    visits, expected = circles["visits"].to_numpy().astype(float), circles["expected"].to_numpy()
    # The circle was drawn around an episode, so that one is no evidence. gammainc(n, m) is the chance of n or more.
    p_value = np.where(visits > 1, special.gammainc(np.maximum(visits - 1, 1), expected), 1.0)
    return circles.with_columns(ratio=visits / expected, p_value=p_value)


def _with_expected(traffic: pl.DataFrame, episodes: pl.DataFrame, least: float) -> pl.DataFrame:
    """Each cell's `exposure`, the visits with an episode that are `expected` in it, and a `floor` for that number."""
    seen = episodes.unique("visit", keep="first").group_by("vehicle", *_CELL).agg(visits=pl.len())
    traffic = traffic.join(seen, on=["vehicle", *_CELL], how="left").with_columns(pl.col("visits").fill_null(0))
    visits, exposure = pl.col("visits").sum(), pl.col("exposure").sum()
    fleet_rate = visits / pl.max_horizontal(exposure, least * visits)
    rate = (visits.over("vehicle") + _PRIOR_VISITS) / (exposure.over("vehicle") + _PRIOR_VISITS / fleet_rate)
    traffic = traffic.with_columns(expected=pl.col("exposure") * rate, floor=pl.col("visits") * least * rate)
    return traffic.group_by(_CELL).agg(pl.col("exposure", "expected", "floor").sum()).sort(_CELL)


def _sums(centers: pl.DataFrame, items: pl.DataFrame, **sums: pl.Expr) -> pl.DataFrame:
    """For each of the centers, these sums over the items within a radius. Each center has one at least."""
    from scipy.spatial import KDTree

    tree, parts = KDTree(items.select(_CELL).to_numpy()), []
    for batch in centers.iter_slices(_BATCH):
        near = KDTree(batch.select(_CELL).to_numpy()).sparse_distance_matrix(
            tree, _CELLS_TO_A_RADIUS, output_type="ndarray"
        )
        within = items[near["j"]].with_columns(center=near["i"].copy())
        parts.append(within.group_by("center").agg(**sums).sort("center").drop("center"))
    summed: pl.DataFrame = pl.concat(parts)
    return summed


def _apart(circles: pl.DataFrame) -> pl.DataFrame:
    """The circles with an excess on several visits, less those that overlap a clearer one.

    Which are `significant` is decided by Benjamini and Hochberg's rule, with every circle counted as a test.
    """
    from scipy.spatial import KDTree

    tests = circles.height
    circles = circles.filter(pl.col("visits") > 1, pl.col("visits") - 1 > pl.col("expected"))
    circles = circles.sort("p_value", "ratio", descending=[False, True], maintain_order=True)
    cells: Array = circles.select(_CELL).to_numpy()
    tree, is_kept = KDTree(cells), np.ones(circles.height, bool)
    for circle in range(circles.height):
        if is_kept[circle]:
            is_kept[tree.query_ball_point(cells[circle], 2 * _CELLS_TO_A_RADIUS)] = False
            is_kept[circle] = True
    passes = pl.col("p_value") <= FALSE_DISCOVERIES * pl.int_range(1, pl.len() + 1) / tests
    return circles.filter(is_kept).with_columns(significant=passes.cum_max(reverse=True))
