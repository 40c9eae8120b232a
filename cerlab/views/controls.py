"""Sliders and menus, and a chart that follows them."""

import re
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import ipywidgets

from cerlab.core.errors import DataError
from cerlab.views.display import ChartWidget, Live, to_svg


def slider(label: str, low: float, high: float, step: float, value: float) -> Any:
    """A slider with a `label`, from `low` to `high` by `step`.

    A browser would move a `value` to the nearest notch and report that as the user's choice. So the range is widened,
    and the step made finer, until the first value is a notch.
    """
    steps_to_value = (_exactly(value) - _exactly(low)) / _exactly(step)
    step = float(_exactly(step) / steps_to_value.denominator)
    settings = {"value": value, "min": min(low, value), "max": max(high, value), "step": step}
    if all(number % 1 == 0 for number in (low, high, step, value)):
        return ipywidgets.IntSlider(**settings, description=label, tooltip=label)
    decimals = max(_decimals(step), _decimals(value))
    return ipywidgets.FloatSlider(**settings, description=label, tooltip=label, readout_format=f".{decimals}f")


def _exactly(number: float) -> Fraction:
    """The `number` as it is written, so that 0.1 is a tenth."""
    return Fraction(f"{number:.12g}")


def _decimals(number: float) -> int:
    _, _, digits = f"{number:.9f}".rstrip("0").partition(".")
    return len(digits)


def as_label(name: str) -> str:
    """A `name` from code as a label: "faultHold" is "Fault hold". A symbol, such as "k" or "pH", stays as it is."""
    words = re.sub(r"(?<=\w)(?=[A-Z][a-z])", " ", name).replace("_", " ").split() or [name]
    first, *others = [word.lower() if word.istitle() and len(word) > 1 else word for word in words]
    return " ".join([first.capitalize() if first.islower() and len(first) > 1 else first, *others])


def panel(controls: Sequence[Any]) -> Any:
    """The `controls` in as many columns as fit."""
    return ipywidgets.Box(list(controls)).add_class("cerlab-controls")


class LiveChart(Live):
    """What `live` returns: `controls` by name, their current `values`, and the `chart` that `draw` made of those."""

    def __init__(self, draw: Callable[..., Any], controls: dict[str, Any]) -> None:
        self._draw, self.controls = draw, controls
        self.chart = draw(**self.values)
        self._view, self.message = ChartWidget(self.chart), ipywidgets.HTML()
        super().__init__([panel(list(controls.values())), self.message, self._view], lambda: to_svg(self.chart))
        self._view.on_msg(self.on_rest)
        for control in controls.values():
            control.observe(lambda _: self.attempt(self._redraw, self.message), "value")

    @property
    def values(self) -> dict[str, Any]:
        """What each control is set to."""
        return {name: control.value for name, control in self.controls.items()}

    def caption(self) -> str:
        """The `values`, in words."""
        return ", ".join(f"{control.description or name} {control.value}" for name, control in self.controls.items())

    def _redraw(self) -> None:
        chart = self._draw(**self.values)
        self._view.draw(chart)
        self.chart = chart


def live(draw: Callable[..., Any], /, **controls: Any) -> LiveChart:
    """Puts controls over a chart: `live(draw, k=(1, 10, 1), mode=["a", "b"])`.

    Args:
        draw: A function that takes the controls' values as keywords and returns an Altair chart.
        controls: Each keyword is an argument of `draw`. `(low, high, step)` or `(low, high, step, initial)` makes a
            slider, a list makes a menu, a Boolean makes a checkbox, and an ipywidgets control is used as it is.

    Returns:
        A widget with `controls` by name, their `values`, and the `chart` on screen.
    """
    if not callable(draw):
        raise DataError(f"live needs a function that returns an Altair chart, not {type(draw).__name__}.")
    return LiveChart(draw, {name: _control(name, given) for name, given in controls.items()})


def _control(name: str, given: Any) -> Any:
    label = as_label(name)
    match given:
        case ipywidgets.ValueWidget():
            return given
        case bool():
            return ipywidgets.Checkbox(given, description=label)
        case list([_, *_]):
            return ipywidgets.Dropdown(options=[(str(choice), choice) for choice in given], description=label)
        case (int() | float() as low, int() | float() as high, int() | float() as step, *rest) if (
            low < high and step > 0
        ):
            return slider(label, low, high, step, rest[0] if rest else low)
    raise DataError(f"{name}= needs (low, high, step), (low, high, step, initial) or a list of choices; got {given!r}.")
