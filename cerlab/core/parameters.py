"""The numbers that a user may tune, with what a slider for each needs."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from numbers import Integral, Real
from typing import TypeAlias

from cerlab.core.errors import DataError, did_you_mean
from cerlab.core.time import Duration, to_timedelta

Params: TypeAlias = Mapping[str, float | Duration]

_SLIDER_STEPS = 100  # A slider has at least this many positions, and fewer than ten times as many.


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
        """A value that a user gave, checked. A duration becomes seconds."""
        if isinstance(value, timedelta | str) and self.unit in ("s", ""):
            seconds = to_timedelta(value, f"As text, parameter {self.name!r} is a duration and").total_seconds()
            return int(seconds) if seconds.is_integer() else seconds
        if isinstance(value, bool) or not isinstance(value, Real) or math.isnan(value):
            raise DataError(f"Parameter {self.name!r} must be a number; got {value!r}.")
        # A slider's 90.0 must match the 90 of the rules.
        is_whole = isinstance(value, Integral) or float(value).is_integer()
        return int(float(value)) if is_whole and isinstance(self.default, int) else float(value)


def settled(parameters: Mapping[str, Parameter], params: Params | None) -> dict[str, float]:
    """The values that a user gave for some of the `parameters`, checked."""
    if not isinstance(params, Mapping | None):
        raise DataError(f"params must be a dict from parameters to their values, not {type(params).__name__}.")
    values = {}
    for name, value in (params or {}).items():
        if name not in parameters:
            raise DataError(f"There is no parameter {name!r}.{did_you_mean(str(name), parameters)}")
        values[name] = parameters[name].settle(value)
        if math.isinf(values[name]):
            raise DataError(f"Parameter {name!r} must be a finite number; got {value!r}.")
    return values


def slider_step(high: float) -> float:
    """A round step for a slider that reaches `high`."""
    return float(10 ** math.floor(math.log10(high / _SLIDER_STEPS)))


def as_number(length: float) -> float:
    """A parameter's value, which is an integer if it is whole."""
    return int(length) if length == int(length) else float(length)
