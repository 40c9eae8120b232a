"""Comparisons of times, however they are written, in the one form `later - earlier < Length`."""

import math
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from itertools import product
from typing import TypeAlias

from cerlab.calculus.columns.cells import SMALL
from cerlab.calculus.compile.conditions.comparisons import Compare, Is, Precedes, Unifies
from cerlab.calculus.compile.conditions.times import Apart
from cerlab.calculus.compile.goal import Goal
from cerlab.calculus.language.terms import Compound, Term, Var, arguments, signature, variables

# The factor of each part of a sum. The parts are times and terms without any; None stands for the number 1.
Sum: TypeAlias = dict[Term | None, Fraction]

_FORWARD = {"<": "<", "=<": "=<", "@<": "<", "@=<": "=<", **dict.fromkeys(("=:=", "is", "=", "=="), "=:=")}
_BACKWARD = {">": "<", ">=": "=<", "@>": "<", "@>=": "=<"}


class Linear:
    """`instants` has the column of each time variable. `aliases` are other variables that `is` computes from those."""

    def __init__(self, instants: Mapping[Var, Var]) -> None:
        self.instants = instants
        self.aliases: dict[Var, Sum] = {}
        self._extremes: dict[Term, Term] = {}  # Likewise those that are the max, min or abs of something.

    def copy(self) -> "Linear":
        linear = Linear(self.instants)
        linear.aliases, linear._extremes = dict(self.aliases), dict(self._extremes)
        return linear

    def learn(self, goal: Goal) -> None:
        """Notes an alias, such as `Since is T - 300` or `Elapsed is T - T0`."""
        if not (isinstance(goal, Is) and isinstance(goal.result, Var)) or goal.result in self.instants:
            return
        parts = self._sum(goal.args[0])
        if parts is None:
            self._extremes.setdefault(goal.result, goal.args[0])
        elif any(part in self.instants for part in parts):
            self.aliases.setdefault(goal.result, parts)

    def rests_on(self, aliases: Iterable[Var]) -> list[Var]:
        """The variables that may take the place of these in a rewritten goal."""
        found: list[Var] = []
        for var in aliases:
            for each in (var, *variables(self._extremes.get(var, var))):
                found += variables(each, *filter(None, self.aliases.get(each, ())))
        return found

    def rewritten(self, goal: Goal) -> list[Goal]:
        """What the goal says of how far times lie apart and, unless that is all it says, the goal itself."""
        relation = (_FORWARD | _BACKWARD).get(goal.name)
        if isinstance(goal, Is) and goal.result in self.instants:
            sides = goal.written[::-1]
        elif isinstance(goal, Compare) or (isinstance(goal, Precedes | Unifies) and {*goal.args} <= {*self.instants}):
            sides = goal.args
        else:
            return [goal]
        if relation is None:
            return [goal]
        small, large = sides[::-1] if goal.name in _BACKWARD else sides
        pairs = [(small, large)] if relation == "=:=" else product(self._each(small, "max"), self._each(large, "min"))
        found = [self._apart(goal, relation, Compound("-", pair)) for pair in pairs]
        return [*filter(None, found), *([] if all(found) else [goal])]

    def _each(self, side: Term, extreme: str) -> Sequence[Term]:
        """The terms of which a side is the max, or the min. A comparison with that side holds for each of them."""
        term = self._extremes.get(side, side)
        if signature(term) == ("abs", 1) and extreme == "max":
            return [*arguments(term), Compound("-", arguments(term))]
        return arguments(term) if signature(term) == (extreme, 2) and self._sum(term) is None else [side]

    def _apart(self, goal: Goal, relation: str, difference: Term) -> Apart | None:
        """The goal for `difference < 0`, or for another relation."""
        parts = self._sum(difference) or {}
        times = sorted(
            (part for part in parts if isinstance(part, Var) and part in self.instants), key=parts.__getitem__
        )
        if len(times) != 2 or parts[times[0]] != -parts[times[1]]:
            return None
        earlier, later = times
        rest = {part: factor for part, factor in parts.items() if part not in times}
        length = _as_term(_scaled(rest, -1 / parts[later]))
        return Apart(relation, (length,), later=self.instants[later], earlier=self.instants[earlier], place=goal.place)

    def _sum(self, term: Term) -> Sum | None:
        """None if a time stands in something else than a sum with constant factors."""
        if isinstance(term, int | float) and math.isfinite(term):
            return {None: Fraction(str(term))} if term else {}
        if isinstance(term, Var):
            return self.aliases.get(term, {term: Fraction(1)})
        operands = [self._sum(arg) for arg in arguments(term)]
        match signature(term)[0], operands:
            case "+", [dict(only)]:
                return only
            case "-", [dict(only)]:
                return _scaled(only, Fraction(-1))
            case "+", [dict(left), dict(right)]:
                return _added(left, right)
            case "-", [dict(left), dict(right)]:
                return _added(left, _scaled(right, Fraction(-1)))
            case "*", [dict(left), dict(right)] if {None} in (set(left), set(right)):
                return _scaled(right, left[None]) if set(left) == {None} else _scaled(left, right[None])
            case "/", [dict(left), dict(right)] if set(right) == {None}:
                return _scaled(left, 1 / right[None])
        has_time = any(var in self.instants or var in self.aliases for var in variables(term))
        return None if has_time else {term: Fraction(1)}


def _scaled(parts: Sum, factor: Fraction) -> Sum:
    return {part: own * factor for part, own in parts.items()}


def _added(left: Sum, right: Sum) -> Sum:
    totals = {part: left.get(part, Fraction()) + right.get(part, Fraction()) for part in left | right}
    return {part: factor for part, factor in totals.items() if factor}


def _as_term(parts: Sum) -> Term:
    total: Term = 0
    for part, factor in parts.items():
        term: Term = int(factor) if factor.denominator == 1 and abs(factor) < SMALL else float(factor)
        if part is not None and abs(factor) == 1:
            term = part if factor == 1 else Compound("-", [part])
        elif part is not None:
            term = Compound("*", [term, part])
        total = term if total == 0 else Compound("+", [total, term])
    return total
