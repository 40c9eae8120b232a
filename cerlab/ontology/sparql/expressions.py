"""SPARQL expressions and aggregates as Polars expressions. What SPARQL calls an error is a null."""

import operator
from itertools import product

import polars as pl
from rdflib import XSD, Literal

from cerlab.core.errors import DataError
from cerlab.ontology.owl.terms import Facet, is_variable
from cerlab.ontology.sparql.numbers import ARITHMETIC, Binary, calculated, integer, is_nan, total
from cerlab.ontology.sparql.relations import EXACT, KINDS, Relation, Value, constant, is_bound, kinds_of, same_term
from cerlab.ontology.sparql.syntax import AGGREGATES, Call, Expression, Part, Query, walk

_ORDERINGS: dict[str, Binary] = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_RESULT_KINDS = {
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
            return {
                kind: first[kind].abs() if kind == "number" else first[kind]
                for kind in ("number", EXACT)
                if kind in first
            }
        case _ if name in _TIME_PARTS:
            return _time_part(name, kinds_of(first))
        case _ if name in _ORDERINGS:
            return _compared(name, first, *others)
    return _calculated(name, first, others[0], relation)


def _compared(sign: str, left: Value, right: Value) -> Value:
    tests = [_ordered(sign, kind, left[kind], right[kind]) for kind in _ORDERED if kind in left and kind in right]
    if not tests:
        _refuse_mistyped(sign, left, right)
        return {}
    return {"boolean": pl.coalesce(tests)}


def _ordered(sign: str, kind: str, left: pl.Expr, right: pl.Expr) -> pl.Expr:
    test = _ORDERINGS[sign](left, right)
    if kind != "number":
        return test
    return pl.when(test.is_not_null()).then(test & ~is_nan(left) & ~is_nan(right))


def _calculated(sign: str, left: Value, right: Value, relation: Relation) -> Value:
    results: dict[str, list[pl.Expr]] = {}
    for left_kind, right_kind in product(left, right):
        kind = _RESULT_KINDS.get((sign, left_kind, right_kind))
        if kind:
            results.setdefault(kind, []).append(ARITHMETIC[sign](left[left_kind], right[right_kind]))
    value = {kind: pl.coalesce(own) for kind, own in results.items()}
    if "number" in left and "number" in right:
        value |= calculated(sign, left, right, relation)
    if not value:
        _refuse_mistyped(sign, left, right)
    return value


def _time_part(name: str, value: Value) -> Value:
    if "time" in value:
        return integer(getattr(value["time"].dt, _TIME_PARTS[name])())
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
            kinds = " and ".join("/".join(kinds_of(value)) for value in (first, second))
            raise DataError(
                f"{name} cannot combine {kinds}. Write a {kind} as {example}. "
                "The times of readings and episodes are of the same kind as those of the mapping's table."
            )


def _equal(name: str, left: Value, right: Value) -> pl.Expr:
    left, right = kinds_of(left), kinds_of(right)
    if len(left) == len(right) == 1 and left.keys() != right.keys():
        _refuse_mistyped(name, left, right)
    return pl.when(is_bound(left) & is_bound(right)).then(same_term(left, right) & ~_holds_nan(left))


def _holds_nan(value: Value) -> pl.Expr:
    return is_nan(value["number"]).fill_null(False) if "number" in value else pl.lit(False)


def truth(value: Value) -> pl.Expr:
    tests = [value[kind] != empty for kind, empty in (("boolean", False), ("number", 0), ("text", "")) if kind in value]
    return pl.coalesce(*tests, pl.lit(None, pl.Boolean)) & ~_holds_nan(value)


def within(value: Value, facet: Facet, zone: str | None, *, relaxed: bool = False) -> pl.Expr:
    """Whether a value meets a facet. A relaxed limit is met by every value that could be compared with it."""
    value = kinds_of(value)
    if isinstance(facet.limit, Literal):
        ((kind, limit),) = kinds_of(constant(facet.limit, zone)).items()
        if kind not in value:
            return pl.lit(False)
        return value[kind].is_not_null() if relaxed else _ordered(facet.operator, kind, value[kind], limit)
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
    if EXACT in value:
        is_exact = value[EXACT].filter(value["number"] == extremes["number"]).any()
        extremes[EXACT] = pl.when(is_exact).then(True)
    return extremes


def aggregate(call: Call, value: Value, relation: Relation) -> Value:
    """An aggregate over columns of a `relation`; `value` is empty where its argument is never bound."""
    if call.name == "COUNT":
        columns = [column.drop_nulls() for column in kinds_of(value).values()]
        return integer(sum((column.n_unique() if call.distinct else column.len() for column in columns), pl.len() * 0))
    if call.name in ("MIN", "MAX"):
        return _extreme(value, is_least=call.name == "MIN")
    if "number" in value:
        return total(value, relation, distinct=call.distinct, mean=call.name == "AVG")
    if "duration" not in value:
        return integer(pl.when(pl.len() == 0).then(0))
    column = value["duration"].unique() if call.distinct else value["duration"]
    length = column.sum() if call.name == "SUM" else column.mean().fill_null(column.sum())
    return {"duration": pl.when(value["duration"].null_count() == 0).then(length)}
