"""The workbench, which keeps the controls, the state and the linked views in step."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import ipywidgets
import numpy as np
import polars as pl

from cerlab.core.columns import Frame
from cerlab.core.errors import CerlabError, DataError
from cerlab.core.files import FilePath, to_path
from cerlab.core.results import BaseResult
from cerlab.core.time import Duration, Time
from cerlab.live import Follower
from cerlab.views.arguments import require_result
from cerlab.views.comparing import compare
from cerlab.views.display import Live, as_text
from cerlab.views.episodes import Episodes
from cerlab.views.gathering import gather
from cerlab.views.judging import Judge
from cerlab.views.labels import Labels
from cerlab.views.lanes import Timeline
from cerlab.views.linked import LinkedViews
from cerlab.views.maps import RouteMap
from cerlab.views.navigation import Span, bursts, opening
from cerlab.views.panes import MapPane, RankingPane, pane_for
from cerlab.views.scoring import OVERLAP, Scored, score
from cerlab.views.screen import Screen
from cerlab.views.workbench.calling import Call
from cerlab.views.workbench.editor import Editor
from cerlab.views.workbench.exporting import export, export_page
from cerlab.views.workbench.filtering import FilterPage
from cerlab.views.workbench.following import Following
from cerlab.views.workbench.keeping.keeper import Keeper
from cerlab.views.workbench.keeping.place import find_place
from cerlab.views.workbench.pages import ParameterPage, button
from cerlab.views.workbench.state import Filters, State
from cerlab.views.workbench.tabs import Tabs
from cerlab.views.workbench.texts import as_python, summary


class Workbench(Live):
    """What `explore` returns. It shows a `state` in the `linked` views, and exports to a `folder`.

    The map also has what is `drawn_with` the result: the `fixes`, `roads`, `zones` and `layers` of `route_map`.
    `result` is the one on screen, `baseline` the pinned one, and `controls` has the slider of each parameter.
    More pages can be put in the `tabs`, and more widgets among the children of `notices`, which stand above them.
    The `keeper` keeps the user's work from one run to the next, and opens other files.
    A workbench on a live feed has a `following` in its place.
    """

    keeper: Keeper
    following: Following

    def __init__(self, state: State, linked: LinkedViews, folder: Path, drawn_with: dict[str, Any]) -> None:
        self.state, self.linked, self.folder, self.drawn_with = state, linked, folder, drawn_with
        linked.pane = pane_for(state.result, state.labels, **drawn_with)
        self._judge = Judge()
        self.tabs, self.notices = Tabs(), ipywidgets.VBox()
        self.message, self.summary, self._code = ipywidgets.HTML(), ipywidgets.HTML(), ipywidgets.HTML()
        self.editor = Editor(self._rule_text, lambda: self._try(self._apply_rules))
        self.editor.observe(self._on_typing, "value")
        self._parameter_page = ParameterPage(self._on_slide, self._try)
        self.filter_page = FilterPage(self._on_filter, self._try, lambda: linked.zoom)
        self._pin = button("Pin baseline", self._toggle_pin, self._try)
        self._clear = button("Clear filters", self.clear_filters, self._try)
        self._show_controls()
        bar = ipywidgets.HBox([self.summary, self._clear, self._pin]).add_class("cerlab-bar")
        super().__init__([self.notices, self.tabs, self.message, bar, linked], linked.to_svg)
        self.add_class("cerlab-screen")
        self._put_pages()
        self.tabs.turn_to("Parameters")
        linked.on_msg(self.on_rest)
        self.on_change(self._show_code)
        self._draw(refit=True)

    def _put_pages(self) -> None:
        self.tabs.put("Parameters", self._parameter_page.box)
        if self.result.text is not None:
            apply = button("Apply rules", self._apply_rules, self._try)
            apply.tooltip = "Ctrl+Enter in the editor does the same."
            self.tabs.put("Rules", ipywidgets.HBox([self.editor, apply]).add_class("cerlab-rules"))
        self.tabs.put("Filter", self.filter_page.box)
        self.tabs.put("Export", export_page(self.export, has_map=self._has_map))
        self.tabs.put("Code", self._code)

    @property
    def _has_map(self) -> bool:
        return isinstance(self.linked.pane, MapPane)

    @property
    def _vehicles(self) -> list[str]:
        pane = self.linked.pane
        return list(pane.subject.routes.vehicles) if isinstance(pane, MapPane) and pane.subject.routes else []

    def on_change(self, listener: Callable[[], object]) -> None:
        """Has a function called after each change of the result, the filters, the baseline, the selection or the zoom.

        Args:
            listener: The function, which takes no arguments.
        """
        self.linked.listeners.append(listener)

    def show(self, state: State | None = None) -> None:
        """Brings the controls and the views in step with the workbench's `state`, after that was changed.

        Args:
            state: One to take its place, which may be of other data. The zoom and the selection are then forgotten.
        """
        with self.linked.lock:
            if state is not None:
                self.linked.pane = pane_for(state.result, state.labels, **self.drawn_with)
                self.state, self.linked.selected = state, None
                self._put_pages()
            self.editor.value = self._rule_text
            self._show_new_result(refit=state is not None)

    def replace_result(self, result: BaseResult) -> None:
        """Shows a later result of the same rules, and keeps the filters, zoom and selection. Any thread may call it.

        Args:
            result: The result, which may have more data.
        """
        with self.linked.lock:
            self.linked.pane = pane_for(result, self.state.labels, **self.drawn_with)
            self.state.original = self.state.result = result
            self._show_filters()
            self._draw()

    @property
    def result(self) -> BaseResult:
        """The result on screen."""
        return self.state.result

    @property
    def baseline(self) -> BaseResult | Frame | None:
        """The result that is pinned, if any."""
        return self.state.baseline

    @property
    def controls(self) -> dict[str, Any]:
        """The slider of each parameter."""
        return self._parameter_page.sliders

    @property
    def params(self) -> dict[str, Any]:
        """The parameters of the result on screen."""
        return dict(self.result.params)

    @property
    def selected(self) -> dict[str, Any] | None:
        """The selected episode: its `fluent`, `args`, `value`, `start` and `end`."""
        return self.linked.selected

    @property
    def changes(self) -> pl.DataFrame:
        """The episodes gained, lost or changed since the baseline was pinned, as `compare` gives them."""
        if self.baseline is None:
            raise DataError("No baseline is pinned. Press 'Pin baseline', or call .pin().")
        return compare(self.baseline, self.result).filter(pl.col("change") != "same")

    @property
    def settings(self) -> dict[str, Any]:
        """The parameters, the rule text (or None), the filters, and where the views are zoomed to."""
        run = {"params": self.params, "rules": self._rule_text or None}
        return run | asdict(self.state.filters) | {"zoom": self.linked.zoom} | self._map_view

    @property
    def code(self) -> str:
        """Python that makes the figures on screen from the `result` that was explored."""
        beside = {}
        if self._has_map:
            options = {"tiles": self.linked.tiles_shown, "credit": self.linked.credit or None} | self.drawn_with
            beside["route_map"] = self._map_view | options
        elif self.linked.pane:
            labels = self.state.labels if isinstance(self.linked.pane, RankingPane) else None
            selected = self.selected and {name: self.selected[name] for name in ("fluent", "args", "start")}
            beside["pane"] = {"selected": selected, "labels": labels}
        return as_python(self.state, self.linked.zoom, beside)

    def caption(self) -> str:
        """The filters, zoom, baseline, selection and parameters, in words."""
        with self.linked.lock:
            return "  ·  ".join(self._without_figures().caption())

    def _without_figures(self) -> Screen:
        return Screen(self.linked.shown, **self._screen_settings)

    @property
    def _screen_settings(self) -> dict[str, Any]:
        """What a `Screen` cannot tell from the views."""
        remarks = {"File": str(self.state.opened.path)} if self.state.opened else {}
        if self.result.text != self.state.original.text:
            remarks["Rules"] = "edited in the workbench"
        return {"filters": self.state.filters.in_force(), "baseline": self.baseline, "remarks": remarks}

    @property
    def _rule_text(self) -> str:
        return self.result.text or ""

    @property
    def _map_view(self) -> dict[str, Any]:
        viewport = self.linked.viewport
        bounds = np.round(viewport["bounds"], 5).tolist() if viewport.get("bounds") else None
        return {"bounds": bounds, "hide": viewport.get("hide") or None}

    def set(self, **params: float | Duration) -> None:
        """Moves sliders from Python: `bench.set(speedLimit=100)`.

        Args:
            params: A new value for some parameters, each in its own unit.
        """
        self.state.set_params(params)
        self._show_new_result()

    def edit(self, rules: str) -> None:
        """Applies other rules. A slider keeps its place unless they give its parameter a new value.

        Args:
            rules: Their whole text.
        """
        self.state.set_rules(rules)
        self.editor.value = self._rule_text
        self._show_new_result()

    def pin(self) -> None:
        """Keeps the result on screen as the baseline that later ones are compared with."""
        self.state.baseline = self.result
        self._draw()

    def unpin(self) -> None:
        """Forgets the baseline."""
        self.state.baseline = None
        self._draw()

    def filter(self, **filters: Any) -> None:
        """Changes some filters, and keeps the others.

        Args:
            filters: Any of `entities`, `fluents` and `between`, as in `timeline`. None shows all.
        """
        self._on_filter(filters)

    def clear_filters(self) -> None:
        """Shows all entities, fluents and times again."""
        self.filter_page.clear_times()
        self._on_filter(asdict(Filters()))

    def next(self) -> None:
        """Takes every view to the next episode in the list. With none selected, that is the first in view."""
        self.linked.step(1)

    def previous(self) -> None:
        """Takes every view to the previous episode in the list. With none selected, that is the last in view."""
        self.linked.step(-1)

    def back(self) -> None:
        """Returns to the view that was left for an episode or by `zoom`."""
        self.linked.back()

    def zoom(self, between: Sequence[Time] | None = None) -> None:
        """Shows a stretch of time in every view. Unlike a filter, it leaves the list and the counts whole.

        Args:
            between: Two times, as in `timeline`. None shows all.
        """
        self.linked.zoom_to(None if between is None else self.linked.episodes.axis.locate_stretch(between))

    def select(self, fluent: str, *args: object, at: Time, value: str = "true") -> None:
        """Selects and explains an episode, as a click would. If it is out of view, the views go to it.

        Args:
            fluent: Its name.
            args: Its arguments, as in `select("highSpeed", "van-02", at=time)`.
            at: A time that it covers, of the same kind as the data's.
            value: The fluent's value.
        """
        self.linked.episodes.axis.locate(at, "at")  # A time of the wrong kind must not become the selection.
        names = [str(arg) for arg in args]
        self.linked.select({"fluent": fluent, "args": names, "value": value, "start": at, "end": at})
        if self.selected is None:
            raise DataError(f"No episode of {fluent}({', '.join(names)}) is shown at {at}.")

    def timeline(self) -> Timeline:
        """The timeline as it is on screen: an Altair chart."""
        return self.linked.timeline()

    def route_map(self) -> RouteMap:
        """The map as it is on screen: a folium map."""
        if not isinstance(self.linked.pane, MapPane):
            raise DataError("This result has no positions, so there is no map.")
        return self.linked.pane.figure(self.linked.shown)

    def pane(self) -> Any:
        """What stands beside the timeline, as it is on screen: an Altair chart, or the map."""
        if self.linked.pane is None:
            raise DataError("This result has no signals, ranking, tracks or positions, so there is only the timeline.")
        return self.linked.pane.figure(self.linked.shown)

    def screen(self) -> Screen:
        """What is on screen, as `views.save` and `views.report` take it."""
        with self.linked.lock:
            state = self.state
            scored = None if state.labels is None else Scored(state.scores(), state.tolerance, state.overlap)
            return Screen.on(self.linked, scored=scored, **self._screen_settings)

    def export(self, suffix: str = ".pdf", *, width: str | None = None) -> list[Path]:
        """Writes what is on screen to numbered files in the workbench's folder. No earlier export is overwritten.

        Args:
            suffix: ".pdf", ".png" or ".svg" for a file of each figure, ".html" for a report, or ".csv", ".parquet" or
                ".geojson" for the episodes that pass the filters.
            width: The figures' printed width, such as "170mm".

        Returns:
            The paths that were written.
        """
        return export(self.screen(), self.folder, suffix, width)

    def settle(self, message: ipywidgets.HTML, trouble: str = "") -> None:
        """Puts the `trouble` in the `message`. With none, edits that are not yet applied make the views stale."""
        if not trouble and self.editor.value != self._rule_text:
            mistake = f"{self.editor.error}\n" if self.editor.error else ""
            trouble = f"{mistake}The views do not follow the edited rules until you press 'Apply rules'."
        super().settle(message, trouble)

    def _try(self, action: Callable[[], object]) -> None:
        with self.linked.lock:
            self.attempt(action, self.message)

    def _apply_rules(self) -> None:
        """A mistake stays with the editor, and so in the message, until the rules are applied again."""
        self.editor.show_error(None)
        try:
            self.edit(self.editor.value)
        except CerlabError as error:
            self.editor.show_error(error)
            if self.editor.value == self._rule_text:
                raise

    def _on_typing(self, _: object) -> None:
        if self.editor.value == self._rule_text:
            self.editor.show_error(None)
        self.settle(self.message)

    def _toggle_pin(self) -> None:
        if self.baseline is None:
            self.pin()
        else:
            self.unpin()

    def _on_slide(self, params: dict[str, float]) -> None:
        self.state.set_params(params)
        self._draw()

    def _on_filter(self, changes: dict[str, Any]) -> None:
        self.state.set_filters(changes)
        self._show_filters()
        self._draw(refit=True)

    def _show_new_result(self, refit: bool = False) -> None:
        if not self._has_map:  # Other rules may read signals where the former read none.
            self.linked.pane = pane_for(self.result, self.state.labels, **self.drawn_with)
        self._show_controls()
        self._try(lambda: self._draw(refit))
        self.refresh_picture()

    def _show_controls(self) -> None:
        self._parameter_page.show(self.result)
        self._show_filters()

    def _show_filters(self) -> None:
        filters = self.state.filters
        self.filter_page.show(gather(self.result), filters, self._vehicles, self.result.fluents)
        self._clear.layout.display = None if any(asdict(filters).values()) else "none"

    def _draw(self, refit: bool = False) -> None:
        state = self.state
        episodes = state.filters.apply(gather(state.result, baseline=state.baseline))
        if refit:
            self.linked.refit(self._opening(episodes))
        self.linked.draw(state.result, episodes, state.filters.entities)
        self._pin.description = "Pin baseline" if state.baseline is None else "Unpin baseline"
        self.summary.value = summary(state, episodes, self._judge.unjudged(self._without_figures()))

    def _opening(self, episodes: Episodes) -> Span | None:
        """Where to look first. Times that the user has chosen are shown as they are."""
        pane, filters = self.linked.pane, self.state.filters
        if filters.between:
            return None
        return opening(pane.stretches(self.result, filters.entities) if pane else bursts([episodes.table]), episodes)

    def _show_code(self) -> None:
        self._code.value = as_text("Click the code to select it.", "cerlab-note") + as_text(self.code, "cerlab-code")


def explore(
    result: BaseResult | Follower,
    *,
    entities: Iterable[object] | None = None,
    fluents: Iterable[str] | None = None,
    between: Sequence[Time] | None = None,
    baseline: BaseResult | Frame | None = None,
    labels: Labels | None = None,
    tolerance: float | Duration = 0,
    overlap: float = OVERLAP,
    fixes: Frame | None = None,
    roads: Frame | FilePath | None = None,
    zones: Frame | FilePath | None = None,
    layers: Any = None,
    tiles: Any = None,
    credit: str = "",
    folder: FilePath = "exports",
    keep: bool | str = True,
) -> Workbench:
    """Opens the workbench: a slider for each parameter, the rule text, a timeline and a map, all linked.

    Args:
        result: Any result. One with rules gets an editor for them, and one with positions gets the map. What
            `cerlab.follow` returns is shown as its records come.
        entities, fluents, between: The filters to begin with, as in `timeline`.
        baseline: A result, or its `intervals`, to compare with from the start.
        labels, tolerance, overlap: As in `score`. The F1 over all the data is shown as the sliders move.
        fixes, roads, zones, layers, credit: As in `route_map`.
        tiles: As in `route_map`. Without it, the map's button "Tiles" turns on those of OpenStreetMap.
        folder: Where the Export button writes.
        keep: In a notebook, what you change comes back when this cell runs again on the same data. False turns that
            off. A name, such as "depot", keeps the work under that name, and does so in any cell and in scripts too.

    Returns:
        A widget, whose `result` is the one on screen and whose `code` makes the same figures again.

    Examples:
        >>> import polars as pl
        >>> import cerlab
        >>> from cerlab import views
        >>> table = pl.DataFrame({"time": range(5), "celsius": [5, 9, 5, 12, 5]})
        >>> rules = cerlab.Rules("threshold(limit, 8). warm when celsius > limit.")
        >>> result = cerlab.recognize(rules, cerlab.signals(table))
        >>> bench = views.explore(result, keep=False)  # As the last line of a cell, it is shown.
        >>> bench.result["warm"].height
        2
        >>> bench.set(limit=10)  # The same as dragging the slider.
        >>> bench.result["warm"].height
        1
    """
    follower = result if isinstance(result, Follower) else None
    result = require_result(follower.result if follower else result, "explore", "recognizes again as its sliders move")
    filters = Filters().changed({"entities": entities, "fluents": fluents, "between": between})
    if labels is not None:  # What is wrong with them is said once, here.
        score(result, labels, tolerance=tolerance, overlap=overlap)
    state = State(result, result, filters, baseline, labels, tolerance=tolerance, overlap=overlap)
    drawn_with = {"fixes": fixes, "roads": roads, "zones": zones, "layers": layers}
    given = {"result": result, "baseline": baseline, "labels": labels, "tiles": tiles}
    state.call = Call(inspect.stack(0)[1].frame, **given, **drawn_with)
    place = find_place(keep)
    bench = Workbench(state, LinkedViews(tiles, credit), to_path(folder, "folder"), drawn_with)
    if follower:  # Its data is never the same twice, so there is no work to keep for it.
        bench.following = Following(bench, follower)
    else:
        bench.keeper = Keeper(bench, place, bench._try)
    return bench
