"""The workbench's pages of controls. Each tells the workbench what the user did, and knows nothing else of it."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import ipywidgets
import numpy as np

from cerlab.core.parameters import Parameter
from cerlab.core.results import BaseResult
from cerlab.core.time import in_largest_unit
from cerlab.views.arguments import in_natural_order, rules_of
from cerlab.views.controls import as_label, panel, slider
from cerlab.views.display import as_text
from cerlab.views.episodes import Episodes
from cerlab.views.gathering import of_result
from cerlab.views.workbench.state import Filters

Attempt: TypeAlias = Callable[[Callable[[], object]], None]  # Runs an action, and shows its error in place.

_MINUTE = 60
_NOTCHES = 241  # The positions of the slider for times.
_DAY_MS = 86_400_000


def button(label: str, action: Callable[[], object], attempt: Attempt) -> Any:
    """A button with a `label`, whose click makes an `attempt` at an `action`."""
    made = ipywidgets.Button(description=label)
    made.on_click(lambda _: attempt(action))
    return made


def _slider_for(parameter: Parameter, value: float) -> Any:
    """Nobody reads 259200 s as three days, so a long duration stands in the label, in a unit that suits it."""
    label = as_label(parameter.name) if parameter.label in ("", parameter.name) else parameter.label
    described = f"{label} ({parameter.unit})" if parameter.unit else label
    control = slider(described, parameter.low, parameter.high, parameter.step, value)
    control.tooltip = f"{described}. In Python it is {parameter.name}."

    def tell_length(_: object = None) -> None:
        control.description = f"{label}: {in_largest_unit(control.value)}"

    if parameter.unit == "s" and parameter.step >= _MINUTE:
        control.readout = False
        control.observe(tell_length, "value")
        tell_length()
    return control


class ParameterPage:
    """A slider for each parameter. Moving one makes an `attempt` to call `on_slide` with the values of all."""

    def __init__(self, on_slide: Callable[[dict[str, float]], None], attempt: Attempt) -> None:
        self.box = panel([])
        self.sliders: dict[str, Any] = {}
        self._on_slide, self._attempt = on_slide, attempt

    def show(self, result: BaseResult) -> None:
        """Makes the sliders anew for a `result`."""
        for old in self.sliders.values():
            old.close()
        self.sliders = {}
        for name, parameter in result.parameters.items():
            value = result.params[name]
            if math.isfinite(value):
                self.sliders[name] = _slider_for(parameter, value)
                self.sliders[name].observe(lambda _: self._attempt(self._report), "value")
        hint = "A fact such as threshold(limit, 10). in the rules gets a slider here."
        if rules_of(result) is None:
            hint = "This result has no parameters."
        self.box.children = list(self.sliders.values()) or [ipywidgets.HTML(as_text(hint, "cerlab-note"))]

    def _report(self) -> None:
        self._on_slide({name: round(control.value, 12) for name, control in self.sliders.items()})


class FilterPage:
    """Lists of entities and fluents, and a slider for times. Each makes an `attempt` to call `on_change`."""

    def __init__(self, on_change: Callable[[dict[str, Any]], None], attempt: Attempt) -> None:
        self.box = panel([])
        self._on_change, self._attempt = on_change, attempt

    def show(self, result: BaseResult, filters: Filters, vehicles: Sequence[str]) -> None:
        """Makes the controls anew for a `result` and its `vehicles`, if any, set to these `filters`."""
        episodes = of_result(result)
        entities = vehicles or in_natural_order(episodes.table["args"].explode().drop_nulls().unique())
        self.box.children = [
            self._list("entities", entities, filters.entities),
            self._list("fluents", result.fluents, filters.fluents),
            self._time_slider(episodes, filters),
        ]

    def _report(self, name: str, value: object) -> None:
        self._attempt(partial(self._on_change, {name: value}))

    def _list(self, name: str, options: Sequence[str], chosen: list[str] | None) -> Any:
        control = ipywidgets.SelectMultiple(
            options=options,
            value=[one for one in chosen or [] if one in options],
            description=f"{name.capitalize()} (none for all)",
            rows=4,
        )
        control.observe(lambda change: self._report(name, list(change.new) or None), "value")
        return control

    def _time_slider(self, episodes: Episodes, filters: Filters) -> Any:
        axis = episodes.axis
        times = list(dict.fromkeys(axis.time(at) for at in np.linspace(*episodes.domain, _NOTCHES)))
        options = [(f" {label} ", time) for label, time in zip(_labels(times, episodes), times, strict=True)]
        control = ipywidgets.SelectionRangeSlider(options=options, index=(0, len(times) - 1), description=axis.title)
        whole = control.value
        notches = np.array(axis.positions(times))
        shown = episodes.only(between=filters.between).domain
        control.index = [int(np.abs(notches - edge).argmin()) for edge in shown]
        control.observe(lambda change: self._report("between", None if change.new == whole else change.new), "value")
        return control.add_class("cerlab-wide")


def _labels(times: list[Any], episodes: Episodes) -> list[str]:
    if episodes.axis.clock.kind != "timestamp":
        return episodes.axis.texts(times)
    form = "%d %b %H:%M" if episodes.span < 300 * _DAY_MS else "%d %b %Y"
    return [time.strftime(form) for time in times]
