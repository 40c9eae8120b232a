"""Showing figures in a notebook: live with no network, and as a picture once the kernel is gone."""

import contextlib
import functools
import html
import itertools
import json
import threading
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import altair as alt
import anywidget
import ipywidgets
import traitlets
import vl_convert
from IPython.display import DisplayHandle, Image, display

from cerlab.core.errors import CerlabError, DataError
from cerlab.views import style
from cerlab.views.pictures import picture
from cerlab.views.rendering import chart_svg
from cerlab.views.style import Spec
from cerlab.views.writing import write

_CHART_KEYS = {"mark", "layer", "spec", "concat", "hconcat", "vconcat"}  # Every Vega-Lite spec has one of these.
# A notebook shows either the widgets or their caption and picture. The rules go with the caption, since they must also
# hide the error that stands for widgets whose kernel is gone.
_EITHER_OR = (
    ".jp-OutputArea-child:has(+ * .cerlab-caption):not(:has(.cerlab-live)),"
    ".jp-OutputArea-child:has(.cerlab-live) + :has(.cerlab-caption),"
    ".jp-OutputArea-child:has(.cerlab-live) + :has(.cerlab-caption) + * { display: none !important; }"
    ".cerlab-caption .cerlab-text { white-space: pre-wrap; }"
)


def asset(name: str) -> str:
    """The text of our script or style sheet of that `name`."""
    return (Path(__file__).parent / name).read_text(encoding="utf-8")


@functools.cache
def vega_script() -> str:
    """Vega, Vega-Lite, `chart.js` and `still.js` as one script."""
    libraries = _vega_libraries(Path(__file__).with_name("__pycache__"))
    return "\n".join([f"(() => {{{libraries}\n}})();", asset("chart.js"), asset("still.js")])


def widget_script(script: str, render: str = "render") -> str:
    """The module of an anywidget, whose `script` defines the function that `render` names."""
    return "\n".join([asset("reviving.js"), script, f"export default revivable({render});"])


def _vega_libraries(folder: Path) -> str:
    """Bundling them takes over a second, so the bundle is kept in a `folder`, as compiled code is."""
    kept = folder / f"vega-{version('vl-convert-python')}.js"
    if kept.is_file():
        return kept.read_text(encoding="utf-8")
    libraries = vl_convert.javascript_bundle("globalThis.cerlabVegaEmbed = vegaEmbed;")
    with contextlib.suppress(DataError):  # An installation may be read-only.
        write(kept, libraries)
    return libraries


def to_spec(chart: Any) -> Spec:
    """The Vega-Lite spec of a `chart`, in our style wherever it sets none of its own."""
    zooms = isinstance(chart, Figure) and chart.zooms
    if isinstance(chart, alt.TopLevelMixin):
        with alt.data_transformers.enable("default", max_rows=None):
            chart = chart.to_dict(validate=False)
    if not isinstance(chart, dict) or not _CHART_KEYS & set(chart):
        raise DataError(f"Expected an Altair chart, as views.timeline makes, not {type(chart).__name__}.")
    if zooms and "params" not in chart:
        chart = with_zoom(chart)
    own = chart.get("config", {})
    merged = {key: value | own.get(key, {}) for key, value in style.CONFIG.items() if isinstance(value, dict)}
    return dict(chart) | {"config": style.CONFIG | own | merged}


def with_zoom(spec: Spec) -> Spec:
    """A layered `spec` with an x axis that follows the wheel and drags."""
    zoom = {"name": "zoom", "select": {"type": "interval", "encodings": ["x"]}, "bind": "scales"}
    first, *others = spec["layer"]
    return spec | {"layer": [first | {"params": [zoom]}, *others]}


def to_svg(chart: Any) -> str:
    """A `chart`, or its spec, as the text of an SVG file."""
    try:
        return chart_svg(to_spec(chart))
    except ValueError as error:
        raise DataError(f"The chart cannot be drawn: {str(error).strip().splitlines()[1:2] or error}") from error


def as_png(chart: Any) -> Image:
    """A `chart` as a PNG for a notebook."""
    return picture(to_svg(chart))


def script_json(value: object) -> str:
    """A `value` as JSON that cannot end the script element it stands in."""
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")


def as_text(text: object, kind: str = "") -> str:
    """HTML that shows the `text` as typed. `kind` is a class of our style sheet."""
    return f'<div class="cerlab-text mathjax_ignore {kind}">{html.escape(str(text))}</div>' if text else ""


class ChartWidget(anywidget.AnyWidget):
    """A Vega-Lite chart that can be replaced with no flicker and no loss of zoom."""

    _css = asset("views.css")
    spec = traitlets.Unicode().tag(sync=True)

    def __init__(self, chart: Any = None) -> None:
        self._esm = widget_script(vega_script(), "renderChart")
        super().__init__(spec="" if chart is None else json.dumps(to_spec(chart)))

    def draw(self, chart: Any) -> None:
        """Shows this `chart` in place of the last."""
        self.spec = json.dumps(to_spec(chart))


class _Draft(NamedTuple):
    """The `caption` and the `svg` of a live view. One that is drafted later has a higher `number`."""

    number: int
    caption: str
    svg: str

    def stills(self) -> list[dict[str, Any]]:
        """The caption and the picture, as a notebook stores outputs."""
        caption = f'<div class="cerlab-caption"><style>{_EITHER_OR}</style>{as_text(self.caption)}</div>'
        data, metadata = picture(self.svg)._repr_mimebundle_()
        return [
            {"data": {"text/html": caption, "text/plain": self.caption}, "metadata": {}},
            {"data": data | {"text/plain": "<picture>"}, "metadata": metadata},
        ]


class Live(ipywidgets.VBox):  # type: ignore[misc]
    """Widgets followed by a caption and a picture. Those hide while the widgets run; a saved notebook shows them."""

    def __init__(self, children: Sequence[Any], draw_svg: Callable[[], str]) -> None:
        super().__init__(children)
        self.add_class("cerlab-live")
        self._draw_svg, self._numbers = draw_svg, itertools.count(1)
        self._handles: list[list[DisplayHandle]] = []
        self._refreshed: list[dict[str, Any]] = []
        self._newest, self._updating = _Draft(0, "", ""), threading.Lock()

    def caption(self) -> str:
        """What the controls are set to, which the picture does not show."""
        return ""

    def _ipython_display_(self) -> None:
        draft = self._draft()
        stills = draft.stills()
        display(self._repr_mimebundle_() | {"text/plain": "Run the notebook to make this view live."}, raw=True)
        handles = [display(still["data"], metadata=still["metadata"], raw=True, display_id=True) for still in stills]
        if all(handles):  # Outside IPython there are none.
            self._refreshed = [] if self._handles else stills  # An earlier display may be out of date.
            self._handles.append(handles)
            self._newest = draft

    def _draft(self) -> _Draft:
        return _Draft(next(self._numbers), self.caption(), self._draw_svg())

    def on_rest(self, sender: Any, message: dict[str, Any], _: object) -> None:
        """Answers a `message` of `still.js` in the `sender`, which asks for the picture once the controls rest.

        The picture is finished on another thread, so that the controls need not wait for it.
        """

        def answer(draft: _Draft | None) -> None:
            try:
                if draft:
                    self._update(draft)
            finally:  # Saving waits for the answer.
                sender.send({"question": message.get("question"), "view": self.model_id, "stills": self._refreshed})

        if message["kind"] == "ping":
            sender.send({"question": message["question"]})
        elif message["kind"] == "rest":
            draft = None
            try:
                draft = self._draft() if self._handles else None
            finally:
                threading.Thread(target=answer, args=[draft], name="cerlab picture", daemon=True).start()

    def refresh_picture(self) -> None:
        """Makes the caption and the picture anew wherever the view is displayed."""
        if self._handles:
            self._update(self._draft())

    def _update(self, draft: _Draft) -> None:
        with self._updating:
            is_known = (draft.caption, draft.svg) == (self._newest.caption, self._newest.svg)
            known = self._refreshed if is_known else []
        stills = known or draft.stills()
        with self._updating:
            if draft.number < self._newest.number:  # A later one has overtaken it.
                return
            if stills != self._refreshed:  # Even an update that changes nothing marks the notebook as unsaved.
                for handles in self._handles:
                    for handle, still in zip(handles, stills, strict=True):
                        handle.update(still["data"], metadata=still["metadata"], raw=True)
            self._newest, self._refreshed = draft, stills

    def attempt(self, update: Callable[[], object], message: ipywidgets.HTML) -> None:
        """Runs an `update` for a control. Jupyter would swallow its error, so that is shown in the `message`."""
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
        """Puts the `trouble` in the `message` and marks the views stale, or with no trouble clears both."""
        message.value = as_text(trouble, "cerlab-error")
        if trouble:
            self.add_class("cerlab-stale")
        else:
            self.remove_class("cerlab-stale")


def show(chart: Any) -> None:
    """Displays a chart with no network, and so that the saved notebook shows it too.

    Args:
        chart: Any Altair chart, or a Vega-Lite spec as a dict.
    """
    spec = to_spec(chart)
    widget = ChartWidget(spec)
    view = Live([widget], functools.cache(lambda: to_svg(spec)))
    widget.on_msg(view.on_rest)
    display(view)


class Offline:
    """Makes a kind of Altair chart draw in a notebook with no network."""

    def _ipython_display_(self) -> None:
        show(self)

    def _repr_mimebundle_(self, *args: Any, **kwargs: Any) -> Any:
        return {"image/png": as_png(self).data, "text/plain": "<chart>"}


class Figure(Offline, alt.LayerChart):
    """An Altair chart that draws in a notebook with no network."""

    zooms = False  # Whether its x axis follows the wheel and drags.
