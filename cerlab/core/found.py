"""What the results of the engines without rules share: their fluents are only ever true, and they derive no events."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence

import polars as pl

from cerlab.core.errors import DataError, did_you_mean
from cerlab.core.explanation import Explanation
from cerlab.core.parameters import Parameter, Params
from cerlab.core.results import BaseResult
from cerlab.core.time import Clock, Time

_SLIDER_STEPS = 100  # A slider has at least this many positions, and fewer than ten times as many.


class Found(BaseResult):
    """A result whose `why` and `why_not` are one question: what was the case at a time, and for what reasons."""

    @property
    def events(self) -> pl.DataFrame:
        """An empty frame of derived events: `event`, `args` and `time`."""
        return self.intervals.clear().select(event="fluent", args="args", time="start")

    def __contains__(self, name: object) -> bool:
        return str(name) in self.fluents

    def why(self, fluent: str, *args: object, at: Time, value: object = None) -> Explanation:
        """The evidence for an episode.

        Args:
            fluent: The name of the activity or task.
            args: Its arguments: an activity's entity, or a task's key.
            at: A time within the episode, of the same kind as the data's.
            value: These fluents are only ever true, so it can be left out.

        Returns:
            A tree of sentences, which prints as text. If nothing holds then, it is that of `why_not`.
        """
        if value is not None and str(value).lower() != "true":
            raise DataError(f"{fluent} is only ever true, so it has no value {value!r}.")
        return self._explain(self._known(fluent), args, at)

    def why_not(self, fluent: str, *args: object, at: Time, value: object = None) -> Explanation:
        """What was missing for an episode.

        Args:
            fluent: The name of the activity or task.
            args: Its arguments: an activity's entity, or a task's key.
            at: The time in question, of the same kind as the data's.
            value: These fluents are only ever true, so it can be left out.

        Returns:
            A tree of sentences, which prints as text. If it does hold then, it is that of `why`.
        """
        return self.why(fluent, *args, at=at, value=value)

    @abstractmethod
    def _explain(self, fluent: str, args: Sequence[object], at: Time) -> Explanation:
        """Why a known `fluent` with these `args` holds `at` a time, or why it does not."""

    def _known(self, fluent: object) -> str:
        name = str(fluent)
        if name not in self.fluents:
            raise DataError(f"The result has no fluent {name!r}.{did_you_mean(name, self.fluents)}")
        return name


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


def shown(clock: Clock, ticks: int) -> str:
    """A time in ticks, as an explanation words it."""
    return str(clock.decode(pl.Series([ticks])).item())


def shown_length(clock: Clock, ticks: float) -> str:
    """A length of time in ticks, as an explanation words it."""
    number = f"{ticks / clock.per_unit:,.6f}".rstrip("0").rstrip(".")
    return number if clock.is_numeric else f"{number} s"
