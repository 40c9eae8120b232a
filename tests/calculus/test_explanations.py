import random
from datetime import datetime, timedelta
from xml.etree import ElementTree
from zoneinfo import ZoneInfo

import polars as pl
import pytest

import cerlab
from tests.calculus.support import CASES, ON, monitored, stream

SPEEDING = """\
initiatedAt(fast(V)=true, T) :- happensAt(reading(V, Speed), T), threshold(limit, L), Speed > L.
terminatedAt(fast(V)=true, T) :- happensAt(reading(V, Speed), T), threshold(limit, L), Speed =< L.
threshold(limit, 90). thresholdUnit(limit, 'km/h').
"""
LONG = "holdsFor(long(V)=true, I) :- holdsFor(fast(V)=true, F), intDurGreater(F, 10, I)."
RISKY = "initiatedAt(risky(V)=true, T) :- happensAt(turn(V), T), holdsAt(fast(V)=true, T), \\+ happensAt(siren(V), T)."


def speeds(*readings, vehicle="v"):
    return {"reading": pl.DataFrame([(t, vehicle, s) for t, s in readings], ["time", "vehicle", "speed"], orient="row")}


def recognized(rules, events, **options):
    return cerlab.recognize(cerlab.Rules(rules), stream(events) if isinstance(events, str) else events, **options)


def lines(explanation):
    return str(explanation).splitlines()


def test_a_misspelt_entity_is_pointed_out():
    result = recognized(SPEEDING, speeds((1, 80), vehicle="van-01"))
    for _ in range(2):
        told = result.why("fast", "van01", at=1)
        assert told.reasons[0].text == "no record or fact has van01 as an argument. Did you mean 'van-01'?"
    assert "no record or fact" not in str(result.why("fast", "van-01", at=1))


def test_why_gives_rules_rows_and_parameters_and_keeps_them_after_a_rerun():
    result = recognized(SPEEDING, speeds((1, 80), (10, 95), (20, 80)))
    assert result.rerun({"limit": 100}).intervals.is_empty()
    why = result.why("fast", "v", at=15)
    assert lines(why) == [
        "fast(v)=true holds from 11 until 21",
        "  began at 10 by the rule on line 1",
        "    input reading(vehicle=v, speed=95) at 10",
        "    parameter limit is 90 km/h",
        "    speed 95 was above 90",
        "  ended at 20 by the rule on line 2",
        "    input reading(vehicle=v, speed=80) at 20",
        "    parameter limit is 90 km/h",
        "    speed 80 was at most 90",
    ]
    assert why.began_by == ["reading"]
    (signal,) = why.signals
    assert (signal.label, signal.threshold, signal.frame.rows()) == ("speed", 90, [(1, 80), (10, 95), (20, 80)])


def test_why_not_gives_the_nearest_miss():
    result = recognized(SPEEDING, speeds((1, 70), (10, 88), (30, 95)))
    assert lines(result.why_not("fast", "v", at=15)) == [
        "fast(v)=true does not hold at 15",
        "  missed at 10 by the rule on line 1",
        "    input reading(vehicle=v, speed=88) at 10",
        "    parameter limit is 90 km/h",
        "    but speed 88 was not above 90",
        "  it next holds from 31",
    ]
    assert "needs reading(w,_), which is not in the records" in str(result.why_not("fast", "w", at=15))


def test_a_question_with_a_false_premise_gets_the_true_answer():
    result = recognized(SPEEDING, speeds((1, 88), (10, 95)))
    assert str(result.why("fast", "v", at=5)).startswith("fast(v)=true does not hold at 5")
    assert str(result.why_not("fast", "v", at=11)).startswith("fast(v)=true holds from 11 on")


def test_both_go_down_the_hierarchy():
    result = recognized(SPEEDING + RISKY, speeds((1, 88), (5, 95)) | stream("3 turn v, 7 turn v, 7 siren v, 9 turn v"))
    why = result.why("risky", "v", at=10)
    assert "        speed 95 was above 90" in lines(why)
    assert "    siren(v) did not happen then" in lines(why)
    assert why.began_by == ["turn", "reading"]
    assert "        but speed 88 was not above 90" in lines(result.why_not("risky", "v", at=4))
    assert "but input siren(x0=v) at 7, which the rule excludes" in str(result.why_not("risky", "v", at=8))


def test_a_change_of_value_is_named():
    result = recognized("initiatedAt(zone(V)=Z, T) :- happensAt(enter(V, Z), T).", "9 enter v a, 17 enter v b")
    assert "  ended at 17 by a change of value, to zone(v)=b" in lines(result.why("zone", "v", value="a", at=12))
    assert "  instead, zone(v)=b holds from 18 on" in lines(result.why("zone", "v", at=20, value="a"))


def test_the_lowest_of_two_limits_is_named():
    rules = """initiatedAt(fast(V)=true, T) :- happensAt(reading(V, S), T),
        aggregate_all(min(L), (happensAt(inside(V, Z), T), limit(Z, L)), Lowest), S > Lowest.
    limit(town, 60). limit(ring, 80)."""
    result = recognized(rules, speeds((5, 70)) | stream("5 inside v town, 5 inside v ring"))
    assert len(result["fast"]) == 1
    assert "    speed 70 was above 60" in lines(result.why("fast", "v", at=6))


def test_an_initiation_that_is_broken_at_once():
    why_not = recognized(ON, "10 up a, 10 down a").why_not("on", "a", at=11)
    assert lines(why_not)[1::2] == [
        "  initiated at 10 by the rule on line 2",
        "    but broken at 10 by the rule on line 3",
    ]


def test_a_deadline():
    result = recognized(ON + "fi(on(X)=true, on(X)=stale, 5).", "2 up a, 20 down b")
    assert lines(result.why("on", "a", value="stale", at=9))[1:3] == [
        "  began at 7 by the deadline on line 4: nothing broke on(a)=true for 5",
        "    initiated at 2 by the rule on line 2",
    ]
    assert "needs on(a)=true to last through its delay" in str(result.why_not("on", "a", value="stale", at=5))


def test_an_interval_that_is_too_short():
    result = recognized(SPEEDING + LONG, speeds((10, 95), (20, 80), (30, 95), (45, 80)))
    assert "from 11 until 21: duration 10 was not above 10" in str(result.why_not("long", "v", at=15))
    assert "from 31 until 46: duration 15 was above 10" in str(result.why("long", "v", at=35))


def test_a_cycle_is_followed_once_around():
    rules = "initially(s=a). next(a, b). next(b, a). "
    rules += "initiatedAt(s=Y, T) :- happensAt(tick, T), holdsAt(s=X, T), next(X, Y)."
    why = recognized(rules, {"tick": pl.DataFrame({"time": range(1, 1000)})}).why("s", value="a", at=901)
    assert len(lines(why)) < 30
    assert "ask again" in str(why)


def test_timestamps_name_their_day_and_zone_once():
    times = [datetime(2026, 3, 1, 23, 50, tzinfo=ZoneInfo("Europe/Athens")) + timedelta(minutes=m) for m in (0, 20)]
    why = recognized(SPEEDING, speeds(*zip(times, (95, 80), strict=True))).why("fast", "v", at="2026-03-01 23:55")
    assert [line for line in lines(why) if not line.startswith("    ")] == [
        "fast(v)=true holds from 2026-03-01 23:50:00 EET until 2026-03-02 00:10:00 EET",
        "  began at 23:50:00 by the rule on line 1",
        "  ended at 2026-03-02 00:10:00 EET by the rule on line 2",
    ]


@pytest.mark.parametrize(("vehicle", "asked"), [(7, 7), (7, "7"), ("7", "7"), ("7", 7), ("007", "007"), (7.0, 7)])
def test_an_entity_may_be_given_as_a_value_or_as_text(vehicle, asked):
    assert "holds from 2 on" in str(recognized(SPEEDING, speeds((1, 95), vehicle=vehicle)).why("fast", asked, at=2))


def test_bad_questions():
    result = recognized(SPEEDING, speeds((1, 95)))
    for args, at, advice in [
        (["fasst", "v"], 2, "mean 'fast'"),
        (["fast"], 2, "1 argument"),
        (["fast", "v"], "x", "integer"),
    ]:
        with pytest.raises(cerlab.CerlabError, match=advice):
            result.why(*args, at=at)


def test_a_monitor_says_what_it_has_forgotten():
    result = monitored(cerlab.Rules(SPEEDING), speeds((2, 95), (28, 80)), 5, 5, 0, 30, 1)
    why = lines(result.why("fast", "v", at=10))
    assert why[1] == "  began at 2 before the monitor's window, whose records are forgotten"
    assert why[-1] == "    speed 80 was at most 90"


def test_users_text_stays_text_in_html():
    name = "<img src=x onerror=alert(1)> & $x$"
    result = recognized(SPEEDING, speeds((1, 95), vehicle=name))
    page = result.why("fast", name, at=2)._repr_html_()
    assert "<img" not in page
    assert name in "".join(ElementTree.fromstring(page).itertext())


def test_the_graph_draws_every_name_and_dependency():
    graph = cerlab.Rules(SPEEDING + RISKY + " happensAt('<b>'(V), T) :- happensAt(turn(V), T).").graph()
    assert graph.edges == {
        ("reading", "fast"),
        ("fast", "risky"),
        ("turn", "risky"),
        ("siren", "risky"),
        ("turn", "<b>"),
    }
    assert {"reading", "fast", "risky", "turn", "siren", "<b>"} <= set(ElementTree.fromstring(str(graph)).itertext())


@pytest.mark.filterwarnings("ignore::cerlab.core.errors.CerlabWarning")
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.folder.name)
def test_every_answer_has_reasons(case):
    """Every interval and event of the small cases, and a sample of the large ones, also from a monitor."""
    draw, tick, end = random.Random(0), case.bounds["tick"], case.bounds["end"]
    batch = cerlab.recognize(*case.load(), **case.bounds)
    width = tick * max(5, end // tick // 4)
    for result, most in ((batch, 40), (monitored(*case.load(), width, width, **case.bounds), 6)):
        rows, events = result.intervals.rows(), result.events.rows()
        for fluent, args, value, start, until in draw.sample(rows, min(most, len(rows))):
            why = result.why(fluent, *args, value=value, at=start)
            assert f"={value} holds from {start} " in why.text
            assert len(why.reasons) >= (1 if why.reasons[0].text.startswith(("by", "what")) else 2), why
            assert result is not batch or "monitor" not in str(why)
            for point in (start - tick, *([until] if until else [])):
                why_not = result.why_not(fluent, *args, value=value, at=point)
                assert why_not.text.endswith(f"does not hold at {point}")
                assert "no rule brings it about" not in [reason.text for reason in why_not.reasons], why_not
        for event, args, time in draw.sample(events, min(most, len(events))):
            assert result.why(event, *args, at=time).reasons
            assert result.why_not(event, *args, at=time + tick).reasons
