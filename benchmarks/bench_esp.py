"""Track operators against DuckDB's range and as-of joins, on two tracks with about one partner a record."""

import contextlib
import time
import tracemalloc
from functools import partial

import duckdb
import numpy as np
import polars as pl

from benchmarks.harness import agree, best_of, report
from cerlab import esp
from cerlab.core.errors import LimitError

RECORDS, KEYS = 2_000_000, 1000


def track(size, seed):
    """A record a second on average, in time order."""
    random = np.random.default_rng(seed)
    start = pl.Series(random.exponential(1e6, size).cumsum().astype(np.int64)).cast(pl.Datetime("us"))
    return pl.DataFrame({"start": start, "id": np.arange(size), "key": random.integers(KEYS, size=size)})


def loaded(first, second):
    """DuckDB starts from its own tables and need not order its rows; both sides give a Polars frame."""
    database = duckdb.connect()
    database.execute("SET enable_progress_bar = false")
    for name, frame in (("a", first), ("b", second)):
        database.from_arrow(frame.to_arrow()).create(name)
    return database


def against_range_join(first, second, label=""):
    database = loaded(first, second)
    columns = "a.*, b.start AS later, b.id AS partner, b.key AS other_key"
    query = f"SELECT {columns} FROM a JOIN b ON b.start BETWEEN a.start AND a.start + INTERVAL 1 SECOND"
    theirs, expected = best_of(lambda: database.sql(query).pl())
    ours, groups = best_of(lambda: esp.and_then(first, second, within="1s"))
    pairs = groups.select(esp.field("record0.id"), partner=esp.field("record1.id"))
    agree(pairs.sort(pl.all()).equals(expected.select("id", "partner").sort(pl.all())), "and_then")
    detail = f"({ours:.3f} s against {theirs:.3f} s; {groups.height:,} groups)"
    report(f"and_then{label}, speed over the range join", theirs / ours, "x", at_least=2, detail=detail)


def against_as_of_join(first, second, label="", by=None, at_least=1):
    database, seconds, same = loaded(first, second), KEYS if by else 1, "a.key = b.key AND" if by else ""
    alone = f"b.start IS NULL OR b.start > a.start + INTERVAL {seconds} SECOND"
    query = f"SELECT a.* FROM a ASOF LEFT JOIN b ON {same} b.start >= a.start WHERE {alone}"
    theirs, expected = best_of(lambda: database.sql(query).pl())
    ours, unfollowed = best_of(lambda: esp.and_not_then(first, second, within=f"{seconds}s", by=by))
    agree(unfollowed.sort("id").equals(expected.sort("id")), "and_not_then")
    detail = f"({ours:.3f} s against {theirs:.3f} s)"
    report(f"and_not_then{label}, speed over the as-of join", theirs / ours, "x", at_least=at_least, detail=detail)


def working_memory(work):
    """The peak bytes of the search's own arrays; Polars holds the input and output apart from these."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def growth(small):
    large = [track(10 * RECORDS, seed) for seed in (1, 2)]
    for operator in (esp.and_then, esp.and_not_then):
        runs = [partial(operator, *tracks, within="1s") for tracks in (small, large)]
        seconds, peaks = [best_of(run, 3)[0] for run in runs], [working_memory(run) for run in runs]
        name = f"{operator.__name__} at ten times the size"
        report(f"{name}, time", seconds[1] / seconds[0], "x", at_most=12, detail=f"({seconds[1]:.2f} s)")
        detail = f"({peaks[1] / (20 * RECORDS):.0f} bytes an input record)"
        report(f"{name}, working memory", peaks[1] / peaks[0], "x", at_most=12, detail=detail)


def refusal(first, second):
    began = time.perf_counter()
    with contextlib.suppress(LimitError):
        esp.and_(first, second, within="1d")
        raise AssertionError("a join of 10**11 rows was not refused")
    report("refusing a join with limits of a day", time.perf_counter() - began, "s")


def streaming(first, second, chunk=10_000):
    pipeline = esp.Pipeline({"Pairs": esp.Task(esp.and_then, "A", "B", within="1s")})
    stream, outputs, held, began = pipeline.stream(lateness=0), [], 0, time.perf_counter()
    for a, b in zip(first.iter_slices(chunk), second.iter_slices(chunk), strict=True):
        outputs.append(stream.push({"A": a, "B": b})["Pairs"])
        held = max(held, stream.held)
    outputs.append(stream.close()["Pairs"])
    rate = 2 * RECORDS / (time.perf_counter() - began) / 1e6
    agree(pl.concat(outputs).equals(esp.and_then(first, second, within="1s")), "chunked and whole runs")
    report(f"and_then in chunks of {chunk:,}", rate, "million records/s", detail=f"(at most {held:,} held)")


def scripted(first):
    sample, script = first.head(100_000), esp.Lua("function pred(r) return r.key < 500 end")
    seconds, kept = best_of(lambda: esp.filter(sample, where=script), 1)
    agree(kept.equals(sample.filter(pl.col("key") < 500)), "Lua and Polars")
    report("filter with a Lua script", sample.height / seconds / 1e3, "thousand records/s")


def main():
    first, second = track(RECORDS, 1), track(RECORDS, 2)
    shuffled = [frame.sample(fraction=1, shuffle=True, seed=0) for frame in (first, second)]
    against_range_join(first, second)
    against_as_of_join(first, second, at_least=3)
    against_range_join(*shuffled, " on shuffled rows")
    against_as_of_join(*shuffled, " on shuffled rows")
    # No range join with a key: DuckDB then compares all pairs within each key, which is no fair baseline.
    against_as_of_join(first, second, f" by {KEYS:,} keys", by="key")
    growth([first, second])
    refusal(first, second)
    streaming(first, second)
    scripted(first)
