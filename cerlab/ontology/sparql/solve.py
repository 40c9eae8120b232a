"""A whole SPARQL query as one Polars plan. Each basic pattern is rewritten alone."""

import polars as pl

from cerlab.core.errors import warn
from cerlab.ontology.owl.rewriting import Branch, fold, may_be_unnamed
from cerlab.ontology.sparql.dataset import Dataset
from cerlab.ontology.sparql.expressions import aggregate, aggregate_name, evaluate, truth
from cerlab.ontology.sparql.numbers import integer
from cerlab.ontology.sparql.relations import KINDS, Relation, to_columns, union
from cerlab.ontology.sparql.syntax import (
    Basic,
    Bind,
    Expression,
    Group,
    Part,
    Query,
    Union,
    Values,
    in_scope,
    variables,
)


def solve(query: Query, data: Dataset) -> Relation:
    """The solutions, in the order asked for; ties, and queries with no ORDER BY, go by the selected columns."""
    relation = _match(query.where, query, data)
    if query.is_grouped:
        relation = _grouped(relation, query, data)
    for condition in query.having:
        relation = _filtered(relation, condition, data)
    for column in query.select or ():
        relation = _bound(relation, column, data)
    selected = [column.variable for column in query.select or ()]
    frame = _sorted(relation, query, selected, data).project(selected).frame
    if query.distinct:
        frame = frame.unique(maintain_order=True)
    return Relation(frame.slice(query.offset, query.limit))


def _sorted(relation: Relation, query: Query, selected: list[str], data: Dataset) -> Relation:
    descending: dict[str, bool] = {}
    for number, (expression, descends) in enumerate(query.order):
        key = f"?.order{number}"
        relation = _bound(relation, Bind(expression, key), data)
        descending[key] = descends
    descending |= dict.fromkeys(selected, False)
    by = {
        column: descends
        for name, descends in descending.items()
        for column in reversed(relation.columns([name], KINDS))
    }
    if not by:
        return relation
    return Relation(relation.frame.sort(list(by), descending=list(by.values()), nulls_last=list(by.values())))


def answer(query: Query, data: Dataset) -> pl.DataFrame:
    solutions = solve(query, data)
    if query.select is None:
        return pl.DataFrame({"answer": [solutions.frame.head(1).collect().height > 0]})
    return solutions.collect([column.variable for column in query.select])


def _match(part: Part, query: Query, data: Dataset) -> Relation:
    match part:
        case Basic():
            return _basic(part, query, data)
        case Union(groups):
            return union([_match(group, query, data) for group in groups])
        case Values(header, rows):
            cells = {variable: [row[place] for row in rows] for place, variable in enumerate(header)}
            columns = [column for variable, own in cells.items() for column in to_columns(variable, own, data.zone)]
            certain = frozenset(variable for variable, own in cells.items() if not any(cell is None for cell in own))
            return Relation(pl.LazyFrame(columns), certain) if columns else Relation.unit(len(rows))
    assert isinstance(part, Group)
    relation: Relation | None = None
    for child in part.parts:
        if isinstance(child, Bind):
            relation = _bound(relation or Relation.unit(), child, data)
        elif isinstance(child, Group):
            relation = _optional(relation or Relation.unit(), child, query, data)
        else:
            relation = relation.join(_match(child, query, data)) if relation else _match(child, query, data)
    relation = relation or Relation.unit()
    for condition in part.filters:
        relation = _filtered(relation, condition, data)
    return relation


def _basic(basic: Basic, query: Query, data: Dataset) -> Relation:
    """The standard drops a match whose variable has no name, unless the query is a set. That must not pass unseen."""
    named, needed = query.answer_variables(basic), query.as_set().answer_variables(basic)
    blanks = [name for name in variables(basic) if name not in named] if query.counts_matches else []
    matches = _each_match(basic, named, blanks, data)
    unused = [name for name in named if name not in needed and may_be_unnamed(name, basic.atoms, data.tbox)]
    if unused:
        certain = _answers(basic, needed, data)
        if certain.frame.collect().height > matches.project(needed, distinct=True).frame.collect().height:
            warn(
                f"Some answers are left out because the ontology implies their {' or '.join(unused)} but gives it no "
                "name. SELECT DISTINCT, or a blank node [] in its place, finds them too."
            )
    return matches


def _each_match(basic: Basic, named: tuple[str, ...], blanks: list[str], data: Dataset) -> Relation:
    """A row for each way of naming the blank nodes. Individuals that are only implied add one where there is none."""
    atoms, head = basic.atoms, (*named, *blanks)
    found = [finer := _answers(basic, head, data)]
    while unnamed := {name for name in head if name in blanks and may_be_unnamed(name, atoms, data.tbox)}:
        head = tuple(name for name in head if name not in unnamed)
        atoms = tuple(atom for atom in atoms if unnamed.isdisjoint(atom.terms))
        coarser = _answers(basic, head, data).numbered("?.row")
        found.append(coarser.unmatched(coarser.join(finer.project(head, distinct=True)), "?.row"))
        finer = coarser
    return union([relation.project(named) for relation in found])


def _answers(basic: Basic, head: tuple[str, ...], data: Dataset) -> Relation:
    return data.answers(fold(Branch(head, basic.atoms), data.tbox), head)


def _optional(left: Relation, group: Group, query: Query, data: Dataset) -> Relation:
    left = left.numbered("?.row")
    matched = left.join(_match(Group(group.parts), query, data))
    for condition in group.filters:
        matched = _filtered(matched, condition, data)
    both = union([matched, left.unmatched(matched, "?.row")])
    return both.project(sorted(both.variables - {"?.row"}))


def _filtered(relation: Relation, condition: Expression, data: Dataset) -> Relation:
    return relation.where(truth(evaluate(condition, relation, data.zone)))


def _bound(relation: Relation, bind: Bind, data: Dataset) -> Relation:
    return relation.bind(bind.variable, evaluate(bind.expression, relation, data.zone))


def _grouped(relation: Relation, query: Query, data: Dataset) -> Relation:
    for key in query.group:
        relation = _bound(relation, key, data)
    columns = {"?.rows|number": pl.len()}
    for number, call in enumerate(query.aggregates):
        if call.arguments:
            name = f"?.argument{number}"
            relation = _bound(relation, Bind(call.arguments[0], name), data)
            value = aggregate(call, relation.value(name), relation)
        else:
            whole = relation.columns(in_scope(query.where))
            value = integer(pl.struct(whole).n_unique() if call.distinct and whole else pl.len())
        columns |= {f"{aggregate_name(call)}|{kind}": column for kind, column in value.items()}
    keys = relation.columns(dict.fromkeys(key.variable for key in query.group))
    if keys:
        return Relation(relation.frame.group_by(keys).agg(**columns))
    totals = Relation(relation.frame.select(**columns))
    return totals.where(pl.col("?.rows|number") > 0) if query.group else totals
