"""Arithmetic as SPARQL has it: integers and decimals are exact, and doubles follow IEEE 754.

Decimals are held as floats, and each result is rounded to the digits that a float can be trusted with.
"""

import operator
from collections.abc import Callable

import polars as pl

from cerlab.ontology.sparql.relations import EXACT, Relation, Value

Binary = Callable[[pl.Expr, pl.Expr], pl.Expr]
ARITHMETIC: dict[str, Binary] = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_DIGITS = 15
_LARGEST_INTEGER = 2.0**63


def is_nan(number: pl.Expr) -> pl.Expr:
    """Polars takes NaN for the largest number, and as equal to itself. To SPARQL it is neither."""
    return number.cast(pl.Float64).is_nan()


def integer(number: pl.Expr) -> Value:
    """A whole `number`, such as a count."""
    return {"number": number.cast(pl.Int64), EXACT: pl.when(number.is_not_null()).then(True)}


def calculated(sign: str, left: Value, right: Value, relation: Relation) -> Value:
    """The numbers `left` and `right` of a `relation`, combined by an arithmetic `sign`."""
    a, b = left["number"], right["number"]
    result, rough = ARITHMETIC[sign](a, b), ARITHMETIC[sign](a.cast(pl.Float64), b.cast(pl.Float64))
    if _is_integer(result, relation):
        return integer(pl.when(rough.abs() < _LARGEST_INTEGER).then(result))
    if EXACT not in left or EXACT not in right:
        return {"number": rough}
    # A sum is only as fine as its larger term, however small it comes out.
    size = pl.max_horizontal(a.abs(), b.abs(), rough.abs()) if sign in "+-" else rough.abs()
    return _rounded(rough, size, (left[EXACT] & right[EXACT]).fill_null(False))


def total(value: Value, relation: Relation, *, distinct: bool, mean: bool) -> Value:
    """The sum or else the `mean` of a `relation`'s `value`, perhaps of the `distinct` ones. Only numbers have one."""
    numbers = value["number"].unique() if distinct else value["number"]
    result = numbers.mean().fill_null(numbers.sum()) if mean else numbers.sum()
    result = pl.when(value["number"].null_count() == 0).then(result)
    if _is_integer(result, relation):
        return integer(result)
    if EXACT not in value:
        return {"number": result}
    size = pl.max_horizontal(numbers.abs().max(), result.abs())
    return _rounded(result, size, value[EXACT].null_count() == 0)


def _is_integer(number: pl.Expr, relation: Relation) -> bool:
    return relation.frame.select(number).collect_schema().dtypes()[0].is_integer()


def _rounded(number: pl.Expr, size: pl.Expr, is_exact: pl.Expr) -> Value:
    """Where it is exact, a number is rounded at the digits of its size, and a division by zero is an error."""
    places = (_DIGITS - 1 - size.cast(pl.Float64).log10().floor()).clip(0, 22)  # Larger powers of ten are inexact.
    scale = pl.lit(10.0).pow(places).round()
    decimal = pl.when(number.is_finite()).then((number * scale).round() / scale)
    return {
        "number": pl.when(is_exact).then(decimal).otherwise(number),
        EXACT: pl.when(is_exact & number.is_finite()).then(True),
    }
