"""A result's events played through a monitor: to watch, or to time."""

import math
import re
import statistics
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import timedelta
from typing import Any

import altair as alt
import ipywidgets
import polars as pl

from cerlab.calculus import Monitor, Result
from cerlab.core.errors import DataError
from cerlab.core.results import BaseResult
from cerlab.core.time import DECIMAL_PLACES, Span
from cerlab.views import style
from cerlab.views.controls import panel, slider
from cerlab.views.corrections import CHANGES, Corrections
from cerlab.views.delays import DelayedStream, replayable
from cerlab.views.display import Figure, Live, as_text
from cerlab.views.gathering import of_result
from cerlab.views.lanes import steady_rows
from cerlab.views.linked import LinkedViews
from cerlab.views.panes import pane_for
from cerlab.views.screen import Screen

_LISTED = 20  # So many of the latest corrections can be scrolled through.
_TIMED_QUERIES = 7
_MINUTE = timedelta(minutes=1)


class Player(Live):
    """What `player` returns: its `controls`, the `monitor`, and the `corrections` so far.

    It plays a `result` in the `linked` views. `window`, `step` and `delayed` are as for `player`.
    """

    def __init__(self, result: Result, window: Span, step: Span, delayed: float, linked: LinkedViews) -> None:
        self.stream = DelayedStream(result, window, step, delayed)
        self._result, self.linked, self._whole = result, linked, of_result(result)
        self._refusal: DataError | None = None
        self.message, self.status = ipywidgets.HTML(), ipywidgets.HTML()
        self._unit, unit_label = _slider_unit(self.stream)
        self.controls = _sliders(self.stream.window / self._unit, self.stream.step / self._unit, delayed, unit_label)
        for control in self.controls.values():
            control.continuous_update = False
            control.observe(lambda _: self.attempt(self.restart, self.message), "value")
        # The browser keeps the time, so between queries the kernel is free. Its own buttons have no labels.
        self.play = ipywidgets.Play(max=10**9, interval=500, layout={"display": "none"})
        self.play.observe(self._on_tick, "value")
        speed = ipywidgets.SelectionSlider(options=[0.5, 1, 2, 4, 8], value=2, description="Queries per second")
        ipywidgets.dlink((speed, "value"), (self.play, "interval"), lambda rate: round(1000 / rate))
        actions = {"Play": self._toggle, "Next query": self.advance, "Start again": self.restart}
        self.buttons = {label: self._button(label, action) for label, action in actions.items()}
        self.play.observe(lambda _: self._show_buttons(), "playing")
        self.status.layout.margin = "0 0 0 10px"
        self.latest = ipywidgets.HTML(layout={"height": "56px", "overflow": "auto"})
        bar = ipywidgets.HBox([*self.buttons.values(), self.play, self.status]).add_class("cerlab-bar")
        controls = panel([*self.controls.values(), speed])
        super().__init__([controls, self.message, bar, self.latest, linked], linked.to_svg)
        self.add_class("cerlab-screen")
        linked.on_msg(self.on_rest)
        linked.listeners.append(self._show_latest)
        linked.pane = pane_for(result)
        self._begin()

    def _button(self, label: str, action: Callable[[], object]) -> Any:
        button = ipywidgets.Button(description=label, layout={"width": "96px", "flex": "none"})
        button.on_click(lambda _: self.attempt(action, self.message))
        return button

    @property
    def monitor(self) -> Monitor:
        """The monitor that the events go to."""
        return self.stream.monitor

    @property
    def corrections(self) -> pl.DataFrame:
        """The episodes whose past was rewritten: the latest `change`, `former_start`, `former_end` and its `cause`."""
        return self._corrections.episodes.drop_nulls("change")

    def restart(self) -> None:
        """Goes back to the start, with the window, step and delays that the sliders show."""
        window, step = (round(self.controls[name].value, DECIMAL_PLACES) * self._unit for name in ("window", "step"))
        try:
            self.stream = DelayedStream(self._result, window, step, self.controls["delayed"].value / 100)
        except DataError as error:
            self._refusal, self.play.playing = error, False
            self._show_buttons()
            raise
        self._begin()

    def advance(self, queries: int = 1) -> None:
        """Plays on, as the button "Next query" does.

        Args:
            queries: How many queries to make. None is made once the replay has finished.
        """
        self._check_settings()
        for _ in range(queries):
            if self.stream.finished:
                break
            before = self.stream.now
            self._corrections.apply(self.stream.advance(), before, self.stream.late())
        if self.stream.finished:
            self.play.playing = False
        self._draw()

    def screen(self) -> Screen:
        """What is on screen, as `views.save` and `views.report` take it."""
        return Screen.on(self.linked, remarks={"Replay": self.caption()})

    def caption(self) -> str:
        """The settings of the replay and how far it has come, in words."""
        stream = self.stream
        return f"Window {stream.window}, step {stream.step}, {self._delayed:g}% delayed  ·  {self._status_text()}"

    def _check_settings(self) -> None:
        """Sliders that were refused no longer show the settings of the stream, which must then not run."""
        if self._refusal:
            raise self._refusal

    def _toggle(self) -> None:
        self._check_settings()
        self.play.playing = not self.play.playing

    def _on_tick(self, _: object) -> None:
        if self.play.playing:  # A tick may have been on its way when the replay was paused.
            self.attempt(self.advance, self.message)

    def _begin(self) -> None:
        self._refusal = None
        self._delayed = self.controls["delayed"].value
        self._corrections = Corrections(self._result, self._whole.axis)
        self._draw()

    def _draw(self) -> None:
        result, whole = self.monitor.result, self._whole
        since, now = self.stream.in_view
        # Marks fade with the window, so that the eye finds the fresh ones.
        is_recent = (pl.col("end") >= since).fill_null(True)
        shown = self._corrections.episodes.filter(is_recent | pl.col("change").ne_missing("withdrawn"))
        shown = shown.with_columns(detail=self._corrections.detail(), change=pl.when(is_recent).then("change"))
        episodes = replace(of_result(result, shown), axis=whole.axis, domain=whole.domain)
        episodes = replace(episodes, changes=CHANGES, window=(since, now))
        self.linked.draw(result, steady_rows(episodes, whole.table["row"].unique()))
        self.status.value = as_text(self._status_text())
        self._show_buttons()

    def _status_text(self) -> str:
        counts = dict(self.corrections["change"].value_counts().iter_rows())
        corrections = ", ".join(f"{counts.get(change, 0):,} {change}" for change in CHANGES)
        parts = [*self._whole.axis.texts([self.stream.now]), f"Corrections: {corrections}"]
        return "  ·  ".join([*parts, "Finished"] if self.stream.finished else parts)

    def _show_buttons(self) -> None:
        self.buttons["Play"].description = "Pause" if self.play.playing else "Play"
        self.buttons["Start again"].disabled = bool(self._refusal)
        for label in ("Play", "Next query"):
            self.buttons[label].disabled = bool(self._refusal) or self.stream.finished

    def _show_latest(self) -> None:
        """Lists the selected episode if it was corrected, and then the latest corrections."""
        episodes = self.linked.episodes
        corrected = episodes.table.drop_nulls("detail").sort(pl.col("id") == episodes.picked, "id", descending=True)
        start, end = episodes.axis.text("start"), episodes.axis.text("end")
        now = (
            pl.when(pl.col("change") == "withdrawn")
            .then(pl.lit("is withdrawn"))
            .when(pl.col("end").is_null())
            .then(pl.format("is from {}, still open", start))
            .otherwise(pl.format("is from {} to {}", start, end))
        )
        line = pl.format("{} {}. It {}.", episodes.name, now, pl.col("detail").str.replace("\n", ". That is "))
        lines = "\n".join(corrected.head(_LISTED).select(line).to_series())
        if episodes.axis.clock.kind == "timestamp":  # The status above names the day and the zone.
            day, _, *zone = episodes.axis.texts([self.stream.now])[0].split()
            lines = re.sub(rf"{day} ([\d:.]*\d)" + "".join(f" {re.escape(name)}" for name in zone), r"\1", lines)
        self.latest.value = as_text(lines or "Corrections will be listed here.", "cerlab-note")


def _slider_unit(stream: DelayedStream) -> tuple[Any, str]:
    """The length that 1 on a slider stands for, and how its label names that."""
    if stream.clock.is_numeric:
        return 1, ""
    if stream.step % _MINUTE or stream.window % _MINUTE:
        return timedelta(seconds=1), " (s)"
    return _MINUTE, " (min)"


def _sliders(window: float, step: float, delayed: float, unit: str) -> dict[str, Any]:
    notch: float = 1
    if window % 1 or step % 1:
        notch = min(0.1, 10 ** math.floor(math.log10(step)))
    return {
        "window": slider(f"Window{unit}", notch, 4 * window, notch, window),
        "step": slider(f"Step{unit}", notch, window, notch, step),
        "delayed": slider("Delayed events (%)", 0, 100, 1, round(100 * delayed, 6)),
    }


def player(
    result: BaseResult,
    *,
    window: Span,
    step: Span,
    delayed: float = 0.2,
    queries: int = 0,
    tiles: Any = None,
    credit: str = "",
) -> Player:
    """Replays a result's events through a `Monitor`, and shows late events correcting the timeline and the map.

    Args:
        result: From `cerlab.recognize` or `fleet.recognize`.
        window, step: How far back a query reads, and the time between queries. Both are durations such as "5m", or
            numbers where the times are numbers.
        delayed: The share of the events, from 0 to 1, that arrives up to `window - step` late.
        queries: How many queries to make at once, before the player is shown.
        tiles, credit: As in `route_map`.

    Returns:
        A widget with `advance(queries)`, the `monitor`, and the `corrections` so far.
    """
    playing = Player(replayable(result, "player"), window, step, delayed, LinkedViews(tiles, credit))
    playing.advance(queries)
    return playing


def query_times(result: BaseResult, windows: Iterable[Span], *, step: Span, delayed: float = 0.1) -> Figure:
    """Measures the median time per query against the window, incrementally and from scratch.

    Args:
        result: From `cerlab.recognize` or `fleet.recognize`.
        windows: The windows to try, such as ["10m", "30m"]. Only queries with a full window count, so the data must
            be longer than the longest.
        step, delayed: As for `player`.

    Returns:
        An Altair chart, in milliseconds.
    """
    result = replayable(result, "query_times")
    if isinstance(windows, str) or not isinstance(windows, Iterable):
        raise DataError(f"windows needs several lengths to try, as in ['10m', '30m']; got {windows!r}.")
    methods = {"incremental": True, "from scratch": False}
    rows, x_title = [], "Window"
    for window in windows:
        for method, incremental in methods.items():
            stream = DelayedStream(result, window, step, delayed, incremental)
            size = stream.window
            if not stream.clock.is_numeric:
                size, x_title = stream.window / _MINUTE, "Window (min)"
            rows.append({"window": size, "method": method, "ms": round(1000 * _median_seconds(stream), 2)})
    lines = alt.Chart().mark_line(point=True)
    lines = lines.encode(
        x=alt.X("window:Q", title=x_title),
        y=alt.Y("ms:Q", title="Time per query (ms)", axis=alt.Axis(tickCount=5)),
        color=alt.Color("method:N", scale=style.color_scale(methods), legend=style.legend(list(methods))),
        tooltip=["method:N", "window:Q", "ms:Q"],
    )
    return Figure(data={"values": rows}, layer=[lines], width=480, height=220)


def _median_seconds(stream: DelayedStream) -> float:
    seconds: list[float] = []
    while not stream.finished and len(seconds) < _TIMED_QUERIES:
        stream.advance()
        if stream.is_window_full:
            seconds.append(stream.seconds)
    if not seconds:
        raise DataError(f"The events do not fill a window of {stream.window}.")
    return statistics.median(seconds)
