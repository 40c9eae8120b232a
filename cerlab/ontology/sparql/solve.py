"""A whole SPARQL query as one Polars plan. Each basic pattern is rewritten alone."""

import polars as pl

from cerlab.core.errors import warn
from cerlab.ontology.owl.rewriting import Branch, fold, may_be_unnamed
from cerlab.ontology.readings.store import Store
from cerlab.ontology.sparql.expressions import aggregate, aggregate_name, evaluate, truth
from cerlab.ontology.sparql.relations import Relation, to_columns, union
from cerlab.ontology.sparql.syntax import Basic, Bind, Expression, Group, Part, Query, Union, Values, in_scope


def solve(query: Query, store: Store) -> Relation:
    """The solutions, in the order asked for; ties, and queries with no ORDER BY, go by the selected columns."""
    relation = _match(query.where, query, store)
    if query.is_grouped:
        relation = _grouped(relation, query, store)
    for condition in query.having:
        relation = _filtered(relation, condition, store)
    for column in query.select or ():
        relation = _bound(relation, column, store)
    selected = [column.variable for column in query.select or ()]
    keys = [Bind(key, f"?.order{number}") for number, (key, _) in enumerate(query.order)]
    for key in keys:
        relation = _bound(relation, key, store)
    directions = dict(zip((key.variable for key in keys), (descends for _, descends in query.order), strict=True))
    directions |= dict.fromkeys(selected, False)
    by = {column: descends for name, descends in directions.items() for column in relation.columns([name])[::-1]}
    if by:
        relation = Relation(relation.frame.sort(list(by), descending=list(by.values()), nulls_last=list(by.values())))
    frame = relation.project(selected).frame
    return Relation((frame.unique(maintain_order=True) if query.distinct else frame).slice(query.offset, query.limit))


def answer(query: Query, store: Store) -> pl.DataFrame:
    solutions = solve(query, store)
    if query.select is None:
        return pl.DataFrame({"answer": [solutions.frame.head(1).collect().height > 0]})
    return solutions.collect([column.variable for column in query.select])


def _match(part: Part, query: Query, store: Store) -> Relation:
    match part:
        case Basic():
            return _basic(part, query, store)
        case Union(groups):
            return union([_match(group, query, store) for group in groups])
        case Values(variables, rows):
            cells = {variable: [row[place] for row in rows] for place, variable in enumerate(variables)}
            columns = [column for variable, own in cells.items() for column in to_columns(variable, own, store.zone)]
            certain = frozenset(variable for variable, own in cells.items() if not any(cell is None for cell in own))
            return Relation(pl.LazyFrame(columns), certain) if columns else Relation.unit(len(rows))
    assert isinstance(part, Group)
    relation: Relation | None = None
    for child in part.parts:
        if isinstance(child, Bind):
            relation = _bound(relation or Relation.unit(), child, store)
        elif isinstance(child, Group):
            relation = _optional(relation or Relation.unit(), child, query, store)
        else:
            relation = relation.join(_match(child, query, store)) if relation else _match(child, query, store)
    relation = relation or Relation.unit()
    for condition in part.filters:
        relation = _filtered(relation, condition, store)
    return relation


def _basic(basic: Basic, query: Query, store: Store) -> Relation:
    """The standard drops a match whose variable has no name, unless the query is a set. That must not pass unseen."""
    named, needed = query.answer_variables(basic), query.as_set().answer_variables(basic)
    matches = store.answers(fold(Branch(named, basic.atoms), store.tbox), named)
    if unused := [name for name in named if name not in needed and may_be_unnamed(name, basic.atoms, store.tbox)]:
        certain = store.answers(fold(Branch(needed, basic.atoms), store.tbox), needed)
        if certain.frame.collect().height > matches.project(needed, distinct=True).frame.collect().height:
            warn(
                f"Some answers are left out because the ontology implies their {' or '.join(unused)} but gives it no "
                "name. SELECT DISTINCT, or a blank node [] in its place, finds them too."
            )
    return matches


def _optional(left: Relation, group: Group, query: Query, store: Store) -> Relation:
    left = left.numbered("?.row")
    matched = left.join(_match(Group(group.parts), query, store))
    for condition in group.filters:
        matched = _filtered(matched, condition, store)
    unmatched = Relation(left.frame.join(matched.frame, on="?.row|number", how="anti"), left.certain)
    both = union([matched, unmatched])
    return both.project(sorted(both.variables - {"?.row"}))


def _filtered(relation: Relation, condition: Expression, store: Store) -> Relation:
    return relation.where(truth(evaluate(condition, relation, store.zone)))


def _bound(relation: Relation, bind: Bind, store: Store) -> Relation:
    return relation.bind(bind.variable, evaluate(bind.expression, relation, store.zone))


def _grouped(relation: Relation, query: Query, store: Store) -> Relation:
    for key in query.group:
        relation = _bound(relation, key, store)
    columns = {"?.rows|number": pl.len()}
    for number, call in enumerate(query.aggregates):
        if call.arguments:
            relation = _bound(relation, Bind(call.arguments[0], name := f"?.argument{number}"), store)
            value = aggregate(call, relation.value(name))
        else:
            whole = relation.columns(in_scope(query.where))
            value = {"number": (pl.struct(whole).n_unique() if call.distinct and whole else pl.len()).cast(pl.Int64)}
        columns |= {f"{aggregate_name(call)}|{kind}": column for kind, column in value.items()}
    if keys := relation.columns(dict.fromkeys(key.variable for key in query.group)):
        return Relation(relation.frame.group_by(keys).agg(**columns))
    totals = Relation(relation.frame.select(**columns))
    return totals.where(pl.col("?.rows|number") > 0) if query.group else totals
