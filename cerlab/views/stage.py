"""The linked timeline and map that the workbench and the replay player share."""

import html
import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

import anywidget
import polars as pl
import traitlets
from IPython.display import Image

from cerlab.core.errors import CerlabError
from cerlab.views import style
from cerlab.views.display import as_text, asset, picture, svg_size, to_spec, to_svg, vega_script, with_zoom
from cerlab.views.episodes import Episodes
from cerlab.views.lanes import Timeline, as_chart, timeline_spec
from cerlab.views.maps import RouteMap, for_browser, leaflet
from cerlab.views.scene import Routes, Scene
from cerlab.views.style import Spec
from cerlab.views.tiles import provider

_SIGNAL_POINTS = 2000
_KEY = ("fluent", "args", "value")


class Stage(anywidget.AnyWidget):
    """Draws episodes, and explains the one that is clicked."""

    ground = traitlets.Unicode().tag(sync=True)
    frame = traitlets.Unicode().tag(sync=True)
    tiles = traitlets.Dict().tag(sync=True)
    viewport = traitlets.Dict().tag(sync=True)  # kept here so that it survives a reload of the page

    def __init__(self, tiles: Any = None, credit: str = "") -> None:
        # Leaflet registers itself as a global or with RequireJS unless it is given exports.
        library = f"const L = {{}}; ((exports, module) => {{{leaflet('leaflet.js')}\n}})(L, {{}}); L.noConflict();"
        self._esm = "\n".join([vega_script(), library, asset("map.js"), asset("stage.js")])
        self._css = leaflet("leaflet.css") + asset("views.css")
        self.source, self.credit = provider(tiles), credit
        layer = self.source and {"url": self.source.build_url(), "attribution": self.source.html_attribution}
        super().__init__(tiles={"credit": html.escape(credit), "opacity": 0.6, **(layer or {})})
        self.selected: dict[str, Any] | None = None
        self.routes: Routes | None = None
        self._revision = 0
        self.on_msg(self._on_message)

    def lay(self, routes: Routes, episodes: Episodes, entities: Iterable[object] | None = None) -> None:
        """Set what lies under the episodes on the map."""
        self.routes, self._ground = routes, routes.ground(episodes, entities)
        self.ground = json.dumps(for_browser(self._ground), separators=(",", ":"))

    def draw(self, result: Any, episodes: Episodes) -> None:
        """Show these episodes. The selection follows its episode for as long as one overlaps it."""
        chosen = self._find(episodes)
        self.result, self.episodes = result, replace(episodes, picked=chosen["id"] if chosen else -1)
        self.selected = chosen and {name: chosen[name] for name in (*_KEY, "start", "end")}
        self._revision += 1
        frame = {
            "revision": self._revision,
            "timeline": to_spec(with_zoom(timeline_spec(self.episodes, live=True))),
            "focus": {},
        }
        frame["why"] = as_text("Click an episode to see why it holds. Scroll to zoom, drag to pan.", "cerlab-note")
        if self.routes:
            self._overlay: Scene = self.routes.overlay(self.episodes, result)
            frame["overlay"] = for_browser(self._overlay, self._ground, self.episodes.picked)
        if chosen:
            frame["focus"] = {"key": f"{chosen['name']} {chosen['x']}", "x": chosen["x"], "x2": chosen["x2"]}
            frame |= self._explain(chosen)
        self.frame = json.dumps(frame, separators=(",", ":"))

    def select(self, episode: dict[str, Any] | None) -> None:
        self.selected = episode
        self.draw(self.result, self.episodes)

    def _on_message(self, _: object, message: dict[str, Any], __: object) -> None:
        # Ids are row numbers, which mean nothing once the table has been recomputed.
        if message["kind"] == "pick" and message["revision"] == self._revision:
            self.select(next(iter(self.episodes.table.filter(id=message["id"]).to_dicts()), None))

    def _find(self, episodes: Episodes) -> dict[str, Any] | None:
        if not (wanted := self.selected):
            return None
        same = episodes.placed().filter(
            pl.col("args") == wanted["args"], fluent=wanted["fluent"], value=wanted["value"]
        )
        if wanted["end"] is not None:
            same = same.filter(pl.col("start") <= wanted["end"])
        same = same.filter((pl.col("end") >= wanted["start"]).fill_null(True)).with_columns(tip=episodes.tip())
        return next(iter(same.sort((pl.col("start") - wanted["start"]).abs()).head(1).to_dicts()), None)

    def _explain(self, episode: dict[str, Any]) -> Spec:
        heading = as_text(episode["tip"])
        if episode["fluent"] not in self.result.fluents:
            return {"why": heading}
        ask = self.result.why_not if episode["change"] in style.GONE else self.result.why
        # With timestamps, a fluent does not hold yet at the instant that initiates it.
        at = episode["start"] + timedelta(microseconds=1) if self.episodes.axis.dated else episode["start"]
        try:
            explanation = ask(episode["fluent"], *episode["args"], at=at, value=episode["value"])
        except CerlabError as error:
            return {"why": heading + as_text(error, "cerlab-note")}
        signals = signals_spec(explanation.signals, episode, self.episodes) if explanation.signals else None
        return {"why": explanation._repr_html_(), "signals": signals}

    def timeline(self) -> Timeline:
        """The timeline as it is on screen."""
        episodes = self.episodes
        if zoom := self.viewport.get("zoom"):
            episodes = episodes.only(None, None, [episodes.axis.time(end) for end in zoom])
        return as_chart(timeline_spec(replace(episodes, picked=-1)))

    def route_map(self) -> RouteMap:
        """The map as it is on screen."""
        bounds, hide = self.viewport.get("bounds"), self.viewport.get("hide", ())
        return RouteMap(self._ground, self._overlay, self.source, bounds, hide, self.credit)

    def picture(self) -> Image:
        """Both views side by side."""
        drawn = [to_svg(self.timeline().properties(width=420 if self.routes else style.WIDTH))]
        if self.routes:
            figure = self.route_map()
            figure.source = None  # a saved notebook is no reason to fetch tiles
            drawn.append(figure.to_svg(460))
        x, body = 0.0, ""
        for svg in drawn:
            x, body = x + svg_size(svg)[0] + 16, f'{body}<g transform="translate({x})">{svg}</g>'
        size = f'width="{x - 16}" height="{max(svg_size(svg)[1] for svg in drawn)}"'
        return picture(f'<svg xmlns="http://www.w3.org/2000/svg" {size}><rect {size} fill="white"/>{body}</svg>')


def signals_spec(signals: Sequence[Any], episode: dict[str, Any], episodes: Episodes) -> Spec:
    """Each number behind an episode against its threshold, for a while before and after."""
    axis, (first, last) = episodes.axis, episodes.domain
    margin = max((episode["x2"] - episode["x"]) / 2, min((last - first) / 50, 300_000 if axis.dated else last - first))
    low, high = max(first, episode["x"] - margin), min(last, episode["x2"] + margin)
    x, color = axis.x("at", (low, high)), episodes.colors[episode["label"]]
    panels = []
    for index, signal in enumerate(signals[:3], 1):
        points = signal.frame.select(at=axis.position("time"), value=pl.col("value").cast(pl.Float64))
        points = points.filter(pl.col("at").is_between(low, high), pl.col("value").is_finite())
        title = signal.label
        if points.height > _SIGNAL_POINTS:
            # Keeping each stretch's extremes keeps every crossing of the threshold.
            stretch, value = pl.int_range(pl.len()) * (_SIGNAL_POINTS // 2) // pl.len(), pl.col("value")
            points = points.with_columns(stretch=stretch).group_by("stretch")
            points = points.agg(pl.all().gather(pl.concat([value.arg_min(), value.arg_max()]))).explode("at", "value")
            title += " (thinned)"
        y = {
            "field": "value",
            "type": "quantitative",
            "scale": {"zero": False},
            "axis": {"title": None, "tickCount": 3},
        }
        along = x if index == len(signals[:3]) else x | {"axis": x["axis"] | {"title": None, "labels": False}}
        limit = {"values": [{"value": signal.threshold, "text": f"{signal.threshold:g}"}]}
        layers = [
            {
                "data": {"values": [{"at": episode["x"], "to": episode["x2"]}]},
                "mark": {"type": "rect", "color": color, "fillOpacity": 0.18, "clip": True},
                "encoding": {"x": along, "x2": {"field": "to"}},
            },
            {
                "data": {"values": points.select("at", "value").to_dicts()},
                "mark": {"type": "line", "color": style.INK, "strokeWidth": 1.2, "point": points.height < 25},
                "encoding": {"x": along, "y": y},
            },
            {"data": limit, "mark": {"type": "rule", "color": color, "strokeDash": [4, 3]}, "encoding": {"y": y}},
            {
                "data": limit,
                "mark": {"type": "text", "x": "width", "align": "left", "dx": 4, "color": style.INK},
                "encoding": {"y": y, "text": {"field": "text"}},
            },
        ]
        heading = {"text": title, "fontSize": 11, "fontWeight": "normal", "frame": "group", "offset": 2}
        panels.append({"height": 64, "title": heading, "layer": layers})
    return to_spec({"vconcat": panels, "spacing": 6})
