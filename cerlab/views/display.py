"""Showing figures in a notebook: live with no network, and as a picture once the kernel is gone."""

import functools
import html
import json
import re
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import altair as alt
import anywidget
import ipywidgets
import traitlets
import vl_convert
from IPython.display import DisplayHandle, Image, display

from cerlab.core.errors import CerlabError, DataError
from cerlab.views import style
from cerlab.views.style import Spec

_SHARPNESS = 1.5


def asset(name: str) -> str:
    """The text of one of our scripts or style sheets."""
    return (Path(__file__).parent / name).read_text(encoding="utf-8")


@functools.cache
def vega_script() -> str:
    """Vega, Vega-Lite and `chart.js` as one script."""
    libraries = vl_convert.javascript_bundle("globalThis.cerlabVegaEmbed = vegaEmbed;")
    return f"(() => {{{libraries}\n}})();\n{asset('chart.js')}"


def to_spec(chart: Any) -> Spec:
    """The Vega-Lite spec of a chart, in our style wherever it sets none of its own."""
    zooms = getattr(chart, "zooms", False)
    if isinstance(chart, alt.TopLevelMixin):
        with alt.data_transformers.enable("default", max_rows=None):
            chart = chart.to_dict(validate=False)
    if not isinstance(chart, dict):
        raise DataError(f"Expected an Altair chart, not {type(chart).__name__}.")
    if zooms and "params" not in chart:
        chart = with_zoom(chart)
    own = chart.get("config", {})
    merged = {key: value | own.get(key, {}) for key, value in style.CONFIG.items() if isinstance(value, dict)}
    return dict(chart) | {"config": style.CONFIG | own | merged}


def with_zoom(spec: Spec) -> Spec:
    """A layered spec whose x axis follows the wheel and drags."""
    zoom = {"name": "zoom", "select": {"type": "interval", "encodings": ["x"]}, "bind": "scales"}
    return spec | {"layer": [spec["layer"][0] | {"params": [zoom]}, *spec["layer"][1:]]}


def to_svg(chart: Any) -> str:
    try:
        return vl_convert.vegalite_to_svg(to_spec(chart))
    except ValueError as error:
        raise DataError(f"The chart cannot be drawn: {str(error).strip().splitlines()[1:2] or error}") from error


def svg_size(svg: str) -> tuple[float, float]:
    wide, high = re.findall(r'viewBox="0 0 ([\d.]+) ([\d.]+)"', svg[:1000])[0]
    return float(wide), float(high)


def picture(svg: str) -> Image:
    png = _repacked(vl_convert.svg_to_png(svg, scale=_SHARPNESS))
    return Image(png, width=round(int.from_bytes(png[16:20]) / _SHARPNESS))


def _repacked(png: bytes) -> bytes:
    """The same PNG in half the bytes: the converter compresses for speed, and these are stored in notebooks."""
    at, pixels = 8, b""
    while at < len(png):
        size = int.from_bytes(png[at : at + 4])
        pixels += png[at + 8 : at + 8 + size] if png[at + 4 : at + 8] == b"IDAT" else b""
        at += size + 12
    chunk = b"IDAT" + zlib.compress(zlib.decompress(pixels))
    return png[:33] + (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4) + png[-12:]


def as_png(chart: Any) -> Image:
    return picture(to_svg(chart))


def script_json(value: object) -> str:
    """JSON that cannot end the script element it stands in."""
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")


def as_text(text: object, kind: str = "") -> str:
    """HTML that shows the text as typed."""
    return f'<div class="cerlab-text mathjax_ignore {kind}">{html.escape(str(text))}</div>' if text else ""


class ChartWidget(anywidget.AnyWidget):
    """A Vega-Lite chart that can be replaced with no flicker and no loss of zoom."""

    _css = asset("views.css")
    spec = traitlets.Unicode().tag(sync=True)

    def __init__(self, chart: Any = None) -> None:
        self._esm = vega_script() + "\nexport default { render: renderChart };"
        super().__init__(spec="" if chart is None else json.dumps(to_spec(chart)))

    def draw(self, chart: Any) -> None:
        self.spec = json.dumps(to_spec(chart))


class Live(ipywidgets.VBox):  # type: ignore[misc]
    """Widgets followed by a picture of them. The picture hides while they run; a saved notebook shows it."""

    def __init__(self, children: Sequence[Any], draw_picture: Callable[[], Image]) -> None:
        super().__init__(children)
        self.add_class("cerlab-live")
        self._draw_picture = draw_picture
        self._handles: list[DisplayHandle] = []

    def _ipython_display_(self) -> None:
        still = self._draw_picture()
        display(self._repr_mimebundle_() | {"text/plain": "Run the notebook to make this view live."}, raw=True)
        self._handles.append(display(still, display_id=True))

    def on_rest(self, _: object, message: dict[str, Any], __: object) -> None:
        """Drawing the picture would slow a slider, so the browser says when the controls have come to rest."""
        if message["kind"] == "rest":
            self.refresh_picture()

    def refresh_picture(self) -> None:
        if handles := [handle for handle in self._handles if handle]:
            still = self._draw_picture()
            for handle in handles:
                handle.update(still)

    def attempt(self, update: Callable[[], object], message: ipywidgets.HTML) -> None:
        """Run an update for a control. Jupyter would swallow its error, so show it in place."""
        self.add_class("cerlab-busy")
        trouble = ""
        try:
            update()
        except Exception as error:
            text = error if isinstance(error, CerlabError) else f"{type(error).__name__}: {error}"
            trouble = f"{text}\nThe views show the last result that worked."
        finally:
            self.remove_class("cerlab-busy")
        self.settle(message, trouble)

    def settle(self, message: ipywidgets.HTML, trouble: str = "") -> None:
        """Say what is wrong and mark the views stale, or clear both."""
        message.value = as_text(trouble, "cerlab-error")
        (self.add_class if trouble else self.remove_class)("cerlab-stale")


def show(chart: Any) -> None:
    """Display an Altair chart with no network, and so that the saved notebook shows it too."""
    spec = to_spec(chart)
    display(Live([ChartWidget(spec)], lambda: as_png(spec)))


class Figure(alt.LayerChart):
    """An Altair chart that draws in a notebook with no network."""

    def _ipython_display_(self) -> None:
        show(self)

    def _repr_mimebundle_(self, *args: Any, **kwargs: Any) -> Any:
        return {"image/png": as_png(self).data, "text/plain": "<chart>"}


def slider(label: str, low: float, high: float, step: float, value: float) -> Any:
    whole = all(number % 1 == 0 for number in (low, high, step, value))
    decimals = max(len(f"{number:.9f}".rstrip("0").partition(".")[2]) for number in (step, value))
    kind = ipywidgets.IntSlider if whole else functools.partial(ipywidgets.FloatSlider, readout_format=f".{decimals}f")
    return kind(value=value, min=min(low, value), max=max(high, value), step=step, description=label, tooltip=label)


def panel(controls: Sequence[Any]) -> Any:
    """Controls in as many columns as fit."""
    return ipywidgets.Box(list(controls)).add_class("cerlab-controls")


class LiveChart(Live):
    """What `live` returns: `.controls` by name, their current `.values`, and the `.chart` on screen."""

    def __init__(self, draw: Callable[..., Any], controls: dict[str, Any]) -> None:
        self._draw, self.controls = draw, controls
        self.chart = draw(**self.values)
        self._view, self.message = ChartWidget(self.chart), ipywidgets.HTML()
        super().__init__([panel(list(controls.values())), self.message, self._view], lambda: as_png(self.chart))
        self._view.on_msg(self.on_rest)
        for control in controls.values():
            control.observe(lambda _: self.attempt(self._redraw, self.message), "value")

    @property
    def values(self) -> dict[str, Any]:
        return {name: control.value for name, control in self.controls.items()}

    def _redraw(self) -> None:
        chart = self._draw(**self.values)
        self._view.draw(chart)
        self.chart = chart


def live(draw: Callable[..., Any], /, **controls: Any) -> LiveChart:
    """Controls over a function that returns an Altair chart.

    Each keyword is an argument of `draw`: `(low, high, step)` or `(low, high, step, initial)` makes a slider, a list
    makes a menu, a Boolean makes a checkbox, and an ipywidgets control is used as it is.
    """
    return LiveChart(draw, {name: _control(name, given) for name, given in controls.items()})


def _control(name: str, given: Any) -> Any:
    label = name.replace("_", " ").capitalize() if len(name) > 1 else name
    match given:
        case ipywidgets.ValueWidget():
            return given
        case bool():
            return ipywidgets.Checkbox(given, description=label)
        case list([_, *_]):
            return ipywidgets.Dropdown(options=[(str(choice), choice) for choice in given], description=label)
        case (int() | float() as low, int() | float() as high, int() | float() as step, *rest) if low < high:
            return slider(label, low, high, step, rest[0] if rest else low)
    raise DataError(f"{name}= needs (low, high, step), (low, high, step, initial) or a list of choices; got {given!r}.")
