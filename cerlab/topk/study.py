"""What each method costs as one setting at a time is varied."""

import time
import timeit
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import polars as pl
import sqlalchemy as sa

from cerlab.core.errors import DataError, did_you_mean
from cerlab.topk.catalog import Catalog
from cerlab.topk.database import STAGE
from cerlab.topk.index import Stats
from cerlab.topk.ranker import Ranker

BASE = {"window": 60, "step": 10, "rate": 1, "events": 3000, "depth": 16}
TRADITIONAL = "every definition at each read"
METHODS: dict[str, dict[str, Any]] = {
    "no stage count": {"stage_count": False, "bands": 1, "cache": 0},
    "stage count": {"bands": 1, "cache": 0},
    "stage count and bands": {"cache": 0},
    "stage count, bands and cache": {},
}


class Cost(NamedTuple):
    """The `rows` fetched, the `queries` sent, and the CPU time in `ms`."""

    rows: float
    queries: float
    ms: float

    def times(self, factor: float) -> "Cost":
        """The cost of `factor` times the work."""
        return Cost(self.rows * factor, self.queries * factor, self.ms * factor)


def sweep(
    make_stages: Callable[[int], pl.DataFrame],
    make_reads: Callable[..., pl.DataFrame],
    *,
    k: int = 10,
    seconds: int = 60,
    **values: Sequence[float],
) -> pl.DataFrame:
    """Measures every method while one setting at a time is varied, and the others stay at `BASE`.

    The first window fills, and then the stream is measured. The traditional method costs the same at every read, so
    it is measured at one and multiplied.

    Args:
        make_stages: Gives the stages of a catalog of so many events, as `simulate.home.catalog_stages` does.
        make_reads: Called as `make_reads(stages, seconds, rate=)`, gives the reads, as `simulate.home.stream` does.
        k: How many pairs each ranking has.
        seconds: How many seconds of stream are measured.
        **values: The values to try for any of `window` and `step` (seconds), `rate` (that of `make_reads`), `events`
            (the size of the catalog) and `depth` (the rows in a fetch).

    Returns:
        `setting`, `value` and `method`, with the `rows`, `queries` and CPU `ms` for each minute of stream.
    """
    for setting in values:
        if setting not in BASE:
            raise DataError(f"There is no setting {setting!r}.{did_you_mean(setting, BASE)}")
    stages_of = cache(make_stages)
    catalog_of = cache(lambda events, method: Catalog.build(stages_of(events), **METHODS[method]))

    @cache
    def measure(window: int, step: int, rate: float, events: int, depth: int) -> dict[str, Cost]:
        reads = make_reads(stages_of(events), window + seconds, rate=rate)
        filling, measured = reads.filter(pl.col("time") <= window), reads.filter(pl.col("time") > window)
        stats = Stats()
        once = _cost(stats, partial(_check_every_definition, catalog_of(events, "stage count"), stats, filling, k))
        costs = {TRADITIONAL: once.times(len(measured))}
        for method in METHODS:
            catalog = catalog_of(events, method)
            catalog.index.trim(0)
            ranker = Ranker(catalog, k=k, window=window, step=step, depth=depth)
            ranker.advance(window - step)  # so that filling the window costs one ranking, not one for each step
            _feed(ranker, filling, window)
            costs[method] = _cost(ranker.stats, partial(_feed, ranker, measured, window + seconds))
        return {method: cost.times(60 / seconds) for method, cost in costs.items()}

    rows = [
        (setting, float(value), method, *cost)
        for setting, tried in values.items()
        for value in tried
        for method, cost in measure(**BASE | {setting: value}).items()
    ]
    return pl.DataFrame(rows, ["setting", "value", "method", "rows", "queries", "ms"], orient="row")


def _cost(stats: Stats, work: Callable[[], object]) -> Cost:
    """`timeit` holds off the garbage collector, whose pauses would swamp the milliseconds."""
    rows, queries = stats.rows, stats.queries
    seconds = timeit.timeit(work, timer=time.process_time, number=1)
    return Cost(stats.rows - rows, stats.queries - queries, 1000 * seconds)


def _feed(ranker: Ranker, reads: pl.DataFrame, until: int) -> None:
    ranker.push(reads)
    ranker.advance(until)


def _check_every_definition(catalog: Catalog, stats: Stats, reads: pl.DataFrame, k: int) -> pl.DataFrame:
    """The traditional method at one read: fetch and score the whole catalog."""
    index = catalog.index
    with index.session(stats):
        rows = [tuple(row) for row in index.fetch(sa.select(*STAGE.c["c", "p", "v"]))]
    p = pl.col("primitive").cast(pl.String).replace_strict(index.primitives, default=None)
    seen = reads.group_by("entity", p=p).agg(pl.col("confidence").max())
    scores = seen.join(pl.DataFrame(rows, ["c", "p", "v"], orient="row"), on="p").group_by("entity", "c")
    return scores.agg(score=pl.col("v").dot("confidence")).top_k(k, by="score")
