"""The linked timeline and pane that the workbench and the replay player share."""

import html
import json
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import call
from typing import Any

import anywidget
import traitlets

from cerlab.core.results import BaseResult
from cerlab.core.threads import in_parallel
from cerlab.views import navigation, selection, style
from cerlab.views.display import as_text, asset, script_json, to_spec, to_svg, vega_script, widget_script, with_zoom
from cerlab.views.episodes import Episodes
from cerlab.views.lanes import Timeline, live_timeline, timeline_spec
from cerlab.views.listing import Listing
from cerlab.views.maps import leaflet
from cerlab.views.maps import tiles as tile_sources
from cerlab.views.panes import Pane, Shown
from cerlab.views.sheets import side_by_side
from cerlab.views.stacks import as_layered
from cerlab.views.style import Spec

_SELECTED = ("fluent", "args", "value", "start", "end")
_SCRIPTS = ("maps/map.js", "panes/map.js", "listing.js", "linked.js")
_HINT = "Click an episode to see why it holds, or choose one in the list to go to it. Scroll to zoom, drag to pan."
_CROWD = 1000  # With fewer episodes the views are made too quickly for a second thread or frame to pay.
_PICTURE_WIDTH = 420  # of a timeline that has a pane beside it
_JUMP = 1 / 20  # The share of the whole time that a click on the overview shows, if there is no zoom to keep.


class LinkedViews(anywidget.AnyWidget):
    """Draws episodes on a timeline and maybe a `pane`, lists them, and explains the one that is selected.

    `tiles` and `credit` are as for `route_map`. The `listeners` are called after each change of what is `shown`.
    Whoever draws from another thread must hold the `lock`.

    The `viewport` has the timeline's `zoom` and the map's `bounds`, `hide` and `tiles`. To set it moves the views.
    A map with no `bounds` is fitted to what it shows, and the browser then reports them.
    """

    # What is drawn, as JSON. Each part is sent only when it has changed, and `status` with every change.
    backdrop = traitlets.Unicode().tag(sync=True)
    ground = traitlets.Unicode().tag(sync=True)
    lanes = traitlets.Unicode().tag(sync=True)
    beside = traitlets.Unicode().tag(sync=True)
    explanation = traitlets.Unicode().tag(sync=True)
    page = traitlets.Unicode().tag(sync=True)
    status = traitlets.Unicode().tag(sync=True)
    tiles = traitlets.Dict().tag(sync=True)
    credit = traitlets.Unicode().tag(sync=True, to_json=lambda text, _: html.escape(text))
    viewport = traitlets.Dict().tag(sync=True)  # kept here so that it survives a reload of the page

    def __init__(self, tiles: Any = None, credit: str = "") -> None:
        # Leaflet registers itself as a global or with RequireJS unless it is given exports.
        library = f"const L = {{}}; ((exports, module) => {{{leaflet.script()}\n}})(L, {{}}); L.noConflict();"
        self._esm = widget_script("\n".join([vega_script(), library, *map(asset, _SCRIPTS)]), "renderLinkedViews")
        self._css = leaflet.style_sheet() + asset("views.css") + asset("linked.css")
        self._source = tile_sources.provider(tiles or tile_sources.DEFAULT)
        self._given_tiles = tiles
        switch = {"source": tile_sources.for_browser(self._source), "on": tiles is not None}
        super().__init__(tiles=switch, credit=credit)
        self.selected: dict[str, Any] | None = None
        self.pane: Pane | None = None
        self.listeners: list[Callable[[], object]] = []
        self.lock = threading.RLock()
        self.listing = Listing()
        self._revision = self._table_revision = self._moves = 0
        self._moves_sent: int | None = None
        self._left: list[Spec] = []  # the viewports to go back to
        self._is_at_episode = self._is_placing = False
        self.on_msg(self._on_message)
        self.observe(self._follow_viewport, "viewport")

    @property
    def zoom(self) -> tuple[Any, Any] | None:
        """The two times between which the timeline is zoomed, if it is."""
        if not self.viewport.get("zoom"):
            return None
        (low, high), (first, last) = self.viewport["zoom"], self.episodes.domain
        if low <= first and last <= high:
            return None
        if low < last and first < high:  # The wheel goes on past the ends, where a filter may have cut the routes.
            low, high = max(low, first), min(high, last)
        return self.episodes.axis.stretch(low, high)

    @property
    def tiles_shown(self) -> Any:
        """The `tiles=` that gives the background on screen, which the map's button turns on and off."""
        return (self._given_tiles or tile_sources.DEFAULT) if self.viewport.get("tiles", self.tiles["on"]) else None

    @property
    def frame(self) -> str:
        """As JSON, all that the browser draws, apart from what lies under a map's episodes."""
        parts = [self.lanes, self.beside, self.explanation, self.page, self.status]
        return script_json({key: value for part in parts for key, value in json.loads(part).items()})

    @property
    def shown(self) -> Shown:
        """What is on screen."""
        options = {"bounds": self.viewport.get("bounds"), "hide": self.viewport.get("hide", ())}
        options |= {"tiles": self.tiles_shown, "credit": self.credit}
        return Shown(self.result, self.episodes, self._entities, self._chosen, self.zoom, options)

    def _follow_viewport(self, _: object) -> None:
        if not self._is_placing:
            with self.lock:
                self._move(self.viewport)
                self._redraw()

    def _place(self, viewport: Spec) -> None:
        """Sets the `viewport` without drawing."""
        self._is_placing = True
        self.viewport = viewport
        self._is_placing = False

    def _move(self, viewport: Spec, is_at_episode: bool = False) -> None:
        """Has the browser take up a `viewport` with the next frame."""
        self._place(viewport)
        self._moves, self._is_at_episode = self._moves + 1, is_at_episode

    def _viewport_of(self, span: navigation.Span | None) -> Spec:
        kept = {name: value for name, value in self.viewport.items() if name != "bounds"}
        return kept | {"zoom": span and list(span)}

    def _take_report(self, viewport: Spec) -> None:
        """Another span needs other rows and another pane, but a map that was moved needs only more detail."""
        is_same_span = viewport.get("zoom") == self.viewport.get("zoom")
        self._place(viewport)
        self._is_at_episode &= is_same_span
        if is_same_span and not (self.pane and self.pane.lacks_detail(self.shown)):
            self._lay(self.shown)
            self._tell()
        else:
            self._redraw()

    def _lay(self, shown: Shown) -> None:
        if self.pane:
            for name, part in self.pane.under(shown).items():
                self.set_trait(name, part)

    def _tell(self) -> None:
        for listener in self.listeners:
            listener()

    def refit(self, span: navigation.Span | None) -> None:
        """Has the next `draw` start afresh, with a `span` of the axis or the whole, and a map that is fitted to it."""
        self._move(self._viewport_of(span))
        self._left, self.listing.page = [], 0

    def draw(self, result: BaseResult, episodes: Episodes, entities: list[str] | None = None) -> None:
        """Shows these `episodes` of a `result`, which are those of some `entities` or of all.

        The zoom stays, and the selection follows its episode for as long as one overlaps it.
        """
        self.result, self._entities, self._table_revision = result, entities, self._revision + 1
        self._choose(selection.overlapping(self.selected, episodes), episodes)
        self._redraw()

    def _choose(self, chosen: selection.Episode | None, episodes: Episodes) -> None:
        self._chosen = chosen
        self.episodes: Episodes = replace(episodes, picked=chosen["id"] if chosen else -1)
        self.selected = {name: chosen[name] for name in _SELECTED} if chosen else None

    def _redraw(self) -> None:
        shown, is_crowd = self.shown, self.episodes.table.height > _CROWD
        self._revision += 1
        # The browser can draw the timeline of a crowd while the rest is made, unless it must first be told to move.
        is_early = is_crowd and self._moves == self._moves_sent
        halves = [partial(self._pane_parts, shown), partial(self._timeline_parts, shown, is_early)]
        pane_parts, timeline_parts = in_parallel(call, halves, worthwhile=is_crowd)
        hint = {"why": as_text(_HINT, "cerlab-note")}
        explanation = selection.explained(shown.chosen, shown.episodes, shown.result) if shown.chosen else hint
        with self.hold_sync():
            self._lay(shown)
            self.explanation = script_json(explanation)
            for name, part in (pane_parts | timeline_parts).items():
                self.set_trait(name, part)
        self._moves_sent = self._moves
        self._tell()

    def _pane_parts(self, shown: Shown) -> dict[str, str]:
        return {"beside": script_json(self.pane.draw(shown) if self.pane else {})}

    def _timeline_parts(self, shown: Shown, is_early: bool) -> dict[str, str]:
        """The timeline, which is sent at once if it `is_early`, and the bar and the list around it."""
        episodes, chosen = shown.episodes, shown.chosen
        timeline, layout = live_timeline(episodes, shown.in_view)
        lanes = script_json({"timeline": to_spec(with_zoom(timeline)), "lanes": layout})
        if is_early:
            self.lanes = lanes
        status = {
            "revision": self._revision,
            "move": self._moves,
            "focus": {"key": f"{chosen['name']} {chosen['x']}", "fills": self._is_at_episode} if chosen else {},
            "navigation": navigation.for_browser(episodes, shown.in_view) | {"canGoBack": bool(self._left)},
        }
        return {
            "lanes": lanes,
            "page": script_json({"list": self.listing.for_browser(episodes)}),
            "status": script_json(status),
        }

    def select(self, episode: dict[str, Any] | None) -> None:
        """Selects what overlaps an `episode`, given by `fluent`, `args`, `value`, `start` and `end`, or nothing.

        If that is out of view, the views go to it.
        """
        chosen = selection.overlapping(episode, self.episodes)
        self._show_episode(chosen, go=chosen is not None and chosen["id"] not in self.shown.in_view.table["id"])

    def _show_episode(self, chosen: selection.Episode | None, go: bool) -> None:
        self._choose(chosen, self.episodes)
        self.listing.turn_to_picked(self.episodes)
        if chosen and go:
            if not self._is_at_episode:  # However many episodes are visited, one step leads back.
                self._left.append(self.viewport)
            self._move(self._viewport_of(navigation.around(chosen, self.episodes)), is_at_episode=True)
        self._redraw()

    def step(self, step: int) -> None:
        """Takes every view to the next episode in the list if `step` is 1, or to the previous if it is -1."""
        for number in self.listing.neighbor(self.episodes, self.shown.in_view, step)["id"]:
            self._show_episode(selection.with_id(number, self.episodes), go=True)

    def zoom_to(self, span: navigation.Span | None) -> None:
        """Shows a `span` of the axis, or the whole."""
        self._left.append(self.viewport)
        self._move(self._viewport_of(span))
        self._redraw()

    def back(self) -> None:
        """Returns to the view that was last left, if any. The selection stays."""
        if self._left:
            left = {name: value for name, value in self._left.pop().items() if name in ("zoom", "bounds")}
            self._move(self._viewport_of(None) | left)
            self._redraw()

    def _on_message(self, _: object, message: dict[str, Any], __: object) -> None:
        with self.lock:
            match message:
                # A report may cross a move on its way, and must not undo that.
                case {"kind": "viewport", "viewport": viewport, "move": self._moves}:
                    self._take_report(viewport)
                # Ids are row numbers, which mean nothing once the table has been recomputed.
                case {"kind": "pick" | "go" as kind, "id": number} if message["revision"] >= self._table_revision:
                    self._show_episode(selection.with_id(number, self.episodes), go=kind == "go")
                case {"kind": "step", "step": step}:
                    self.step(step)
                case {"kind": "back"}:
                    self.back()
                case {"kind": "all"}:
                    self.zoom_to(None)
                case {"kind": "jump", "share": share}:
                    width = self.shown.in_view.span if self.zoom else self.episodes.span * _JUMP
                    self.zoom_to(navigation.near(share, width, self.episodes))
                case {"kind": "sort", "by": by}:
                    self.listing.sort(by)
                    self._redraw()
                case {"kind": "page", "step": step}:
                    self.listing.page += step
                    self._redraw()

    def timeline(self) -> Timeline:
        """The timeline as it is on screen."""
        return as_layered(timeline_spec(self.shown.in_view), Timeline)

    def to_svg(self) -> str:
        """Both views side by side."""
        drawn = [to_svg(timeline_spec(self.shown.in_view, _PICTURE_WIDTH if self.pane else style.WIDTH))]
        if self.pane:
            drawn.append(self.pane.to_svg(self.shown))
        return side_by_side(drawn)
