import pickle
import random
from datetime import UTC, date, datetime

import numpy as np
import polars as pl
import pytest

import cerlab
from cerlab.calculus.columns.tables import Table
from cerlab.calculus.evaluate import solver
from cerlab.calculus.online import deltas
from tests.calculus.generated import END, Story, frames
from tests.calculus.support import ON, brief, run, stream

SPEEDING = """
threshold(limit, 90).
initiatedAt(fast(V)=true, T) :- happensAt(moving(V, S), T), threshold(limit, L), S > L.
terminatedAt(fast(V)=true, T) :- happensAt(moving(V, S), T), threshold(limit, L), S =< L.
"""


def on_and_off(times, unit):
    frame = pl.DataFrame({"time": times}).with_columns(unit=unit)
    return cerlab.recognize(cerlab.Rules(ON), {"up": frame[:1], "down": frame[1:]})["on"]


@pytest.mark.parametrize(
    "unit",
    [pl.lit("007"), pl.lit(7, pl.UInt8), pl.lit(2**63 + 1, pl.UInt64), pl.lit(-0.1, pl.Float32), pl.lit(True)],
    ids=str,
)
def test_arguments_come_back_with_their_name_type_and_value(unit):
    assert on_and_off([10, 20], unit).select("unit").equals(pl.select(unit=unit), null_equal=False)
    assert on_and_off([10, 20], unit)["unit"].dtype == pl.select(unit).dtypes[0]


@pytest.mark.parametrize("dtype", [pl.Datetime("ms"), pl.Datetime("ns", "UTC"), pl.Datetime("us", "Asia/Tokyo")])
def test_timestamps_keep_unit_and_zone_and_have_no_tick(dtype):
    times = pl.Series([10**9 + 1, 10**9 + 2]).cast(dtype)
    found = on_and_off(times, pl.lit("a"))
    assert pl.concat([found["start"], found["end"]]).equals(times, check_dtypes=True)


def test_dates_are_midnights():
    assert on_and_off([date(2026, 1, 1), date(2026, 1, 3)], pl.lit("a"))["duration"].item().days == 2


@pytest.mark.parametrize(
    ("down", "message"),
    [
        ({"time": [datetime(2026, 1, 2)]}, "without a zone"),
        ({"time": [5]}, "integer times"),
        ({"time": ["noon"]}, "read_table"),
        ({"time": [1.5]}, "decimal times"),
        ({"time": [datetime(1, 1, 2, tzinfo=UTC)]}, "out of range"),
        ({"Time": [5]}, "Did you mean 'Time'"),
        ({"start": [5], "end": [None], "x": [[1]]}, "integer times"),
    ],
)
def test_times_that_do_not_fit_are_named(down, message):
    with pytest.raises(cerlab.CerlabError, match=message):
        cerlab.Events({"up": pl.DataFrame({"time": [datetime(2026, 1, 1, tzinfo=UTC)]}), "down": pl.DataFrame(down)})


@pytest.mark.filterwarnings("ignore::cerlab.core.errors.CerlabWarning")
@pytest.mark.parametrize("dtype", [pl.Int64, pl.Float64])
def test_an_interval_that_is_read_as_an_event_counts_only_if_it_starts_within_the_bounds(dtype):
    text = "happensAt(seen(V), T) :- happensAt(visit(V), T)."
    visits = pl.DataFrame({"start": [2, 11, 15], "end": [20, 11, 16], "v": list("xyz")})
    events, expected = {"visit": visits.cast({"start": dtype, "end": dtype})}, [("y", 11), ("z", 15)]
    result = cerlab.recognize(cerlab.Rules(text), events, start=10)
    assert (result["seen"].rows(), result.ignored) == (expected, 1)
    [(_, window)] = cerlab.replay(cerlab.Rules(text), events, window=10, step=10, start=10, end=20)
    assert window["seen"].rows() == expected
    both = result.rerun(rules=f"{text} holdsFor(here(V)=true, I) :- holdsFor(visit(V)=true, I).")
    assert (both["seen"].rows(), both["here"]["v"].to_list()) == (expected, ["x", "z"])
    monitor = cerlab.Monitor(both.rules, window=20, start=10)
    monitor.push(events)
    monitor.advance(20)
    assert (monitor.result["seen"].rows(), monitor.result["here"].rows()) == (expected, both["here"].rows())


def test_records_outside_the_bounds_are_counted():
    with pytest.warns(cerlab.CerlabWarning, match="ignored: 2"):
        result = cerlab.recognize(cerlab.Rules(ON), stream("1 up a, 2 up b, 9 down b"), start=1, end=8)
    assert (brief(result), result.ignored) == ("on(b) 3-", 2)


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("N / 2", "-3.5"),
        ("N / 7", "-1"),
        ("N // 2", "-3"),
        ("N div 2", "-4"),
        ("N mod 2", "1"),
        ("N rem 2", "-1"),
        ("N ** 2", "49"),
        ("abs(N) + 0.5", "7.5"),
        ("round(N / 2)", "-4"),
        ("max(N, 1.0)", "1.0"),
        ("sqrt(N * N)", "7.0"),
    ],
)
def test_arithmetic_is_prologs(expression, value):
    assert run(f"initiatedAt(f=V, T) :- happensAt(e(N), T), V is {expression}.", "1 e -7") == f"f()={value} 2-"


def test_a_rerun_computes_only_what_is_downstream():
    first = cerlab.recognize(cerlab.Rules(ON + SPEEDING), stream("1 up a, 2 down a, 1 moving a 95, 5 moving a 80"))
    second = first.rerun({"limit": 70})
    assert (brief(first, "fast"), brief(second, "fast")) == ("fast(a) 2-6", "fast(a) 2-")
    reused = {node.name for node, table in second.run.tables.items() if table is first.run.tables[node]}
    assert reused == {"up", "down", "moving", "on"}
    assert brief(pickle.loads(pickle.dumps(second)).rerun({"limit": 90})) == brief(first)


def test_a_rerun_stops_where_a_change_has_no_effect():
    rules = cerlab.Rules(SPEEDING + "happensAt(sped(V), T) :- happensAt(start(fast(V)=true), T).")
    first = cerlab.recognize(rules, {"moving": pl.DataFrame({"time": [1, 2], "v": "a", "speed": [85, 95]})})
    [sped] = rules.outputs("sped")
    assert first.rerun({"limit": 89}).run.tables[sped] is first.run.tables[sped]
    assert first.rerun({"limit": 80})["sped"].rows() == [("a", 1)]


@pytest.mark.filterwarnings("ignore::cerlab.core.errors.CerlabWarning")
@pytest.mark.parametrize("seed", range(10))
def test_the_size_of_a_morsel_changes_nothing(seed, monkeypatch):
    story = Story(seed)
    rules, events = cerlab.Rules(story.text), frames(story.records)
    whole = brief(cerlab.recognize(rules, events, end=END))
    monkeypatch.setattr(solver, "MORSEL", 1)
    assert brief(cerlab.recognize(rules, events, end=END)) == whole


@pytest.mark.parametrize(
    "conditions",
    [
        "(limit(V, Own) -> Limit = Own ; Limit = 5), X > Limit",
        "limit(V, Limit), X > Limit",
        "\\+ happensAt(absent(V), T), \\+ limit(V, 3), X > 4",
        "\\+ happensAt(alarm(V), T), limit(V, 3)",
        "(limit(V, Own) -> Limit = Own ; Limit = 5), Limit - 1 >= X, X > 0",
        "limit(V, 3), X =\\= 4.0",
        "limit(V, 3), X < 2**60",
        "limit(V, X)",
        "limit(V, 99)",
    ],
)
def test_conditions_on_the_entity_alone_give_what_they_give_for_each_event(conditions, monkeypatch):
    text = f"""
        limit(a, 3). limit(b, 7). limit(b, 2). limit(d, 3).
        happensAt(high(V, X), T) :- happensAt(reading(V, X), T), {conditions}.
    """
    readings = pl.DataFrame({"time": range(60), "v": list("abcd") * 15, "x": [time % 9 for time in range(60)]})
    events = {"reading": readings, "alarm": readings[::3].drop("x"), "absent": readings.clear().drop("x")}
    expected = cerlab.recognize(cerlab.Rules(text), events).events
    assert expected.is_empty() == ("99" in conditions)
    monkeypatch.setattr(solver, "MORSEL", 7)
    assert cerlab.recognize(cerlab.Rules(text), events).events.equals(expected)


def test_a_replacement_with_the_same_records_leaves_the_input_as_it_is():
    frame = pl.DataFrame({"time": [1, 2], "v": ["a", "b"]})
    events = cerlab.Events({"same": frame, "later": frame, "renamed": frame})
    later, renamed = frame.with_columns(pl.col("time") + 1), frame.rename({"v": "w"})
    replaced = events.replace({"same": frame.reverse(), "later": later, "renamed": renamed})
    assert [name for name in events if replaced.inputs[name] is events.inputs[name]] == ["same"]


@pytest.mark.parametrize("morsel", [2, 100])
def test_a_termination_counts_from_the_time_of_the_first_initiation(morsel, monkeypatch):
    rules = cerlab.Rules("""
        limit(a, 3). limit(b, 3). limit(c, 3).
        initiatedAt(on(V)=true, T) :- happensAt(press(V), T).
        terminatedAt(on(V)=true, T) :- happensAt(reading(V, X), T), limit(V, Limit), X > Limit.
    """)
    press = pl.DataFrame({"time": [3, 4, 5], "v": list("abb")})
    reading = pl.DataFrame({"time": [1, 5, 7, 2, 4, 8, 6], "v": list("aaabbbc"), "x": [9, 0, 9, 9, 9, 9, 9]})
    monkeypatch.setattr(solver, "MORSEL", morsel)
    found = cerlab.recognize(rules, {"press": press, "reading": reading}, end=20)["on"]
    assert found.select("v", "start", "end").rows() == [("a", 4, 8), ("b", 6, 9)]


@pytest.mark.parametrize("ending", ["Limit < X", "X > Limit, X < 9", "X < Limit * 2**60"])
@pytest.mark.parametrize("head", ["on(V, _)=true", "on(V, 1)=true", "on(V, X)=true"])
def test_terminations_between_initiations_are_skipped_without_effect(head, ending, monkeypatch):
    rules = cerlab.Rules(f"""
        limit(0, 3). limit(1, 7). limit(2, 5).
        initiatedAt(on(V, X)=true, T) :- happensAt(press(V, X), T).
        terminatedAt({head}, T) :- happensAt(reading(V, X), T), limit(V, Limit), {ending}.
    """)
    rng = np.random.default_rng(0)
    events = {
        name: pl.DataFrame(rng.integers([100, 4, 10], size=(size, 3)), ["time", "v", "x"], orient="row")
        for name, size in [("press", 120), ("reading", 600)]
    }
    expected = cerlab.recognize(rules, events).intervals
    assert expected["end"].count()
    monkeypatch.setattr(solver, "MORSEL", 50)
    assert cerlab.recognize(rules, events).intervals.equals(expected)


@pytest.mark.parametrize("seed", range(20))
def test_sorting_and_splicing_agree_with_python(seed):
    rng = random.Random(seed)

    def rows():
        keys, times = rng.choice([3, 50, 2**62]), rng.choice([20, 10**6])
        return [
            (rng.randrange(-keys, keys), rng.random() < 0.5, rng.randrange(times)) for _ in range(rng.randrange(1500))
        ]

    old, new = rows(), rows()
    tables = [Table(np.array(part, np.int64).reshape(-1, 3).T.copy()).by_time() for part in (old, new)]
    found = list(zip(*deltas.spliced(*tables, 10).columns, strict=True))
    assert found == sorted([row for row in old if row[2] > 10] + new, key=lambda row: (row[0], row[2]))


@pytest.mark.parametrize("deadline", ["", "fi(mode(X)=eco, mode(X)=off, 50)."])
def test_ungrounded_values_are_counted_over_all_rules(deadline):
    rules = cerlab.Rules(f"""
        grounding(mode(_)=eco).
        initiatedAt(mode(X)=M, T) :- happensAt(set(X, M), T).
        initiatedAt(mode(X)=M, T) :- happensAt(force(X, M), T).
        {deadline}
    """)
    with pytest.warns(cerlab.CerlabWarning, match="mode ignored 3 initiations"):
        result = cerlab.recognize(rules, stream("1 set a eco, 2 set a turbo, 3 set a turbo, 4 force a warp"))
    assert [(note.code, note.count, note.place) for note in result.notes] == [("ungrounded", 3, "mode")]
