"""What is on screen as one value, from which every export is made."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol, runtime_checkable

import polars as pl

from cerlab.core.errors import counted
from cerlab.core.results import BaseResult
from cerlab.views import style
from cerlab.views.arguments import frame_of
from cerlab.views.episodes import Episodes
from cerlab.views.gathering import of_result
from cerlab.views.lanes import timeline
from cerlab.views.linked import LinkedViews
from cerlab.views.maps.routes import Routes
from cerlab.views.panes import MapPane, Shown, pane_for
from cerlab.views.scoring import Scored
from cerlab.views.tables import shown_table


@dataclass(frozen=True)
class Screen:
    """What a workbench or a player shows, or would show of a whole result.

    Attributes:
        shown: The result, its episodes that pass the filters, the zoom and the selection.
        figures: The timeline, the pane, and the signals of the selected episode, by the names of their files.
        filters: Those of `entities`, `fluents` and `between` that are set.
        baseline: The result or frame that the episodes are compared with.
        remarks: Further settings in words, by their labels.
        pane_html, why_html: What stands below the pane, and the explanation of the selected episode.
        routes: Those on the map, which need not be the result's own.
        scored: How well the result agrees with the workbench's labels, if it has any.
    """

    shown: Shown
    figures: Mapping[str, Any] = field(default_factory=dict)
    filters: Mapping[str, Any] = field(default_factory=dict)
    baseline: object = None
    remarks: Mapping[str, str] = field(default_factory=dict)
    pane_html: str = ""
    why_html: str = ""
    routes: Routes | None = None
    scored: Scored | None = None

    @staticmethod
    def of(result: BaseResult, with_figures: bool = True) -> "Screen":
        """All of a `result`. A table needs no figures, so `with_figures` may be False to save drawing them."""
        shown = Shown(result, of_result(result), None, None, None, {})
        if not with_figures:
            return Screen(shown)
        figures: dict[str, Any] = {"timeline": timeline(result)}
        if pane := pane_for(result):
            figures[pane.name] = pane.figure(shown)
        return Screen(shown, figures)

    @staticmethod
    def on(linked: LinkedViews, **settings: Any) -> "Screen":
        """What the `linked` views show. The `settings` are the `filters`, `baseline`, `remarks` or `scored`."""
        with linked.lock:
            shown, frame = linked.shown, json.loads(linked.frame)
            figures: dict[str, Any] = {"timeline": linked.timeline()}
            if linked.pane:
                figures[linked.pane.name] = linked.pane.figure(shown)
        if frame.get("signals"):
            panels = [panel | {"width": style.WIDTH} for panel in frame["signals"]["vconcat"]]
            figures["selection"] = frame["signals"] | {"vconcat": panels}
        words = {"pane_html": frame.get("html", ""), "why_html": frame["why"] if shown.chosen else ""}
        routes = linked.pane.subject.routes if isinstance(linked.pane, MapPane) else None
        return Screen(shown, figures, routes=routes, **words, **settings)

    @property
    def result(self) -> BaseResult:
        """The result on screen."""
        return self.shown.result

    @cached_property
    def table(self) -> pl.DataFrame:
        """The episodes that pass the filters. A zoom narrows only the figures."""
        return shown_table(self.result, self.shown.episodes)

    def description(self) -> dict[str, str]:
        """The filters, zoom, baseline and selection in words, by their labels. A whole result has none."""
        shown, lines = self.shown, dict(self.remarks)
        for name, value in self.filters.items():
            if name == "between":
                lines["Times"] = _stretch(shown.episodes)
            else:
                lines[name.capitalize()] = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
        if shown.zoom:
            within = f"{_present(shown.in_view):,} of the {counted(_present(shown.episodes), 'episode')}"
            lines["Figures zoomed to"] = f"{_stretch(shown.in_view)}, with {within}"
        if self.baseline is not None:
            lines["Baseline"] = self._baseline_text()
        if shown.chosen:
            lines["Selected"] = ", ".join(shown.chosen["tip"].splitlines())
        return lines

    def caption(self) -> list[str]:
        """The `description` and the parameters, a line each."""
        lines = self.description()
        if self.result.params:
            lines["Parameters"] = _settings(self.result, self.result.params)
        return [f"{label}: {text}" for label, text in lines.items()]

    def _baseline_text(self) -> str:
        baseline, result = self.baseline, self.result
        if not isinstance(baseline, BaseResult):
            return f"a table of {counted(frame_of(baseline, 'baseline').height, 'episode')}"
        others = {name: value for name, value in baseline.params.items() if value != result.params.get(name)}
        differences = [_settings(baseline, others)] if others else []
        if baseline.text != result.text:
            differences.append("other rules")
        return f"the result with {' and '.join(differences) or 'the same parameters and rules'}"


@runtime_checkable
class HasScreen(Protocol):
    """A workbench or a player."""

    def screen(self) -> Screen:
        """What it shows now."""


def _stretch(episodes: Episodes) -> str:
    axis = episodes.axis
    return " to ".join(axis.texts(axis.stretch(*episodes.domain)))


def _present(episodes: Episodes) -> int:
    return episodes.table.height - int(episodes.table["change"].is_in(style.GONE).sum())


def _settings(result: BaseResult, params: Mapping[str, float]) -> str:
    return ", ".join(f"{name} = {value:.15g} {result.parameters[name].unit}".strip() for name, value in params.items())
