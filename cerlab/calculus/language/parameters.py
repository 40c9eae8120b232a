"""Parameters: the `threshold` facts of the rules, with what a control for each needs."""

import math
from typing import TypeAlias

from cerlab.calculus.language.program import Program
from cerlab.calculus.language.terms import Term, arguments, show
from cerlab.core.errors import did_you_mean
from cerlab.core.parameters import Parameter

Details: TypeAlias = dict[str, list[Term]]

THRESHOLD = ("threshold", 2)
_DETAILS = {"thresholdRange": 2, "thresholdStep": 1, "thresholdUnit": 1, "thresholdLabel": 1}
_HUGE = 1e300
_ROUND_SECONDS = (1, 5, 10, 30, 60, 300, 600, 1800, 3600, 6 * 3600, 24 * 3600)


def declared(program: Program) -> dict[str, Parameter]:
    """The parameters of a program, in the order of its text."""
    defaults: dict[str, float] = {}
    details: dict[Term, Details] = {}
    for clause in program.facts.get(THRESHOLD, []):
        name, value = arguments(clause.head)
        if isinstance(name, str) and isinstance(value, int | float):
            if name in defaults:
                raise clause.place.error(f"The parameter {name} is given twice. Keep one threshold fact for it.")
            defaults[name] = value
            details[name] = _of_duration(value) if clause.durations else {}
    for detail, count in _DETAILS.items():
        for clause in program.facts.get((detail, count + 1), []):
            name, *values = arguments(clause.head)
            if name not in details:
                raise clause.place.error(f"There is no threshold {show(name)}.{did_you_mean(show(name), defaults)}")
            is_bad_range = detail == "thresholdRange" and not _rises(*values)
            if is_bad_range or (detail == "thresholdStep" and not _rises(0, *values)):
                raise clause.place.error("Write thresholdRange(Name, Low, High) with Low < High, and a step above 0.")
            details[name][detail] = values
    return {name: _parameter(name, default, details[name]) for name, default in defaults.items()}


def _of_duration(seconds: float) -> Details:
    """A threshold such as 30m is in seconds, and its slider moves by a round duration."""
    steps = [step for step in _ROUND_SECONDS if step <= seconds / 10 and seconds % step == 0]
    return {"thresholdUnit": ["s"], "thresholdStep": [max(steps)]} if steps else {"thresholdUnit": ["s"]}


def _rises(low: Term, high: Term) -> bool:
    return isinstance(low, int | float) and isinstance(high, int | float) and -math.inf < low < high < math.inf


def _parameter(name: str, default: float, details: Details) -> Parameter:
    """By default a slider runs from zero to twice the value, in some twenty steps or more."""
    reach = 2 * default if 0 < abs(default) < _HUGE else 10
    low, high = map(_number, details.get("thresholdRange", [min(0, reach), max(0, reach)]))
    twentieth = min(max((high - low) / 20, 1 / _HUGE), _HUGE)
    round_step = 10 ** math.floor(math.log10(twentieth))
    (step,) = details.get("thresholdStep", [max(1, round_step) if isinstance(default, int) else round_step])
    (unit,) = details.get("thresholdUnit", [""])
    (label,) = details.get("thresholdLabel", [name])
    return Parameter(name, default, low, high, _number(step), show(unit), show(label))


def _number(term: Term) -> float:
    assert isinstance(term, int | float)
    return term
