"""Rules that look back or wait. `test_properties` compares them with the reference; here are values to check by eye."""

import math
import random
import re
import statistics
from datetime import UTC, datetime, timedelta
from fractions import Fraction

import polars as pl
import pytest

import cerlab
from cerlab.calculus.evaluate import solver
from tests.calculus.kinds import KINDS
from tests.calculus.support import ON, brief, monitored, run, stream

pytestmark = pytest.mark.filterwarnings("ignore::cerlab.core.errors.CerlabWarning")
AT_B = "happensAt(x(V), T) :- happensAt(b(V), T), "
NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
THRICE = """
threshold(span, 300).
happensAt(thrice(V), T) :-
    happensAt(brake(V), T),
    threshold(span, W),
    aggregate_all(count, (happensAt(brake(V), T0), T0 =< T, T - T0 < W), N),
    N >= 3.
"""
UNANSWERED = "happensAt(x(V), T) :- happensAt(a(V), T0), T is T0 + 5, \\+ (happensAt(b(V), T1), T1 > T0, T1 =< T)."


def brakes(*seconds):
    return {"brake": pl.DataFrame({"time": [NOON + timedelta(seconds=each) for each in seconds], "vehicle": "van"})}


def totals(how, values, span):
    """The total at each of the values, which come one time unit apart."""
    rules = cerlab.Rules(f"""happensAt(total(M), T) :- happensAt(s(_), T),
        aggregate_all({how}(X), (happensAt(s(X), T0), T0 =< T, T - T0 < {span}), M).""")
    frame = pl.DataFrame({"time": range(1, len(values) + 1), "x": values})
    return cerlab.recognize(rules, {"s": frame})["total"].sort("time").to_series().to_list()


@pytest.mark.parametrize(
    "bounds",
    [
        "T0 < T, T - T0 < 5",
        "T > T0, T0 > T - 5",
        "T0 @< T, T0 + 4 >= T",
        "T0 - T < 0, (T - T0) * 2 < 10",
        "T0 < T, abs(T - T0) =< 4",
        "T0 < T, (T - T0) / 60 =< 4 / 60",
        "T0 < T, T - T0 < 4.5",
        "\\+ T0 >= T, \\+ T - T0 > 4",
        "Since is T - 4, Until is T - 1, between(Since, Until, T0)",
        "T0 < T, Since is max(0, T - 5), T0 > Since",
        "T0 < T, T - T0 < min(5, 1.0e30)",
        "Age is T - T0, Age > 0, Age < 5",
        "T0 < T, threshold(half, W), T - T0 < 2 * W",
        "T0 < T, patience(V, W), T0 >= T - W",
        "T0 =< T, T0 \\= T, recent(T0, T)",
        "member(K, [1, 2, 3, 4]), T0 =:= T - K",
    ],
)
def test_a_bound_may_be_written_in_any_way(bounds):
    text = f"{AT_B}happensAt(a(V), T0), {bounds}. threshold(half, 2.5). patience(v, 4). recent(A, B) :- B - A < 5."
    records = "10 a v, 9 b v, 10 b v, 11 b v, 14 b v, 15 b v, 12 b w"
    assert run(text, records) == "x(v) 11, x(v) 14"
    if "member" not in bounds:
        assert brief(monitored(cerlab.Rules(text), stream(records), 1, 1, 0, 16, None)) == "x(v) 11, x(v) 14"


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_bounds_and_delays_are_exact_for_every_kind_of_time(kind):
    rules = cerlab.Rules(f"""
        happensAt(leaves(V), T) :- happensAt(a(V), T0), T is T0 + {kind.seconds(3)}.
        happensAt(left(V, N), T) :- happensAt(leaves(V), T),
            aggregate_all(count, (happensAt(a(V), T0), T0 =< T, T - T0 < {kind.seconds(3)}), N).
    """)
    events = {"a": pl.DataFrame({"time": kind.column([1, 2, 4, 8]), "v": "v"})}
    expected = [(0, kind.time(7)), (1, kind.time(5)), (2, kind.time(4))]
    assert cerlab.recognize(rules, events)["left"].drop("v").rows() == expected
    monitor = cerlab.Monitor(rules, window=kind.span(1))
    monitor.push(events)
    for step in range(1, 9):
        monitor.advance(kind.time(step))
    assert monitor.result["left"].drop("v").rows() == expected


def test_times_a_nanosecond_apart_are_told_apart():
    times = pl.Series([10**18, 10**18 + 1, 10**18 + 10**9]).cast(pl.Datetime("ns"))
    rules = cerlab.Rules("""happensAt(before(Y), T) :- happensAt(s(_), T),
        aggregate_all(max(T0), (happensAt(s(_), T0), T0 < T, T - T0 < 1), Last), happensAt(s(Y), Last).""")
    result = cerlab.recognize(rules, {"s": pl.DataFrame({"time": times, "x": [1, 2, 3]})})
    assert result["before"].rows(named=False) == pl.DataFrame([pl.Series("x", [1, 2]), times[1:]]).rows()


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("T0 is T - 3, holdsAt(on(V)=true, T0)", "x(v) 9"),
        ("holdsAt(on(V)=true, T0), T0 =< T, T - T0 < 3", "x(v) 5, x(v) 9"),
        ("Since is T - 2, forall(between(Since, T, T0), holdsAt(on(V)=true, T0))", "x(v) 5"),
        ("S is T - 4, aggregate_all(count, (between(S, T, T0), holdsAt(on(V)=true, T0)), 3)", "x(v) 5, x(v) 9"),
        ("happensAt(end(on(V)=true), T0), T0 < T", "x(v) 9, x(v) 20"),
        ("T0 is T - T mod 4, holdsAt(on(V)=true, T0)", "x(v) 5"),
        ("happensAt(note(V, T0), T), happensAt(up(V), T0)", "x(v) 20"),
        ("once((threshold(w, W), happensAt(up(V), T0), T0 < T, T - T0 < W)), T0 =:= 2", "x(v) 5, x(v) 9"),
        ("(happensAt(down(V), T0), T0 < T, T - T0 < 5 -> fail ; true)", "x(v) 5, x(v) 20"),
        ("findall(T0, (happensAt(down(V), T0), T0 < T), L), L \\= [], max_list(L, M), T - M > 2", "x(v) 20"),
        ("findall(T0, (happensAt(up(V), T0), T0 < T), L), member(M, L), T - M < 4", "x(v) 5"),
    ],
)
def test_states_and_computed_times(body, expected):
    records = "2 up v, 7 down v, 5 b v, 9 b v, 20 b v, 9 note v 3, 20 note v 2"
    assert run(f"{ON}{AT_B}{body}. threshold(w, 8).", records, "x") == expected


def test_any_earlier_event_may_be_the_one_that_fits():
    """Only with nothing but "no C since" after it is the latest A enough."""
    records = "1 a v, 3 c v, 4 a v, 6 b v"
    earlier = f"{AT_B}happensAt(a(V), T0), T0 < T, "
    assert run(earlier + "\\+ (happensAt(c(V), T1), T1 > T0, T1 < T).", records) == "x(v) 6"
    assert run(earlier + "\\+ (happensAt(c(V), T1), T1 < T0).", records) == "x(v) 6"
    assert run(earlier + "happensAt(c(V), T1), T1 > T0, T1 < T.", records) == "x(v) 6"


def test_absence_is_reported_when_the_wait_is_over_and_never_past_the_end():
    records = "1 a v, 6 b v, 10 a v, 16 b v, 20 a v"
    assert run(UNANSWERED, records) == "x(v) 15"
    assert run(UNANSWERED, records, end=25) == "x(v) 15, x(v) 25"


def test_a_delay_may_be_written_in_steps():
    text = ON + "happensAt(x(V), T) :- happensAt(a(V), T0), T1 is T0 + 2, holdsAt(on(V)=true, T1), T is T1 + 1."
    result = cerlab.recognize(cerlab.Rules(text), stream("2 up v, 1 a v, 3 a v, 5 down v, 4 a v"), end=9)
    assert brief(result, "x") == "x(v) 4, x(v) 6"
    assert "input a(x0=v) at 1" in str(result.why("x", "v", at=4))


def test_the_advice_for_a_rule_that_reads_its_own_past_works():
    text = """
        happensAt(alert(V), T) :- happensAt(a(V), T), \\+ holdsAt(recent(V)=true, T).
        initiatedAt(recent(V)=true, T) :- happensAt(alert(V), T).
        fi(recent(V)=true, recent(V)=false, 5).
    """
    assert run(text, "1 a v, 4 a v, 7 a v, 10 a v", "alert") == "alert(v) 1, alert(v) 7"


def test_a_delay_may_come_from_the_data_and_moves_on_to_a_tick():
    text = "initiatedAt(due(V)=D, T) :- happensAt(order(V, D), T0), D =< 20, T is T0 + D."
    assert run(text, "10 order v 17, 15 order v 5, 15 order w 99", end=200, tick=5) == "due(v)=17 35-, due(v)=5 25-35"


@pytest.mark.parametrize("seed", range(3))
def test_totals_are_those_of_exact_arithmetic(seed):
    rng = random.Random(seed)
    values = [rng.choice([0.1, 0.1, 1e9, -1e15]) + rng.choice([0, rng.random()]) for _ in range(150)]
    span = rng.randint(2, 20)
    windows = [values[max(0, end - span) : end] for end in range(1, len(values) + 1)]
    assert totals("sum", values, span) == list(map(math.fsum, windows))
    assert totals("mean", values, span) == [float(sum(map(Fraction, each)) / len(each)) for each in windows]
    assert totals("median", values, span) == list(map(statistics.median, windows))
    assert totals("min", values, span) == list(map(min, windows))
    assert totals("std", values, span) == pytest.approx(list(map(statistics.stdev, windows[1:])), rel=1e-12)


def test_a_huge_value_leaves_no_trace():
    values = [1e300, math.inf, 0.1, 0.1, 0.1, 0.1]
    assert totals("mean", values, 3) == [1e300, math.inf, math.inf, math.inf, 0.1, 0.1]
    assert totals("std", values, 3)[-2:] == [0, 0]
    assert totals("std", [1e9 + 1, 1e9 + 2, 1e9 + 3], 3)[-1] == 1


def test_a_sum_of_integers_is_exact():
    assert totals("sum", [2**51 - 1] * 9, 9)[-1] == 9 * (2**51 - 1)
    assert totals("max", [2**60 + 1, 2**60], 2) == [2**60 + 1] * 2


def test_a_repeated_record_counts_once_and_two_at_one_time_count_twice():
    text = "happensAt(x(N, D), T) :- happensAt(b(_), T), aggregate_all(count, (happensAt(s(_), T0), T0 < T), N), "
    text += "aggregate_all(change(X), (happensAt(s(X), T1), T1 < T), D)."
    assert run(text, "1 s -5, 1 s -5, 1 s -2, 2 b v, 3 s 10, 4 b v") == "x(3,12) 4"


def test_a_total_is_of_the_heads_entity_even_if_that_is_bound_later():
    none = "aggregate_all(count, (happensAt(a(V), T0), T0 < T), 0)"
    text = f"happensAt(x(V), T) :- happensAt(bell, T), {none}, member(V, [v, w])."
    assert run(text, "1 a v, 2 bell") == "x(w) 2"


def test_a_length_that_differs_from_record_to_record():
    text = "happensAt(x(M), T) :- happensAt(ask(W), T), "
    text += "aggregate_all({}(X), (happensAt(s(X), T0), T0 < T, T - T0 =< W), M)."
    records = "1 s 9, 2 s 1, 3 s 5, 4 s 2, 5 ask 2, 6 ask 5, 7 ask 3"
    assert run(text.format("max"), records) == "x(2) 7, x(5) 5, x(9) 6"
    assert run(text.format("median"), records) == "x(2.0) 7, x(3.5) 5, x(3.5) 6"


def test_a_look_back_that_finds_many_records_is_solved_in_parts(monkeypatch):
    monkeypatch.setattr(solver, "MOST_PAIRS", 3)
    text = "happensAt(record(X), T) :- happensAt(s(X), T), \\+ (happensAt(s(Y), T0), T0 < T, Y >= X)."
    assert run(text, "1 s 3, 2 s 1, 3 s 4, 4 s 1, 5 s 5, 6 s 2, 7 s 5") == "record(3) 1, record(4) 3, record(5) 5"


def test_a_slider_changes_the_length_of_a_window():
    result = cerlab.recognize(cerlab.Rules(THRICE), brakes(0, 200, 400))
    assert result["thrice"].is_empty()
    assert result.rerun({"span": "7m"})["thrice"].rows() == [("van", NOON + timedelta(seconds=400))]


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        (AT_B + "happensAt(a(V), T0), T - T0 < 5.", "T0 may lie after the time of the rule"),
        (AT_B + "\\+ (happensAt(a(V), T1), T1 > T, T1 < T + 30).", "T is T0 + 30"),
        (AT_B + "T1 is T + 1, holdsAt(on(V)=true, T1).", "T1 may lie after"),
        (AT_B + "threshold(w, W), happensAt(a(V), T0), T0 =< T + W. threshold(w, 3).", "This bound may lie after"),
        (AT_B + "T0 is T * 2, holdsAt(on(V)=true, T0).", "For some record T0 may lie after"),
        (AT_B + "\\+ happensAt(a(V), T0), T0 < T, T - T0 < 5.", "Put its bounds inside that"),
        (AT_B + "holdsAt(on(V)=true, T - 60).", "write T0 is T - 60"),
        (AT_B + "aggregate_all(avg(T0), (happensAt(a(V), T0), T0 < T), M), M > 1.", "mean(X), median(X)"),
        (AT_B + "aggregate_all(change(T), happensAt(a(V), T), M), M > 1.", "needs solutions at earlier times"),
        (AT_B + "\\+ (happensAt(x(V), T0), T0 < T, T - T0 < 60).", "let a deadline end that"),
        ("happensAt(x(V), T) :- happensAt(a(V), T0), T is T0 - 5.", "T0 may lie after"),
        ("happensAt(x(V), T) :- happensAt(a(V), T0), T = T0 + 5.", "write T is T0 + 30"),
        ("happensAt(x(V), T) :- happensAt(a(V), T0), T > T0.", "Nothing says when this rule applies"),
        ("happensAt(x(V), T) :- happensAt(a(V), T0), T is T0 + D.", "D must be known when the event happens"),
        ("happensAt(x(V), T) :- happensAt(a(V), T0), member(D, [-1]), T is T0 + D.", "negative delay"),
    ],
)
def test_mistakes_get_their_line_and_advice(text, advice):
    with pytest.raises(cerlab.RuleError, match=re.escape(advice)) as caught:
        run(ON + text, "1 a v, 2 b v, 3 up v")
    assert caught.value.line == 4


def test_continuous_time_cannot_be_counted():
    text = AT_B + "aggregate_all(count, (holdsAt(on(V)=true, T0), T0 =< T, T - T0 < 5), 3)."
    with pytest.raises(cerlab.RuleError, match="T0 stands for every moment"):
        cerlab.recognize(cerlab.Rules(ON + text), {"b": pl.DataFrame({"time": [1.5], "v": "v"})})


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        (AT_B + "happensAt(a(V), T0), T0 < T.", "Add a bound such as T - T0 < 300"),
        (AT_B + "happensAt(a(V, W), T0), T0 < T, T - T0 < W.", "State the most that W can be"),
        ("happensAt(x(V), T) :- happensAt(a(V, D), T0), T is T0 + D.", "State the most that D can be"),
    ],
)
def test_a_monitor_refuses_a_look_back_with_no_bound(text, advice):
    with pytest.raises(cerlab.RuleError, match=advice):
        cerlab.Monitor(cerlab.Rules(text), window=5)


def test_a_monitor_holds_no_more_than_the_longest_look_back():
    rules = cerlab.Rules(f"""{ON}
        happensAt(echo(V), T) :- happensAt(up(V), T0), T is T0 + 10.
        happensAt(x(V), T) :- happensAt(up(V), T), happensAt(echo(V), T0), T0 < T, T - T0 < 20,
            T1 is T0 - 5, holdsAt(on(V)=true, T1).
    """)
    found, sizes = [], []
    monitor = cerlab.Monitor(rules, window=50, sink=lambda _: None, event_sink=found.append)
    for begin in range(0, 1_000, 50):
        times = pl.DataFrame({"time": range(begin + 2, begin + 52, 2), "v": "v"})
        monitor.push({"up": times, "down": times.with_columns(pl.col("time") + 1)})
        monitor.advance(begin + 50)
        sizes.append(sum(map(len, monitor._snapshot().frames.values())))
    assert len(set(sizes[3:])) == 1
    monitor.close()
    assert pl.concat(found).filter(event="x")["time"].to_list() == list(range(14, 1_001, 2))


def test_why_lists_what_was_counted_also_before_a_monitors_window():
    monitor = cerlab.Monitor(cerlab.Rules(THRICE), window="10s")
    monitor.push(brakes(0, 100, 200))
    for seconds in (100, 150, 200):
        monitor.advance(NOON + timedelta(seconds=seconds))
    assert str(monitor.result.why("thrice", "van", at="2026-03-01 12:03:20")).splitlines()[4:] == [
        "    the number of brake(van) in the 5 min before was 3",
        "      input brake(vehicle=van) at 12:00:00",
        "      input brake(vehicle=van) at 12:01:40",
        "      input brake(vehicle=van) at 12:03:20",
        "    n 3 was at least 3",
    ]


def test_why_shortens_a_long_list_of_records():
    result = cerlab.recognize(cerlab.Rules(THRICE), brakes(*range(20)))
    assert "12:00:02\n      and 14 more\n" in str(result.why("thrice", "van", at="2026-03-01 12:00:19"))


def test_why_not_says_how_many_were_needed():
    result = cerlab.recognize(cerlab.Rules(THRICE), brakes(0, 200, 400))
    told = str(result.why_not("thrice", "van", at="2026-03-01 12:06:40"))
    assert "but 2 brake(van) in the 5 min before; 3 needed" in told


@pytest.mark.parametrize(
    ("text", "at", "told"),
    [
        (AT_B + "happensAt(a(V), T0), T0 < T, T - T0 < 3.", 4, "in the 3 time units before\n      it last did at 1"),
        (AT_B + "T0 is T - 2, holdsAt(on(V)=true, T0).", 4, "but on(v)=true did not hold at 2"),
        (AT_B + "holdsAt(on(V)=true, T0), T0 < T, T - T0 < 3.", 4, "on(v)=true did not hold in the 3 time units"),
        (UNANSWERED, 6, "but input b(x0=v) at 4, which the rule excludes"),
        (UNANSWERED, 10, "which happens at 9, and then waits until 14"),
    ],
)
def test_why_not_names_the_time_that_was_read(text, at, told):
    result = cerlab.recognize(cerlab.Rules(ON + text), stream("1 a v, 4 b v, 5 up v, 9 a v, 10 down v"))
    assert told in str(result.why_not("x", "v", at=at))
