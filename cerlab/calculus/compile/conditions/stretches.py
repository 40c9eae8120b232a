"""Conditions of holdsFor rules on how long something lasts, which the short form's `for` and `until` expand to."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Self

import numpy as np

from cerlab.calculus.columns import algebra, searches
from cerlab.calculus.columns.algebra import OPEN, IntervalLists
from cerlab.calculus.columns.rows import Rows
from cerlab.calculus.compile.conditions.intervals import Algebra, HoldsFor, Support
from cerlab.calculus.compile.goal import Goal, LookBack, Solving, lacking, reads
from cerlab.calculus.language.program import fluent_pattern
from cerlab.calculus.language.terms import Place, Term, Var, resolve

_LONGEST = 2.0**62  # In the engine's counts; no interval is longer.


@dataclass(eq=False)
class HoldsAtLeast(HoldsFor):
    """`holdsAtLeast(F=V, Length, I)`: the pair's intervals of that length or more. An open one lasts up to the end."""

    _: KW_ONLY
    length: Term

    subtracts = True

    @property
    def looks_back(self) -> LookBack:
        return LookBack.WHOLE_INTERVALS

    @property
    def written(self) -> tuple[Term, ...]:
        return *super().written, self.length

    def needs(self, bound: set[Var], awaited: set[Var]) -> list[Var]:
        return lacking([*self.args, self.length], bound)

    def resolved(self, bindings: Mapping[Var, Term]) -> Self:
        return replace(super().resolved(bindings), length=resolve(self.length, bindings))

    def solve(self, rows: Rows, solver: Solving) -> Rows:
        assert self.result is not None
        lengths = rows.symbols.floats(rows.cells(self.length)) * solver.timing.per_unit
        if np.isnan(lengths).any():
            raise self.place.error("The length in holdsAtLeast(F=V, Length, I) is a number.")
        lengths = np.rint(lengths) if solver.timing.is_continuous else np.ceil(lengths)
        owners, start, end = super().solve(rows, solver).lists(self.result).flat()
        least = lengths.clip(0, _LONGEST).astype(np.int64)[owners]
        lasted = np.minimum(end, solver.end) - start
        is_kept = lasted >= least
        # Once an interval has lasted that long it is decided, so a monitor need wait only on its beginning.
        undecided = np.where(is_kept, start + np.minimum(least, lasted) + 1, end)
        solver.whole(self, rows, IntervalLists.gathered(rows.size, owners, start, np.minimum(undecided, end)))
        return self._giving(rows, IntervalLists.gathered(rows.size, owners[is_kept], start[is_kept], end[is_kept]))


class ExtendThrough(Algebra):
    """`extend_through(A, B, I)`: each interval of A, continued for as long as A or B holds."""

    @property
    def looks_back(self) -> LookBack:
        return LookBack.WHOLE_INTERVALS

    def support(self, operands: Sequence[Support]) -> Support:
        return operands[0]

    def solve(self, rows: Rows, solver: Solving) -> Rows:
        seeds, bridges = map(rows.lists, self.args)
        seeds = solver.whole(self, rows, seeds)
        owners, start, end = seeds.combine(bridges, algebra.UNION).flat()
        first = searches.first_at_least(seeds.start, seeds.low[owners], seeds.high[owners], start)
        begin = np.where(first < seeds.high[owners], np.append(seeds.start, OPEN)[first], OPEN)
        is_seeded = begin < end
        extended = IntervalLists.gathered(rows.size, owners[is_seeded], begin[is_seeded], end[is_seeded])
        return self._giving(rows, solver.whole(self, rows, extended))


@reads("holdsAtLeast", arity=3, form="holdsAtLeast(F=V, Length, I)")
def _holds_at_least(_: str, args: tuple[Term, ...], place: Place) -> Goal:
    pair, length, result = args
    return HoldsAtLeast(*fluent_pattern(pair, place), result, length=length, place=place)


@reads("extend_through", arity=3, form="extend_through(A, B, I)")
def _extend_through(name: str, args: tuple[Term, ...], place: Place) -> Goal:
    *operands, result = args
    return ExtendThrough(name, tuple(operands), result, place=place)
