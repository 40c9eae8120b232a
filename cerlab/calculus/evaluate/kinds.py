"""Text never equals a number, nor 2 the decimal 2.0. These checks find the matches that would fail without a sign."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import polars as pl

from cerlab.calculus.compile.argument_types import Position, leaves
from cerlab.calculus.compile.conditions.comparisons import Arithmetic, HasType, Unifies
from cerlab.calculus.compile.conditions.facts import Member
from cerlab.calculus.compile.goal import Goal, walk
from cerlab.calculus.compile.plans import Lookup
from cerlab.calculus.compile.rules import Rules
from cerlab.calculus.language.terms import Place, Term, arguments, is_ground, show, variables
from cerlab.core.notes import Note

_KINDS = {int: "integers", float: "decimals"}


class Column(NamedTuple):
    """A column of one of the user's frames."""

    label: str
    dtype: pl.DataType


def kind_of(dtype: pl.DataType) -> str:
    if dtype.is_integer() or (isinstance(dtype, pl.Decimal) and not dtype.scale):
        return "integers"
    return "decimals" if dtype.is_numeric() or dtype.is_temporal() else "text"


def check_kinds(rules: Rules, columns: Mapping[Position, Column]) -> Iterator[Note]:
    """Refuses arithmetic on text, and gives a note on each match of the `columns` with values of another kind."""
    columns = {at: column for at, column in columns.items() if column.dtype != pl.Null and not column.dtype.is_nested()}
    for node in rules.nodes:
        for plan in node.plans:
            yield from _check_comparisons(list(walk(plan.goals)), columns)
    yield from _mismatches(rules, columns)


def _mismatches(rules: Rules, columns: Mapping[Position, Column]) -> Iterator[Note]:
    """Among the positions that shared variables link."""
    for linked in rules.argument_types:
        kinds = {kind_of(columns[at].dtype): _named(at, columns) for at in linked if at in columns}
        if len(kinds) > 1:
            (one, here), (other, there), *_ = kinds.items()
            yield _never_equal(here, one, there, other)
        elif kinds:
            ((kind, here),) = kinds.items()
            for at in linked:
                for term, place in _constants(rules, at):
                    yield from _unequal(term, place, here, kind)


def _constants(rules: Rules, at: Position) -> list[tuple[Term, Place]]:
    """What rules write at a position, unless its column is only part of what may stand there."""
    facts = rules.program.facts.get((at.name, at.width), []) if at.space == "fact" and not at.inside else []
    written = [(arguments(clause.head)[at.column], clause.place) for clause in facts[:1]]
    if (at.space, at.signature) not in rules.defined:
        written += [(term, plan.clause.place) for term, plan in rules.argument_types.constants.get(at, [])]
    return written


def _named(at: Position, columns: Mapping[Position, Column]) -> str:
    return f"column {columns[at].label!r} of {at.name}"


def _unequal(constant: Term, place: Place, column: str, kind: str) -> Iterator[Note]:
    if _KINDS.get(type(constant), "text") != kind:
        yield place.note(
            "never equal",
            f"{show(constant, quoted=True)} never equals {column}, which holds {kind}. "
            "Cast the column, quote text, or compare numbers with =:=.",
        )


def _check_comparisons(goals: list[Goal], columns: Mapping[Position, Column]) -> Iterator[Note]:
    """Refuses arithmetic on a column of text, and notes an equality across kinds, unless the rule tests the kind."""
    tested = {goal.args[0] for goal in goals if isinstance(goal, HasType)}
    sources = {
        term: (_named(at, columns), kind_of(columns[at].dtype))
        for goal in goals
        if isinstance(goal, Lookup)
        for at, term in leaves(goal.space, goal.name, goal.args)
        if at in columns and term not in tested
    }
    for goal in goals:
        for var in (var for var in variables(*goal.args) if var in sources):
            column, kind = sources[var]
            if isinstance(goal, Arithmetic) and kind == "text":
                raise goal.place.error(
                    f"{var} is used as a number, but {column} holds text. "
                    "Compare text with = or \\=, or cast the column to a number."
                )
            if isinstance(goal, Unifies) and var in goal.args:
                for constant in filter(is_ground, goal.args):
                    yield from _unequal(constant, goal.place, column, kind)
            if isinstance(goal, Member) and var in goal.args:
                yield from _unlisted(goal, column, kind)
        if isinstance(goal, Unifies) and all(arg in sources for arg in goal.args):
            (here, one), (there, other) = (sources[arg] for arg in goal.args)
            if one != other:
                yield _never_equal(here, one, there, other)


def _unlisted(goal: Member, column: str, kind: str) -> Iterator[Note]:
    """A list may well mix text and numbers, but not a number of the other kind, nor only values of another."""
    strangers = [item for item in goal.items if _KINDS.get(type(item), "text") != kind]
    if kind != "text" and len(strangers) < len(goal.items):
        strangers = [item for item in strangers if type(item) in _KINDS and float(item).is_integer()]  # type: ignore[arg-type]
    elif len(strangers) < len(goal.items):
        strangers = []
    for item in strangers[:1]:
        yield from _unequal(item, goal.place, column, kind)


def _never_equal(here: str, one: str, there: str, other: str) -> Note:
    return Note(
        "never equal", f"The rules match {here} ({one}) with {there} ({other}), which are never equal. Cast one."
    )
