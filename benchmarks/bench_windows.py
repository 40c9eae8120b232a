"""Rules that look back: sliding totals against Polars, a sequence against DuckDB, and growth.

Each engine starts from its own prepared form of the same simulated events, and ends with a frame of the matches.
"""

import tracemalloc
from functools import partial

import duckdb
import numpy as np
import polars as pl

import cerlab
from benchmarks.harness import agree, best_of, report

EVENTS, ENTITIES = 10_000_000, 1_000
SHORT, LONG = 5, 5_000  # Seconds. An entity has about one event a second.
RUNS = 2
SLIDING = """
threshold(span, 1).
threshold(limit, 0.0).
happensAt(high(E), T) :-
    happensAt(reading(E, _), T),
    threshold(span, W),
    aggregate_all({}, (happensAt(reading(E, X), T0), T0 =< T, T - T0 < W), Total),
    threshold(limit, L),
    Total > L.
"""
TOTALS = {"count": "count", "mean": "mean(X)", "max": "max(X)"}
SEQUENCE = """
happensAt(followed(E), T) :-
    happensAt(b(E), T),
    happensAt(a(E), T0), T0 < T, T - T0 =< 30,
    \\+ (happensAt(c(E), T1), T0 < T1, T1 < T).
"""
QUERIES = {
    "ASOF joins": """
        SELECT b.entity, b.time FROM b
        ASOF JOIN a ON a.entity = b.entity AND a.time < b.time
        ASOF LEFT JOIN c ON c.entity = b.entity AND c.time < b.time
        WHERE b.time - a.time <= INTERVAL 30 SECONDS AND (c.time IS NULL OR c.time <= a.time)
    """,
    "window functions": """
        SELECT entity, time FROM (
            SELECT *,
                max(time) FILTER (kind = 0) OVER earlier AS last_a,
                max(time) FILTER (kind = 2) OVER earlier AS last_c
            FROM events WINDOW earlier AS (PARTITION BY entity ORDER BY time ROWS UNBOUNDED PRECEDING)
        )
        WHERE kind = 1 AND time - last_a <= INTERVAL 30 SECONDS AND (last_c IS NULL OR last_c <= last_a)
    """,
    "one ASOF join": """
        SELECT b.entity, b.time FROM b
        ASOF JOIN (SELECT * FROM events WHERE kind != 1) AS last ON last.entity = b.entity AND last.time < b.time
        WHERE last.kind = 0 AND b.time - last.time <= INTERVAL 30 SECONDS
    """,
}


def simulated(count):
    """Events sorted by entity and time. No entity has two at one time."""
    rng, each = np.random.default_rng(0), count // ENTITIES
    millis = rng.integers(1, 2_000, (ENTITIES, each)).cumsum(axis=1).ravel()
    return pl.DataFrame(
        {
            "time": pl.Series(1_700_000_000_000 + millis).cast(pl.Datetime("ms")).cast(pl.Datetime("us")),
            "entity": np.repeat(np.arange(ENTITIES, dtype=np.int32), each),
            "value": rng.normal(50, 10, count),
            "kind": rng.integers(0, 3, count, np.int8),
        }
    )


def found(rules, events, name, **params):
    return cerlab.recognize(rules, events, params=params)[name]


def is_same(ours, theirs):
    one, other = (frame.select("entity", "time").sort("entity", "time") for frame in (ours, theirs))
    return len(one) > 0 and one.equals(other)


def rolled(frame, total, seconds):
    """The total at each event, by `rolling` with a group."""
    value = pl.len() if total == "count" else getattr(pl.col("value"), total)()
    return frame.rolling("time", period=f"{seconds}s", group_by="entity").agg(total=value)


def rolled_by(frame, total, seconds):
    """The same by the `rolling_*_by` expressions."""
    column = pl.col("value").is_not_null().cast(pl.Int32) if total == "count" else pl.col("value")
    value = getattr(column, f"rolling_{'sum' if total == 'count' else total}_by")("time", f"{seconds}s")
    return frame.select("entity", "time", total=value.over("entity"))


def sliding(frame, events, total):
    rules, seconds = cerlab.Rules(SLIDING.format(TOTALS[total])), {}
    for span in (SHORT, LONG):
        # About one event in twenty passes. The limit lies off any total, so that rounding decides nothing.
        limit = rolled_by(frame, total, span)["total"].gather_every(97).quantile(0.95) + 1e-7
        seconds[span], ours = best_of(partial(found, rules, events, "high", span=span, limit=limit), RUNS)
        timings = []
        for way in (rolled, rolled_by):
            taken, theirs = best_of(lambda: way(frame, total, span).filter(pl.col("total") > limit), RUNS)  # noqa: B023
            timings.append(taken)
        agree(is_same(ours, theirs), f"{total} over {span} s")
        detail = f"({seconds[span]:.3f} s; rolling {timings[0]:.3f} s, rolling_*_by {timings[1]:.3f} s)"
        ratio = seconds[span] / min(timings)
        report(f"sliding {total} over {span:,} s", ratio, "x Polars' best time", at_most=1, detail=detail)
    ratio = seconds[LONG] / seconds[SHORT]
    report(f"sliding {total}, {LONG // SHORT:,} times the window", ratio, "x the time", at_most=1.5)


def kinds(frame):
    return {name: frame.filter(kind=kind).select("time", "entity") for kind, name in enumerate("abc")}


def sequence(frame):
    frames, database = kinds(frame), duckdb.connect()
    for name, table in (frames | {"events": frame.drop("value")}).items():
        database.from_arrow(table.to_arrow()).create(name)
    ours, matches = best_of(partial(found, cerlab.Rules(SEQUENCE), cerlab.Events(frames), "followed"), RUNS)
    timings = {}
    for label, query in QUERIES.items():
        timings[label], theirs = best_of(lambda query=query: database.sql(query).pl(), RUNS)
        agree(is_same(matches, theirs), label)
    detail = f"({ours:.3f} s; {', '.join(f'{label} {taken:.3f} s' for label, taken in timings.items())})"
    speedup = min(timings.values()) / ours
    report("A then B with no C between", speedup, "x as fast as DuckDB's best", at_least=3, detail=detail)


def peak_bytes(work):
    tracemalloc.start()
    work()
    _, most = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return most


def growth(frame):
    def readings(source):
        return {"reading": source.drop("kind")}

    cases = {
        "sliding mean": (SLIDING.format("mean(X)"), readings, "high", {"span": 60, "limit": 52}),
        "sequence": (SEQUENCE, kinds, "followed", {}),
    }
    tenth = simulated(EVENTS // 10)
    for label, (text, frames, name, params) in cases.items():
        small, large = (
            partial(found, cerlab.Rules(text), cerlab.Events(frames(source)), name, **params)
            for source in (tenth, frame)
        )
        (short, _), (long, _) = best_of(small), best_of(large, RUNS + 1)
        detail = f"({long:.3f} s against {short:.3f} s)"
        report(f"{label}, ten times the events", long / short, "x the time", at_most=12, detail=detail)
        report(f"{label}, ten times the events", peak_bytes(large) / peak_bytes(small), "x the memory", at_most=12)


def main():
    frame = simulated(EVENTS)
    events = cerlab.Events({"reading": frame.drop("kind")})
    for total in TOTALS:
        sliding(frame, events, total)
    del events
    sequence(frame)
    growth(frame)
