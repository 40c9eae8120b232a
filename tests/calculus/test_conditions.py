"""A kind of condition is one class and its registration, as docs/engine.md says."""

import numpy as np
import pytest

import cerlab
from cerlab.calculus.columns.cells import to_floats
from cerlab.calculus.compile import goal
from tests.calculus.support import brief, monitored, run, stream

RULES = """
initiatedAt(on(X)=true, T) :- multipleOf(N, 3), happensAt(reading(X, N), T).
terminatedAt(on(X)=true, T) :- happensAt(reading(X, N), T), \\+ multipleOf(N, 3).
"""
RECORDS = "1 reading a 4, 5 reading a 9, 12 reading a 10"


class MultipleOf(goal.Goal):
    is_test = True

    def solve(self, rows, solver):
        number, divisor = (to_floats(rows.number(arg)) for arg in self.args)
        return rows.where(np.broadcast_to(number % divisor == 0, rows.size))

    def worded(self, words, passed):
        number, divisor = self.args
        return f"{words.quantity(number)} was {'a' if passed else 'no'} multiple of {words.text(divisor)}"


@pytest.fixture
def registered():
    @goal.reads("multipleOf", arity=2, form="multipleOf(N, Divisor)")
    def read(name, args, place):
        return MultipleOf(name, args, place=place)

    yield
    del goal.READERS["multipleOf", 2], goal.FORMS["multipleOf"]


@pytest.mark.usefixtures("registered")
def test_a_new_kind_is_ordered_solved_explained_and_monitored():
    rules = cerlab.Rules(RULES)
    result = cerlab.recognize(rules, stream(RECORDS))
    assert brief(result) == brief(monitored(rules, stream(RECORDS), 4, 2, 0, 12, 1)) == "on(a) 6-13"
    assert "x1 9 was a multiple of 3" in str(result.why("on", "a", at=8))
    assert "but x1 4 was no multiple of 3" in str(result.why_not("on", "a", at=3))
    assert run(RULES, "1 reading a 2.0, 5 reading a 6.0, 8 reading a 6.5") == "on(a) 6-9"
    with pytest.raises(cerlab.RuleError, match=r"Write multipleOf\(N, Divisor\)"):
        cerlab.Rules(RULES.replace("N, 3", "N"))


@pytest.mark.usefixtures("registered")
def test_a_monitor_refuses_a_kind_that_looks_further_back_than_it_retains(monkeypatch):
    monkeypatch.setattr(MultipleOf, "looks_back", goal.LookBack.EVERYTHING)
    with pytest.raises(cerlab.RuleError, match="With multipleOf here"):
        cerlab.Monitor(cerlab.Rules(RULES), window=5)


def test_lists_that_python_takes_for_equal_are_told_apart():
    rules = """
    happensAt(whole(N), T) :- happensAt(e(N), T), member(N, [1, 2]).
    happensAt(decimal(N), T) :- happensAt(e(N), T), member(N, [1.0, 2.0]).
    """
    with pytest.warns(cerlab.CerlabWarning, match="1.0 never equals"):
        assert run(rules, "5 e 1") == "whole(1) 5"


def test_groundings_that_differ_only_in_their_lists_all_count():
    rules = """
    grounding(on(X)=true) :- member(X, [a, b]).
    grounding(on(X)=true) :- member(X, [c, d]).
    initiatedAt(on(_X)=true, T) :- happensAt(power, T).
    """
    assert run(rules, "5 power") == "on(a) 6-, on(b) 6-, on(c) 6-, on(d) 6-"
