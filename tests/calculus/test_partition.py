import pytest

import cerlab
from cerlab.calculus import partition_keys
from tests.calculus.support import ON


def test_the_key_may_stand_at_any_position():
    rules = cerlab.Rules("initiatedAt(at(Z, V)=true, T) :- happensAt(enter(V, Z), T), \\+ happensAt(halt(V), T).")
    assert partition_keys(rules) == {"at": 1, "enter": 0, "halt": 0}


@pytest.mark.parametrize(
    "rule",
    [
        "initiatedAt(near(A, B)=true, T) :- happensAt(up(A), T), holdsAt(on(B)=true, T).",
        "terminatedAt(on(_)=true, T) :- happensAt(down(_), T).",
        "initiatedAt(on(X)=true, T) :- happensAt(up(X), T), \\+ holdsAt(on(boss)=true, T).",
        "happensAt(crowd(X), T) :- happensAt(up(X), T), aggregate_all(count, holdsAt(on(_)=true, T), N), N > 1.",
        "holdsFor(any=true, I) :- holdsFor(on(_)=true, I).",
    ],
)
def test_a_rule_that_relates_entities_is_named(rule):
    with pytest.raises(cerlab.RuleError, match=r"line 4.*cannot be split by entity"):
        partition_keys(cerlab.Rules(ON + rule))
