"""Joins that no shared variable narrows down. The limit is lowered, so that listing all pairs would be refused."""

import operator
import random

import numpy as np
import polars as pl
import pytest

import cerlab
from cerlab.calculus.columns import tables
from cerlab.calculus.evaluate import evaluation, large_joins
from tests.calculus.support import ON, brief, monitored, stream

COMPARISONS = {"<": operator.lt, "=<": operator.le, ">": operator.gt, ">=": operator.ge, "=:=": operator.eq}


@pytest.fixture(autouse=True)
def low_limit(monkeypatch):
    monkeypatch.setattr(tables, "MAX_JOIN_ROWS", 200_000)
    monkeypatch.setattr(large_joins, "_PIECE", 50_000)


@pytest.fixture
def no_pieces(monkeypatch):
    monkeypatch.setattr(large_joins, "MAX_PAIRS_TRIED", 0)


def found(body, positions, boxes):
    rules = cerlab.Rules(f"happensAt(hit(Z), T) :- happensAt(at(K, X, Y), T), {body}.")
    return cerlab.recognize(rules, {"at": positions}, facts={"box": boxes})["hit"].rows()


def scene(seed, positions=1000, boxes=500):
    rng = np.random.default_rng(seed)
    kind, x, y = rng.integers(0, [[2], [300], [300]], (3, positions))
    box_kind, west, south, width, height = rng.integers(0, [[2], [300], [300], [20], [20]], (5, boxes))
    edges = {"w": west, "e": west + width, "s": south, "n": south + height}
    return (
        pl.DataFrame({"time": range(positions), "kind": kind, "x": x, "y": y}),
        pl.DataFrame({"zone": rng.permutation(boxes), "kind": box_kind, **edges}),
    )


@pytest.mark.usefixtures("no_pieces")
def test_a_thousand_rectangles_against_many_positions():
    positions, boxes = scene(0, 100_000, 1000)
    positions = positions.with_columns(pl.col("x") * 7.5)
    x, y = positions["x"].to_numpy(), positions["y"].to_numpy()
    expected = [
        (zone, time)
        for zone, _, west, east, south, north in boxes.sort("zone").rows()
        for time in np.flatnonzero((x >= west) & (x <= east) & (y >= south) & (y <= north))
    ]
    assert found("box(Z, _, W, E, S, N), X >= W, X =< E, Y >= S, Y =< N", positions, boxes) == expected


@pytest.mark.usefixtures("no_pieces")
@pytest.mark.parametrize("seed", range(12))
def test_inequalities_give_what_testing_all_pairs_does(seed):
    rng, (positions, boxes) = random.Random(seed), scene(seed)
    x, y, w, e, s, n = map(pl.col, "xywesn")
    sides = [("X", "W", x, w), ("E + 1", "X", e + 1, x), ("Y * 0.5", "S / 2", y * 0.5, s / 2), ("N - S", "Y", n - s, y)]
    tests, conditions = ["X >= W - 9", "E + 9 > X"], [x >= w - 9, e + 9 > x]
    for left, right, *expressions in rng.sample(sides, 2):
        name = rng.choice(list(COMPARISONS))
        tests.append(f"{left} {name} {right}")
        conditions.append(COMPARISONS[name](*expressions))
    key = rng.choice(["K", "_"])
    pairs = positions.join(boxes.with_row_index(), how="cross").filter(conditions)
    pairs = pairs.filter(pl.col("kind") == pl.col("kind_right")) if key == "K" else pairs
    body = f"box(Z, {key}, W, E, S, N), {', '.join(tests)}"
    assert found(body, positions, boxes) == sorted(pairs.select("zone", "time").rows())
    first = pairs.sort("index").unique("time", keep="first")
    assert found(f"({body} -> true)", positions, boxes) == sorted(first.select("zone", "time").rows())


def test_a_join_that_no_index_helps_is_made_in_pieces():
    positions, boxes = scene(1)
    is_near = (pl.col("x") - pl.col("w")) ** 2 + (pl.col("y") - pl.col("s")) ** 2 < 25
    expected = sorted(positions.join(boxes, how="cross").filter(is_near).select("zone", "time").rows())
    assert found("box(Z, _, W, _, S, _), (X - W) ** 2 + (Y - S) ** 2 < 25", positions, boxes) == expected
    with pytest.raises(cerlab.RuleError, match="past the limit of 200,000"):
        found("box(Z, _, _, _, _, _)", positions, boxes)


BY_INTERVALS = """
holdsFor(both(X, Y)=true, I) :- holdsFor(on(X)=true, A), holdsFor(on(Y)=true, B), Y < X, intersect_all([A, B], I).
"""
BY_EVENTS = """
initiatedAt(both(X, Y)=true, T) :- happensAt(up(X), T), holdsAt(on(Y)=true, T), Y < X.
terminatedAt(both(_, Y)=true, T) :- happensAt(down(Y), T).
"""
GROUNDING = "grounding(both(X, Y)=true) :- unit(X), unit(Y)."


@pytest.mark.usefixtures("no_pieces")
@pytest.mark.parametrize("grounding", ["", GROUNDING])
@pytest.mark.parametrize("rules", [BY_INTERVALS, BY_EVENTS])
def test_a_pair_fluent_over_many_entities_of_which_few_are_on_at_once(rules, grounding):
    ups = pl.DataFrame({"time": range(0, 100_000, 10), "unit": range(10_000)})
    events = {"up": ups, "down": ups.with_columns(pl.col("time") + 45)}
    result = cerlab.recognize(cerlab.Rules(ON + rules + grounding), events, facts={"unit": ups.select("unit")})
    expected = [(x, y, "true", 10 * x + 1, 10 * y + 46) for x in range(10_000) for y in range(max(x - 4, 0), x)]
    assert result["both"].drop("duration").rows() == expected


@pytest.mark.parametrize("seed", range(8))
def test_pairs_that_hold_together_are_all_that_matter(seed, monkeypatch):
    rng = random.Random(seed)
    last = ["I = C", "intDurGreater(C, 2, I)", "relative_complement_all(C, [D], I)", "intersect_all([C, D], I)"][
        seed % 4
    ]
    rules = cerlab.Rules(f"""{ON}
        holdsFor(both(X, Y)=true, I) :-
            holdsFor(on(X)=true, A), holdsFor(on(Y)=true, B), holdsFor(on(0)=true, D), intersect_all([A, B], C), {last}.
    """)
    records = [f"{rng.randint(1, 40)} {rng.choice(['up', 'down', 'down'])} {rng.randrange(6)}" for _ in range(90)]
    events = stream(",".join(records))
    in_batch, live = cerlab.recognize(rules, events, start=0, end=40), monitored(rules, events, 6, 4, 0, 40, 1)
    monkeypatch.setattr(evaluation, "concurrent", lambda *_: None)
    assert brief(in_batch) == brief(live) == brief(cerlab.recognize(rules, events, start=0, end=40))


def test_interval_lists_survive_a_join_in_pieces():
    rules = "holdsFor(f(X, Z)=true, I) :- holdsFor(on(X)=true, I), mark(Z), Z + X =:= 999."
    ups = pl.DataFrame({"time": range(1000), "unit": range(1000)})
    events = {"up": ups, "down": ups.with_columns(pl.col("time") + 3)}
    result = cerlab.recognize(cerlab.Rules(ON + rules), events, facts={"mark": ups.select(mark="unit")})
    assert result["f"].drop("duration").rows() == [(x, 999 - x, "true", x + 1, x + 4) for x in range(1000)]
