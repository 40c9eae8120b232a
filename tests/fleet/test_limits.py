"""`limit_kmh` is what the rule that began an episode compared the speed with."""

import polars as pl
import pytest

from cerlab import Rules, fleet
from tests.fleet.drives import at, drive

SHIPPED = fleet.RULES.read_text(encoding="utf-8")
FIXES = drive([30, 50, 50, 30, 70, 70, 30], 10, frozen_precipitation=True)
ENDS = "terminatedAt(fast(V)=_, T) :- happensAt(moving(V, S), T), S < 35."


def limits(rules, fluent="fast", **options):
    result = fleet.recognize(FIXES, rules=rules, **options)
    monitor = fleet.Monitor(rules, window="1m", **options)
    monitor.push(FIXES)
    for hours in (1, 5, 9):
        monitor.advance(at(3600 * hours))
    assert monitor.result[fluent].equals(result[fluent])
    return result[fluent]["limit_kmh"].to_list()


def test_a_limit_from_the_data_is_also_that_of_what_builds_on_speeding():
    rules = SHIPPED.replace("    limitAt(V, Limit, T),", "    posted(V, Limit),")
    facts = {"posted": pl.DataFrame({"vehicle": ["a"], "limit": [40]})}
    assert limits(rules, "highSpeed", facts=facts) == limits(rules, "dangerousDriving", facts=facts) == [40, 40]


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("S > 40", [40, 40]),
        ("45.5 =< S", [45.5, 45.5]),
        ("speedLimit(V, L), S > L / 2 + 10", [55]),
        ("S > 5, S > 40, S < 200", [40, 40]),
        ("(S > 60 ; S > 45)", [45, 45]),
        ("happensAt(position(V, Lat, _), T), (Lat < 50.004 -> L = 40 ; L = 60), S > L", [40, 60]),
        ("S > 5, Excess is S - 40, Excess > 0", [None, None]),
        ("S > 5, \\+ S =< 40", [None, None]),
        ("S * 0.62 > 25", [None, None]),
    ],
)
def test_the_limit_is_the_number_that_the_speed_exceeded(condition, expected):
    assert limits(f"initiatedAt(fast(V)=true, T) :- happensAt(moving(V, S), T), {condition}.\n{ENDS}") == expected


def test_a_derived_event_hands_on_its_limit_unless_the_speed_is_tested_again():
    rules = f"happensAt(over(V, S), T) :- happensAt(moving(V, S), T), S > 40.\n{ENDS}\n"
    assert limits(rules + "initiatedAt(fast(V)=true, T) :- happensAt(over(V, _), T).") == [40, 40]
    assert limits(rules + "initiatedAt(fast(V)=true, T) :- happensAt(over(V, S), T), S > 60.") == [None]


def test_each_value_of_a_fluent_has_its_own_limit():
    rules = f"""{ENDS}
        initiatedAt(fast(V)=mild, T) :- happensAt(moving(V, S), T), S > 40, S =< 60.
        initiatedAt(fast(V)=gross, T) :- happensAt(moving(V, S), T), S > 60.
    """
    assert limits(rules) == [40, 60]
    assert fleet.recognize(FIXES, rules=rules).episodes("fast", bridge="1m")["limit_kmh"].sort().to_list() == [40, 60]


def test_a_predicate_in_python_hides_its_limit():
    text = f"initiatedAt(fast(V)=true, T) :- happensAt(moving(V, S), T), S > 5, tooFast(S).\n{ENDS}"
    assert limits(Rules(text, predicates={"tooFast": lambda speed: speed > 40})) == [None, None]


def test_a_rule_that_compares_no_speed_has_no_limit():
    assert limits(f"{SHIPPED}\ninitiatedAt(icy(V)=true, T) :- happensAt(iceOnRoad(V), T).", "icy") == [None]


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("speed > 40", [40, 40]),
        ("speed > limit", [45, 45]),
        ("speed > limit + speedTolerance", [45, 45]),
        ("1.5 * limit < speed", [67.5]),
        ("speed > 5 and speed > 40 and speed < 200", [40, 40]),
        ("speed > 40 for 10s", [40, 40]),
        ("speed > 60 or (speed > 40 and lat < 50.004)", [None, None]),
        ("(speed > 40 and lat > 50.004) or (speed > 40 and lat < 50.004)", [40, 40]),
        ("highSpeed and not stopped", [45, 45]),
        ("not speed > 40", [None] * 3),
        ("speed * 0.62 > 25", [None, None]),
    ],
)
def test_a_short_rule_has_the_limit_that_it_compares_the_speed_with(condition, expected):
    assert limits(f"threshold(speedLimit, 45).\nfast when {condition}.") == expected


def test_a_short_rule_has_the_limit_of_the_episodes_start():
    posted = FIXES.with_columns(
        speedLimit=pl.Series([40, 40, 20, 20, 20, 60, 60]), door=pl.Series([0, 0, 1, 1, 1, 1, 1])
    )
    result = fleet.recognize(posted, rules="fast when speed > limit and door > 0.")
    assert result["fast"]["limit_kmh"].to_list() == [20]


def test_a_holds_for_rule_has_the_limit_of_what_it_builds_on():
    rules = """
        calm when speed < 60.
        holdsFor(fast(V)=true, I) :-
            holdsFor(highSpeed(V)=true, A), holdsFor(calm(V)=true, B), relative_complement_all(A, [B], I).
    """
    assert limits(rules, params={"speedLimit": 40}) == [40]
