"""Parameters: the `threshold` facts of the rules, with what a control for each needs."""

import math
from collections.abc import Mapping

from cerlab.calculus.language.program import Program
from cerlab.calculus.language.terms import Term, arguments, show
from cerlab.core.errors import did_you_mean
from cerlab.core.parameters import Parameter

THRESHOLD = ("threshold", 2)
_DETAILS = {"thresholdRange": 2, "thresholdStep": 1, "thresholdUnit": 1, "thresholdLabel": 1}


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
