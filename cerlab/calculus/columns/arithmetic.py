"""Prolog's arithmetic on columns of cells. A result that is no number comes out as a symbol's cell."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from cerlab.calculus.columns.cells import FIRST_SYMBOL, SMALL, Cells, from_floats, to_floats
from cerlab.core.compiled import kernel

CONSTANTS = {"pi": math.pi, "e": math.e, "infinite": math.inf}
# Whether a comparison passes when its left side is (less, equal, greater).
COMPARISONS = {
    "<": (True, False, False),
    "=<": (True, True, False),
    "=:=": (False, True, False),
    "=\\=": (True, False, True),
    ">=": (False, True, True),
    ">": (False, False, True),
}
ORDERINGS = {"@<": "<", "@=<": "=<", "@>=": ">=", "@>": ">"}
ELAPSED = "elapsed time"  # One time minus another, which is exact to the microsecond.

_EXACT = ("+", "-", "*", "/", "min", "max", "**", "^", "//", "mod", "rem", "div", ELAPSED)
_ADD, _SUBTRACT, _MULTIPLY, _DIVIDE, _MIN, _MAX, _POWER, _CARET, _QUOTIENT, _MOD, _REM, _DIV, _ELAPSED = range(13)
_DECIMAL: dict[tuple[str, int], Callable[..., Any]] = {
    **{(name, 1): getattr(np, name) for name in ("sqrt", "exp", "log", "log2", "log10", "sin", "cos", "tan")},
    **{(f"a{name}", 1): getattr(np, f"arc{name}") for name in ("sin", "cos", "tan")},
    ("float", 1): np.positive,
    ("atan", 2): np.arctan2,
    ("atan2", 2): np.arctan2,
}
_WHOLE: dict[str, Callable[..., Any]] = {
    "floor": np.floor,
    "ceiling": np.ceil,
    "truncate": np.trunc,
    "sign": np.sign,
    **dict.fromkeys(("round", "integer"), lambda x: np.trunc(x + np.copysign(0.5, x))),
}
FUNCTIONS = {(name, 2) for name in _EXACT} | {(name, 1) for name in ("-", "+", "abs", *_WHOLE)} | set(_DECIMAL)


def apply(name: str, *operands: Cells) -> Cells:
    """One of `FUNCTIONS`. An operand of one cell stands for a column of that cell."""
    if len(operands) == 2 and name in _EXACT:
        return _calculate(_EXACT.index(name), *operands)
    if name in ("+", "-"):
        return apply(name, np.zeros(1, np.int64), *operands)
    if name == "abs":
        return apply("max", operands[0], apply("-", *operands))
    with np.errstate(all="ignore"):
        numbers = (_WHOLE.get(name) or _DECIMAL[name, len(operands)])(*map(to_floats, operands))
        cells = np.where(np.isfinite(numbers), from_floats(numbers), FIRST_SYMBOL)
        return np.where(abs(numbers) < SMALL, numbers.astype(np.int64), cells) if name in _WHOLE else cells


@kernel
def _number(cell: int) -> float:
    return float(cell) if -SMALL < cell < SMALL else np.int64(cell - SMALL).view(np.float64)


@kernel
def select(left: Cells, right: Cells, size: int, less: bool, equal: bool, greater: bool) -> tuple[Cells, bool]:
    """The rows that pass a comparison, and whether all of them held numbers."""
    rows = np.empty(size, np.int64)
    left_step, right_step = int(len(left) > 1), int(len(right) > 1)
    count, numbers = 0, True
    for i in range(size):
        x, y = _number(left[i * left_step]), _number(right[i * right_step])
        rows[count] = i
        count += (less & (x < y)) | (equal & (x == y)) | (greater & (x > y))
        numbers &= (x == x) & (y == y)
    return rows[:count], numbers


@kernel
def _calculate(operator: int, left: Cells, right: Cells) -> Cells:
    out = np.empty(max(len(left), len(right)), np.int64)
    left_step, right_step = int(len(left) > 1), int(len(right) > 1)
    for i in range(len(out)):
        a, b = left[i * left_step], right[i * right_step]
        # Operands joined from facts repeat down an entity's rows.
        repeats = i > 0 and a == left[(i - 1) * left_step] and b == right[(i - 1) * right_step]
        out[i] = out[i - 1] if repeats else _calculate_one(operator, a, b)
    return out


@kernel
def _calculate_one(operator: int, a: int, b: int) -> int:
    x, y = _number(a), _number(b)
    whole = -SMALL < a < SMALL and -SMALL < b < SMALL
    if x != x or y != y:
        return FIRST_SYMBOL
    if operator in (_MIN, _MAX):
        return a if (x <= y if operator == _MIN else x >= y) else b
    if _QUOTIENT <= operator <= _DIV:
        if not whole or b == 0:
            return FIRST_SYMBOL
        floored = operator in (_MOD, _DIV)
        quotient = a // b if floored or (a < 0) == (b < 0) else -(-a // b)
        return a - quotient * b if operator in (_MOD, _REM) else quotient
    if operator == _ADD:
        z = x + y
    elif operator == _SUBTRACT:
        z = x - y
    elif operator == _MULTIPLY:
        z = x * y
    elif operator == _DIVIDE:
        z = x / y if y else np.nan
        whole = whole and b != 0 and a % b == 0
    elif operator == _ELAPSED:
        z = x - y if whole else np.rint((x - y) * 1e6) / 1e6
    else:
        z = np.power(x, y) if x or y >= 0 else np.nan
        whole = whole and z == np.rint(z)
    if z != z:
        return FIRST_SYMBOL
    return int(z) if whole and abs(z) < SMALL else np.float64(z + 0.0).view(np.int64) + SMALL  # type: ignore[return-value]
