"""The workbench's pages of controls. Each tells the workbench what the user did, and knows nothing else of it."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import ipywidgets

from cerlab.core.parameters import Parameter
from cerlab.core.results import BaseResult
from cerlab.core.time import in_largest_unit
from cerlab.views.arguments import rules_of
from cerlab.views.controls import as_label, panel, slider
from cerlab.views.display import as_text

Attempt: TypeAlias = Callable[[Callable[[], object]], None]  # Runs an action, and shows its error in place.

_MINUTE = 60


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
        self._first_values: dict[str, float] = {}

    def show(self, result: BaseResult) -> None:
        """Makes the sliders anew for a `result`."""
        for old in self.sliders.values():
            old.close()
        self.sliders, self._first_values = {}, dict(result.params)
        idle = result.idle_parameters
        for name, parameter in result.parameters.items():
            value = result.params[name]
            if math.isfinite(value) and name not in idle:
                self.sliders[name] = _slider_for(parameter, value)
                self.sliders[name].observe(lambda _: self._attempt(self._report), "value")
        hint = "A fact such as threshold(limit, 10). in the rules gets a slider here."
        if rules_of(result) is None:
            hint = "This result has no parameters."
        self.box.children = list(self.sliders.values()) or [ipywidgets.HTML(as_text(hint, "cerlab-note"))]

    def _report(self) -> None:
        self._on_slide({name: self._value_of(name) for name in self.sliders})

    def _value_of(self, name: str) -> float:
        """The value of a slider, without the noise of the browser's arithmetic."""
        value, first = self.sliders[name].value, self._first_values[name]
        return first if math.isclose(value, first) else round(value, 12)
