"""Faults in a query that parses: variables that are unbound or out of scope, and misplaced aggregates."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cerlab.core.errors import did_you_mean
from cerlab.ontology.sparql.syntax import AGGREGATES, Call, Expression, Group, Part, Query, in_scope, variables, walk

DIRECTIONS = ("ASC", "DESC")


class Fault(NamedTuple):
    """What is wrong, and the variable to point at, if any."""

    problem: str
    variable: str | None = None


def faults(query: Query) -> Iterator[Fault]:
    """The query's faults, the most basic first."""
    grouped_by = {key.variable for key in query.group}
    bound = {*in_scope(query.where), *grouped_by}
    selected = [column.variable for column in query.select or ()]
    computed = {column.variable for column in query.select or () if column.expression != column.variable}
    repeated = {name for name in selected if selected.count(name) > 1}
    for name in [*sorted(computed & bound), *sorted(repeated)]:
        yield Fault(f"{name} is already in use; give the column another name.")
    filters = [condition for node in walk(query.where) if isinstance(node, Group) for condition in node.filters]
    for expression in [*query.outputs, *filters, *(key.expression for key in query.group)]:
        for name in sorted(set(variables(expression)) - bound - computed):
            yield Fault(f"{name} is never bound.{did_you_mean(name, bound)}", name)
    visible = grouped_by if query.is_grouped else bound
    for expression in query.outputs:
        for name in sorted(_outside_aggregates(expression) - visible - computed):
            yield Fault(f"{name} must be in GROUP BY or inside an aggregate.")
    if any(name in DIRECTIONS for name in _calls(query.outputs)):
        yield Fault("ASC and DESC belong directly after ORDER BY.")
    aggregated = [argument for call in query.aggregates for argument in call.arguments]
    for name in _calls([query.where, *query.group, *aggregated]):
        if name in AGGREGATES or name in DIRECTIONS:
            yield Fault(f"{name} cannot be used inside a pattern, a grouping or an aggregate.")


def _calls(roots: Iterable[Part | Expression]) -> list[str]:
    return [node.name for root in roots for node in walk(root) if isinstance(node, Call)]


def _outside_aggregates(expression: Expression) -> set[str]:
    if not isinstance(expression, Call):
        return set(variables(expression))
    return set() if expression.name in AGGREGATES else set().union(*map(_outside_aggregates, expression.arguments))
