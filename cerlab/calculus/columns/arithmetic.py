"""Prolog's arithmetic on columns of cells.

Kernels compute with decimals, and with the integers that are their own cells. The few rows that need larger integers
are done again in Python, so integer arithmetic is always exact.
"""

import math
import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import TypeAlias

import numpy as np

from cerlab.calculus.columns.cells import SMALL, Cells, Symbols
from cerlab.calculus.language.terms import Term
from cerlab.core.compiled import kernel, row_kernel

Outcomes: TypeAlias = tuple[bool, bool, bool]  # Whether a comparison passes when its left is less, equal, greater.

NO_NUMBER = 2**63 - 1  # The cell of a result that has no value. It lies beyond all symbols.
MAX_DIGITS = 300  # Of an integer, so that every one can become a decimal.
CONSTANTS = {"pi": math.pi, "e": math.e, "infinite": math.inf, "epsilon": math.ulp(1.0)}
COMPARISONS: dict[str, Outcomes] = {
    "<": (True, False, False),
    "=<": (True, True, False),
    "=:=": (False, True, False),
    "=\\=": (True, False, True),
    ">=": (False, True, True),
    ">": (False, False, True),
}
ORDERINGS = {"@<": "<", "@=<": "=<", "@>=": ">=", "@>": ">"}
ELAPSED = "elapsed time"  # One time minus another, which is exact to the microsecond.

# The kernels number the functions, in groups that are computed alike.
_ADD, _SUBTRACT, _MULTIPLY, _DIVIDE, _ELAPSED, _POWER, _NEGATE, _SAME, _ABS, _SIGN, _MIN, _MAX = range(12)
_QUOTIENT, _MOD, _REM, _DIV = range(12, 16)
_FLOOR, _CEILING, _TRUNCATE, _ROUND = range(16, 20)
_FLOAT, _SQRT, _EXP, _LOG, _LOG2, _LOG10, _SIN, _COS, _TAN, _ASIN, _ACOS, _ATAN, _ATAN2 = range(20, 33)
_BINARY = {
    **{"+": _ADD, "-": _SUBTRACT, "*": _MULTIPLY, "/": _DIVIDE, ELAPSED: _ELAPSED, "**": _POWER, "^": _POWER},
    **{"min": _MIN, "max": _MAX, "//": _QUOTIENT, "mod": _MOD, "rem": _REM, "div": _DIV},
    **{"atan": _ATAN2, "atan2": _ATAN2},
}
_UNARY = {
    **{"-": _NEGATE, "+": _SAME, "abs": _ABS, "sign": _SIGN, "float": _FLOAT},
    **{"floor": _FLOOR, "ceiling": _CEILING, "truncate": _TRUNCATE, "round": _ROUND, "integer": _ROUND},
    **{"sqrt": _SQRT, "exp": _EXP, "log": _LOG, "log2": _LOG2, "log10": _LOG10},
    **{"sin": _SIN, "cos": _COS, "tan": _TAN, "asin": _ASIN, "acos": _ACOS, "atan": _ATAN},
}
FUNCTIONS = {(name, 2): code for name, code in _BINARY.items()} | {(name, 1): code for name, code in _UNARY.items()}


def exactly(name: str, operands: Sequence[Cells], symbols: Symbols) -> Cells:
    """One of `FUNCTIONS`. An operand of one cell stands for a column of that cell."""
    function = FUNCTIONS[name, len(operands)]
    cells = _calculate_all(function, operands[0], operands[-1])
    if not len(cells) or cells.max() < NO_NUMBER:
        return cells
    rows = np.flatnonzero(cells == NO_NUMBER)
    left, right = (_terms(operand, rows, symbols) for operand in (operands[0], operands[-1]))
    results = (_in_python(function, x, y, symbols) for x, y in zip(left, right, strict=True))
    cells[rows] = [NO_NUMBER if result is None else symbols.cell(result) for result in results]
    return cells


def compare(name: str, left: Cells, right: Cells, size: int, symbols: Symbols) -> Cells | None:
    """The rows that pass one of `COMPARISONS`; None unless both sides are numbers in all rows."""
    chosen, is_done = select(left, right, size, COMPARISONS[name])
    if is_done:
        return chosen
    less, equal, greater = COMPARISONS[name]
    passed, rows = [], np.arange(size)
    for x, y in zip(_terms(left, rows, symbols), _terms(right, rows, symbols), strict=True):
        if not (isinstance(x, int | float) and isinstance(y, int | float)):
            return None
        difference = x - y if x != y else 0
        passed.append(less if difference < 0 else greater if difference > 0 else equal)
    return np.flatnonzero(passed)


def _terms(operand: Cells, rows: Cells, symbols: Symbols) -> list[Term | None]:
    cells = operand.take(rows, mode="clip")  # One cell stands for all rows.
    return [None if cell == NO_NUMBER else symbols.term(cell) for cell in cells.tolist()]


def _in_python(function: int, x: Term | None, y: Term | None, symbols: Symbols) -> Term | None:
    if not (isinstance(x, int | float) and isinstance(y, int | float)):
        return None
    try:
        if _FLOOR <= function <= _ROUND:
            result: float = x if isinstance(x, int) else int(_rounded(function, x))
        elif function in (_MIN, _MAX) and float(x) != float(y):
            result = min(x, y) if function == _MIN else max(x, y)
        elif isinstance(x, int) and isinstance(y, int) and function in _ON_INTEGERS:
            result = _ON_INTEGERS[function](x, y)
        else:
            cell = calculate(function, symbols.cell(float(x)), symbols.cell(float(y)))
            return None if cell == NO_NUMBER else symbols.term(cell)
    except ArithmeticError:
        return None
    return result if abs(result) < 10**MAX_DIGITS else None


def _power(base: int, exponent: int) -> float:
    if abs(base) > 1 and exponent * math.log10(abs(base)) > MAX_DIGITS:
        raise OverflowError
    power: float = base ** (abs(exponent) if abs(base) == 1 else exponent)
    return power


_ON_INTEGERS: dict[int, Callable[[int, int], float]] = {
    _ADD: operator.add,
    _SUBTRACT: operator.sub,
    _ELAPSED: operator.sub,
    _MULTIPLY: operator.mul,
    _DIVIDE: lambda x, y: x / y if x % y else x // y,
    _POWER: _power,
    _NEGATE: lambda x, _: -x,
    _SAME: lambda x, _: x,
    _ABS: lambda x, _: abs(x),
    _SIGN: lambda x, _: (x > 0) - (x < 0),
    _MIN: min,
    _MAX: max,
    _QUOTIENT: lambda x, y: int(Fraction(x, y)),
    _REM: lambda x, y: x - y * int(Fraction(x, y)),
    _MOD: operator.mod,
    _DIV: operator.floordiv,
}


@row_kernel
def number(cell: int) -> float:
    """The number in a cell; NaN for a symbol."""
    return float(cell) if -SMALL < cell < SMALL else np.int64(cell - SMALL).view(np.float64)


@row_kernel
def passes(x: float, y: float, outcomes: Outcomes) -> bool:
    less, equal, greater = outcomes
    return (less & (x < y)) | (equal & (x == y)) | (greater & (x > y))


@kernel
def select(left: Cells, right: Cells, size: int, outcomes: Outcomes) -> tuple[Cells, bool]:
    """The rows that pass a comparison, and whether there were no symbols."""
    rows = np.empty(size, np.int64)
    x, y = (number(left[0]), number(right[0])) if size else (0.0, 0.0)
    count, numbers = 0, True
    for i in range(size):
        if len(left) > 1:
            x = number(left[i])
        if len(right) > 1:
            y = number(right[i])
        rows[np.uint64(count)] = i
        count += passes(x, y, outcomes)
        numbers &= (x == x) & (y == y)
    return rows[:count], numbers


@kernel
def _calculate_all(function: int, left: Cells, right: Cells) -> Cells:
    out = np.empty(max(len(left), len(right)), np.int64)
    left_step, right_step = int(len(left) > 1), int(len(right) > 1)
    for i in range(len(out)):
        a, b = left[i * left_step], right[i * right_step]
        # Operands joined from facts repeat down an entity's rows.
        repeats = i > 0 and a == left[(i - 1) * left_step] and b == right[(i - 1) * right_step]
        out[i] = out[i - 1] if repeats else calculate(function, a, b)
    return out


@row_kernel
def calculate(function: int, a: int, b: int) -> int:
    """A function of two cells, or of one that is given twice. `NO_NUMBER` also stands for a large integer."""
    x, y = number(a), number(b)
    is_whole = -SMALL < a < SMALL and -SMALL < b < SMALL
    if x != x or y != y:
        return NO_NUMBER
    if function in (_MIN, _MAX):
        if x == y:  # Of 1 and 1.0, Prolog takes the decimal.
            return b if -SMALL < a < SMALL else a
        return a if (x < y) == (function == _MIN) else b
    if function == _POWER and (y == 0 or a == 1 or (a == 0 and y > 0)):  # SWI-Prolog gives integers for these.
        return 1 if y == 0 else a
    if function < _MIN:
        z = _of_either_kind(function, x, y)
        if function == _DIVIDE:
            is_whole = is_whole and b != 0 and a % b == 0
        elif function == _POWER:
            is_whole = is_whole and (b > 0 or a == -1)
    elif function < _FLOOR:
        return _divided(function, a, b) if is_whole and b != 0 else NO_NUMBER
    elif function < _FLOAT:
        z, is_whole = _rounded(function, x), math.isfinite(x)
    else:
        z, is_whole = _of_decimals(function, x, y), False
    if is_whole:
        return int(z) if abs(z) < SMALL else NO_NUMBER
    # Only the end of an open interval may make a result infinite.
    if z != z or (math.isinf(z) and math.isfinite(x) and math.isfinite(y)):
        return NO_NUMBER
    return np.float64(z + 0.0).view(np.int64) + SMALL  # type: ignore[return-value]


@row_kernel
def _of_either_kind(function: int, x: float, y: float) -> float:
    if function == _ADD:
        return x + y
    if function == _SUBTRACT:
        return x - y
    if function == _MULTIPLY:
        return x * y
    if function == _DIVIDE:
        return x / y if y else np.nan
    if function == _ELAPSED:
        return x - y if x - y == np.rint(x - y) else np.rint((x - y) * 1e6) / 1e6
    if function == _POWER:
        return float(np.power(x, y))
    if function == _NEGATE:
        return -x
    if function == _ABS:
        return abs(x)
    return float(np.sign(x)) if function == _SIGN else x


@row_kernel
def _divided(function: int, a: int, b: int) -> int:
    is_floored = function in (_MOD, _DIV)
    quotient = a // b if is_floored or (a < 0) == (b < 0) else -(-a // b)
    return a - quotient * b if function in (_MOD, _REM) else quotient


@row_kernel
def _rounded(function: int, x: float) -> float:
    if function == _FLOOR:
        return float(np.floor(x))
    if function == _CEILING:
        return float(np.ceil(x))
    whole = float(np.trunc(x))
    return whole + math.copysign(1.0, x) if function == _ROUND and abs(x - whole) >= 0.5 else whole


@row_kernel
def _of_decimals(function: int, x: float, y: float) -> float:
    z = x
    if function == _SQRT:
        z = np.sqrt(x)
    elif function == _EXP:
        z = np.exp(x)
    elif function == _LOG:
        z = np.log(x)
    elif function == _LOG2:
        z = np.log2(x)
    elif function == _LOG10:
        z = np.log10(x)
    elif function == _SIN:
        z = np.sin(x)
    elif function == _COS:
        z = np.cos(x)
    elif function == _TAN:
        z = np.tan(x)
    elif function == _ASIN:
        z = np.arcsin(x)
    elif function == _ACOS:
        z = np.arccos(x)
    elif function == _ATAN:
        z = np.arctan(x)
    elif function == _ATAN2:
        z = np.arctan2(x, y)
    return z
