"""How far before its own time each rule reads, which is how long a monitor keeps what has left its window."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cerlab.calculus.columns.cells import Cells, to_floats
from cerlab.calculus.columns.rows import TIME, Rows
from cerlab.calculus.columns.tables import Table
from cerlab.calculus.compile.conditions.comparisons import Compare, Is
from cerlab.calculus.compile.conditions.facts import Fact, Member
from cerlab.calculus.compile.conditions.nested import Aggregate, First
from cerlab.calculus.compile.conditions.readings import Usual
from cerlab.calculus.compile.conditions.timed import Timed
from cerlab.calculus.compile.goal import Body, Goal
from cerlab.calculus.compile.plans import Node
from cerlab.calculus.compile.ranges import Gap, Instant
from cerlab.calculus.evaluate.background import Background
from cerlab.calculus.language.terms import RuleError, Term, Var, arguments, signature, variables


class Extent(NamedTuple):
    """The least and the greatest value that some arithmetic can have."""

    least: float = -math.inf
    most: float = math.inf


class Reach:
    """`lengths` has the longest look back at each node that has one, in the numbers that rules write.

    A time that is worked out may be rounded to a `tick`, so each step back counts for that much more.
    """

    def __init__(self, background: Background, tick: float) -> None:
        self._background, self._tick = background, tick
        self.lengths: dict[Node, float] = {}
        for node in background.rules.nodes:
            for plan in node.plans:
                if plan.reads_past:
                    self._examine(plan.goals, {}, {TIME: 0})

    def _examine(self, body: Body, extents: dict[Var, Extent], ages: dict[Var, float]) -> dict[Var, float]:
        """Notes the look backs of a body, and gives the greatest age of each time, from those of the body around it."""
        goals, extents, ages = list(_conjuncts(body)), dict(extents), dict(ages)
        for _ in range(2):  # A bound may be written before what it rests on.
            for goal in goals:
                for var, found in self._extents(goal, extents):
                    known = extents.get(var, Extent())
                    extents[var] = Extent(max(known.least, found.least), min(known.most, found.most))
        gaps = [gap for goal in goals for gap in goal.gaps]
        self._age(gaps, extents, ages)
        for goal in goals:
            inner = [self._examine(branch, extents, ages) for branch in goal.branches]
            if isinstance(goal, Aggregate) and isinstance(goal.result, Instant) and goal.at:
                ages[goal.result] = max((own.get(goal.at, math.inf) for own in inner), default=0)
                self._age(gaps, extents, ages)
        for goal in goals:
            if isinstance(goal, Timed) and goal.recalls:
                age = ages.get(goal.at, math.inf)
                if isinstance(goal, Usual):
                    age += goal.reach(_extent(goal.length, extents).most)
                if age == math.inf:
                    raise _unbounded(goal, [gap for gap in gaps if gap.earlier is goal.at], extents)
                self.lengths |= {source: max(age, self.lengths.get(source, 0)) for source in goal.sources}
        return ages

    def _age(self, gaps: list[Gap], extents: dict[Var, Extent], ages: dict[Var, float]) -> None:
        for _ in gaps:  # No chain is longer than this.
            for gap in gaps:
                age = ages.get(gap.later, math.inf) + max(_extent(gap.most, extents).most, -1e18) + self._tick
                ages[gap.earlier] = max(min(age, ages.get(gap.earlier, math.inf)), 0)

    def _extents(self, goal: Goal, extents: dict[Var, Extent]) -> Iterator[tuple[Var, Extent]]:
        """What a goal says of the values of its variables."""
        symbols = self._background.symbols
        if isinstance(goal, Fact) and not goal.sources:
            facts = self._background.facts.get(goal.signature, Table.empty(len(goal.args)))
            rows = Rows(facts.size, symbols).match(goal.args, facts.columns)
            yield from ((var, _extent_of(rows[var])) for var in goal.variables)
        elif isinstance(goal, Member):
            yield from ((var, _extent_of(symbols.cells(goal.items))) for var in goal.variables)
        elif isinstance(goal, Is) and isinstance(goal.result, Var):
            yield goal.result, _extent(goal.args[0], extents)
        elif isinstance(goal, Compare) and goal.name != "=\\=":
            small, large = goal.args[::-1] if goal.name in (">", ">=") else goal.args
            for lower, upper in [(small, large), (large, small)] if goal.name == "=:=" else [(small, large)]:
                if isinstance(lower, Var):
                    yield lower, Extent(most=_extent(upper, extents).most)
                if isinstance(upper, Var):
                    yield upper, Extent(least=_extent(lower, extents).least)


def _conjuncts(body: Body) -> Iterator[Goal]:
    for goal in body:
        yield from _conjuncts(goal.branches[0]) if isinstance(goal, First) else [goal]


def _extent_of(cells: Cells) -> Extent:
    numbers = to_floats(cells)
    numbers = numbers[~np.isnan(numbers)]
    return Extent(float(numbers.min()), float(numbers.max())) if len(numbers) else Extent(0, 0)


def _extent(expression: Term, extents: dict[Var, Extent]) -> Extent:
    if isinstance(expression, int | float):
        return Extent(expression, expression)
    if isinstance(expression, Var):
        return extents.get(expression, Extent())
    match signature(expression)[0], [_extent(arg, extents) for arg in arguments(expression)]:
        case "+" | "float", [only]:
            return only
        case "-", [only]:
            return Extent(-only.most, -only.least)
        case "abs", [only]:
            return Extent(0, max(only.most, -only.least))
        case "round" | "integer" | "floor" | "ceiling" | "truncate", [only]:
            return Extent(only.least - 1, only.most + 1)
        case "+", [left, right]:
            return _spanning(left.least + right.least, left.most + right.most)
        case "-", [left, right]:
            return _spanning(left.least - right.most, left.most - right.least)
        case "*", [left, right]:
            return _spanning(*(one * other if one and other else 0 for one in left for other in right))
        case "/", [left, right] if right.least > 0 or right.most < 0:
            return _spanning(*(one / other for one in left for other in right))
        case "//" | "div", [left, right] if right.least > 0 or right.most < 0:
            return _spanning(*(one / other + rounding for one in left for other in right for rounding in (-1, 1)))
        case "mod", [_, right]:
            return Extent(min(right.least, 0), max(right.most, 0))
        case "min", [left, right]:
            return Extent(*map(min, left, right))
        case "max", [left, right]:
            return Extent(*map(max, left, right))
    return Extent()


def _spanning(*numbers: float) -> Extent:
    return Extent() if any(map(math.isnan, numbers)) else Extent(min(numbers), max(numbers))


def _unbounded(goal: Timed, gaps: list[Gap], extents: dict[Var, Extent]) -> RuleError:
    lengths = variables(*(gap.most for gap in gaps))
    unknown = next((var for var in lengths if extents.get(var, Extent()).most == math.inf), None)
    advice = f"State the most that {unknown} can be, as in {unknown} =< 600"
    return goal.place.error(
        f"Nothing limits how far back {goal.name} is read at {goal.time}, so a monitor would need every record. "
        f"{advice if unknown else f'Add a bound such as T - {goal.time} < 300'}, or use recognize, which needs none."
    )
