"""Panels one above another: as a spec for the browser, and as an Altair chart for the user."""

from collections.abc import Sequence
from typing import Any, TypeVar

import altair as alt
import polars as pl
from altair.utils.schemapi import debug_mode

from cerlab.views import style
from cerlab.views.display import Offline
from cerlab.views.style import Spec

Layered = TypeVar("Layered", bound=alt.LayerChart)

_NOTE_HEIGHT = 24


class Panels(Offline, alt.VConcatChart):
    """Altair charts, one above another, that draw in a notebook with no network."""


def layer(rows: pl.DataFrame, mark: Spec, **channels: Any) -> Spec:
    """A layer that draws a `mark` for each of the `rows`, with these encoding `channels`."""
    return {"data": {"values": rows.to_dicts()}, "mark": mark, "encoding": channels}


def field(name: str, kind: str = "nominal", **options: Any) -> Spec:
    """A channel for the column of that `name`, whose `kind` is a type of Vega-Lite, with further `options`."""
    return {"field": name, "type": kind, **options}


def heading(text: str, lines: Sequence[str] = ()) -> Spec:
    """The title of a panel: a `text`, and smaller `lines` below it. What is wider than the panel is cut short."""
    title = {"text": text, "fontSize": 11, "frame": "group", "offset": 3, "limit": {"expr": "width"}}
    return title | ({"subtitle": list(lines), "subtitleFontSize": 10, "subtitlePadding": 1} if lines else {})


def note(text: str, width: int) -> Spec:
    """A panel `width` pixels wide with nothing but a `text`, which says why there is nothing to draw."""
    mark = {"type": "text", "x": 0, "align": "left", "color": style.MUTED, "limit": {"expr": "width"}}
    words = layer(pl.DataFrame({"text": [text]}), mark, text=field("text"))
    return {"width": width, "height": _NOTE_HEIGHT, "layer": [words]}


def as_layered(panel: Spec, kind: type[Layered]) -> Layered:
    """A `panel` of layers as an Altair chart of that `kind`. Its inline values evade Altair's row limit."""
    with debug_mode(False):  # To check each part against the schema as it is made would take a second.
        layers = [alt.Chart(**each | {"encoding": alt.FacetedEncoding(**each["encoding"])}) for each in panel["layer"]]
        return kind(layer=layers, **{key: value for key, value in panel.items() if key != "layer"})


def as_panels(spec: Spec) -> Panels:
    """The `spec` of a stack of layered panels, as an Altair chart."""
    panels = [as_layered(panel, alt.LayerChart) for panel in spec["vconcat"]]
    return Panels(vconcat=panels, **{key: value for key, value in spec.items() if key != "vconcat"})
