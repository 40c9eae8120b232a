"""Conditions of holdsFor rules on how long something lasts, which the short form's `for` and `until` expand to."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Self

import numpy as np

from cerlab.calculus.columns import algebra, searches
from cerlab.calculus.columns.algebra import OPEN, IntervalLists
from cerlab.calculus.columns.cells import Cells
from cerlab.calculus.columns.rows import Rows
from cerlab.calculus.compile.conditions.intervals import Algebra, HoldsFor, Support
from cerlab.calculus.compile.goal import Goal, LookBack, Solving, lacking, reads
from cerlab.calculus.compile.ranges import LONGEST
from cerlab.calculus.language.program import fluent_pattern
from cerlab.calculus.language.terms import Place, Term, Var, resolve


@dataclass(eq=False)
class HoldsAtLeast(HoldsFor):
    """`holdsAtLeast(F=V, Length, I)`: the pair's intervals of that length or more. An open one lasts up to the end.

    With `holdsAtLeast(F=V, Length, Doubts, I)`, one that ends within a doubt is measured up to the start of that.
    """

    _: KW_ONLY
    length: Term
    doubts: tuple[Term, ...] = ()  # None or one.

    subtracts = True

    @property
    def looks_back(self) -> LookBack:
        return LookBack.WHOLE_INTERVALS

    @property
    def written(self) -> tuple[Term, ...]:
        return *super().written, self.length, *self.doubts

    def needs(self, bound: set[Var], awaited: set[Var]) -> list[Var]:
        return lacking([*self.args, self.length, *self.doubts], bound)

    def resolved(self, bindings: Mapping[Var, Term]) -> Self:
        doubts = tuple(resolve(term, bindings) for term in self.doubts)
        return replace(super().resolved(bindings), length=resolve(self.length, bindings), doubts=doubts)

    def solve(self, rows: Rows, solver: Solving) -> Rows:
        assert self.result is not None
        lengths = rows.symbols.floats(rows.cells(self.length)) * solver.timing.per_unit
        if np.isnan(lengths).any():
            raise self.place.error("The length in holdsAtLeast(F=V, Length, I) is a number.")
        lengths = np.rint(lengths) if solver.timing.is_continuous else np.ceil(lengths)
        owners, start, end = super().solve(rows, solver).lists(self.result).flat()
        least = lengths.clip(0, LONGEST).astype(np.int64)[owners]
        doubts = rows.lists(self.doubts[0]) if self.doubts else IntervalLists.none(rows.size)
        sure_until, _ = _around(doubts, owners, np.minimum(end, solver.end))
        lasted = np.maximum(sure_until, start) - start
        is_kept = lasted >= least
        # Once an interval has lasted that long beyond doubt it is decided, so a monitor waits only on its beginning.
        _, decided = _around(doubts, owners, start + np.minimum(least, lasted))
        undecided = np.where(is_kept, decided + 1, end)
        solver.whole(self, rows, IntervalLists.gathered(rows.size, owners, start, np.minimum(undecided, end)))
        return self._giving(rows, IntervalLists.gathered(rows.size, owners[is_kept], start[is_kept], end[is_kept]))


def _around(lists: IntervalLists, owners: Cells, times: Cells) -> tuple[Cells, Cells]:
    """The start and end of the interval that holds just after each time, or else that time twice."""
    row = searches.first_at_least(lists.end, lists.low[owners], lists.high[owners], times + 1)
    start, end = np.append(lists.start, OPEN)[row], np.append(lists.end, OPEN)[row]
    is_inside = (row < lists.high[owners]) & (start <= times)
    return np.where(is_inside, start, times), np.where(is_inside, end, times)


class ExtendThrough(Algebra):
    """`extend_through(A, B, I)`: each interval of A, continued for as long as A or B holds."""

    @property
    def looks_back(self) -> LookBack:
        return LookBack.WHOLE_INTERVALS

    def support(self, operands: Sequence[Support]) -> Support:
        return [way for operand in operands for way in operand]  # A monitor may have only B left of an episode.

    def solve(self, rows: Rows, solver: Solving) -> Rows:
        seeds, bridges = map(rows.lists, self.args)
        resumed = solver.resumed(self, rows, seeds, bridges)
        seeds, bridges = resumed or (solver.whole(self, rows, seeds), bridges)
        owners, start, end = seeds.combine(bridges, algebra.UNION).flat()
        first = searches.first_at_least(seeds.start, seeds.low[owners], seeds.high[owners], start)
        begin = np.where(first < seeds.high[owners], np.append(seeds.start, OPEN)[first], OPEN)
        is_seeded = begin < end
        extended = IntervalLists.gathered(rows.size, owners[is_seeded], begin[is_seeded], end[is_seeded])
        return self._giving(rows, extended if resumed else solver.whole(self, rows, extended))


@reads("holdsAtLeast", arity=4, form="holdsAtLeast(F=V, Length, Doubts, I)")
@reads("holdsAtLeast", arity=3, form="holdsAtLeast(F=V, Length, I)")
def _holds_at_least(_: str, args: tuple[Term, ...], place: Place) -> Goal:
    pair, length, *doubts, result = args
    return HoldsAtLeast(*fluent_pattern(pair, place), result, length=length, doubts=(*doubts,), place=place)


@reads("extend_through", arity=3, form="extend_through(A, B, I)")
def _extend_through(name: str, args: tuple[Term, ...], place: Place) -> Goal:
    *operands, result = args
    return ExtendThrough(name, tuple(operands), result, place=place)
