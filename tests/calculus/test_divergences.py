"""Inputs on which RTEC is wrong, fails, surprises or depends on the window, each with the right answer."""

import pytest

import cerlab
from tests.calculus.support import HERE, Case, brief, monitored

pytestmark = pytest.mark.filterwarnings("ignore::cerlab.core.errors.CerlabWarning")

SILENTLY_WRONG = {
    "event_from_input_events": "alarm(a) 4-, big(a) 3",
    "event_from_event": "on(a) 4-, first(a) 3, second(a) 3",
    "manual_value_from_domain": "m(a)=hi 10-, m(a)=lo 4-10",
    "value_unbound_grounding": "m(a)=1 4-7, m(a)=2 7-",
    "body_disjunction": "",
    "body_if_then_else": "f(a)=hi 4-7, f(a)=lo 7-",
    "two_grounding_clauses": "on(a) 4-, on(b) 5-",
    "fluent_constant_argument": "at(a,north) 4-, at(a,south) 10-",
    "event_constant_argument": "fell(a) 10-, on(a) 4-10, change(a,fall) 9, change(a,rise) 3",
    "holdsat_in_helper": "f(a) 6-, on(a) 4-",
    "start_inside_not": "on(a) 4-",
    "sd_value_chain": "f(a)=no 1-4, f(a)=no 9-, f(a)=yes 4-9, on(a) 4-9",
    "quoted_atom": "",
    "allen_manual_mode_names": "f(a) 6-9, g(a) 3-6, h(a) 9-13, hot(a) 6-13, on(a) 3-9",
    "allen_no_pair": "f(a) 7-9, hot(a) 7-9, on(a) 3-5",
    "input_intervals_touching": "f(a) 2-8, f(a) 12-18, stop(a) 7, stop(a) 17",
    "input_points_dynamic_domain": "f(a) 4-6, stop(a) 5",
    "cycle_tie": "on(a) 7-",
    "deadline_fires_after_break": "s(a)=held 9-21, s(a)=held 23-, s(a)=off 8-9, s(a)=on 3-8, s(a)=on 21-23",
    "deadline_two_values_at_once": "s(a)=on 3-8",
    "unsorted_arrival": "on(a) 4-",
}
WINDOW_DEPENDENT = {
    "deadline_of_cancelled_initiation": "",
    "deadline_tie_reinitiation": "s(a)=on 4-9",
    "deadline_tie_rival_value": "s(a)=on 3-8",
    "start_at_window_edge": (
        "c(a) 6-11, c(a) 13-14, c(a) 15-17, f(a) 6-, g(a) 11-, on(a) 6-11, on(a) 13-14, on(a) 15-17, "
        "e(a) 10, e(a) 13, e(a) 16, s(a) 5, s(a) 12, s(a) 14"
    ),
    "start_replayed_at_edge": "hot(a) 3-, on(a) 6-",
    "tick_late_termination": "on(a) 20-60",
    "complement_start_depends_on_window": "idle(a) 1-4, on(a) 4-",
    "dynamic_domain_forgets": "idle(a) 1-14, idle(a) 17-, on(a) 14-17",
    "allen_before_window": "f(a) 17-19, hot(a) 17-19, on(a) 3-5",
}
FAILING = {
    "deadline_loop": (
        "s(a)=off 9-12, s(a)=off 17-20, s(a)=off 25-28, s(a)=on 4-9, s(a)=on 12-17, s(a)=on 20-25, s(a)=on 28-"
    ),
    "deadline_two_into_one_cycle": "s(a)=free 0-4, s(a)=free 13-, s(a)=one 4-13",
    "deadline_target_ungrounded": "s(a)=on 4-9",
    "not_prefix": "odd(a) 3-, on(a) 4-",
    "blank_line": "on(a) 4-7",
}
SURPRISING = {
    "two_holdsfor_rules": "f(a) 3-5, f(a) 7-9, hot(a) 7-9, on(a) 3-5",
    "holdsfor_unbound": "any() 3-5, any() 7-9, on(a) 3-5, on(b) 7-9",
    "value_outside_grounding": "m(a)=hi 10-, m(a)=lo 4-10",
    "input_intervals_undeclared": "f(a) 2-5, stop(a) 4",
    "input_points_holdsat": "f(a) 4-",
    "time_zero": "",
    "initially_late_start": "on(a) 10-16",
    "deadline_initially": "s(a)=on 0-21",
    "off_tick": "on(a) 20-50",
    "number_like_ids": "on(007) 4-",
}
RIGHT = SILENTLY_WRONG | WINDOW_DEPENDENT | FAILING | SURPRISING


def case(name):
    return Case(HERE / "divergences" / name)


def test_every_input_has_an_answer():
    assert {folder.name for folder in (HERE / "divergences").iterdir()} == {*RIGHT, "cycle_through_sd"}


@pytest.mark.parametrize("name", RIGHT)
def test_one_window(name):
    assert brief(cerlab.recognize(*case(name).load(), **case(name).bounds)) == RIGHT[name]


def test_a_cycle_through_an_interval_rule_is_an_error():
    with pytest.raises(cerlab.RuleError, match="cycle through the holdsFor rule of lit"):
        case("cycle_through_sd").load()


@pytest.mark.usefixtures("always_rerun")
@pytest.mark.parametrize(("window", "step"), [(1, 1), (5, 5), (7, 3), (20, 10)])
@pytest.mark.parametrize("name", [*WINDOW_DEPENDENT, *FAILING, "cycle_tie", "deadline_fires_after_break"])
def test_a_monitor_ends_with_the_same_answer_under_any_window(name, window, step):
    tick = case(name).bounds["tick"]
    assert brief(monitored(*case(name).load(), window * tick, step * tick, **case(name).bounds)) == RIGHT[name]


@pytest.mark.parametrize("window", [2, 5, 10])
@pytest.mark.parametrize("name", [name for name in WINDOW_DEPENDENT if name != "dynamic_domain_forgets"])
def test_replayed_windows_add_up_to_the_same_answer(name, window):
    """Not for an entity that is first seen late: earlier windows cannot know of it."""
    bounds = case(name).bounds
    width = window * bounds["tick"]

    def points(result, after, until):
        times = range(after + bounds["tick"], until + 1, bounds["tick"])
        rows = result.intervals.rows()
        held = {(f, *args, v, t) for f, args, v, start, end in rows for t in times if start <= t < (end or t + 1)}
        return held | {(event, *args, time) for event, args, time in result.events.rows()}

    windows = cerlab.replay(*case(name).load(), window=width, step=width, **bounds)
    replayed = set().union(*(points(result, now - width, now) for now, result in windows))
    assert replayed == points(cerlab.recognize(*case(name).load(), **bounds), bounds["start"], bounds["end"])


@pytest.mark.parametrize(
    ("name", "note"),
    [
        ("time_zero", "ignored: 1"),
        ("off_tick", "between ticks.*: 4"),
        ("value_outside_grounding", "no grounding allows values such as mid"),
    ],
)
def test_a_record_that_is_ignored_or_moved_is_warned_of(name, note):
    with pytest.warns(cerlab.CerlabWarning, match=note):
        cerlab.recognize(*case(name).load(), **case(name).bounds)
