"""Numbers, names and lists mean what they do in SWI-Prolog 9, and what can never match is pointed out."""

from decimal import Decimal

import polars as pl
import pytest

import cerlab
from tests.calculus.support import ON, brief, run, stream

A, B = 123_456_789, 987_654_321
LONG_IDS = [8_944_500_102_198_304_826, 8_944_500_102_198_304_827]


def answer(goal):
    rules = cerlab.Rules(f"happensAt(r(X), T) :- happensAt(e(A, B), T), {goal}.")
    return [text for (text,) in cerlab.recognize(rules, stream(f"1 e {A} {B}")).events["args"]]


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("-3 ** 2", 9),
        ("-(3) ** 2", 9),
        ("- 3 ** 2", -9),
        ("2 -3 ** 2", -7),
        ("2 - -3 ** 2", -7),
        ("2 -(3) ** 2", -7),
        ("-A ** 0", -1),
        ("sign(-2.5)", -1.0),
        ("sign(-2)", -1),
        ("max(1, 1.0)", 1.0),
        ("min(1, 1.0)", 1.0),
        ("2 ** -1", 0.5),
        ("-1 ** -3", -1),
        ("round(0.49999999999999994)", 0),
        ("round(-2.5)", -3),
        ("truncate(1.0e20)", 10**20),
        ("A * B + 1", A * B + 1),
        ("A * B / A", B),
        ("(A * B + 1) mod 10", 0),
        ("-(A * B) // 1000", -(A * B // 1000)),
        ("-(A * B) div 1000", -(A * B) // 1000),
        ("-(A * B) rem 1000", -269),
        ("3 ** 40", 3**40),
        ("2 ** 51 - 1 + 2", 2**51 + 1),
        ("abs(-(2 ** 64))", 2**64),
        ("max(2 ** 64 + 1, 1.5)", 2**64 + 1),
        ("2 ** 64 * 0.5", 2.0**63),
    ],
)
def test_arithmetic(expression, value):
    assert answer(f"X is {expression}") == [repr(value)]


@pytest.mark.parametrize(
    "expression", ["1.0e308 * 10", "2 ** 5000", "9 ** 9 ** 9 ** 9", "A * B // 0", "2 ** 64 mod 2.0"]
)
def test_a_result_that_cannot_be_had_is_an_error(expression):
    with pytest.raises(cerlab.RuleError, match="has no value"):
        answer(f"X is {expression}")


@pytest.mark.parametrize(
    ("test", "holds"),
    [
        ("A * B + 1 =:= A * B", False),
        ("A * B + 1 > A * B", True),
        ("C is A * B, integer(C), C == 121932631112635269", True),
        (r"'a\u00e9' == aé", True),
        (r"'\x61\\142\\U00000063' == abc", True),
        ("'a\\\n  b\\s' == 'ab '", True),
        ("[a|[b]] == [a, b]", True),
        ("[A, B, c] = [A|Rest], Rest == [B, c]", True),
        ("[a] = [_, _|_]", False),
        ("member(B, [1|[A, B]])", True),
        ("(a, (b, c)) == (a, b, c)", True),
        ("[b] @< [a, b]", False),
        ("[] @< ''", True),
        ("[a] @< f(a)", False),
        ("f(-(1)) == f(-1)", False),
        ("aggregate_all(sum(V), (member(K, [1, 2]), V is A * B + K), S), S =:= 2 * A * B + 3", True),
        ("aggregate_all(sum(V), (member(K, [1, 2, 4, 6, 8]), V is 2 ** 51 - K), S), S =:= 5 * 2 ** 51 - 21", True),
        ("aggregate_all(max(V), (member(K, [1, 3, 2]), V is A * B + K), S), S =:= A * B + 3", True),
    ],
)
def test_comparisons(test, holds):
    assert answer(f"({test} -> X = true ; X = false)") == [str(holds).lower()]


@pytest.mark.parametrize(("name", "message"), [(r"'C:\data'", r"\\d has no meaning"), (r"'\ud800'", "no character")])
def test_a_bad_escape_is_an_error(name, message):
    with pytest.raises(cerlab.RuleError, match=message):
        cerlab.Rules(f"folder({name}).")


def test_times_that_are_large_integers_are_exact_too():
    rules = (
        ON
        + """
        happensAt(waited(D), T) :- happensAt(e(Sent), T), D is T - Sent.
        holdsFor(long(X)=true, I) :- holdsFor(on(X)=true, A), intDurGreater(A, 2, I).
    """
    )
    now = 1_700_000_000_000_000_001
    records = f"{now} up a, {now} up b, {now + 2} down a, {now + 3} down b, {now + 100} e {now}"
    assert run(rules, records, "waited", "long") == f"long(b) {now + 1}-{now + 4}, waited(100) {now + 100}"


def test_a_list_in_the_data_has_a_head_and_a_tail():
    rules = cerlab.Rules("happensAt(r(X, Rest), T) :- happensAt(e([X|Rest]), T).")
    events = {"e": pl.DataFrame({"time": [1, 2, 3], "tags": [[], ["a"], ["b", "c"]]})}
    assert brief(cerlab.recognize(rules, events)) == "r(a,[]) 2, r(b,[c]) 3"


@pytest.mark.parametrize("dtype", [pl.Decimal(20, 0), pl.Decimal(38, 9), pl.UInt64])
def test_long_ids_stay_apart(dtype):
    ups = pl.DataFrame({"time": [1, 2], "sim": pl.Series(LONG_IDS).cast(dtype)})
    result = cerlab.recognize(cerlab.Rules(ON), {"up": ups, "down": ups[:1].with_columns(time=5)})
    assert result["on"].select("sim", "end").rows() == [(LONG_IDS[0], 6), (LONG_IDS[1], None)]
    assert result["on"]["sim"].dtype == dtype
    assert result.why("on", ups["sim"][1], at=4).text == f"on({LONG_IDS[1]})=true holds from 3 on"


def test_decimals_that_a_float_would_merge_are_refused():
    ups = pl.DataFrame({"time": [1, 2], "sim": [Decimal(number) / 10**4 for number in LONG_IDS]})
    with pytest.raises(cerlab.CerlabError, match="'sim' has numbers that differ only after the 15 digits"):
        cerlab.Events({"up": ups})


def test_inputs_with_their_columns_in_another_order_are_refused():
    rules = cerlab.Rules(ON.replace("X", "P, S"))
    up = pl.DataFrame({"time": [1], "pump": ["p"], "site": ["s"]})
    events = {"up": up, "down": up.select("site", "pump", time=5)}
    message = r"by position, so the rules match column '\w+' of (up \(pump, site|down \(site, pump)\)"
    with pytest.raises(cerlab.CerlabError, match=message):
        cerlab.recognize(rules, events)
    monitor = cerlab.Monitor(rules, window=10)
    monitor.push({"up": up})
    with pytest.raises(cerlab.CerlabError, match=message):
        monitor.push({"down": events["down"]})
    as_they_are = cerlab.Rules(rules.text.replace("down(P, S)", "down(S, P)"))
    assert brief(cerlab.recognize(as_they_are, events)) == "on(p,s) 2-6"
    assert brief(cerlab.recognize(as_they_are, {"up": up, "down": up.with_columns(time=5)})) == "on(p,s) 2-"


@pytest.mark.parametrize(
    ("test", "message"),
    [
        ("member(A, [1, 2])", "1 never equals column 'x0' of e, which holds decimals"),
        ("member(A, [1.5, 2])", "2 never equals column 'x0'"),
        ("\\+ member(B, ['1', '2'])", "'1' never equals column 'x1' of e, which holds integers"),
        ("A == B", r"\(decimals\) with column 'x1' of e \(integers\), which are never equal"),
    ],
)
def test_a_match_of_different_kinds_is_pointed_out(test, message):
    with pytest.warns(cerlab.CerlabWarning, match=message):
        run(f"happensAt(r, T) :- happensAt(e(A, B), T), {test}.", "1 e 2.0 2")


def test_a_list_may_mix_text_and_numbers():
    assert run("happensAt(r, T) :- happensAt(e(A), T), member(A, [none, 2, 2.5]).", "1 e 2") == "r() 1"


def test_a_question_with_no_value_is_about_the_one_that_holds():
    rules = cerlab.Rules("""
        initiatedAt(zone(V)=Z, T) :- happensAt(enter(V, Z), T), Z \\= lake.
        terminatedAt(zone(V)=_, T) :- happensAt(leave(V), T).
        initiatedAt(away(V)=false, T) :- happensAt(enter(V, _), T).
        initiatedAt(away(V)=true, T) :- happensAt(leave(V), T).
        holdsFor(kind(V)=K, I) :- holdsFor(zone(V)=yard, I), member(K, [flat, paved]).
    """)
    result = cerlab.recognize(rules, stream("1 enter v dock, 10 enter v yard, 20 leave v, 25 enter v lake"))
    assert str(result.why("zone", "v", at=12)) == str(result.why("zone", "v", at=12, value="yard"))
    assert result.why("zone", "v", at=12).text == "zone(v)=yard holds from 11 until 21"
    assert result.why("zone", "v", at=10).text == "zone(v)=dock holds from 2 until 11"
    assert result.why("away", "v", at=12).text == "away(v)=false holds from 2 until 21"
    assert result.why_not("away", "v", at=12).text == "away(v)=true does not hold at 12"
    assert result.why("kind", "v", at=12).text == "kind has 2 values then"
    assert result.why("kind", "v", at=5).text == "kind(v) has no value at 5"
    told = str(result.why_not("zone", "v", at=26))
    assert told.startswith("zone(v) has no value at 26\n  missed at 25 by the rule on line 2")
    assert "input leave(x0=v) at 20" in told
