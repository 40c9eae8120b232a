"""The live workbench."""

import itertools
import warnings
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import Any

import ipywidgets
import numpy as np
import polars as pl

from cerlab.calculus import Rules
from cerlab.core.columns import Frame
from cerlab.core.errors import CerlabWarning, DataError
from cerlab.views import export
from cerlab.views.display import Live, as_text, panel, slider
from cerlab.views.episodes import Episodes, as_names, in_natural_order, is_result, of_result
from cerlab.views.lanes import Timeline, steady_rows
from cerlab.views.maps import RouteMap
from cerlab.views.scene import Routes, has_positions
from cerlab.views.stage import Stage
from cerlab.views.tuning import against, compare, score

_FORMATS = {
    "Figures as PDF": ".pdf",
    "Figures as PNG": ".png",
    "Figures as SVG": ".svg",
    "Report as HTML": ".html",
    "Episodes as CSV": ".csv",
    "Episodes as Parquet": ".parquet",
    "Episodes as GeoJSON": ".geojson",
}


class Workbench(Live):
    """What `explore` returns.

    `result` is the one on screen, `baseline` the pinned one, and `controls` has the slider of each parameter.
    """

    def __init__(
        self, result: Any, stage: Stage, filters: dict[str, Any], baseline: Any, labels: Frame | None, folder: Path
    ) -> None:
        self.result, self.baseline, self.stage = result, baseline, stage
        self._original, self._filters, self._labels, self._folder = result, filters, labels, folder
        self._routes = Routes(result) if has_positions(result) else None
        self._rows: Sequence[str] = list(self._routes.rows) if self._routes else []
        self.message, self.summary, self._code, self._saved = (ipywidgets.HTML() for _ in range(4))
        self.editor = ipywidgets.Textarea(result.rules.text, rows=14).add_class("cerlab-editor")
        self.editor.observe(lambda _: self.settle(self.message), "value")
        self.controls: dict[str, Any] = {}
        self._sliders, self._filter_page = panel([]), panel([])
        self._make_sliders()
        self._make_filters()
        self._pin = self._button("Pin baseline", lambda: self.pin() if self.baseline is None else self.unpin())
        pages = {
            "Parameters": self._sliders,
            "Rules": ipywidgets.VBox([self.editor, self._button("Apply rules", lambda: self.edit(self.editor.value))]),
            "Filter": self._filter_page,
            "Export": self._export_page(),
            "Code": self._code,
        }
        tabs = ipywidgets.Tab(list(pages.values()), titles=list(pages))
        bar = ipywidgets.HBox([self.summary, self._pin]).add_class("cerlab-bar")
        super().__init__([tabs, self.message, bar, stage], stage.picture)
        stage.on_msg(self.on_rest)
        stage.observe(lambda _: self._show_code(), "viewport")
        self._draw(relay=True)

    @property
    def params(self) -> dict[str, Any]:
        """The parameters of the result on screen."""
        return dict(self.result.params)

    @property
    def selected(self) -> dict[str, Any] | None:
        """The selected episode: its `fluent`, `args`, `value`, `start` and `end`."""
        return self.stage.selected

    @property
    def changes(self) -> pl.DataFrame:
        """The episodes gained, lost or changed since the baseline was pinned."""
        if self.baseline is None:
            raise DataError("No baseline is pinned. Press 'Pin baseline', or call .pin().")
        return compare(self.baseline, self.result).filter(pl.col("change") != "same")

    @property
    def settings(self) -> dict[str, Any]:
        """The parameters, the rule text, the filters, and where the views are zoomed to."""
        viewport, axis = self.stage.viewport, self.stage.episodes.axis
        zoom = tuple(axis.time(end) for end in viewport["zoom"]) if viewport.get("zoom") else None
        bounds = np.round(viewport["bounds"], 5).tolist() if viewport.get("bounds") else None
        view = {"zoom": zoom, "bounds": bounds, "hide": viewport.get("hide") or None}
        return {"params": self.params, "rules": self.result.rules.text, **self._filters, **view}

    @property
    def code(self) -> str:
        """Python that makes the figures on screen from the `result` that was explored."""
        settings, lines = self.settings, ["from cerlab import views", ""]
        original = self._original.params
        for name, result in {"baseline": self.baseline, "tuned": self.result}.items():
            if result is not None:
                edited = result.rules.text != self._original.rules.text
                rules = f", rules={_literal(result.rules.text)}" if edited else ""
                params = {key: value for key, value in result.params.items() if edited or value != original[key]}
                lines.append(f"{name} = result.rerun(params={params!r}{rules})")
        calls = {"timeline": self._filters | {"between": settings["zoom"] or settings["between"]}}
        if self._routes:
            calls["route_map"] = self._filters | {name: settings[name] for name in ("bounds", "hide")}
            calls["route_map"]["credit"] = self.stage.credit or None
        for view, options in calls.items():
            given = "".join(f", {name}={_literal(value)}" for name, value in options.items() if value is not None)
            lines.append(f"{view} = views.{view}(tuned{given}{'' if self.baseline is None else ', baseline=baseline'})")
        return "\n".join(lines)

    def set(self, **params: Any) -> None:
        """Move sliders from Python."""
        self._adopt(self.result.rerun(params=params))

    def edit(self, rules: str) -> None:
        """Apply a new rule text. A slider keeps its place unless the text gives its parameter a new value."""
        before, parsed = self.result.rules.parameters, Rules(rules, predicates=self.result.rules.predicates)
        params = {
            name: self.params[name] if name in before and before[name].default == new.default else new.default
            for name, new in parsed.parameters.items()
        }
        self._adopt(self.result.rerun(params=params, rules=parsed))

    def pin(self) -> None:
        """Keep the result on screen as the baseline that later ones are compared with."""
        self.baseline = self.result
        self._draw()

    def unpin(self) -> None:
        self.baseline = None
        self._draw()

    def filter(self, **filters: Any) -> None:
        """Change `entities=`, `fluents=` or `between=`; None shows all."""
        self._apply_filters(filters)
        self._make_filters()

    def _apply_filters(self, filters: dict[str, Any]) -> None:
        wanted = self._filters | filters
        of_result(self.result).only(**wanted)
        self._filters = wanted
        self._draw(relay=True)

    def select(self, fluent: str, *args: object, at: Any, value: str = "true") -> None:
        """Select the episode that covers a time, as a click would."""
        self.stage.select(
            {"fluent": fluent, "args": [str(arg) for arg in args], "value": value, "start": at, "end": at}
        )
        if self.selected is None:
            raise DataError(f"No episode of {fluent}({', '.join(map(str, args))}) is shown at {at}.")

    def timeline(self) -> Timeline:
        """The timeline as it is on screen."""
        return self.stage.timeline()

    def route_map(self) -> RouteMap:
        """The map as it is on screen."""
        if not self._routes:
            raise DataError("This result has no positions, so there is no map.")
        return self.stage.route_map()

    def export(self, suffix: str = ".pdf", *, width: str | None = None) -> list[Path]:
        """Write the figures on screen, a report with them, or all episodes. No earlier export is overwritten."""
        things = {"timeline": self.timeline()} | ({"map": self.route_map()} if self._routes else {})
        suffix = f".{suffix.lstrip('.')}"
        if suffix == ".html":
            return [export.report(self.result, self._paths(["report"], suffix)[0], figures=list(things.values()))]
        things = {"episodes": self.result} if suffix in export.TABLES else things
        paths = self._paths(things, suffix)
        return [export.save(thing, path, width=width) for thing, path in zip(things.values(), paths, strict=True)]

    def _paths(self, names: Iterable[str], suffix: str) -> list[Path]:
        numbered = ([self._folder / f"{name}-{n}{suffix}" for name in names] for n in itertools.count(1))
        return next(paths for paths in numbered if not any(path.exists() for path in paths))

    def _adopt(self, result: Any) -> None:
        if result.rules.text != self.result.rules.text:
            self.editor.value = result.rules.text
        self.result = result
        self._make_sliders()
        if not set(as_names(self._filters["fluents"] or [])) <= set(result.fluents):
            self._filters["fluents"] = None
        self._make_filters()
        self.attempt(self._draw, self.message)
        self.refresh_picture()

    def _draw(self, relay: bool = False) -> None:
        everything = steady_rows(against(self.result, self.baseline), self._rows)
        self._rows = everything.rows or self._rows
        episodes = everything.only(**self._filters)
        with self.stage.hold_sync():
            if self._routes and relay:
                self.stage.lay(self._routes, episodes, self._filters["entities"])
            self.stage.draw(self.result, episodes)
        self._pin.description = "Pin baseline" if self.baseline is None else "Unpin baseline"
        self.summary.value = self._summarize(episodes)
        self._show_code()

    def _summarize(self, episodes: Episodes) -> str:
        counts = {(f, c): n for f, c, n in episodes.table.group_by("fluent", "change").len().iter_rows()}
        scores = {} if self._labels is None else score(self.result, self._labels).rows_by_key("fluent", named=True)
        parts = []
        for name in as_names(self._filters["fluents"] or self.result.fluents):
            now = sum(n for (fluent, change), n in counts.items() if fluent == name and change != "lost")
            more = [f"{counts[name, change]:,} {change}" for change in episodes.changes if (name, change) in counts]
            more += [f"F1 {row['f1']:.2f}" for row in scores.get(name, [])]
            parts.append(f"{now:,} {name}" + (f" ({', '.join(more)})" if more else ""))
        return as_text("  ·  ".join(parts)) + as_text("\n".join(self.result.notes), "cerlab-note")

    def _show_code(self) -> None:
        self._code.value = as_text("Click the code to select it.", "cerlab-note") + as_text(self.code, "cerlab-code")

    def _button(self, label: str, action: Callable[[], object]) -> Any:
        button = ipywidgets.Button(description=label)
        button.on_click(lambda _: self.attempt(action, self.message))
        return button

    def _make_sliders(self) -> None:
        for old in self.controls.values():
            old.close()
        self.controls = {}
        for name, known in self.result.rules.parameters.items():
            if not np.isfinite(self.result.params[name]):
                continue
            label = (known.label or name) + (f" ({known.unit})" if known.unit else "")
            self.controls[name] = slider(label, known.low, known.high, known.step, self.result.params[name])
            self.controls[name].observe(lambda _: self.attempt(self._on_slide, self.message), "value")
        self._sliders.children = list(self.controls.values()) or [
            ipywidgets.HTML(
                as_text("A fact such as threshold(limit, 10). in the rules gets a slider here.", "cerlab-note")
            )
        ]

    def _on_slide(self) -> None:
        self.result = self.result.rerun(params={name: round(one.value, 12) for name, one in self.controls.items()})
        self._draw()

    def settle(self, message: ipywidgets.HTML, trouble: str = "") -> None:
        if not trouble and self.editor.value != self.result.rules.text:
            trouble = "The views do not follow the edited rules until you press 'Apply rules'."
        super().settle(message, trouble)

    def _make_filters(self) -> None:
        episodes = of_result(self.result)
        names = list(self._routes.rows) if self._routes else []
        names = names or in_natural_order(episodes.table["args"].explode().drop_nulls().unique())
        lists = {"entities": names, "fluents": list(self.result.fluents)}
        controls = {
            name: ipywidgets.SelectMultiple(
                options=options,
                value=[one for one in as_names(self._filters[name] or []) if one in options],
                description=f"{name.capitalize()} (none for all)",
                rows=4,
            )
            for name, options in lists.items()
        }
        for name, control in controls.items():
            control.observe(lambda change, name=name: self._try_filter(name, list(change.new) or None), "value")
        times = list(dict.fromkeys(episodes.axis.time(at) for at in np.linspace(*episodes.domain, 241)))
        form = "%d %b %H:%M" if episodes.domain[1] - episodes.domain[0] < 86_400_000 * 300 else "%d %b %Y"
        options = [(f" {time:{form}} " if episodes.axis.dated else f" {time} ", time) for time in times]
        between = ipywidgets.SelectionRangeSlider(
            options=options, index=(0, len(times) - 1), description=episodes.axis.title
        )
        whole, shown = between.value, episodes.only(None, None, self._filters["between"]).domain
        between.index = np.abs(np.subtract.outer(shown, episodes.axis.positions(times))).argmin(axis=1).tolist()
        between.observe(
            lambda change: self._try_filter("between", None if change.new == whole else change.new), "value"
        )
        self._filter_page.children = [*controls.values(), between.add_class("cerlab-wide")]

    def _try_filter(self, name: str, value: Any) -> None:
        self.attempt(lambda: self._apply_filters({name: value}), self.message)

    def _export_page(self) -> Any:
        formats = {name: suffix for name, suffix in _FORMATS.items() if self._routes or suffix != ".geojson"}
        kind = ipywidgets.Dropdown(options=formats, description="What")
        width = ipywidgets.Text("170mm", description="Printed width")

        def write() -> None:
            with warnings.catch_warnings(record=True) as warned:  # Jupyter shows none that a button causes
                warnings.simplefilter("always", CerlabWarning)
                paths = self.export(kind.value, width=width.value)
            lines = [f"Saved {' and '.join(map(str, paths))}.", *(str(one.message) for one in warned)]
            self._saved.value = as_text("\n".join(lines), "cerlab-note")

        return ipywidgets.VBox([panel([kind, width, self._button("Export", write)]), self._saved])


def _literal(value: Any) -> str:
    """Python for a setting: times as text, and the rule text on its own lines."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, str) and "\n" in value:
        return '"""' + value.replace("\\", "\\\\").replace('"', '\\"').replace("\r", "\\r") + '"""'
    return repr(value.isoformat() if isinstance(value, datetime) else value)


def explore(
    result: Any,
    *,
    entities: Iterable[object] | None = None,
    fluents: Iterable[str] | None = None,
    between: Sequence[Any] | None = None,
    baseline: Any = None,
    labels: Frame | None = None,
    tiles: Any = None,
    credit: str = "",
    folder: str | PathLike[str] = "exports",
) -> Workbench:
    """A slider for each parameter, the rule text, a timeline and, given positions, a map: all linked.

    Arguments:
        entities, fluents, between: The filters to begin with, as in `timeline`.
        baseline: A result to compare with from the start.
        labels: Labeled intervals, as in `score`; their F1 is shown as the sliders move.
        tiles, credit: As in `route_map`.
        folder: Where the Export button writes.
    """
    if not is_result(result):
        raise DataError(f"explore needs the result of recognize, not {type(result).__name__}.")
    names = {
        name: None if given is None else as_names(given)
        for name, given in [("entities", entities), ("fluents", fluents)]
    }
    return Workbench(result, Stage(tiles, credit), names | {"between": between}, baseline, labels, Path(folder))
