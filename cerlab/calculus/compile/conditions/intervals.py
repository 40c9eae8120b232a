"""The conditions of holdsFor rules, which read, combine and filter lists of intervals."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import reduce
from itertools import chain, islice, product
from typing import ClassVar, Self, TypeAlias

import numpy as np

from cerlab.calculus.columns import algebra
from cerlab.calculus.columns.algebra import IntervalLists
from cerlab.calculus.columns.cells import filled
from cerlab.calculus.columns.rows import Rows
from cerlab.calculus.columns.tables import Table
from cerlab.calculus.compile.conditions.facts import EverHolds
from cerlab.calculus.compile.goal import Goal, LookBack, Scope, Solving, Words, lacking, order, reads, schedule
from cerlab.calculus.compile.plans import Lookup, Space, Tables
from cerlab.calculus.language.program import FOUND, fluent_pattern
from cerlab.calculus.language.terms import Place, Term, Var, arguments, show, signature
from cerlab.core.errors import did_you_mean

# Each way for a list to hold at all, as the pairs that must then hold somewhere.
Support: TypeAlias = list[tuple["HoldsFor", ...]]

_MOST_WAYS = 8  # An intersection with more is listed by one operand alone.


class GivesIntervals(Goal):
    """A goal whose `result` is a list of intervals."""

    subtracts: ClassVar[bool] = False  # Whether more time in an operand can mean less in the result.

    @property
    def operands(self) -> tuple[Term, ...]:
        """The lists that it is made from."""
        return self.args

    @abstractmethod
    def support(self, operands: Sequence[Support]) -> Support:
        """The ways in which its result can hold, given those of its operands."""

    def lies_within(self, operands: Sequence[set[Term]]) -> set[Term]:
        """The lists that its result surely lies within, given those that its operands do."""
        return set()

    def _giving(self, rows: Rows, lists: IntervalLists) -> Rows:
        assert isinstance(self.result, Var)
        return rows.binding({self.result: lists})


@dataclass(eq=False)
class HoldsFor(Lookup, GivesIntervals):
    """`holdsFor(F=V, I)`. It is `optional` if nothing else reads the variables that it binds."""

    _: KW_ONLY
    optional: bool = False

    @property
    def space(self) -> Space:
        return "fluent"

    @property
    def operands(self) -> tuple[Term, ...]:
        return ()

    def needs(self, bound: set[Var], awaited: set[Var]) -> list[Var]:
        # A pair that never holds has intervals too, so this cannot list the entities that others care about.
        return [var for var in lacking(self.args, bound) if var in awaited]

    def scheduled(self, scope: Scope) -> Self:
        return replace(self, optional=all(scope.uses.count(var) == 1 for var in lacking(self.args, scope.bound)))

    def support(self, operands: Sequence[Support]) -> Support:
        return [(self,)]

    def table(self, run: Tables) -> Table:
        if not self.sources:
            return Table.empty(len(self.args) + 2)
        # As in RTEC, interval rules see an initial value from the first time-point on.
        return algebra.clip(run.merged(self.sources), after=run.start)

    def solve(self, rows: Rows, solver: Solving) -> Rows:
        table, patterns = rows.opened(*solver.source(self))
        if all(map(rows.knows, patterns)):
            table = algebra.in_order(table)
            low, high = table.seek([rows.cells(pattern) for pattern in patterns], rows.size)
            return self._giving(rows, IntervalLists(low, high, table.start, table.end))
        numbered, origin = rows.numbered()
        found = EverHolds(self.name, self.args, sources=self.sources).solve(numbered, solver)
        found = self.solve(found, solver) if found.size else found
        if not self.optional:
            return found
        # A row with no pair that holds goes on, with no intervals.
        assert self.result is not None
        lists = found.lists(self.result) if found.size else IntervalLists.none(0)
        lone = np.setdiff1d(np.arange(rows.size), found[origin])
        without = Table([lone, filled(len(lone), 0), filled(len(lone), 0)])
        owners, low, high = (
            Table.stack([Table([found[origin], lists.low, lists.high]), without], 3).sorted_by([0]).columns
        )
        return self._giving(rows.take(owners), IntervalLists(low, high, lists.start, lists.end))

    def worded(self, words: Words, passed: bool) -> str:
        return f"{words.subject(self.name, self.args, 'fluent')} {'held' if passed else 'did not hold'}"


class Algebra(GivesIntervals):
    """A goal that makes a list of intervals from others. It never fails."""

    takes_lists = True

    @property
    def call(self) -> str:
        """What an explanation calls its result."""
        return f"{self.name}({', '.join(map(show, self.args))})"

    def worded(self, words: Words, passed: bool) -> str:
        return ""


class Pointwise(Algebra):
    """A goal that decides each time-point by `truth`, a truth table of `algebra`."""

    truth: ClassVar[int]

    def solve(self, rows: Rows, solver: Solving) -> Rows:
        operands = self._lists(rows, solver) or [IntervalLists.none(rows.size)]
        return self._giving(rows, reduce(lambda left, right: left.combine(right, self.truth), operands))

    def _lists(self, rows: Rows, solver: Solving) -> list[IntervalLists]:
        return [rows.lists(arg) for arg in self.args]


class Union(Pointwise):
    """`union_all([A, B], I)`."""

    truth = algebra.UNION

    def support(self, operands: Sequence[Support]) -> Support:
        return _either(operands)

    def lies_within(self, operands: Sequence[set[Term]]) -> set[Term]:
        return set.intersection(*operands) if operands else set()


class Intersection(Pointwise):
    """`intersect_all([A, B], I)`."""

    truth = algebra.INTERSECTION

    def support(self, operands: Sequence[Support]) -> Support:
        return _all_of(operands)

    def lies_within(self, operands: Sequence[set[Term]]) -> set[Term]:
        return set[Term]().union(*operands)


class Difference(Pointwise):
    """`relative_complement_all(A, [B, C], I)`."""

    truth, subtracts = algebra.DIFFERENCE, True

    def support(self, operands: Sequence[Support]) -> Support:
        return operands[0]

    def lies_within(self, operands: Sequence[set[Term]]) -> set[Term]:
        return operands[0]


class Complement(Pointwise):
    """`complement_all([A, B], I)`."""

    truth, subtracts = algebra.DIFFERENCE, True

    def support(self, operands: Sequence[Support]) -> Support:
        return [()]

    def _lists(self, rows: Rows, solver: Solving) -> list[IntervalLists]:
        return [IntervalLists.since(filled(rows.size, solver.start)), *super()._lists(rows, solver)]


@dataclass(eq=False)
class Allen(Algebra):
    """`allen(Relation, Source, Target, Mode, I)`. Its `name` is the relation."""

    _: KW_ONLY
    mode: str

    subtracts = True

    @property
    def looks_back(self) -> LookBack:
        return LookBack.EVERYTHING if self.name == "before" else LookBack.WHOLE_INTERVALS

    @property
    def call(self) -> str:
        return f"{self.name}({', '.join(map(show, self.args))}, {self.mode})"

    def support(self, operands: Sequence[Support]) -> Support:
        truth, (source, target) = algebra.MODES[self.mode], operands
        if truth == algebra.UNION:
            return _either(operands)
        if truth == algebra.INTERSECTION:
            return _all_of(operands)
        return source if truth & algebra.DIFFERENCE else target

    def solve(self, rows: Rows, solver: Solving) -> Rows:
        source, target = (solver.whole(self, rows, rows.lists(arg)) for arg in self.args)
        source, target = source.related(target, self.name, solver.timing.shift)
        return self._giving(rows, source.combine(target, algebra.MODES[self.mode]))


@dataclass(eq=False)
class Filter(Algebra):
    """`findall((S,E), (member((S,E), I), Test), Kept)`. Its branches are the test, and `edges` are S and E."""

    _: KW_ONLY
    edges: tuple[Var, Var]

    subtracts = True

    @property
    def looks_back(self) -> LookBack:
        return LookBack.WHOLE_INTERVALS

    @property
    def call(self) -> str:
        return f"{show(self.args[0])}, once filtered,"

    def needs(self, bound: set[Var], awaited: set[Var]) -> list[Var]:
        if unknown := lacking(self.args, bound):
            return unknown
        tests = [order(branch, bound | set(self.edges)) for branch in self.branches]
        return [var for test in tests for stuck in test.stuck for var in stuck.needs(test.bound, awaited)]

    def scheduled(self, scope: Scope) -> Self:
        bound, times = scope.bound | set(self.edges), scope.times | set(self.edges)
        return replace(self, branches=tuple(schedule(branch, bound, times=times) for branch in self.branches))

    def support(self, operands: Sequence[Support]) -> Support:
        return operands[0]

    def lies_within(self, operands: Sequence[set[Term]]) -> set[Term]:
        return operands[0]

    def solve(self, rows: Rows, solver: Solving) -> Rows:
        owners, start, end = solver.whole(self, rows, rows.lists(self.args[0])).flat()
        shown = [solver.timing.numbers(edge + solver.timing.shift, rows.symbols) for edge in (start, end)]
        kept = solver.satisfied(self.branches, rows.take(owners).binding(dict(zip(self.edges, shown, strict=True))))
        return self._giving(rows, IntervalLists.gathered(rows.size, owners[kept], start[kept], end[kept]))


class IsEmpty(Goal):
    """`I = []`."""

    takes_lists = True

    def solve(self, rows: Rows, solver: Solving) -> Rows:
        lists = rows.lists(self.args[0])
        return rows.where(lists.low == lists.high)

    def worded(self, words: Words, passed: bool) -> str:
        return f"{self.args[0]} {'was' if passed else 'was not'} empty"


def _either(operands: Sequence[Support]) -> Support:
    return list(dict.fromkeys(chain.from_iterable(operands)))


def _all_of(operands: Sequence[Support]) -> Support:
    if not operands:
        return []
    choices = list(islice(product(*operands), _MOST_WAYS + 1))
    if len(choices) > _MOST_WAYS:
        return min(operands, key=len)
    return [tuple(dict.fromkeys(chain.from_iterable(choice))) for choice in choices]


@reads("holdsFor", arity=2, form="holdsFor(F=V, I)")
def _holds_for(_: str, args: tuple[Term, ...], place: Place) -> Goal:
    pair, result = args
    return HoldsFor(*fluent_pattern(pair, place), result, place=place)


_COMBINATIONS: dict[str, tuple[type[Pointwise], str]] = {
    "union_all": (Union, "union_all([I1, I2], I)"),
    "intersect_all": (Intersection, "intersect_all([I1, I2], I)"),
    "complement_all": (Complement, "complement_all([I1, I2], I)"),
    "relative_complement_all": (Difference, "relative_complement_all(I1, [I2, I3], I)"),
}


def _combination(name: str, args: tuple[Term, ...], place: Place) -> Goal:
    *first, listed, result = args
    kind, form = _COMBINATIONS[name]
    if signature(listed)[0] == FOUND:
        raise place.error("Every solution of a holdsFor rule counts, so for a union write holdsFor(f(_)=true, I).")
    if signature(listed)[0] != "[]":
        raise place.error(f"{name} needs a written list of interval lists. Write {form}.")
    return kind(name, (*first, *arguments(listed)), result, place=place)


for _name, (_kind, _form) in _COMBINATIONS.items():
    reads(_name, arity=3 if _kind is Difference else 2, form=_form)(_combination)


@reads("allen", arity=5, form="allen(Relation, Source, Target, Mode, I)")
@reads(*algebra.RELATIONS, arity=4)
def _allen(name: str, args: tuple[Term, ...], place: Place) -> Goal:
    relation, source, target, mode, result = args if name == "allen" else (name, *args)
    mode = {"lhs": "source", "rhs": "target"}.get(show(mode), mode)
    for word, known in ((relation, algebra.RELATIONS), (mode, algebra.MODES)):
        if not isinstance(word, str) or word not in known:
            raise place.error(f"allen has no relation or mode {show(word)}.{did_you_mean(show(word), known)}")
    return Allen(str(relation), (source, target), result, mode=str(mode), place=place)
