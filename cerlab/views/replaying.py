"""A result's events played through a monitor: to watch, or to time."""

import math
import statistics
from collections.abc import Iterable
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
from cerlab.views.delays import DelayedStream, replayable
from cerlab.views.display import Figure, Live, as_text
from cerlab.views.gathering import of_result
from cerlab.views.lanes import steady_rows
from cerlab.views.linked import LinkedViews
from cerlab.views.maps.subject import Subject
from cerlab.views.panes import MapPane

_CHANGES = ("added", "changed", "withdrawn")
_TIMED_QUERIES = 7
_MINUTE = timedelta(minutes=1)


class Player(Live):
    """What `player` returns: its `controls`, the `monitor`, and the `corrections` so far.

    It plays a `result` in the `linked` views. `window`, `step` and `delayed` are as for `player`.
    """

    def __init__(self, result: Result, window: Span, step: Span, delayed: float, linked: LinkedViews) -> None:
        self.stream = DelayedStream(result, window, step, delayed)
        self._result, self.linked, self._whole = result, linked, of_result(result)
        self.message, self.status = ipywidgets.HTML(), ipywidgets.HTML()
        self._unit, unit_label = _slider_unit(self.stream)
        self.controls = _sliders(self.stream.window / self._unit, self.stream.step / self._unit, delayed, unit_label)
        for control in self.controls.values():
            control.continuous_update = False
            control.observe(lambda _: self.attempt(self.restart, self.message), "value")
        # The browser keeps the time, so between queries the kernel is free.
        self.play = ipywidgets.Play(max=10**9, interval=500, show_repeat=False)
        self.play.observe(self._on_play, "value")
        speed = ipywidgets.SelectionSlider(options=[0.5, 1, 2, 4, 8], value=2, description="Queries per second")
        ipywidgets.dlink((speed, "value"), (self.play, "interval"), lambda rate: round(1000 / rate))
        bar = ipywidgets.HBox([self.play, self.status]).add_class("cerlab-bar")
        super().__init__([panel([*self.controls.values(), speed]), self.message, bar, linked], linked.picture)
        linked.on_msg(self.on_rest)
        if subject := Subject.with_routes(result):
            linked.pane = MapPane(subject)
        self._begin()

    @property
    def monitor(self) -> Monitor:
        """The monitor that the events go to."""
        return self.stream.monitor

    @property
    def corrections(self) -> pl.DataFrame:
        """The episodes whose past was rewritten by a late event, each with its latest `change`."""
        return self._known.drop_nulls("change")

    def restart(self) -> None:
        """Goes back to the start, with the window, step and delays that the sliders show."""
        window, step = (round(self.controls[name].value, DECIMAL_PLACES) * self._unit for name in ("window", "step"))
        self.stream = DelayedStream(self._result, window, step, self.controls["delayed"].value / 100)
        self._begin()

    def advance(self, queries: int = 1) -> None:
        """Plays on, as the play button does.

        Args:
            queries: How many queries to make. None is made once the replay has finished.
        """
        for _ in range(queries):
            if self.stream.finished:
                self.play.playing = False
                break
            before = self.stream.now
            self._apply(self.stream.advance(), before)
        self._draw()

    def _on_play(self, change: Any) -> None:
        is_stopped = change.new == 0
        self.attempt(self.restart if is_stopped else self.advance, self.message)

    def _begin(self) -> None:
        self._known: pl.DataFrame = self._result.intervals.clear().with_columns(change=pl.lit(None, pl.String))
        self._draw()

    def _apply(self, changes: pl.DataFrame, before: Any) -> None:
        """A change is a correction if it alters what the last query had said, and otherwise just news."""
        changes = changes.with_columns(pl.col("start", "end").cast(self.stream.clock.dtype))
        if self._known.is_empty():
            self._known = changes.clear()
        said_until = before
        if self.stream.clock.kind == "integer":  # There an effect shows one tick after its cause.
            said_until += self._result.tick or 1
        is_withdrawn = pl.col("change") == "withdrawn"
        has_other_start = pl.col("start") != pl.col("old_start")
        has_other_end = pl.col("old_end").is_not_null() | (pl.col("end") <= said_until)
        is_correction = (
            pl.when(pl.col("change") == "added")
            .then(pl.col("start") <= said_until)
            .otherwise(is_withdrawn | has_other_start | has_other_end)
        )
        old = self._known.select("id", old_start="start", old_end="end", old_change="change")
        marked = changes.join(old, on="id", how="left").with_columns(
            change=pl.when(is_correction).then("change").otherwise("old_change"),
            end=pl.when(is_withdrawn).then(pl.col("end").fill_null(said_until)).otherwise("end"),
        )
        untouched = self._known.join(changes, on="id", how="anti")
        self._known = pl.concat([untouched, marked.select(changes.columns).cast(changes.schema)])

    def _draw(self) -> None:
        result, whole = self.monitor.result, self._whole
        since, now = self.stream.in_view
        # Marks fade with the window, so that the eye finds the fresh ones.
        is_recent = (pl.col("end") >= since).fill_null(True)
        shown = self._known.filter(is_recent | pl.col("change").ne_missing("withdrawn"))
        episodes = of_result(result, shown.with_columns(change=pl.when(is_recent).then("change")))
        episodes = replace(episodes, axis=whole.axis, domain=whole.domain, changes=_CHANGES, window=(since, now))
        self.linked.draw(result, steady_rows(episodes, whole.table["row"].unique()))
        counts = dict(self.corrections["change"].value_counts().iter_rows())
        corrections = ", ".join(f"{counts.get(change, 0):,} {change}" for change in _CHANGES)
        parts = [*whole.axis.texts([now]), f"Corrections: {corrections}"]
        if self.stream.finished:
            parts.append("Finished")
        self.status.value = as_text("  ·  ".join(parts))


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
