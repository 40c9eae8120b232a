"""Conditions on the values in a row: arithmetic, comparisons, types, and the time as a number."""

from dataclasses import replace
from typing import Self

import numpy as np

from cerlab.calculus.columns import arithmetic
from cerlab.calculus.columns.cells import FIRST_SYMBOL, Cells, filled
from cerlab.calculus.columns.rows import TIME, Rows
from cerlab.calculus.compile.goal import Goal, Scope, Solving, Words, lacking, reads
from cerlab.calculus.language.relations import RELATIONS
from cerlab.calculus.language.terms import (
    Compound,
    NoValueError,
    Place,
    RuleError,
    Term,
    Var,
    show,
    signature,
    variables,
)
from cerlab.core.errors import did_you_mean

_ORDERINGS = {"@<": "before", "@>": "after", "@=<": "at or before", "@>=": "at or after"}
_TYPES: dict[str, tuple[type, ...]] = {"number": (int, float), "integer": (int,), "float": (float,), "atom": (str,)}


class Arithmetic(Goal):
    """A goal whose `args` are expressions."""

    def scheduled(self, scope: Scope) -> Self:
        return replace(self, args=tuple(self._checked(arg, scope.times) for arg in self.args))

    def _checked(self, term: Term, times: set[Var]) -> Term:
        if isinstance(term, str):
            if term not in arithmetic.CONSTANTS:
                raise self.place.error(
                    f"{show(term, quoted=True)} is text, not a number. Compare text with = or \\=; "
                    f"a variable begins with a capital, and a parameter is read by threshold({term}, X)."
                )
            return arithmetic.CONSTANTS[term]
        if not isinstance(term, Compound):
            return term
        if signature(term) not in arithmetic.FUNCTIONS:
            known = {name for name, _ in arithmetic.FUNCTIONS if name.isalnum()}
            raise self.place.error(f"{term.name}/{len(term.args)} is not arithmetic.{did_you_mean(term.name, known)}")
        is_elapsed = signature(term) == ("-", 2) and set(term.args) <= times
        name = arithmetic.ELAPSED if is_elapsed else term.name
        return Compound(name, [self._checked(arg, times) for arg in term.args], term.place)

    def _no_number(self, rows: Rows) -> RuleError:
        for var in variables(*self.args):
            if (value := _first_text(rows[var], rows)) is not None:
                return self.place.error(
                    f"{var} is the text {show(value)!r}, but it is used as a number. "
                    "Compare text with = or \\=, or give that column as numbers.",
                    NoValueError,
                )
        return self.place.error(
            "This has no value for some record: a division by zero, a decimal in // or mod, "
            f"a result of over {arithmetic.MAX_DIGITS} digits, or the like. Test for that first, as in X =\\= 0.",
            NoValueError,
        )


def _first_text(cells: Cells, rows: Rows) -> Term | None:
    """The first of the values that is no number. Large integers are symbols too."""
    terms = map(rows.symbols.term, cells[cells >= FIRST_SYMBOL].tolist())
    return next((term for term in terms if not isinstance(term, int)), None)


class Is(Arithmetic):
    """`X is Expression`."""

    @property
    def supplies(self) -> list[Var]:
        return self.variables

    def solve(self, rows: Rows, solver: Solving) -> Rows:
        cells = rows.number(self.args[0])
        has_symbols = cells.max() >= FIRST_SYMBOL
        if has_symbols and ((cells == arithmetic.NO_NUMBER).any() or _first_text(cells, rows) is not None):
            raise self._no_number(rows)
        return _assigned(self, rows, cells)

    def worded(self, words: Words, passed: bool) -> str:
        assert self.result is not None
        formula, result = words.formula(self.args[0]), words.text(self.result).removesuffix(".0")
        if not passed or not isinstance(self.result, Var):
            return f"{formula} {_was(passed)} {result}"
        working = "" if formula == result else f"{formula} = "
        return f"{words.name(self.result)} was {working}{result}"


class Compare(Arithmetic):
    """`A < B` and the other comparisons of numbers."""

    is_test = True

    def solve(self, rows: Rows, solver: Solving) -> Rows:
        left, right = map(rows.number, self.args)
        chosen = arithmetic.compare(self.name, left, right, rows.size, rows.symbols)
        if chosen is None:
            raise self._no_number(rows)
        return rows if len(chosen) == rows.size else rows.take(chosen)

    def worded(self, words: Words, passed: bool) -> str:
        left, right = self.args
        relation = RELATIONS[self.name].words
        return f"{words.quantity(left)} {_was(passed)} {relation} {words.quantity(right, named=False)}"


class TermRelation(Goal):
    """A goal that relates two terms as they are, without working them out."""

    def worded(self, words: Words, passed: bool) -> str:
        one, other = map(words.text, self.args)
        if passed and one == other:
            return ""
        return f"{one} {_was(passed)} {_ORDERINGS.get(self.name, 'equal to')} {other}"


class Precedes(TermRelation):
    """`A @< B` and the other comparisons in Prolog's standard order."""

    is_test = True

    def solve(self, rows: Rows, solver: Solving) -> Rows:
        left, right = np.split(solver.symbols.ranks(np.concatenate([rows.cells(arg) for arg in self.args])), 2)
        passes = arithmetic.COMPARISONS[arithmetic.ORDERINGS[self.name]]
        chosen, _ = arithmetic.select(left, right, rows.size, passes)
        return rows.take(chosen)


class Unifies(TermRelation):
    """`A = B`, where one side comes from the data and the other is matched to it."""

    def needs(self, bound: set[Var], awaited: set[Var]) -> list[Var]:
        left, right = (lacking([arg], bound) for arg in self.args)
        return left if right else []

    def solve(self, rows: Rows, solver: Solving) -> Rows:
        known, pattern = self.args if rows.knows(self.args[0]) else reversed(self.args)
        return rows.match([pattern], [rows.cells(known)])


class Identical(Unifies):
    """`A == B`, which needs both sides."""

    is_test = True

    def needs(self, bound: set[Var], awaited: set[Var]) -> list[Var]:
        return lacking(self.args, bound)


class HasType(Goal):
    """`number(X)`, `integer(X)`, `float(X)` or `atom(X)`."""

    is_test = True

    def solve(self, rows: Rows, solver: Solving) -> Rows:
        distinct, inverse = np.unique(rows.cells(self.args[0]), return_inverse=True)
        passes = [isinstance(solver.symbols.term(cell), _TYPES[self.name]) for cell in distinct.tolist()]
        return rows.where(np.array(passes)[inverse])


class Now(Goal):
    """The time of the rule as a number. The planner adds it where a rule computes with its T."""

    gives_time = True

    def solve(self, rows: Rows, solver: Solving) -> Rows:
        return _assigned(self, rows, solver.timing.numbers(rows[TIME], rows.symbols))

    def worded(self, words: Words, passed: bool) -> str:
        return "" if passed else "the time did not match"


class QueryTime(Now):
    """`queryTime(Q)`: the end of the run."""

    def solve(self, rows: Rows, solver: Solving) -> Rows:
        return _assigned(self, rows, solver.timing.numbers(np.array([solver.end]), rows.symbols))


def _assigned(goal: Goal, rows: Rows, cells: Cells) -> Rows:
    """The rows with the goal's result matched to a column, or to one cell for all of them."""
    assert goal.result is not None
    return rows.match([goal.result], [cells if len(cells) == rows.size else filled(rows.size, cells[0])])


def _was(passed: bool) -> str:
    return "was" if passed else "was not"


@reads("is", arity=2)
def _is(name: str, args: tuple[Term, ...], place: Place) -> Goal:
    result, expression = args
    return Is(name, (expression,), result, place=place)


@reads(*arithmetic.COMPARISONS, arity=2)
def _comparison(name: str, args: tuple[Term, ...], place: Place) -> Goal:
    return Compare(name, args, place=place)


@reads(*arithmetic.ORDERINGS, arity=2)
def _ordering(name: str, args: tuple[Term, ...], place: Place) -> Goal:
    return Precedes(name, args, place=place)


@reads(*_TYPES, arity=1)
def _type(name: str, args: tuple[Term, ...], place: Place) -> Goal:
    return HasType(name, args, place=place)


@reads("queryTime", arity=1, form="queryTime(Q)")
def _query_time(name: str, args: tuple[Term, ...], place: Place) -> Goal:
    return QueryTime(name, result=args[0], place=place)
