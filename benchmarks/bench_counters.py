"""Rules whose cost must follow their answers: fluents that test their own value, and joins with no shared variable."""

import tracemalloc

import duckdb
import numpy as np
import polars as pl

import cerlab
from benchmarks.harness import agree, best_of, report

COUNTER = """
initially(inside(_)=0).
initiatedAt(inside(R)=N, T) :- happensAt(enter(R), T), holdsAt(inside(R)=M, T), N is M + 1.
initiatedAt(inside(R)=N, T) :- happensAt(leave(R), T), holdsAt(inside(R)=M, T), M > 0, N is M - 1.
"""
MAXIMUM = """
initiatedAt(peak(S)=V, T) :- happensAt(reading(S, V), T), \\+ holdsAt(peak(S)=_, T).
initiatedAt(peak(S)=V, T) :- happensAt(reading(S, V), T), holdsAt(peak(S)=Old, T), V > Old.
"""
RECTANGLES = """
happensAt(within(V, Z), T) :-
    happensAt(position(V, X, Y), T), rectangle(Z, West, East, South, North),
    X >= West, X =< East, Y >= South, Y =< North.
"""
ON = """
initiatedAt(on(X)=true, T) :- happensAt(up(X), T).
terminatedAt(on(X)=true, T) :- happensAt(down(X), T).
"""
PAIRS = {
    "holdsAt": """
        initiatedAt(both(X, Y)=true, T) :- happensAt(up(X), T), holdsAt(on(Y)=true, T), Y < X.
        terminatedAt(both(X, _)=true, T) :- happensAt(down(X), T).
        terminatedAt(both(_, Y)=true, T) :- happensAt(down(Y), T).
    """,
    "intersect_all": """
        holdsFor(both(X, Y)=true, I) :-
            holdsFor(on(X)=true, A), holdsFor(on(Y)=true, B), Y < X, intersect_all([A, B], I).
    """,
}
ROOMS, AT_ONCE = 1000, 5


def counter(count):
    """Events, and the values that the fluent takes after its first, in the order of the result."""
    rng = np.random.default_rng(1)
    steps = pl.DataFrame({"time": np.arange(count), "room": rng.integers(0, ROOMS, count)})
    steps = steps.with_columns(step=rng.choice([-1, 1], count))
    walk = pl.col("step").cum_sum()
    level = walk - walk.cum_min().clip(upper_bound=0)  # A walk that is held up at zero.
    levels = steps.with_columns(level=level.over("room"))
    changes = levels.filter(pl.col("level").diff().fill_null(pl.col("level")).over("room") != 0)
    events = {name: steps.filter(step=step).drop("step") for name, step in (("enter", 1), ("leave", -1))}
    return events, changes.sort("room", maintain_order=True)["level"]


def maximum(count):
    """The readings of one sensor drift upwards, so that about one in ten is a new maximum."""
    values = pl.Series(np.random.default_rng(2).normal(np.arange(count) / 20, 1))
    readings = pl.DataFrame({"time": np.arange(1, count + 1), "sensor": "a", "level": values})
    return {"reading": readings}, values.cum_max().unique(maintain_order=True)


def measured(text, events, name):
    """The seconds and the most bytes that recognition takes, and the fluent's episodes."""
    rules, prepared = cerlab.Rules(text), cerlab.Events(events)
    seconds, result = best_of(lambda: cerlab.recognize(rules, prepared, start=-1), 3)
    found = result[name]
    del result
    tracemalloc.start()
    cerlab.recognize(rules, prepared, start=-1)
    _, most_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return seconds, most_bytes, found


def report_growth(what, small, large):
    detail = f"({small[0]:.3f} s and {large[0]:.3f} s)"
    report(what, large[0] / small[0], "x the time", at_most=12, detail=detail)
    detail = f"({small[1] / 1e6:,.0f} MB and {large[1] / 1e6:,.0f} MB)"
    report(what, large[1] / small[1], "x the memory", at_most=12, detail=detail)


def own_values():
    for what, text, name, workload, most in (
        (f"a counter for each of {ROOMS:,} rooms", COUNTER, "inside", counter, 10_000_000),
        ("the running maximum of one sensor", MAXIMUM, "peak", maximum, 1_000_000),
    ):
        costs = []
        for count in (most // 10, most):
            events, expected = workload(count)
            *cost, found = measured(text, events, name)
            agree(found.filter(pl.col("start") > 0)["value"].equals(expected), what)
            costs.append(cost)
        report_growth(f"{what}, {most:,} events against a tenth", *costs)


def rectangles():
    rng = np.random.default_rng(3)
    west, south, width, height = rng.uniform(0, [[100], [100], [3], [3]], (4, 1000))
    boxes = pl.DataFrame({"zone": range(1000), "w": west, "e": west + width, "s": south, "n": south + height})
    x, y = rng.uniform(0, 100, (2, 100_000))
    positions = pl.DataFrame({"time": range(100_000), "vehicle": rng.integers(0, 100, 100_000), "x": x, "y": y})
    rules, events = cerlab.Rules(RECTANGLES), cerlab.Events({"position": positions})
    ours, found = best_of(lambda: cerlab.recognize(rules, events, facts={"rectangle": boxes})["within"])
    database = duckdb.connect()
    for name, frame in {"positions": positions, "boxes": boxes}.items():
        database.register("given", frame.to_pandas())
        database.sql(f"CREATE TABLE {name} AS FROM given")
    query = "SELECT vehicle, zone, time FROM positions JOIN boxes ON x BETWEEN w AND e AND y BETWEEN s AND n"
    theirs, expected = best_of(lambda: database.sql(query).fetchnumpy(), 3)
    agree(found.sort(pl.all()).equals(pl.DataFrame(expected).sort(pl.all())), "the rectangles")
    detail = f"({ours:.3f} s against {theirs:.3f} s)"
    report("1,000 rectangles and 100,000 positions", ours / theirs, "x DuckDB's time", detail=detail)


def pairs():
    """Each entity is on once, and overlaps the four before it."""
    for way, text in PAIRS.items():
        costs = []
        for count in (10_000, 100_000):
            ups = pl.DataFrame({"time": np.arange(count) * 10, "unit": np.arange(count)})
            events = {"up": ups, "down": ups.with_columns(pl.col("time") + 10 * AT_ONCE - 1)}
            *cost, found = measured(ON + text, events, "both")
            expected = [
                (x, y, "true", 10 * x + 1, 10 * (y + AT_ONCE))
                for x in range(count)
                for y in range(max(x - AT_ONCE + 1, 0), x)
            ]
            agree(found.drop("duration").rows() == expected, f"pairs by {way}")
            costs.append(cost)
        report_growth(f"pairs by {way}, 100,000 entities against a tenth", *costs)


def main():
    own_values()
    rectangles()
    pairs()
