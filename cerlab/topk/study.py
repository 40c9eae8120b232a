"""What each method costs as one setting at a time is varied."""

import time
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import polars as pl
import sqlalchemy as sa

from cerlab.errors import DataError, did_you_mean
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


def sweep(
    make_stages: Callable[[int], pl.DataFrame],
    make_reads: Callable[..., pl.DataFrame],
    *,
    k: int = 10,
    seconds: int = 60,
    **values: Sequence[float],
) -> pl.DataFrame:
    """`rows`, `queries` and `ms` for each minute of stream, by `setting`, `value` and `method`.

    Each keyword of BASE may list values; the other settings stay at BASE meanwhile. `make_stages(events)` and
    `make_reads(stages, seconds, rate=)` give the workload, as `catalog_stages` and `stream` of `simulate.home` do.
    The first window fills, then `seconds` of stream are measured. The traditional method costs the same at every
    read, so it is measured at one and multiplied.
    """
    for stranger in values.keys() - BASE.keys():
        raise DataError(f"There is no setting {stranger!r}.{did_you_mean(stranger, BASE)}")
    stages_of = cache(make_stages)
    catalog_of = cache(lambda events, method: Catalog.build(stages_of(events), **METHODS[method]))

    @cache
    def measure(window: int, step: int, rate: float, events: int, depth: int) -> list[tuple[Any, ...]]:
        reads = make_reads(stages_of(events), window + seconds, rate=rate)
        filling, measured = reads.filter(pl.col("time") <= window), reads.filter(pl.col("time") > window)
        once = _check_every_definition(catalog_of(events, "stage count"), filling, k)
        costs = {TRADITIONAL: [cost * len(measured) for cost in once]}
        for method in METHODS:
            catalog = catalog_of(events, method)
            catalog.index.trim(0)
            ranker = Ranker(catalog, k=k, window=window, step=step, depth=depth)
            ranker.advance(window - step)  # so that filling the window costs one ranking, not one for each step
            ranker.push(filling)
            ranker.advance(window)
            stats = ranker.stats
            rows, queries, began = stats.rows, stats.queries, time.process_time()
            ranker.push(measured)
            ranker.advance(window + seconds)
            costs[method] = [stats.rows - rows, stats.queries - queries, 1000 * (time.process_time() - began)]
        return [(method, *(cost * 60 / seconds for cost in spent)) for method, spent in costs.items()]

    rows = [
        (setting, float(value), *cost)
        for setting, tried in values.items()
        for value in tried
        for cost in measure(**BASE | {setting: value})
    ]
    return pl.DataFrame(rows, ["setting", "value", "method", "rows", "queries", "ms"], orient="row")


def _check_every_definition(catalog: Catalog, reads: pl.DataFrame, k: int) -> tuple[int, int, float]:
    """The rows, queries and milliseconds that it takes to fetch and score the whole catalog once."""
    index, stats, began = catalog.index, Stats(), time.process_time()
    with index.session(stats):
        stages = pl.DataFrame([*map(tuple, index.fetch(sa.select(*STAGE.c["c", "p", "v"])))], list("cpv"), orient="row")
    p = pl.col("primitive").cast(pl.String).replace_strict(index.primitives, default=None)
    seen = reads.group_by("entity", p=p).agg(pl.col("confidence").max())
    seen.join(stages, on="p").group_by("entity", "c").agg(score=pl.col("v").dot("confidence")).top_k(k, by="score")
    return stats.rows, stats.queries, 1000 * (time.process_time() - began)
