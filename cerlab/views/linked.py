"""The linked timeline and pane that the workbench and the replay player share."""

import html
import threading
from collections.abc import Callable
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
from cerlab.views.display import as_text, asset, picture, script_json, to_spec, to_svg, vega_script, with_zoom
from cerlab.views.episodes import Episodes
from cerlab.views.lanes import Timeline, as_chart, timeline_spec
from cerlab.views.maps import leaflet
from cerlab.views.maps import tiles as tile_sources
from cerlab.views.panes import Pane, Shown
from cerlab.views.sheets import side_by_side
from cerlab.views.style import Spec
from cerlab.views.thresholds import signals_spec

_SELECTED = ("fluent", "args", "value", "start", "end")


class LinkedViews(anywidget.AnyWidget):
    """Draws episodes on a timeline and maybe a `pane`, and explains the one that is clicked.

    `tiles` and `credit` are as for `route_map`. The `listeners` are called after each change of what is `shown`.
    Whoever draws from another thread must hold the `lock`.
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
        self.pane: Pane | None = None
        self.listeners: list[Callable[[], object]] = []
        self.lock = threading.RLock()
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

    @property
    def shown(self) -> Shown:
        """What is on screen."""
        options = {"bounds": self.viewport.get("bounds"), "hide": self.viewport.get("hide", ())}
        options |= {"tiles": self.tiles_shown, "credit": self.credit}
        return Shown(self.result, self.episodes, self._entities, self._chosen, self.zoom, options)

    def _follow_viewport(self, change: Any) -> None:
        """Another span needs another pane, whereas a map that was moved needs at most more detail under it."""
        with self.lock:
            if change.old.get("zoom") != change.new.get("zoom"):
                self._redraw()
            else:
                self._lay(self.shown)
                self._tell()

    def _lay(self, shown: Shown) -> None:
        if self.pane:
            for name, part in self.pane.under(shown).items():
                self.set_trait(name, part)

    def _tell(self) -> None:
        for listener in self.listeners:
            listener()

    def draw(self, result: BaseResult, episodes: Episodes, entities: list[str] | None = None) -> None:
        """Shows these `episodes` of a `result`, which are those of some `entities` or of all.

        The selection follows its episode for as long as one overlaps it.
        """
        chosen = self._find(episodes)
        self.result, self._entities, self._chosen = result, entities, chosen
        self.episodes: Episodes = replace(episodes, picked=chosen["id"] if chosen else -1)
        self.selected = {name: chosen[name] for name in _SELECTED} if chosen else None
        self._redraw()

    def _redraw(self) -> None:
        shown, chosen = self.shown, self._chosen
        self._revision += 1
        frame = {
            "revision": self._revision,
            "timeline": to_spec(with_zoom(timeline_spec(self.episodes, live=True))),
            "focus": {},
            "why": as_text("Click an episode to see why it holds. Scroll to zoom, drag to pan.", "cerlab-note"),
        }
        if self.pane:
            frame |= self.pane.draw(shown)
        if chosen:
            frame["focus"] = {"key": f"{chosen['name']} {chosen['x']}", "x": chosen["x"], "x2": chosen["x2"]}
            frame |= self._explain(chosen)
        with self.hold_sync():
            self._lay(shown)
            self.frame = script_json(frame)
        self._tell()

    def select(self, episode: dict[str, Any] | None) -> None:
        """Selects what overlaps an `episode`, given by `fluent`, `args`, `value`, `start` and `end`, or nothing."""
        self.selected = episode
        self.draw(self.result, self.episodes, self._entities)

    def _on_message(self, _: object, message: dict[str, Any], __: object) -> None:
        # Ids are row numbers, which mean nothing once the table has been recomputed.
        with self.lock:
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
        return as_chart(timeline_spec(self.shown.in_view))

    def picture(self) -> Image:
        """Both views side by side."""
        drawn = [to_svg(self.timeline().properties(width=420 if self.pane else style.WIDTH))]
        if self.pane:
            drawn.append(self.pane.to_svg(self.shown))
        return picture(side_by_side(drawn))


def _first(table: pl.DataFrame) -> dict[str, Any] | None:
    return table.row(0, named=True) if table.height else None
