"""The short form by examples: its meaning, its words in errors and explanations, and what stays hidden."""

import os
import pickle
import random
import re
from datetime import datetime, timedelta

import polars as pl
import pytest

import cerlab
from cerlab.calculus.online import first_frames
from tests.calculus.support import ON, brief, run, stream

START = datetime(2026, 5, 4)
STORM = """threshold(ratio, 1.5).
storm when flow > ratio * median(flow, 3d) for 30m until flow < 1.1 * median(flow, 3d) for 1h."""


def at(minutes):
    return START + timedelta(minutes=minutes)


def table(step=10, **columns):
    times = [at(step * row) for row in range(len(next(iter(columns.values()))))]
    return cerlab.signals(pl.DataFrame({"time": times, **columns}))


def happening(**minutes):
    return {name: pl.DataFrame({"time": map(at, own), "entity": "all"}) for name, own in minutes.items()}


def minutes(result, name):
    edges = result[name].select((pl.col("start", "end") - START).dt.total_minutes())
    return edges.rows()


def found(text, events, **options):
    rules = cerlab.Rules(text)
    return minutes(cerlab.recognize(rules, events, **options), rules.fluents[-1])


FLOW = table(flow=[100] * 20 + [200] * 2 + [100] * 8 + [200] * 6 + [120] * 3 + [100] * 9)


def test_for_and_until_are_dated_from_their_beginnings():
    assert found(STORM, FLOW) == [(300, 390)]


def test_a_stretch_of_exactly_the_duration_counts():
    assert [found(f"x when a > 0 for {least}.", table(a=[0, 1, 1, 0])) for least in ("20m", "1201s")] == [
        [(10, 30)],
        [],
    ]


def test_missing_rows_change_nothing_and_a_stopped_probe_ends_its_episode():
    events = table(a=[9, 9, 9, 9, None, None, 9, 9, None, None, None, None, None, 0], b=[1] * 14)
    assert found("x when a > 5.", events) == found("x when a > 5 until a < 1.", events) == [(0, 105)]
    assert found("x when not a > 5.", events) == [(130, None)]
    assert found("x when a > 5 or b > 0.", events) == [(0, None)]
    assert found("maxSilence(a, 15m). x when a > 5.", events) == [(0, 45), (60, 85)]
    assert found("maxSilence(1m). maxSilence(a, inf). x when a > 5.", events) == [(0, 130)]


def test_two_outages_do_not_pass_for_the_rhythm():
    readings = [9] * 5 + ([None] * 20 + [9]) * 2 + [None] * 20
    assert found("x when a > 5.", table(a=readings), end=at(700)) == [(0, 75), (250, 285), (460, 495)]


def test_a_lone_reading_does_not_hold_for_ever():
    assert found("x when a > 5.", table(a=[9]), end=at(9000)) == [(0, 25 * 60)]


def test_arithmetic_without_a_value_is_unknown():
    events = table(a=[4, 4, -4, 4], b=[1, 0, 1, 1])
    assert found("x when not sqrt(a) / b > 9.", events) == [(0, 10), (30, None)]
    assert found("x when a ** 0.5 + b ** -1 + log(a) + floor(-a / 3) > 0.", events) == [(0, 10), (30, None)]
    assert found("x when -a ** 2 = -16 and 2 * 3 + 1 - 4 - 2 = b.", events) == [(0, 10), (20, None)]


def test_absence_is_not_claimed_for_time_that_was_not_observed():
    events = happening(visit=[200], motion=[0])
    assert found("observedFrom(motion). x when count(visit, 1h) = 0.", events, end=at(300)) == [(60, 200), (260, None)]


def test_names_take_their_meaning_from_ordinary_rules_and_give_it_to_them():
    text = f"""{ON}
    initiatedAt(gear(X)=G, T) :- happensAt(shift(X, G), T).
    initiatedAt(in(X, Zone)=true, T) :- happensAt(enters(X, Zone), T).
    happensAt(twice(X, Y), T) :- happensAt(level(X, L), T), Y is 2 * L.
    x when on and gear = 'high' and twice > 5 and in(yard).
    y when in and count(on, 3) = 1 or count(enters(yard), 1) > 0.
    happensAt(alarm(X), T) :- happensAt(start(x(X)=true), T).
    """
    records = "1 up a, 2 shift a high, 3 level a 3, 4 enters a yard, 6 down a, 7 up a, 8 shift a low, 12 level a 1"
    assert run(text, records, "x", "y", "alarm") == "x(a) 5-7, x(a) 8-9, y(a) 5-6, y(a) 8-11, alarm(a) 4, alarm(a) 7"


def test_facts_give_an_entity_its_own_limit_and_class():
    text = "limit(a, 5). limit(b, 1). tank(a). tank(c). x when level > limit. y when level > 0 and not tank."
    assert run(text, "1 level a 3, 1 level b 3, 1 level c 3") == "x(b) 2-, y(b) 2-"


def test_an_input_is_read_in_the_form_that_it_has():
    rules = cerlab.Rules("maxSilence(inf). x when on until not on for 5. y when count(on, 9) > 1.")
    forms = [
        pl.DataFrame({"time": [1, 3], "who": "a", "on": [True, False]}),
        pl.DataFrame({"time": [1, 3], "who": "a", "on": [2.5, 0]}),
        pl.DataFrame({"time": [1, 2], "who": "a"}),
        pl.DataFrame({"time": [2, 2], "who": "a", "lat": [1.5, 2.5], "lon": 0}),
        pl.DataFrame({"who": "a", "start": [2], "end": [4]}),
    ]
    assert [brief(cerlab.recognize(rules, {"on": frame}, end=20)) for frame in forms] == [
        "x(a) 2-4, y(a) 4-11",
        "x(a) 2-4, y(a) 4-11",
        "x(a) 2-4, y(a) 3-11",
        "x(a) 3-4, y(a) 3-12",
        "x(a) 2-4",
    ]


def test_an_event_can_be_declared_a_state():
    events = happening(up=[0, 5, 30, 40], ping=[0, 5, 10, 30, 40, 45])
    assert found("observedFrom(ping). observedState(up). x when up for 12m.", events) == [(30, 45)]
    assert found("observedFrom(ping). observedState(up). x when not up.", events) == [(10, 30), (45, None)]


def test_days_have_names():
    events = table(24 * 60, a=[1] * 8)
    assert found("x when a > 0 and (weekday >= saturday or weekday = 'Tuesday').", events) == [
        (1440, 2880),
        (7200, 10080),
    ]


def test_a_name_with_arguments_is_an_event_or_a_fluent():
    rules = cerlab.Rules("x when door(front) until shut(front, _). y when count(door(back), 9) > 0. z when door.")
    shut = pl.DataFrame({"time": [4, 6], "who": "a", "which": ["back", "front"], "by": 7})
    forms = [
        pl.DataFrame({"time": [1, 3], "who": "a", "which": ["front", "back"]}),
        pl.DataFrame({"who": "a", "which": ["front", "back"], "start": [2, 3], "end": [3, 5]}),
    ]
    assert [brief(cerlab.recognize(rules, {"door": frame, "shut": shut}, end=20)) for frame in forms] == [
        "x(a) 2-7, y(a) 4-13, z(a) 2-3, z(a) 4-5",
        "x(a) 2-7, y(a) 4-13, z(a) 2-5",
    ]


def test_any_of_several_rules_is_enough():
    result = cerlab.recognize(cerlab.Rules("x when a > 0.\nx when b > 0."), table(a=[1, 1, 0, 0], b=[0, 1, 1, 0]))
    assert minutes(result, "x") == [(0, 30)]
    assert "ended at 00:30:00 by the rule on line 2" in str(result.why("x", "all", at=at(5)))


def test_any_column_can_be_named():
    events = table(**{"Flow [l/s]": [1, 9], "pH": [7, 7], "Größe": [2, 2], "for": [3, 3], "hour": [30, 30]})
    text = "x when 'Flow [l/s]' ≥ 5 % a comment. With a stop\n and pH == 7 and Größe != 'for' - 0 and 'hour' > 24."
    assert found(text, events) == [(10, None)]


def test_a_duration_in_a_threshold_has_a_slider_in_seconds():
    rules = cerlab.Rules("threshold(hold, 30m). threshold(span, 1h). x when max(a, span) > 0 for hold.")
    hold = rules.parameters["hold"]
    assert (hold.default, hold.high, hold.step, hold.unit) == (1800, 3600, 60, "s")
    result = cerlab.recognize(rules, table(a=[0, 1] + [0] * 9))
    settings = [{}, {"hold": "61m"}, {"hold": 0, "span": timedelta(minutes=5)}, {"span": 0}]
    assert [minutes(result.rerun(params), "x") for params in settings] == [[(10, 70)], [], [(10, 15)], []]


def test_helpers_stay_out_of_sight():
    rules = cerlab.Rules(STORM + "\ncalm when not storm and hour < 3.")
    result = cerlab.recognize(rules, FLOW)
    assert repr(rules) == "Rules(fluents: storm, calm; input events: flow)"
    assert rules.graph().edges == {("flow", "storm"), ("storm", "calm"), ("flow", "calm")}
    assert (result.counts(), result.events.rows(), result.notes) == ({"storm": 1, "calm": 1}, [], [])
    assert result["storm"].columns == ["entity", "value", "start", "end", "duration"]
    assert pickle.loads(pickle.dumps(result)).intervals.equals(result.intervals)
    expanded = cerlab.Rules(rules.expanded)
    assert (expanded.expanded, expanded.notes, expanded.expansion.rules) == (rules.expanded, [], {})
    assert cerlab.recognize(expanded, FLOW).intervals.equals(result.intervals)


def test_why_gives_the_value_the_limit_and_the_baseline():
    told = cerlab.recognize(cerlab.Rules(STORM), FLOW).why("storm", at=at(320))
    assert str(told).splitlines() == [
        "storm(all)=true holds from 2026-05-04 05:00:00 until 2026-05-04 06:30:00",
        "  began at 05:00:00 by the rule on line 2",
        "    flow 200 was above ratio * median(flow, 3d) = 150",
        "      parameter ratio is 1.5",
        "      median(flow, 3d) was 100",
        "    that lasted 1 h, from 05:00:00 until 06:00:00; 30 min needed",
        "  ended at 06:30:00 by the rule on line 2",
        "    flow 100 was below 1.1 * median(flow, 3d) = 110",
        "      median(flow, 3d) was 100",
        "    that lasted 1 h 20 min so far, from 06:30:00 on; 1 h needed",
    ]
    assert (told.began_by, told.reasons[0].rule) == (["flow"], STORM.splitlines()[1])
    assert [(signal.label, round(signal.threshold), len(signal.frame)) for signal in told.signals] == [
        ("flow", 150, 48),
        ("flow", 110, 48),
    ]


@pytest.mark.parametrize(
    ("text", "events", "minute", "reason"),
    [
        ("x when count(brake, 5m) >= 3.", happening(brake=[1, 2, 9]), 3, "but 2 brakes in the 5 min before; 3 needed"),
        ("x when count(b, 5m) = 0.", happening(b=[0, 8]), 8, "but 1 b in the 5 min before; none allowed"),
        ("observedFrom(a). x when count(b, 5m) = 0.", happening(a=[0], b=[9]), 1, "into time that was not observed"),
        (
            "x when a > 5 for 30m.",
            table(a=[9, 9, 0]),
            5,
            "but that lasted 20 min, from 00:00:00 until 00:20:00; 30 min",
        ),
        (
            "x when a > 5.",
            table(a=[9, 9, *[None] * 5, 0]),
            60,
            "fell silent at 00:45:00, after its reading at 00:10:00",
        ),
        ("x when a > 5 and b > 5.", table(a=[None, 9], b=[9, 9]), 5, "but a had no reading yet"),
        ("x when std(a, 5m) > 0.", table(a=[1, 2]), 10, "a had fewer than two readings in the 5 min before"),
        ("x when a > usual(a, 2d).", table(a=[1, 2]), 10, "no reading at this time of day in the 2 d before"),
        ("x when 1 / a > 5.", table(a=[0, 0]), 5, "1 / a > 5 had no value, as in a division by zero"),
        ("x when a > 5 until b > 5.", table(a=[9, 9], b=[9, 9]), 5, "but so did what ends it: b > 5"),
        ("x when not on.", table(on=[True, True]), 5, "but on read true at 00:00:00, which the rule excludes"),
        ("x when a > 0 and hour >= 22.", table(a=[9, 9]), 5, "but hour 0 was not at least 22"),
        ("y when a > 5. x when y.", table(a=[1, 1]), 5, "but y(all)=true does not hold at 00:05:00"),
        ("x when a > 1.", table(a=[0.99999999, 1]), 5, "but a 0.99999999 was not above 1"),
    ],
)
def test_why_not_speaks_of_what_was_written(text, events, minute, reason):
    assert reason in str(cerlab.recognize(cerlab.Rules(text), events).why_not("x", "all", at=at(minute)))


@pytest.mark.parametrize(
    ("text", "column", "advice"),
    [
        ("x when a > 5", 13, "A full stop is missing"),
        ("x when a > 5\ny when b > 5.", 13, "A full stop is missing"),
        ("X when a > 5.", 1, "begins with a small letter. Write x."),
        ("x(V) when a > 5.", 6, "The short form is: name when Condition."),
        ("x if a > 5.", 3, "The short form is: name when Condition."),
        ("x when.", 7, "A name or a number belongs here"),
        ("x when a > 5 && b.", 14, "Write 'and'"),
        ("x when a > 5, b.", 13, "Write 'and'"),
        ("x when a > 3,000.", 13, "A number has no comma"),
        ("x when a > 10%.", 14, "A % begins a comment"),
        ("x when a > 100km/h.", 12, "Other numbers have no unit"),
        ("too fast when a > 5.", 5, "Its name is one word"),
        ("limit = 30. x when a > limit.", 1, r"write threshold\(limit, 30\)"),
        ("x when count(a > 5, 1h) > 2.", 16, "To count a condition, give it a rule"),
        ("x when medain(a, span) > 2.", 8, "Did you mean 'median'?"),
        ("x when a > .5.", 12, "as in 0.5"),
        ("x when !a.", 8, "Write 'not'"),
        ("x when a => 5.", 10, "Write >= for"),
        ("x when a above 5.", 10, "Compare with"),
        ("x when (a > 5.", 14, r"A closing \) is missing"),
        ("x when a > 5 for 30 min.", 18, "A duration is one word. Write 30min"),
        ("x when a > 5 for 30x.", 18, "needs a number and a unit"),
        ("x when a > 5 for '30m'.", 18, "without quotes"),
        ("x when a > 5 for hold.", 18, r"add threshold\(hold, 30m\)"),
        ("x when a > 5 for 5m and b.", 21, "One 'for' follows a whole condition"),
        ("x when a > 5 km.", 14, "A number has no unit here"),
        ("x when avg(a, 5m) > 5.", 15, "Did you mean 'mean'"),
        ("x when mean(a) > 5.", 14, r"as in mean\(flow, 7d\)"),
        ("x when mean(a + b, 5m) > 5.", 15, "takes one name and a duration"),
        ("x when mean(a, 0s) > 5.", 16, "A window of no length"),
        ("x when usual(a, 1h) > 5.", 17, "Write a day or more"),
        ("x when mean(a, 5m).", 8, "is a number, not a condition"),
        ("x when (a > 5) + 1 > 2.", 9, "is a condition, not a number"),
        ("x when on(V).", 11, "The short form has no variables"),
        ("x when hour >= 22:30.", 16, r"daily\('22:30'\)"),
        ("x when weekday = 'Mon'.", 8, "Monday is 1"),
        ("x when daily('25:00').", 8, "is no time of day"),
        ("threshold(limit, 5). x when a > limt.", 33, "Did you mean 'limit'"),
        ("y when a > 5. x when y > 5.", 22, "y is a fluent, not a number"),
        ("flow when flow > 5.", 11, "flow rests on itself"),
        ("maxSilence(a, soon). x when a > 5.", 1, r"Write maxSilence\(flow, 10m\)"),
        ("x when y. initiatedAt(y(E)=true, T) :- happensAt(start(x(E)=true), T).", 1, r"of x has no meaning \(x, y\)"),
        (f"x when {'(' * 30}a{')' * 30}.", 34, "nested over 25 deep"),
        (f"x when {'a or ' * 300}a.", 1003, "over 400 words"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_gets_its_place_and_what_to_write(text, column, advice):
    with pytest.raises(cerlab.RuleError, match=advice) as caught:
        cerlab.Rules(f"\n{text}")
    assert (caught.value.line, caught.value.column) == (2, column)


@pytest.mark.parametrize(
    ("text", "events", "advice"),
    [
        ("x when a > 5.", table(a=["on"]), "a holds text, such as 'on'. Compare it with quoted text"),
        ("x when a.", table(a=["on"]), "Write a = 'on'"),
        ("x when a = 'on'.", table(a=[1]), "a holds no text"),
        ("x when mean(a, 5m) > 0.", table(a=[True]), "a is true or false"),
        ("x when a > 5.", happening(a=[1]), r"a is no signal.*count\(a, 1h\)"),
        ("x when a > 5 for 5m.", stream("1 a e 9"), "integer times, whose unit is unknown"),
        ("x when a.", {"a": pl.DataFrame({"time": [START]})}, "has only times"),
        ("x when not (b or not a) for 5m.", happening(a=[1]), "a is an event, which is true for an instant"),
        ("x when a.", pl.DataFrame({"time": [1], "a": 1}), r"write cerlab.signals\(table\)"),
        ("x when hour > 5.", table(a=[1]), r"observedFrom\(flow\)"),
    ],
)
def test_data_that_does_not_suit_a_rule_is_refused(text, events, advice):
    with pytest.raises(cerlab.CerlabError, match=advice):
        cerlab.recognize(cerlab.Rules(text), events)


def test_a_misspelt_signal_is_warned_of():
    with pytest.warns(cerlab.CerlabWarning, match="line 1: the data has no event 'flwo'. Did you mean 'flow'"):
        cerlab.recognize(cerlab.Rules("x when flwo > 5."), FLOW)


def test_a_monitor_reports_an_episode_with_its_true_start_and_explains_it():
    monitor = cerlab.Monitor(cerlab.Rules(STORM), window="15m")
    monitor.push(FLOW)
    changes = {
        minute: monitor.advance(at(minute)).select("change", "start", "end").rows() for minute in range(0, 480, 10)
    }
    assert {minute: rows for minute, rows in changes.items() if rows} == {
        330: [("added", at(300), None)],
        450: [("changed", at(300), at(390))],
    }
    assert "but flow 100 was not above ratio * median(flow, 3d) = 150" in str(
        monitor.result.why_not("storm", at=at(470))
    )
    assert "before the monitor's window" in str(monitor.result.why("storm", at=at(320)))


def test_a_monitor_keeps_no_more_as_time_goes_on(tmp_path):
    """Also where two conditions with `for` take turns, so that one of them always holds."""
    rules = cerlab.Rules("x when a > 0 for 20m until a <= 0 for 20m. y when x and mean(a, 1h) > 0.")
    monitor, kept = cerlab.Monitor(rules, window="1h", sink=lambda finished: None), []
    monitor.push(table(a=[1, 1, 1, 0, 0, 0] * 48))
    for hour in range(0, 48, 3):
        monitor.advance(at(60 * hour))
        carried = monitor._state.carried
        kept.append(sum(own.size for own in [*carried.tables.values(), *carried.past.values()]))
    assert max(kept[8:]) <= max(kept[:8])


@pytest.mark.parametrize("wait", ["", " for 20m"])
def test_a_monitor_keeps_no_more_while_an_episode_with_until_lasts(wait):
    rules = cerlab.Rules(f"x when a > 5{wait} until a < 0{wait}. y when count(x, 1h) > 0.")
    monitor, kept = cerlab.Monitor(rules, window="1h"), []
    monitor.push(table(a=[9, 9, 9, 1, 1, 1] * 48))
    for hour in range(0, 48, 3):
        monitor.advance(at(60 * hour))
        carried = monitor._state.carried
        kept.append(sum(own.size for own in [*carried.tables.values(), *carried.past.values()]))
    assert max(kept[8:]) <= max(kept[:8])
    assert minutes(monitor.result, "x") == [(0, None)]


def test_a_monitor_waits_for_what_other_rules_count_or_read():
    """Each `for` is far longer than the window."""
    rules = cerlab.Rules("""
        x when a > 0 for 1h. y when count(x, 4h) >= 2 for 90m. z when count(y, 20m) > 0.
        happensAt(seen(E), T) :- happensAt(a(E, 2), T), holdsAt(x(E)=true, T).
    """)
    events = table(a=[0, 1, 2, 0] + [1, 2, 1, 1, 1, 1, 1, 0] * 2 + [0] * 20)
    monitor = cerlab.Monitor(rules, window="10m")
    monitor.push(events)
    for minute in range(0, 400, 10):
        monitor.advance(at(minute))
    assert [minutes(monitor.result, name) for name in "xyz"] == [[(40, 110), (120, 190)], [(120, 280)], [(120, 140)]]
    assert monitor.result["seen"]["time"].to_list() == [at(50), at(130)]


def test_a_monitor_refuses_to_count_what_no_time_decides():
    text = "holdsFor(x(E)=true, I) :- holdsFor(on(E)=true, A), intDurLess(A, 5, I).\ny when count(x, 9) > 2."
    with pytest.raises(cerlab.RuleError, match="line 2") as caught:
        cerlab.Monitor(cerlab.Rules(text), window=10)
    assert "$" not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "readings", "expected"),
    [
        ("x when a > 5 for 30m.", [1, 1, 1, 9, *[None] * 9, 1], []),
        ("x when a > 5 for 30m.", [9, *[None] * 200, 1], []),
        ("x when a > 5 for 30m.", [1, 1, 1, 9, 9, 9, *[None] * 9, 1], [(30, 85)]),
        ("x when a > 5 for 30m.", [1, 1, 1, 9, None, None, 1], [(30, 60)]),
        ("x when a > 5 and hour < 1 for 30m.", [1, 1, 1, 9, *[None] * 9, 1], []),
        ("high when a > 5. x when high for 30m.", [1, 1, 1, 9, *[None] * 9, 1], []),
        ("x when a > 5 or b > 5 for 30m.", [1, 1, 1, 9, *[None] * 9, 1], [(0, None)]),
        ("maxSilence(a, 35m). x when a > 5 for 30m.", [1, 1, 1, 9, *[None] * 9, 1], [(30, 65)]),
    ],
)
def test_the_wait_for_a_reading_that_never_comes_does_not_count(text, readings, expected):
    assert minutes(cerlab.recognize(cerlab.Rules(text), table(a=readings, b=9)), "x") == expected


def test_why_not_tells_of_the_reading_that_never_came():
    result = cerlab.recognize(cerlab.Rules("x when a > 5 for 30m."), table(a=[1, 1, 1, 9, *[None] * 9, 1]))
    told = "lasted 10 min, from 00:30:00 until 00:40:00, when a reading was due and did not come; 30 min needed"
    assert told in str(result.why_not("x", at=at(35)))


@pytest.mark.parametrize("declaration", ["", "maxSilence(on, inf)."])
def test_a_monitor_knows_a_signal_before_its_first_reading(declaration, tmp_path):
    monitor = cerlab.Monitor(cerlab.Rules(f"{declaration} x when a > 0 and not on."), window="10m")
    for minute, state in ((0, None), (30, None), (60, False)):
        monitor.save(tmp_path / "checkpoint")
        monitor = cerlab.Monitor.load(tmp_path / "checkpoint")
        monitor.push(cerlab.signals(pl.DataFrame({"time": [at(minute)], "a": 1, "on": state})))
        monitor.advance(at(minute))
    assert minutes(monitor.result, "x") == [(60, None)]


def watched(text, first, later, path):
    """A monitor that gets the `later` inputs only long after its window has passed, and its episodes before that."""
    monitor = cerlab.Monitor(cerlab.Rules(text), window="15m")
    monitor.push(first)
    monitor.advance(at(0))
    with pytest.warns(cerlab.CerlabWarning, match="has had no frame of on.* sinks get nothing"):
        monitor.advance(at(40))
    monitor.advance(at(50))
    before = minutes(monitor.result, "x")
    monitor.push(later)
    monitor.save(path)
    monitor = cerlab.Monitor.load(path)
    monitor.advance(at(60))
    monitor.advance(at(80))
    return monitor, before


@pytest.mark.parametrize(
    ("text", "later", "meanwhile", "expected"),
    [
        ("x when a > 0 and not on.", table(on=[None] * 6 + [False]), [], [(60, None)]),
        ("y when on. x when a > 0 and not y.", table(on=[None] * 6 + [False]), [], [(60, None)]),
        ("x when a > 0 and not on.", happening(on=[60]), [], [(0, 60), (60, None)]),
        ("x when a > 0 and not on.", {"on": happening(on=[60])["on"].clear()}, [], [(0, None)]),
        ("x when a > 1 until on.", table(on=[None] * 6 + [False]), [(0, None)], [(0, 10)]),
        ("x when a > 1 until on.", happening(on=[60]), [(0, None)], [(0, 60)]),
    ],
)
def test_a_monitor_agrees_with_a_batch_however_late_a_first_frame_comes(text, later, meanwhile, expected, tmp_path):
    first = table(a=[2] + [1] * 8)
    monitor, before = watched(text, first, later, tmp_path / "checkpoint")
    with pytest.warns(cerlab.CerlabWarning, match="the data has no event 'on'"):
        assert before == found(text, first) == meanwhile
    assert minutes(monitor.result, "x") == found(text, first | later) == expected
    *_, (_, replayed) = cerlab.replay(cerlab.Rules(text), first | later, window="2h", step="40m")
    assert minutes(replayed, "x") == expected


@pytest.mark.filterwarnings("ignore:The monitor has had no frame")
@pytest.mark.parametrize(("most", "later", "sent"), [(100, {}, 0), (3, {}, 1), (100, happening(on=[70]), 1)])
def test_the_wait_for_a_first_frame_ends_when_it_comes_or_at_a_limit(most, later, sent, monkeypatch):
    monkeypatch.setattr(first_frames, "MOST_KEPT", most)
    finished = []
    monitor = cerlab.Monitor(cerlab.Rules("x when a > 1 or not on and a < 0."), window="10m", sink=finished.append)
    monitor.push(table(a=[2] + [1] * 8) | later)
    for minute in (0, 30, 60):
        monitor.advance(at(minute))
    assert len(finished) == sent


def test_a_monitor_warns_once_of_a_signal_that_its_source_never_gives():
    monitor = cerlab.Monitor(cerlab.Rules("x when a > 1. y when flow > 1."), window="15m")
    readings = [
        {"event": name, "time": at(minute), "site": "s", "value": 2} for minute in range(40) for name in ("a", "fm")
    ]
    monitor.take(readings[:30])
    with pytest.warns(cerlab.CerlabWarning, match="read flow, of which no record .* has given a and fm"):
        monitor.take(readings[30:60])
    monitor.take(readings[60:])
    assert minutes(monitor.result, "x") == [(0, None)]


@pytest.mark.parametrize("through", ["high", "higher"])
def test_a_rule_that_cannot_be_judged_is_not_false(through):
    text = "high when a > 5. higher when high. x when b > 0 and not "
    events = table(a=[None, 1, 1, 9, 1, *[None] * 6, 1], b=[1] * 12)
    assert found(f"{text}{through}.", events) == found(f"{text}a > 5.", events) == [(10, 30), (40, 75), (110, None)]
    told = str(cerlab.recognize(cerlab.Rules(f"{text}{through}."), events).why_not("x", at=at(90)))
    assert f"but {through} could not be judged" in told
    assert "a had no reading: it fell silent at 01:15:00" in told


def test_no_episode_is_found_absent_where_it_could_not_be_judged():
    rules = cerlab.Rules("high when a > 5. x when count(high, 20m) = 0.")
    result = cerlab.recognize(rules, table(a=[1] * 4 + [None] * 6 + [1] * 4))
    assert minutes(result, "x") == [(20, 65), (120, None)]
    assert "covered time in which high could not be judged" in str(result.why_not("x", at=at(110)))


def test_an_exp_that_overflows_is_unknown():
    assert found("x when not exp(a) < 5.", table(a=[2, 1000, 2])) == [(0, 10), (20, None)]


def test_a_rule_on_events_is_false_for_an_entity_that_only_its_reader_observes():
    events = happening(motion=[0, 30], medicine=[20]) | table(awake=[1] * 4)
    assert found("dosed when count(medicine, 5m) > 0. x when awake and not dosed.", events) == [(5, 20), (25, None)]


def test_a_text_in_other_capitals_is_pointed_out():
    with pytest.warns(cerlab.CerlabWarning, match="fuel never reads 'Diesel'. Did you mean 'diesel'"):
        assert found("x when fuel = 'Diesel'.", table(fuel=["diesel", "petrol"])) == []


WHOLE = """threshold(level, 2). threshold(hold, 20m). maxSilence(b, hold). tank(all). own(all, 3).
x when a > level * median(a, 1h) and not on for hold until abs(change(b, 25m)) < own or mode = 'eco' for 5m.
y when (x or count(tick, 30m) = 0) and tank and 1 <= weekday < 6 and a / b > usual(a, 1d) until daily('1:00')."""
STRAY = [*"()'\".,%_0X", "''", "1e999", "0s", "400w", "true", "when", "not", "**", "f(1)", "$", "é", "\0", "9" * 400]


@pytest.mark.filterwarnings("ignore::cerlab.core.errors.CerlabWarning")
def test_mutated_rules_run_and_are_explained_or_get_our_own_error():
    rng, words = random.Random(0), list(re.finditer(r"\w+|[<>=]+|\S", WHOLE))
    events = table(a=[1, 9, 9, 0], b=[0.0, 1, 1, 5], on=[True, False] * 2, mode=["eco"] * 4) | happening(tick=[15])
    for _ in range(int(os.environ.get("CERLAB_FUZZ_ROUNDS", 25))):
        word = rng.choice(words)
        text = (
            WHOLE[: word.start()]
            + rng.choice(["", rng.choice(STRAY), *[rng.choice(words)[0]] * 3])
            + WHOLE[word.end() :]
        )
        try:
            result = cerlab.recognize(cerlab.Rules(text), events)
            told = [result.why(name, "all", at=at(minute)) for name in result.fluents for minute in (0, 15)]
        except cerlab.CerlabError as error:
            told = [error]
        assert not re.search(r"\$\w|Entity", str(told).replace("$" + WHOLE[word.end() :][:1], "")), text
