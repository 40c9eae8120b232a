"""SPARQL expressions and aggregates as Polars expressions. What SPARQL calls an error is a null."""

import operator
from collections.abc import Callable

import polars as pl
from rdflib import XSD, Literal

from cerlab.core.errors import DataError
from cerlab.ontology.owl.terms import Facet, is_variable
from cerlab.ontology.sparql.relations import KINDS, Relation, Value, constant, is_bound, same_term
from cerlab.ontology.sparql.syntax import AGGREGATES, Call, Expression, Part, Query, walk

_Binary = Callable[[pl.Expr, pl.Expr], pl.Expr]
_ORDERINGS: dict[str, _Binary] = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_ARITHMETIC: dict[str, _Binary] = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_RESULT_KINDS = {(sign, "number", "number"): "number" for sign in _ARITHMETIC} | {
    ("-", "time", "time"): "duration",
    **{(sign, kind, "duration"): kind for sign in "+-" for kind in ("time", "duration")},
}
_TIME_PARTS = {"YEAR": "year", "MONTH": "month", "DAY": "day", "HOURS": "hour", "MINUTES": "minute"}
_ORDERED = ("number", "time", "duration", "boolean", "text")
_DATATYPES = {
    "number": "decimal double float integer int long short byte nonNegativeInteger positiveInteger negativeInteger "
    "nonPositiveInteger unsignedLong unsignedInt unsignedShort unsignedByte",
    "time": "dateTime dateTimeStamp date",
    "duration": "duration dayTimeDuration",
    "boolean": "boolean",
    "text": "string",
}


def aggregate_name(call: Call) -> str:
    return f"?.{hash(call)}"


def reads_the_clock(query: Query) -> bool:
    roots: list[Part | Expression] = [query.where, *query.group, *query.outputs]
    return any(isinstance(node, Call) and node.name in _TIME_PARTS for root in roots for node in walk(root))


def evaluate(expression: Expression, relation: Relation, zone: str | None) -> Value:
    if not isinstance(expression, Call):
        return relation.value(expression) if is_variable(expression) else constant(expression, zone)
    if (name := expression.name) in AGGREGATES:
        return relation.value(aggregate_name(expression))
    first, *others = (evaluate(argument, relation, zone) for argument in expression.arguments)
    if name in ("=", "!=", "IN"):
        for other in (other for other in others if len(first) == len(other) == 1 and first.keys() != other.keys()):
            _refuse_mistyped(name, first, other)
    match name:
        case "&&" | "||":
            return {"boolean": (operator.and_ if name == "&&" else operator.or_)(truth(first), truth(others[0]))}
        case "!":
            return {"boolean": ~truth(first)}
        case "BOUND":
            return {"boolean": is_bound(first)}
        case "=" | "IN":
            return {"boolean": pl.any_horizontal(False, *(_equal(first, other) for other in others))}
        case "!=":
            return {"boolean": ~_equal(first, others[0])}
        case "ABS":
            return {"number": first["number"].abs()} if "number" in first else {}
        case _ if name in _TIME_PARTS:
            return _time_part(name, first)
    second = others[0]
    if name in _ORDERINGS:
        results = [("boolean", _ORDERINGS[name](first[k], second[k])) for k in _ORDERED if k in first and k in second]
    else:
        if name == "/" and "number" in second:
            second = {"number": pl.when(second["number"] != 0).then(second["number"])}
        pairs = [(left, right) for left in first for right in second if (name, left, right) in _RESULT_KINDS]
        results = [(_RESULT_KINDS[name, a, b], _ARITHMETIC[name](first[a], second[b])) for a, b in pairs]
    if not results:
        _refuse_mistyped(name, first, second)
    return {kind: pl.coalesce(result for own, result in results if own == kind) for kind, _ in results}


def _time_part(name: str, value: Value) -> Value:
    if "time" in value:
        return {"number": getattr(value["time"].dt, _TIME_PARTS[name])().cast(pl.Int64)}
    if value and value.keys() <= {"number", "duration"}:
        raise DataError(
            f"{name} needs a timestamp, but is given a {' or '.join(value)}, which has no place in the calendar. "
            "Compare it directly, or give the readings timestamps."
        )
    return {}


def _refuse_mistyped(name: str, first: Value, second: Value) -> None:
    """Where a time meets text or a number, the standard would give no rows and no reason."""
    for kind, example in ("time", '"2024-03-01T00:00:00"^^xsd:dateTime'), ("duration", '"PT5M"^^xsd:duration'):
        if first and second and kind in first | second:
            kinds = " and ".join("/".join(value) for value in (first, second))
            raise DataError(f"{name} cannot combine {kinds}. Write a {kind} as {example}.")


def _equal(left: Value, right: Value) -> pl.Expr:
    return pl.when(is_bound(left) & is_bound(right)).then(same_term(left, right))


def truth(value: Value) -> pl.Expr:
    tests = [value[kind] != empty for kind, empty in (("boolean", False), ("number", 0), ("text", "")) if kind in value]
    return pl.coalesce(*tests, pl.lit(None, pl.Boolean))


def within(value: Value, facet: Facet, zone: str | None, *, relaxed: bool = False) -> pl.Expr:
    """Whether a value meets a facet. A relaxed limit is met by every value that could be compared with it."""
    if isinstance(facet.limit, Literal):
        ((kind, limit),) = constant(facet.limit, zone).items()
        if kind not in value:
            return pl.lit(False)
        return value[kind].is_not_null() if relaxed else _ORDERINGS[facet.operator](value[kind], limit)
    kinds = [kind for kind, names in _DATATYPES.items() if facet.limit.removeprefix(str(XSD)) in names.split()]
    if facet.operator == "is not":  # Only a value that is plainly of another kind counts against a range.
        return is_bound({kind: value[kind] for kind in value if kinds and kind not in (*kinds, "tagged")})
    if kinds:
        return is_bound({kind: value[kind] for kind in kinds if kind in value})
    return value["tagged"].str.ends_with(f"\x1f{facet.limit}") if "tagged" in value else pl.lit(False)


def aggregate(call: Call, value: Value) -> Value:
    """An aggregate over columns; `value` is empty where its argument is never bound."""
    if call.name == "COUNT":
        counts = [(column.drop_nulls().n_unique() if call.distinct else column.count()) for column in value.values()]
        return {"number": sum(counts, pl.len() * 0).cast(pl.Int64)}
    if call.name in ("MIN", "MAX"):
        kinds = [kind for kind in (KINDS if call.name == "MIN" else KINDS[::-1]) if kind in value]
        return {
            kind: pl.when(pl.all_horizontal(True, *(value[other].count() == 0 for other in kinds[:rank]))).then(
                value[kind].min() if call.name == "MIN" else value[kind].max()
            )
            for rank, kind in enumerate(kinds)
        }
    kind = "duration" if "duration" in value and "number" not in value else "number"
    if kind not in value:
        return {"number": pl.when(pl.len() == 0).then(pl.lit(0, pl.Int64))}
    column = value[kind].unique() if call.distinct else value[kind]
    total = column.sum() if call.name == "SUM" else column.mean().fill_null(column.sum())
    return {kind: pl.when(value[kind].null_count() == 0).then(total)}
