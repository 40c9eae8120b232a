"""Parameters: the `threshold` facts of the rules, with what a control for each needs."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from numbers import Integral, Real
from typing import TypeAlias

from cerlab.calculus.language.program import Program
from cerlab.calculus.language.terms import Term, arguments, show
from cerlab.core.errors import DataError, did_you_mean
from cerlab.core.time import Duration, to_timedelta

Params: TypeAlias = Mapping[str, float | Duration]

THRESHOLD = ("threshold", 2)
_DETAILS = {"thresholdRange": 2, "thresholdStep": 1, "thresholdUnit": 1, "thresholdLabel": 1}


@dataclass(frozen=True)
class Parameter:
    """A number that `params=` overrides. The range is that of its slider, and limits nothing else."""

    name: str
    default: float
    low: float
    high: float
    step: float
    unit: str
    label: str

    def settle(self, value: object) -> float:
        if isinstance(value, timedelta | str) and self.unit in ("s", ""):
            value = to_timedelta(value, f"As text, parameter {self.name!r} is a duration and").total_seconds()
            return int(value) if value.is_integer() else value
        if isinstance(value, bool) or not isinstance(value, Real) or math.isnan(value):
            raise DataError(f"Parameter {self.name!r} must be a number; got {value!r}.")
        # A slider's 90.0 must match the 90 of the rules.
        whole = isinstance(value, Integral) or (isinstance(self.default, int) and float(value).is_integer())
        return int(float(value)) if whole and not isinstance(self.default, float) else float(value)


def declared(program: Program) -> dict[str, Parameter]:
    defaults: dict[str, float] = {}
    for clause in program.facts.get(THRESHOLD, []):
        name, value = arguments(clause.head)
        if isinstance(name, str) and isinstance(value, int | float):
            if name in defaults:
                raise clause.place.error(f"The parameter {name} is given twice. Keep one threshold fact for it.")
            defaults[name] = value
    details: dict[tuple[str, Term], tuple[Term, ...]] = {}
    for detail, count in _DETAILS.items():
        for clause in program.facts.get((detail, count + 1), []):
            name, *values = arguments(clause.head)
            if name not in defaults:
                raise clause.place.error(f"There is no threshold {show(name)}.{did_you_mean(show(name), defaults)}")
            numbers = [value for value in values if isinstance(value, int | float) and math.isfinite(value)]
            rising = len(numbers) == count and numbers[-1] > [0, *numbers][-2]
            if detail in ("thresholdRange", "thresholdStep") and not rising:
                raise clause.place.error("Write thresholdRange(Name, Low, High) with Low < High, and a step above 0.")
            details[detail, name] = tuple(values)
    return {name: _parameter(name, value, details) for name, value in defaults.items()}


def _parameter(name: str, default: float, details: Mapping[tuple[str, Term], tuple[Term, ...]]) -> Parameter:
    reach = 2 * default if 0 < abs(default) < 1e300 else 10
    low, high = map(_number, details.get(("thresholdRange", name), (min(0, reach), max(0, reach))))
    fine = 10 ** math.floor(math.log10(min(max((high - low) / 20, 1e-300), 1e300)))
    (step,) = details.get(("thresholdStep", name), (max(1, fine) if isinstance(default, int) else fine,))
    (unit,), (label,) = details.get(("thresholdUnit", name), ("",)), details.get(("thresholdLabel", name), (name,))
    return Parameter(name, default, low, high, _number(step), show(unit), show(label))


def _number(term: Term) -> float:
    assert isinstance(term, int | float)
    return term
