"""SPARQL expressions and aggregates as Polars expressions. What SPARQL calls an error is a null."""

import operator
from collections.abc import Callable
from itertools import product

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
    if expression.name in AGGREGATES:
        return relation.value(aggregate_name(expression))
    name = expression.name
    first, *others = (evaluate(argument, relation, zone) for argument in expression.arguments)
    match name:
        case "&&":
            return {"boolean": truth(first) & truth(*others)}
        case "||":
            return {"boolean": truth(first) | truth(*others)}
        case "!":
            return {"boolean": ~truth(first)}
        case "BOUND":
            return {"boolean": is_bound(first)}
        case "=" | "IN":
            return {"boolean": pl.any_horizontal(False, *(_equal(name, first, other) for other in others))}
        case "!=":
            return {"boolean": ~_equal(name, first, *others)}
        case "ABS":
            return {"number": first["number"].abs()} if "number" in first else {}
        case _ if name in _TIME_PARTS:
            return _time_part(name, first)
        case _ if name in _ORDERINGS:
            return _compared(name, first, *others)
    return _calculated(name, first, *others)


def _compared(sign: str, left: Value, right: Value) -> Value:
    tests = [_ORDERINGS[sign](left[kind], right[kind]) for kind in _ORDERED if kind in left and kind in right]
    if not tests:
        _refuse_mistyped(sign, left, right)
        return {}
    return {"boolean": pl.coalesce(tests)}


def _calculated(sign: str, left: Value, right: Value) -> Value:
    if sign == "/" and "number" in right:
        right = {"number": pl.when(right["number"] != 0).then(right["number"])}
    results: dict[str, list[pl.Expr]] = {}
    for left_kind, right_kind in product(left, right):
        kind = _RESULT_KINDS.get((sign, left_kind, right_kind))
        if kind:
            results.setdefault(kind, []).append(_ARITHMETIC[sign](left[left_kind], right[right_kind]))
    if not results:
        _refuse_mistyped(sign, left, right)
    return {kind: pl.coalesce(own) for kind, own in results.items()}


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
            raise DataError(
                f"{name} cannot combine {kinds}. Write a {kind} as {example}. "
                "The times of readings and episodes are of the same kind as those of the mapping's table."
            )


def _equal(name: str, left: Value, right: Value) -> pl.Expr:
    if len(left) == len(right) == 1 and left.keys() != right.keys():
        _refuse_mistyped(name, left, right)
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


def _extreme(value: Value, *, is_least: bool) -> Value:
    """Terms are ordered by kind first, so a kind gives the answer only if no kind before it has any value."""
    extremes: Value = {}
    none_before = pl.lit(True)
    for kind in KINDS if is_least else reversed(KINDS):
        if kind in value:
            extremes[kind] = pl.when(none_before).then(value[kind].min() if is_least else value[kind].max())
            none_before &= value[kind].count() == 0
    return extremes


def aggregate(call: Call, value: Value) -> Value:
    """An aggregate over columns; `value` is empty where its argument is never bound."""
    if call.name == "COUNT":
        counts = [(column.drop_nulls().n_unique() if call.distinct else column.count()) for column in value.values()]
        return {"number": sum(counts, pl.len() * 0).cast(pl.Int64)}
    if call.name in ("MIN", "MAX"):
        return _extreme(value, is_least=call.name == "MIN")
    kind = "duration" if "duration" in value and "number" not in value else "number"
    if kind not in value:
        return {"number": pl.when(pl.len() == 0).then(pl.lit(0, pl.Int64))}
    column = value[kind].unique() if call.distinct else value[kind]
    total = column.sum() if call.name == "SUM" else column.mean().fill_null(column.sum())
    return {kind: pl.when(value[kind].null_count() == 0).then(total)}
