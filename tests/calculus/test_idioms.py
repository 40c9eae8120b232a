"""Ordinary rules, which must give the right answer with no error and no warning."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pandas as pd
import polars as pl
import pytest

import cerlab
from cerlab import esp
from tests.calculus.support import ON, brief, run, stream

HIT = "happensAt(hit(X), T) :- happensAt(reading(X, N), T), "
READINGS = "1 reading a 1, 2 reading b 5, 3 reading c 9"
HOT = """
initiatedAt(hot(X)=true, T) :- happensAt(heat(X), T).
terminatedAt(hot(X)=true, T) :- happensAt(cool(X), T).
"""
SPEEDING = """
threshold(limit, 90).
initiatedAt(fast(V)=true, T) :- happensAt(speed(V, S), T), threshold(limit, L), S > L.
terminatedAt(fast(V)=true, T) :- happensAt(speed(V, S), T), threshold(limit, L), S =< L.
"""

# The rest of a rule that reads N from a, b and c (1, 5 and 9), and those that satisfy it.
CONDITIONS = [
    ("N > 1, N < 9.", "b"),
    ("N>=5.", "bc"),
    ("N>1.0e0,N-1<8.", "b"),
    ("N > -1, -N < -1.", "bc"),
    ("N =:= 5.0.", "b"),
    ("N == 5.", "b"),
    ("N \\== 5.", "ac"),
    ("X \\= b.", "ac"),
    ("X = 'b'.", "b"),
    ('X = "b".', "b"),
    ("X @< c.", "ab"),
    ("N < inf.", "abc"),
    ("N < 1_000.", "abc"),
    ("0 is N mod 3.", "c"),
    ("N mod(3) =:= 0.", "c"),
    ("M is(N + 1), M =:= 6.", "b"),
    ("abs(N - 6) =< 1.", "b"),
    ("max(N, 5) =:= 5, sqrt(N) > 1.", "b"),
    ("N ** 2 > 25.", "c"),
    ("2 * (N + 1) // 5 =:= 2.", "b"),
    ("between(2, 8, N).", "b"),
    ("between(5, inf, N).", "bc"),
    ("number(N), atom(X), N > 5.", "c"),
    ("nonvar(X), N > 5.", "c"),
    ("T > 1.", "bc"),
    ("member(X, [a, c]).", "ac"),
    ("memberchk(X, [a, c]).", "ac"),
    ("memberchk(X-L, [b-7, c-8, b-0]), N > L.", "c"),
    ("\\+ member(X, [a, c]).", "b"),
    ("\\+(N > 1).", "a"),
    ("\\+ (N > 1, N < 9).", "ac"),
    ("not(N > 1).", "a"),
    ("not((N > 1, N < 9)).", "ac"),
    ("\\+ \\+ N > 1.", "bc"),
    ("(N < 2 ; N > 8).", "ac"),
    ("(N < 2 -> true ; N > 8 -> true ; fail).", "ac"),
    ("(N > 1 -> N < 9).", "b"),
    ("member(X-L, [a-0, b-7, c-8]), N > L.", "ac"),
    ("chosen(L), member(X, L). chosen([a, b]).", "ab"),
    ("limit(X, L), N > L. limit(a, 0). limit(b, 7).", "a"),
    ("N > L, limit(X, L). limit(a, 0). limit(b, 7).", "a"),
    ("limit(X, L), N > L. limit(c, 10) :- !. limit(_, 2).", "b"),
    ("limit(X, L), N > L. limit(X, L) :- own(X, L), !. limit(_, 2). own(c, 10). own(a, 0).", "ab"),
    ("grade(N, mid). grade(N, G) :- N < 3, !, G = low. grade(N, G) :- N < 7, !, G = mid. grade(_, high).", "b"),
    ("once(tag(X, G)), G = red. tag(a, red). tag(b, blue). tag(b, red).", "a"),
    ("forall(cap(C), N < C). cap(7). cap(3).", "a"),
    ("findall(C, (cap(C), N > C), L), length(L, 2). cap(7). cap(3).", "c"),
    ("findall(C, (cap(C), N > C), L), length(L, K), K >= 1. cap(7). cap(3).", "bc"),
    ("findall(C, (cap(C), N > C), []). cap(7). cap(3).", "a"),
    ("findall(C, (cap(C), N > C), L), L \\= []. cap(7). cap(3).", "bc"),
    ("findall(C, (cap(C), N > C), L), L == []. cap(7). cap(3).", "a"),
    ("findall(C, (cap(C), N > C), [_|_]). cap(7). cap(3).", "bc"),
    ("findall(C, cap(C), L), sum_list(L, S), length(L, K), N >= S / K. cap(7). cap(3).", "bc"),
    ("findall(C, cap(C), L), member(N, L). cap(5). cap(3).", "b"),
    ("aggregate_all(count, (cap(C), N > C), 1). cap(7). cap(3).", "b"),
    ("aggregate_all(max(C), cap(C), M), N > M. cap(7). cap(3).", "c"),
    ("at(X, pos(E, _)), E > 1. at(a, pos(1, 1)). at(b, pos(2, 2)).", "b"),
    ("kind(X, anti-pollution). kind(c, anti-pollution).", "c"),
    ("enabled. enabled.", "abc"),
    ("\\+ banned(X). :- dynamic banned/1.", "abc"),
    ("\\+ banned(X). :- dynamic(banned/1).", "abc"),
    ("\\+ banned(X), \\+ lost(X, _). :- dynamic banned/1, lost/2. banned(a).", "bc"),
    ("N > 5. :- use_module(library(lists)). :- discontiguous happensAt/2.", "c"),
    ("N > 5. :- style_check(-singleton).", "c"),
    ("N > 5. /* a. */ % b.\n/* c */", "c"),
    ("N > 5./* right after the stop */", "c"),
    ("größe(X, Ö), N > Ö. größe(c, 2).", "c"),
    ("notable(X), island(X), model(X). notable(a). island(a). model(a).", "a"),
    ("unit(X, div), unit(X, is), unit(X, mod). unit(b, div). unit(b, is). unit(b, mod).", "b"),
    ("mode(X, dynamic). mode(b, dynamic).", "b"),
    ("zone1(X), \\+ zone2(X). zone1(a). zone1(b). zone2(b).", "a"),
    ("vehicle(X), \\+ vehicles(X). vehicle(a). vehicles(b).", "a"),
    ("initial(X), terminate(X), ground_ing(X). initial(a). terminate(a). ground_ing(a).", "a"),
    ("terminated(X). terminated(X) :- gone(X). gone(b).", "b"),
    ("p(X), index(X), points(X, 3). p(c). index(c). points(c, 3).", "c"),
    ("starts(X, 1, 2, 3), before(X, N). starts(a, 1, 2, 3). before(a, 1).", "a"),
]


@pytest.mark.parametrize(("condition", "who"), CONDITIONS)
def test_conditions(condition, who):
    assert run(HIT + condition, READINGS) == ", ".join(f"hit({x}) {'abc'.index(x) + 1}" for x in who)


SWITCHING = "2 up a, 4 heat a, 6 down a, 9 cool a, 3 up b"
BOTH = "holdsFor(f(X)=true, I) :- holdsFor(on(X)=true, A), holdsFor(hot(X)=true, B), "

FLUENTS = [
    (BOTH + "intersect_all([A, B], I).", "f(a) 5-7"),
    (BOTH + "union_all([A, B], I).", "f(a) 3-10, f(b) 4-"),
    (BOTH + "relative_complement_all(A, [B], I).", "f(a) 3-5, f(b) 4-"),
    (BOTH + "L = [A, B], union_all(L, I).", "f(a) 3-10, f(b) 4-"),
    (BOTH + "(B = [] -> I = A ; I = B).", "f(a) 5-10, f(b) 4-"),
    (BOTH + "B \\== [], I = A.", "f(a) 3-7"),
    (BOTH + "allen(overlaps, A, B, source, I).", "f(a) 3-7"),
    (BOTH + "overlaps(A, B, lhs, I).", "f(a) 3-7"),
    (BOTH + "overlaps(A, B, rhs, I).", "f(a) 5-10"),
    (BOTH + "both(A, B, I). both(A, B, I) :- intersect_all([A, B], I).", "f(a) 5-7"),
    (BOTH + "union_all([A, B], U), intDurGreater(U, 6, I).", "f(a) 3-10"),
    (BOTH + "union_all([A, B], U), intDurLess(U, 8, I).", "f(a) 3-10"),
    (BOTH + "findall((S,E), (member((S,E), A), S > 3), I).", "f(b) 4-"),
    ("holdsFor(f(X)=true, I) :- holdsFor(hot(X)=true, B), complement_all([B], I).", "f(a) 2-5, f(a) 10-"),
    (
        "holdsFor(f(X,Y)=true, I) :- holdsFor(on(X)=true, A), holdsFor(on(Y)=true, B), X @< Y, "
        "intersect_all([A, B], I).",
        "f(a,b) 4-7",
    ),
    ("initiatedAt(f(X)=true, T) :- happensAt(heat(X), T), holdsAt(on(Y)=true, T), X \\= Y.", "f(a) 5-"),
    ("initiatedAt(f(may(heat(X)))=yes, T) :- happensAt(start(on(X)=true), T), X = a.", "f(may(heat(a)))=yes 3-"),
    ("initiatedAt(f=X, T) :- happensAt(up(X), T).", "f()=a 3-4, f()=b 4-"),
    ("initiatedAt(f(X)=T, T) :- happensAt(down(X), T).", "f(a)=6 7-"),
    ("initiates(heat(X), f(X)=true, _T). terminates(down(X), f(X)=true, _).", "f(a) 5-7"),
    ("initiatedAt(f(X)=true, T) :- happensAt(up(X), T). terminatedAt(f(_)=true, T) :- happensAt(down(_), T).",
     "f(a) 3-7, f(b) 4-7"),
    ("initiatedAt(f(X)=true, T) :- happensAt(heat(X), T) ; happensAt(up(X), T), X = b.", "f(a) 5-, f(b) 4-"),
    ("initiatedAt(f(X)=new, T) :- happensAt(up(X), T). fi(f(X)=new, f(X)=old, D) :- age(D). age(6).",
     "f(a)=new 3-9, f(a)=old 9-, f(b)=new 4-10, f(b)=old 10-"),
    ("initially(f=0). initiatedAt(f=M, T) :- happensAt(up(_), T), holdsAt(f=N, T), M is N + 1.",
     "f()=0 1-3, f()=1 3-4, f()=2 4-"),
    ("initiatedAt(f=N, T) :- happensAt(heat(_), T), findall(X, holdsAt(on(X)=true, T), L), length(L, N).", "f()=2 5-"),
    ("initiatedAt(f(X)=true, T) :- happensAt(heat(X), T), \\+ holdsAt(f(X)=_, T).", "f(a) 5-"),
    ("initiatedAt(f(X)=true, T) :- member(E, [heat(X), cool(X)]), happensAt(E, T).", "f(a) 5-"),
]  # fmt: skip


@pytest.mark.parametrize(("rules", "expected"), FLUENTS)
def test_fluents_without_any_declaration(rules, expected):
    assert run(ON + HOT + rules, SWITCHING, "f") == expected


def test_names_may_be_alike():
    rules = "initiatedAt(speeding(X)=true, T) :- happensAt(up(X), T), holdsAt(speedingA(X)=true, T)."
    rules += " collectIntervals(speedingA(_)=true)."
    events = stream("3 up a") | {"speedingA": pl.DataFrame({"start": [1], "end": [5], "x": ["a"]})}
    assert brief(cerlab.recognize(cerlab.Rules(rules), events)) == "speeding(a) 4-"


def test_python_predicates_test_and_compute():
    predicates = {
        "odd": lambda n: n % 2 == 1,
        "upper": lambda x: x.str.to_uppercase(),
        "near": lambda n, m, by=1: (n - m).abs() <= by,
    }
    text = "happensAt(hit(U), T) :- happensAt(reading(X, N), T), odd(N), \\+ near(N, 4), upper(X, U)."
    assert brief(cerlab.recognize(cerlab.Rules(text, predicates=predicates), stream(READINGS))) == "hit(A) 1, hit(C) 3"


def test_facts_from_a_frame_and_pandas_everywhere():
    rules = cerlab.Rules(HIT + "limit(X, L), N > L.")
    readings = pd.DataFrame({"time": [1, 2], "unit": ["a", "b"], "level": [4.5, 4.5]})
    limits = pd.DataFrame({"unit": ["a", "b"], "limit": [4, 5]})
    result = cerlab.recognize(rules, {"reading": readings}, facts={"limit": limits})
    assert result["hit"].to_dicts() == [{"unit": "a", "time": 1}]


def test_booleans_are_true_and_false():
    rules = cerlab.Rules("initiatedAt(door(X)=Open, T) :- happensAt(contact(X, Open), T).")
    contacts = pl.DataFrame({"time": [1, 4], "door": ["a", "a"], "open": [True, False]})
    result = cerlab.recognize(rules, {"contact": contacts})
    assert result["door"].rows() == [("a", True, 2, 5, 3), ("a", False, 5, None, None)]
    assert "from 5 on" in str(result.why("door", "a", value=False, at=5))


@pytest.mark.parametrize("zone", [None, UTC, ZoneInfo("Europe/Athens")])
def test_timestamps_keep_their_zone(zone):
    times = [datetime(2026, 3, 1, 8, minute, tzinfo=zone) for minute in (0, 10, 20)]
    speeds = pl.DataFrame({"time": times, "vehicle": "v", "kmh": [80, 95, 80]})
    episodes = cerlab.recognize(cerlab.Rules(SPEEDING), {"speed": speeds})["fast"]
    assert episodes.rows() == [("v", "true", times[1], times[2], timedelta(minutes=10))]
    assert episodes["start"].dtype == speeds["time"].dtype


def test_a_track_is_an_input_fluent_and_so_is_a_result():
    times = [datetime(2026, 3, 1, 8, minute) for minute in (0, 10, 20, 30)]
    track = esp.filter(
        pl.DataFrame({"start": times[::2], "end": times[1::2], "unit": ["a", "b"]}), where=pl.col("unit") == "a"
    )
    rules = cerlab.Rules("holdsFor(long(X)=true, I) :- holdsFor(busy(X)=true, A), intDurGreater(A, 300, I).")
    first = cerlab.recognize(rules, {"busy": track})["long"]
    assert first.rows() == [("a", "true", times[0], times[1], timedelta(minutes=10))]
    assert cerlab.recognize(rules, {"busy": first})["long"].equals(first)


def test_no_declarations_and_a_unit_named_nowhere_else():
    assert run(ON, "10 up a, 20 down a, 12 up stranger") == "on(a) 11-21, on(stranger) 13-"


@pytest.mark.parametrize("tie", ["10 up a, 10 down a", "10 down a, 10 up a"])
def test_on_and_off_together_in_either_order(tie):
    assert run(ON, tie) == ""
    assert run(ON, f"5 up a, {tie}") == "on(a) 6-11"


@pytest.mark.parametrize(("least", "kept"), [(10, "long(v) 11-21"), (11, "")])
def test_one_fast_reading_and_a_minimum_duration(least, kept):
    rules = f"{SPEEDING} holdsFor(long(V)=true, I) :- holdsFor(fast(V)=true, A), intDurGreater(A, {least} - 1, I)."
    assert run(rules, "1 speed v 80, 10 speed v 95, 20 speed v 80", "fast") == "fast(v) 11-21"
    assert run(rules, "1 speed v 80, 10 speed v 95, 20 speed v 80", "long") == kept


def test_an_episode_that_never_ends_and_no_events_at_all():
    nothing = pl.DataFrame(schema={"time": pl.Int64, "unit": pl.String})
    rules = cerlab.Rules(ON)
    assert brief(cerlab.recognize(rules, stream("10 up a") | {"down": nothing})) == "on(a) 11-"
    result = cerlab.recognize(rules, {"up": nothing, "down": nothing})
    assert result["on"].is_empty()
    assert result["on"].columns == ["unit", "value", "start", "end", "duration"]
    assert result["on"]["unit"].dtype == pl.String
    assert result.intervals.columns == ["fluent", "args", "value", "start", "end"]


BRIDGING = """
initiatedAt(gap(X)=short, T) :- happensAt(end(busy(X)=true), T).
terminatedAt(gap(X)=_, T) :- happensAt(start(busy(X)=true), T).
holdsFor(bridged(X)=true, I) :-
    holdsFor(busy(X)=true, Busy), holdsFor(gap(X)=short, Gaps), threshold(bridge, Most),
    findall((S,E), (member((S,E), Gaps), E - S =< Most), Short),
    union_all([Busy, Short], I).
threshold(bridge, 2).
"""


def test_a_sweep_shows_which_gaps_are_bridged():
    busy = pl.DataFrame({"start": [0, 62], "end": [60, 120], "unit": "a"})
    result = cerlab.recognize(cerlab.Rules(BRIDGING), {"busy": busy})
    assert brief(result, "bridged") == "bridged(a) 0-120"
    assert brief(result.rerun({"bridge": 1}), "bridged") == "bridged(a) 0-60, bridged(a) 62-120"
