"""Predicates that the user wrote in Python, as functions of Polars expressions."""

import inspect

import polars as pl

from cerlab.calculus.columns.rows import Rows
from cerlab.calculus.compile.goal import Goal, Solving
from cerlab.calculus.language.program import Predicate
from cerlab.calculus.language.terms import Place, Term
from cerlab.core.errors import CerlabError, counted


class Python(Goal):
    """A test or, with a `result`, a function."""

    @staticmethod
    def of(function: Predicate, name: str, args: tuple[Term, ...], place: Place) -> "Python":
        """The function is tried on expressions at once, so that a fault shows before any data is read."""
        try:
            takes = _argument_count(function, len(args))
            trial = function(*(pl.col(str(at)) for at in range(takes)))
        except Exception as error:
            raise place.error(f"The Python predicate {name} fails on Polars expressions: {error}") from error
        if not isinstance(trial, pl.Expr):
            raise place.error(f"The Python predicate {name} must return a Polars expression, not {trial!r}.")
        if len(args) not in (takes, takes + 1):
            raise place.error(
                f"{name} takes {counted(takes, 'argument')}, and one more for its value; here it has {len(args)}."
            )
        return Python(name, args[:takes], args[takes] if len(args) > takes else None, place=place)

    def solve(self, rows: Rows, solver: Solving) -> Rows:
        symbols = solver.symbols
        frame = pl.DataFrame({str(at): symbols.decode(rows.cells(arg)) for at, arg in enumerate(self.args)})
        try:
            expression = solver.predicates[self.name](*map(pl.col, frame.columns))
            answers = frame.with_columns(answer=expression)["answer"]
            is_defined = (answers.fill_nan(None) if answers.dtype.is_float() else answers).is_not_null()
            if self.result is None:
                return rows.where((is_defined & answers).to_numpy())
            return rows.where(is_defined.to_numpy()).match([self.result], [symbols.encode(answers.filter(is_defined))])
        except (pl.exceptions.PolarsError, CerlabError, TypeError, ValueError, AttributeError) as error:
            raise self.place.error(f"The Python predicate {self.name} failed: {error}") from error


def _argument_count(function: Predicate, given: int) -> int:
    parameters = inspect.signature(function).parameters.values()
    if any(each.kind == each.VAR_POSITIONAL for each in parameters):
        return given
    return sum(each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD for each in parameters)
