"""Ranking against a scan, one SQL join and a Polars join, on simulated catalogs in a SQLite file."""

import tempfile
import time
from pathlib import Path

import polars as pl
import sqlalchemy as sa

from benchmarks.harness import agree, best_of, report
from cerlab import topk
from cerlab.simulate import home

K, WINDOW, STEP, WINDOWS = 10, 100, 10, 60
END = WINDOW + (WINDOWS - 1) * STEP
JOINED_AT = range(WINDOW + 5 * STEP, END + 1, 10 * STEP)


def run(catalog, reads):
    """Rows and seconds for each full window from a cold start, and the rankings."""
    ranker = topk.Ranker(catalog, k=K, window=WINDOW, step=STEP)
    ranker.advance(WINDOW - STEP)  # the first ranking is of a full window
    by_window = reads.with_columns(due=((pl.col("time") - 1) // STEP * STEP + STEP).clip(WINDOW))
    rows, seconds, ranks = [], [], []
    for (due,), part in by_window.group_by("due", maintain_order=True):
        before, began = ranker.stats.rows, time.perf_counter()
        ranks += [ranker.push(part), ranker.advance(due)]
        seconds.append(time.perf_counter() - began)
        rows.append(ranker.stats.rows - before)
    return pl.Series(rows), pl.Series(seconds), pl.concat(ranks)


def seen_at(reads, at):
    inside = reads.filter(pl.col("time").is_between(at - WINDOW, at, closed="right"))
    return inside.group_by("entity", "primitive").agg(pl.col("confidence").max())


def sql_join(connection, seen):
    """The fairest single query: it reads only the window's primitives, from the table clustered on them."""
    values = ", ".join(f"({entity}, '{primitive}', {q!r})" for entity, primitive, q in seen.rows())
    query = f"""
        WITH seen(e, name, q) AS (VALUES {values})
        SELECT e, c, SUM(q * v) / 1e15 AS score
        FROM topk_primitive JOIN seen USING (name) CROSS JOIN topk_posting USING (p)
        GROUP BY e, c ORDER BY score DESC, e, c LIMIT {K}"""
    return connection.exec_driver_sql(query).all()


def polars_join(postings, seen):
    scores = postings.lazy().join(seen.lazy(), on="primitive").group_by("entity", "event")
    scores = scores.agg(score=(pl.col("v") * pl.col("confidence")).sum())
    return scores.sort(-pl.col("score"), "entity", "event").head(K).collect().rows()


def seconds_a_window(join, source, reads, ranks):
    """The mean time of a baseline over every tenth window, each at its best of two, checked against `ranks`."""
    total = 0
    for at in JOINED_AT:
        seconds, theirs = best_of(lambda seen=seen_at(reads, at): join(source, seen), runs=2)  # noqa: B008
        ours = ranks.filter(time=at).select("entity", "event", "score").rows()
        same = all(a[:2] == tuple(b[:2]) and abs(a[2] - b[2]) < 1e-9 for a, b in zip(ours, theirs, strict=True))
        agree(same, f"{join.__name__} at {at}")
        total += seconds
    return total / len(JOINED_AT)


def workload(events):
    stages = home.catalog_stages(events)
    return stages, home.stream(stages, END)


def postings_of(stages):
    return stages.select("event", "primitive", v=pl.col("importance") * pl.col("weight"))


def main():
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "catalog.db"
        stages, reads = workload(100_000)
        per_entity = len(seen_at(reads, END)) / 10
        print(f"  100,000 events, {len(stages):,} stage rows, {per_entity:.0f} primitives for each of 10 entities")
        answers = []
        for method, target, options in [
            ("no stage count", None, {"stage_count": False, "bands": 1}),
            ("stage count", 4, {"bands": 1}),
            ("stage count and bands", 25, {}),
        ]:
            with topk.Catalog.build(stages, file, cache=0, **options) as catalog:
                rows, seconds, ranks = run(catalog, reads)
            detail = f"({rows.mean():,.0f} rows, {seconds.mean() * 1000:.0f} ms a window)"
            report(f"scan / rows, {method}", len(stages) / rows.mean(), "x", at_least=target, detail=detail)
            answers.append(ranks)
        rows, seconds, ranks = run(topk.Catalog.open(file), reads)
        agree(all(ranks.equals(other) for other in answers), "the methods")
        detail = f"({rows.mean():,.0f} rows a window, the cold first one included; {rows[1:].mean():,.0f} without)"
        report("scan / rows, bands and cache", len(stages) / rows.mean(), "x", at_least=300, detail=detail)
        report("ranking, cold start included", seconds.mean() * 1000, "ms a window")
        engine = sa.create_engine(f"sqlite:///{file}")
        with engine.connect() as connection:
            sql = seconds_a_window(sql_join, connection, reads, ranks)
        engine.dispose()
        report("SQL join / ranking", sql / seconds.mean(), "x", at_least=10, detail=f"({sql * 1000:.0f} ms)")
        joined = seconds_a_window(polars_join, postings_of(stages), reads, ranks)
        report("in-memory Polars join / ranking", joined / seconds.mean(), "x", detail=f"({joined * 1000:.0f} ms)")

        stages, reads = workload(1_000_000)
        building, catalog = best_of(lambda: topk.Catalog.build(stages, file), runs=1)
        report("building 1,000,000 events", building, "s")
        more_rows, more_seconds, ranks = run(catalog, reads)
        catalog.close()
        detail = f"({more_rows.mean():,.0f} rows a window)"
        report("rows at 10 times the events", more_rows.mean() / rows.mean(), "x", at_most=10, detail=detail)
        detail = f"({more_seconds.mean() * 1000:.0f} ms a window)"
        report("time at 10 times the events", more_seconds.mean() / seconds.mean(), "x", at_most=10, detail=detail)
        joined = seconds_a_window(polars_join, postings_of(stages), reads, ranks)
        report("in-memory Polars join / ranking", joined / more_seconds.mean(), "x", detail=f"({joined * 1000:.0f} ms)")
