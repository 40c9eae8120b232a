"""The time limits of a task as parameters, and the task with other values for them."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from cerlab.core.parameters import Parameter, as_number, slider_step
from cerlab.esp.task import Task
from cerlab.esp.timebase import Offset, Timebase

_LABELS = {
    "within": "greatest gap between starts",
    "overlap": "margin of the overlap",
    "min_duration": "least duration",
    "max_duration": "greatest duration",
}
_ENDS_OF_A_PAIR = ("earliest", "latest")
_OFFSET = re.compile(r"(?i)(?P<sign>[+-])\s*(?P<length>[^+\-<>=,]+?)(?=\s*(?:[+\-<>=,]|\band\b|$))")
_REACH = 4  # A slider goes this many times as far as the stated limit.
_REACH_FROM_ZERO = 10


class Length(NamedTuple):
    """One length in the options of a task: the `option`, and its `place` in a pair or among a condition's offsets."""

    parameter: Parameter
    option: str
    place: int | None = None


def lengths_of(name: str, task: Task, timebase: Timebase) -> list[Length]:
    """Every length that a task states, as a parameter that begins with the task's `name`."""
    lengths = []
    for option, given in task.options.items():
        for suffix, label, span, place in _stated(option, given):
            parameter = _parameter(
                f"{name}_{suffix}",
                f"{name}: {label}",
                span,
                timebase,
                is_signed=place is not None and option == "within",
            )
            lengths.append(Length(parameter, option, place))
    return lengths


def _stated(option: str, given: object) -> Iterator[tuple[str, str, object, int | None]]:
    """The end of the name, the label, the value and the place of each length in one option."""
    if option == "when" and isinstance(given, str):
        offsets = list(_OFFSET.finditer(given))
        for place, offset in enumerate(offsets):
            marked = f"{given[: offset.start('length')]}…{given[offset.end('length') :]}"
            label = next(part.strip() for part in re.split(r"(?i),|\band\b", marked) if "…" in part)
            yield f"limit{place + 1 if len(offsets) > 1 else ''}", label, offset["length"], place
    elif option == "within" and isinstance(given, tuple | list):
        for place, end in enumerate(_ENDS_OF_A_PAIR):
            yield end, f"{end} start of a partner", given[place], place
    elif option in _LABELS and given is not None and given is not False:
        yield option, _LABELS[option], 0 if given is True else given, None


def _parameter(name: str, label: str, span: object, timebase: Timebase, *, is_signed: bool) -> Parameter:
    offset, clock = Offset.of(span, name), timebase.clock
    is_numeric = clock is not None and clock.is_numeric
    is_number = bool(offset.number) or (not offset.micros and is_numeric)
    default = as_number(float(offset.number) if is_number else offset.micros / 1e6)
    high = _REACH * abs(default) or _REACH_FROM_ZERO
    step = slider_step(high)
    if is_number and clock is not None and clock.kind == "integer":
        step = max(1, int(step))
    return Parameter(name, default, -high if is_signed else 0, high, step, "" if is_number else "s", label)


def tuned(task: Task, lengths: list[Length], values: Mapping[str, float]) -> Task:
    """The task with these `values` for its `lengths`."""
    options = dict(task.options)
    # From the last to the first, so that an offset's new text cannot move those that are still to be replaced.
    for parameter, option, place in reversed(lengths):
        value, given = values[parameter.name], options[option]
        if value == parameter.default:
            continue
        if isinstance(given, str) and option == "when" and place is not None:
            options[option] = _with_offset(given, place, value, parameter.unit)
        elif isinstance(given, tuple | list):
            options[option] = tuple(
                _span(value, parameter.unit) if at == place else old for at, old in enumerate(given)
            )
        else:
            options[option] = _span(value, parameter.unit)
    return task.with_options(options)


def _span(value: float, unit: str) -> float | str:
    return _decimal(value) + unit if unit else value


def _with_offset(when: str, place: int, value: float, unit: str) -> str:
    offset = list(_OFFSET.finditer(when))[place]
    sign = "+" if (offset["sign"] == "+") == (value >= 0) else "-"
    return f"{when[: offset.start()]}{sign} {_decimal(abs(value))}{unit}{when[offset.end() :]}"


def _decimal(number: float) -> str:
    """Text with no exponent, whose sign a condition would take for a minus."""
    return f"{number:.6f}".rstrip("0").rstrip(".")
