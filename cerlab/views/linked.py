"""The linked timeline and map that the workbench and the replay player share."""

import html
import json
from collections.abc import Iterable
from dataclasses import replace
from datetime import timedelta
from typing import Any

import anywidget
import polars as pl
import traitlets
from IPython.display import Image

from cerlab.core.errors import CerlabError
from cerlab.core.results import BaseResult
from cerlab.core.time import DECIMAL_PLACES
from cerlab.views import style
from cerlab.views.display import as_text, asset, picture, svg_size, to_spec, to_svg, vega_script, with_zoom
from cerlab.views.episodes import Episodes
from cerlab.views.lanes import Timeline, as_chart, timeline_spec
from cerlab.views.maps import backdrop, leaflet
from cerlab.views.maps import tiles as tile_sources
from cerlab.views.maps.figure import RouteMap, for_browser, to_box
from cerlab.views.maps.mercator import Box
from cerlab.views.maps.scene import Scene
from cerlab.views.maps.subject import Subject
from cerlab.views.style import Spec
from cerlab.views.thresholds import signals_spec

_SELECTED = ("fluent", "args", "value", "start", "end")
_GUTTER = 16  # The pixels between the two views in their picture.


class LinkedViews(anywidget.AnyWidget):
    """Draws episodes on a timeline and maybe a map, and explains the one that is clicked.

    `tiles` and `credit` are as for `route_map`.
    """

    backdrop = traitlets.Unicode().tag(sync=True)
    ground = traitlets.Unicode().tag(sync=True)
    frame = traitlets.Unicode().tag(sync=True)
    tiles = traitlets.Dict().tag(sync=True)
    credit_html = traitlets.Unicode().tag(sync=True)
    viewport = traitlets.Dict().tag(sync=True)  # kept here so that it survives a reload of the page

    def __init__(self, tiles: Any = None, credit: str = "") -> None:
        # Leaflet registers itself as a global or with RequireJS unless it is given exports.
        library = f"const L = {{}}; ((exports, module) => {{{leaflet.script()}\n}})(L, {{}}); L.noConflict();"
        self._esm = "\n".join([vega_script(), library, asset("maps/map.js"), asset("linked.js")])
        self._css = leaflet.style_sheet() + asset("views.css")
        self._source, self.credit = tile_sources.provider(tiles or tile_sources.DEFAULT), credit
        self._given_tiles = tiles
        switch = {"source": tile_sources.for_browser(self._source), "on": tiles is not None}
        super().__init__(tiles=switch, credit_html=html.escape(credit))
        self.selected: dict[str, Any] | None = None
        self.subject: Subject | None = None
        self._backdrop: Scene | None = None
        self._revision = 0
        self.on_msg(self._on_message)
        self.observe(self._follow_viewport, "viewport")

    @property
    def zoom(self) -> tuple[Any, Any] | None:
        """The two times between which the timeline is zoomed, if it is."""
        zoom = self.viewport.get("zoom")
        return self.episodes.axis.stretch(*zoom) if zoom else None

    @property
    def tiles_shown(self) -> Any:
        """The `tiles=` that gives the background on screen, which the map's button turns on and off."""
        return (self._given_tiles or tile_sources.DEFAULT) if self.viewport.get("tiles", self.tiles["on"]) else None

    def lay(self, subject: Subject, episodes: Episodes, entities: Iterable[object] | None = None) -> None:
        """Lays a `subject`'s routes of some `entities` under the map's episodes, for the time of the `episodes`."""
        self.subject, self._ground = subject, subject.ground(entities, episodes)
        self.ground = _as_json(for_browser(self._ground))
        if not self._backdrop:
            self._lay_backdrop(self._ground.box)

    def _lay_backdrop(self, view: Box) -> None:
        self._backdrop = backdrop.for_screen(self._ground.features, view)
        self.backdrop = _as_json(for_browser(self._backdrop))

    def _follow_viewport(self, _: object) -> None:
        """Sends the detail for another part of the map, once it is panned or zoomed far enough."""
        if self._backdrop and self.viewport.get("bounds"):
            view = to_box(self.viewport["bounds"])
            if not backdrop.serves(self._backdrop, view):
                self._lay_backdrop(view)

    def draw(self, result: BaseResult, episodes: Episodes) -> None:
        """Shows these `episodes` of a `result`. The selection follows its episode for as long as one overlaps it."""
        chosen = self._find(episodes)
        self.result = result
        self.episodes: Episodes = replace(episodes, picked=chosen["id"] if chosen else -1)
        self.selected = {name: chosen[name] for name in _SELECTED} if chosen else None
        self._revision += 1
        frame = {
            "revision": self._revision,
            "timeline": to_spec(with_zoom(timeline_spec(self.episodes, live=True))),
            "focus": {},
            "why": as_text("Click an episode to see why it holds. Scroll to zoom, drag to pan.", "cerlab-note"),
        }
        if self.subject:
            self._overlay: Scene = self.subject.overlay.scene(self.episodes, result)
            frame["overlay"] = for_browser(self._overlay, self.episodes.picked)
        if chosen:
            frame["focus"] = {"key": f"{chosen['name']} {chosen['x']}", "x": chosen["x"], "x2": chosen["x2"]}
            frame |= self._explain(chosen)
        self.frame = _as_json(frame)

    def select(self, episode: dict[str, Any] | None) -> None:
        """Selects what overlaps an `episode`, given by `fluent`, `args`, `value`, `start` and `end`, or nothing."""
        self.selected = episode
        self.draw(self.result, self.episodes)

    def _on_message(self, _: object, message: dict[str, Any], __: object) -> None:
        # Ids are row numbers, which mean nothing once the table has been recomputed.
        if message["kind"] == "pick" and message["revision"] == self._revision:
            self.select(_first(self.episodes.table.filter(id=message["id"])))

    def _find(self, episodes: Episodes) -> dict[str, Any] | None:
        """Of the episodes that overlap the selected one, that with the nearest start."""
        wanted, axis = self.selected, episodes.axis
        if not wanted:
            return None
        start = axis.locate(wanted["start"], "start")
        same = episodes.placed().filter(
            pl.col("args") == wanted["args"],
            pl.col("end").is_null() | (pl.col("x2") >= start),
            fluent=wanted["fluent"],
            value=wanted["value"],
        )
        if wanted["end"] is not None:
            same = same.filter(pl.col("x") <= axis.locate(wanted["end"], "end"))
        return _first(same.sort((pl.col("x") - start).abs()).with_columns(tip=episodes.tip()))

    def _explain(self, episode: dict[str, Any]) -> Spec:
        heading = as_text(episode["tip"])
        if episode["fluent"] not in self.result.fluents:
            return {"why": heading}
        ask = self.result.why_not if episode["change"] in style.GONE else self.result.why
        try:
            explanation = ask(episode["fluent"], *episode["args"], at=self._inside(episode), value=episode["value"])
        except CerlabError as error:
            return {"why": heading + as_text(error, "cerlab-note")}
        signals = signals_spec(explanation.signals, episode, self.episodes) if explanation.signals else None
        return {"why": explanation._repr_html_(), "signals": signals}

    def _inside(self, episode: dict[str, Any]) -> Any:
        """A time at which an episode holds. Unless times are integers, it does not yet at the instant of its start."""
        kind, start = self.episodes.axis.clock.kind, episode["start"]
        if kind == "integer":
            return start
        if kind == "decimal":
            return round(float(start) + 10**-DECIMAL_PLACES, DECIMAL_PLACES)
        return start + timedelta(microseconds=1)

    def timeline(self) -> Timeline:
        """The timeline as it is on screen."""
        episodes = self.episodes.only(between=self.zoom)
        return as_chart(timeline_spec(replace(episodes, picked=-1)))

    def route_map(self) -> RouteMap:
        """The map as it is on screen."""
        bounds, hide = self.viewport.get("bounds"), self.viewport.get("hide", ())
        return RouteMap(self._ground, self._overlay, self.tiles_shown, bounds, hide, self.credit)

    def picture(self) -> Image:
        """Both views side by side."""
        drawn = [to_svg(self.timeline().properties(width=420 if self.subject else style.WIDTH))]
        if self.subject:
            figure = self.route_map()
            figure.source = None  # a saved notebook is no reason to fetch tiles
            drawn.append(figure.to_svg(460))
        x, tallest, body = 0.0, 0.0, ""
        for svg in drawn:
            width, height = svg_size(svg)
            body += f'<g transform="translate({x})">{svg}</g>'
            x += width + _GUTTER
            tallest = max(tallest, height)
        size = f'width="{x - _GUTTER}" height="{tallest}"'
        return picture(f'<svg xmlns="http://www.w3.org/2000/svg" {size}><rect {size} fill="white"/>{body}</svg>')


def _as_json(value: Spec) -> str:
    return json.dumps(value, separators=(",", ":"))


def _first(table: pl.DataFrame) -> dict[str, Any] | None:
    return table.row(0, named=True) if table.height else None
