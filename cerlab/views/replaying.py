"""A result's events played through a monitor, some of them late."""

import statistics
import time
from collections.abc import Iterable
from dataclasses import replace
from datetime import timedelta
from typing import Any

import altair as alt
import ipywidgets
import numpy as np
import polars as pl

import cerlab
from cerlab.core.errors import DataError
from cerlab.core.time import Duration, to_timedelta
from cerlab.views import style
from cerlab.views.display import Figure, Live, as_text, panel, slider
from cerlab.views.episodes import is_result, of_result
from cerlab.views.lanes import steady_rows
from cerlab.views.scene import Routes, has_positions
from cerlab.views.stage import Stage

_CHANGES = ("added", "changed", "withdrawn")


class Stream:
    """The events of a result on their way to a monitor. A share of them is delayed, by up to `window - step`."""

    def __init__(self, result: Any, window: Any, step: Any, delayed: float, incremental: bool = True) -> None:
        if not is_result(result) or result.start is None:
            raise DataError("A replay needs the result of recognize, with at least one event.")
        if not step * 0 < step <= window or not 0 <= delayed <= 1:
            raise DataError(
                f"A replay needs 0 < step <= window and 0 <= delayed <= 1; got {step}, {window}, {delayed}."
            )
        self.window, self.step, self.end = window, step, result.end
        self.now = pl.Series([result.start]).dt.truncate(step).item() if isinstance(step, timedelta) else result.start
        self.monitor = cerlab.Monitor(
            result.rules,
            window=window,
            facts=result.facts,
            params=result.params,
            tick=result.tick,
            incremental=incremental,
        )
        random, self._waiting = np.random.default_rng(0), {}
        for name in result.inputs.names:
            frame = result.inputs[name].drop("arrival", strict=False)
            share = pl.Series(random.random(frame.height) * (random.random(frame.height) < delayed))
            longest = (window - step) // timedelta(microseconds=1) if isinstance(step, timedelta) else window - step
            delay = (share * longest).cast(pl.Int64).cast(pl.Series([step]).dtype)
            arrival = pl.col("time" if "time" in frame.columns else "start") + delay
            self._waiting[name] = frame.with_columns(arrival=arrival).sort("arrival")

    @property
    def finished(self) -> bool:
        return self.now >= self.end and all(frame.is_empty() for frame in self._waiting.values())

    def advance(self) -> pl.DataFrame:
        """Deliver what arrives in the next step, and query. `seconds` is how long the monitor took."""
        self.now, batch = self.now + self.step, {}
        for name, frame in self._waiting.items():
            count = int((frame["arrival"] <= self.now).sum())
            batch[name], self._waiting[name] = frame[:count].drop("arrival"), frame[count:]
        began = time.perf_counter()
        self.monitor.push(batch)
        changes: pl.DataFrame = self.monitor.advance(self.now)
        self.seconds = time.perf_counter() - began
        return changes


class Player(Live):
    """What `player` returns: its `controls`, the `monitor`, and the `corrections` so far."""

    def __init__(self, result: Any, window: Any, step: Any, delayed: float, stage: Stage) -> None:
        self.stream = Stream(result, window, step, delayed)
        self._result, self.stage, self._whole = result, stage, of_result(result)
        self._unit: Any = 1
        unit = ""
        if isinstance(step, timedelta):
            whole_minutes = not (step % timedelta(minutes=1) or window % timedelta(minutes=1))
            self._unit, unit = (timedelta(minutes=1), " (min)") if whole_minutes else (timedelta(seconds=1), " (s)")
        window, step = window / self._unit, step / self._unit
        self.controls = {
            "window": slider("Window" + unit, 1, 4 * window, 1, window),
            "step": slider("Step" + unit, 1, window, 1, step),
            "delayed": slider("Delayed events (%)", 0, 100, 1, round(100 * delayed, 6)),
        }
        self.message, self.status = ipywidgets.HTML(), ipywidgets.HTML()
        for control in self.controls.values():
            control.continuous_update = False
            control.observe(lambda _: self.attempt(self.restart, self.message), "value")
        # The browser keeps the time, so between queries the kernel is free.
        self.play = ipywidgets.Play(max=10**9, interval=500, show_repeat=False)
        self.play.observe(
            lambda change: self.attempt(self.advance if change.new else self.restart, self.message), "value"
        )
        speed = ipywidgets.SelectionSlider(options=[0.5, 1, 2, 4, 8], value=2, description="Queries per second")
        ipywidgets.dlink((speed, "value"), (self.play, "interval"), lambda rate: round(1000 / rate))
        bar = ipywidgets.HBox([self.play, self.status]).add_class("cerlab-bar")
        super().__init__([panel([*self.controls.values(), speed]), self.message, bar, stage], stage.picture)
        stage.on_msg(self.on_rest)
        if has_positions(result):
            stage.lay(Routes(result), self._whole)
        self._begin()

    @property
    def monitor(self) -> Any:
        return self.stream.monitor

    @property
    def corrections(self) -> pl.DataFrame:
        """The episodes whose past was rewritten by a late event, each with its latest `change`."""
        return self._known.drop_nulls("change")

    def restart(self) -> None:
        """Go back to the start, with the window, step and delays that the sliders show."""
        window, step, delayed = (control.value for control in self.controls.values())
        self.stream = Stream(self._result, window * self._unit, step * self._unit, delayed / 100)
        self._begin()

    def advance(self, queries: int = 1) -> None:
        """Make the next queries, as playing does."""
        for _ in range(queries):
            if self.stream.finished:
                self.play.playing = False
                break
            before = self.stream.now
            self._apply(self.stream.advance(), before)
        self._draw()

    def _begin(self) -> None:
        self._known: pl.DataFrame = self._result.intervals.clear().with_columns(change=pl.lit(None, pl.String))
        self._draw()

    def _apply(self, changes: pl.DataFrame, before: Any) -> None:
        """A change is a correction if it alters what the last query had said, and otherwise just news."""
        if self._known.is_empty():
            self._known = changes.clear()
        said = before if isinstance(self._unit, timedelta) else before + 1
        old = self._known.select("id", old_start="start", old_end="end", old_change="change")
        earlier_end = pl.col("old_end").is_not_null() | (pl.col("end") <= said)
        corrects = (
            pl.when(pl.col("change") == "added")
            .then(pl.col("start") <= said)
            .otherwise((pl.col("change") == "withdrawn") | (pl.col("start") != pl.col("old_start")) | earlier_end)
        )
        marked = changes.join(old, on="id", how="left").with_columns(
            change=pl.when(corrects).then("change").otherwise("old_change"),
            end=pl.when(pl.col("change") == "withdrawn").then(pl.col("end").fill_null(said)).otherwise("end"),
        )
        self._known = pl.concat([self._known.join(changes, on="id", how="anti"), marked.select(changes.columns)])

    def _draw(self) -> None:
        now, result = self.stream.now, self.monitor.result
        window = (now - self.stream.window, now)
        # Marks fade with the window, so that the eye finds the fresh ones.
        recent = (pl.col("end") >= window[0]).fill_null(True)
        shown = self._known.filter(recent | pl.col("change").ne_missing("withdrawn"))
        episodes = of_result(result, shown.with_columns(change=pl.when(recent).then("change")))
        episodes = replace(episodes, axis=self._whole.axis, domain=self._whole.domain, changes=_CHANGES, window=window)
        self.stage.draw(result, steady_rows(episodes, self._whole.table["row"].unique()))
        counts = dict(self.corrections["change"].value_counts().iter_rows())
        clock = pl.DataFrame({"now": [now]}).select(episodes.axis.text("now").str.replace(r"\.\d+", "")).item()
        corrections = ", ".join(f"{counts.get(change, 0):,} {change}" for change in _CHANGES)
        self.status.value = as_text(f"{clock}  ·  Corrections: {corrections}" + "  ·  Finished" * self.stream.finished)


def _length(result: Any, length: Duration | int, name: str) -> Any:
    if isinstance(getattr(result, "start", None), int):
        if not isinstance(length, int):
            raise DataError(f"With integer time, {name} must be a whole number; got {length!r}.")
        return length
    return to_timedelta(length, name)


def player(
    result: Any,
    *,
    window: Duration | int,
    step: Duration | int,
    delayed: float = 0.2,
    queries: int = 0,
    tiles: Any = None,
    credit: str = "",
) -> Player:
    """Replay a result's events through a `Monitor`, and watch late events correct the timeline and the map.

    The share `delayed` of the events arrives up to `window - step` late. The first `queries` are made at once.
    """
    lengths = _length(result, window, "window"), _length(result, step, "step")
    playing = Player(result, *lengths, delayed, Stage(tiles, credit))
    playing.advance(queries)
    return playing


def query_times(
    result: Any, windows: Iterable[Duration | int], *, step: Duration | int, delayed: float = 0.1
) -> Figure:
    """A chart of the median time per query against the window, incrementally and from scratch, measured now.

    Only queries with a full window count, so the data must be longer than the longest window.
    """
    rows, methods = [], {"incremental": True, "from scratch": False}
    for window in (_length(result, given, "a window") for given in windows):
        for method, incremental in methods.items():
            stream = Stream(result, window, _length(result, step, "step"), delayed, incremental)
            seconds: list[float] = []
            while stream.now + stream.step <= result.end and len(seconds) < 7:
                stream.advance()
                seconds += [stream.seconds] * (stream.now - window >= result.start)
            if not seconds:
                raise DataError(f"The events do not fill a window of {window}.")
            size = window / timedelta(minutes=1) if isinstance(window, timedelta) else window
            rows.append({"window": size, "method": method, "ms": round(1000 * statistics.median(seconds), 2)})
    lines = (
        alt.Chart()
        .mark_line(point=True)
        .encode(
            x=alt.X("window:Q", title="Window" if isinstance(result.start, int) else "Window (min)"),
            y=alt.Y("ms:Q", title="Time per query (ms)", axis=alt.Axis(tickCount=5)),
            color=alt.Color("method:N", scale=style.color_scale(methods), legend=style.legend(list(methods))),
            tooltip=["method:N", "window:Q", "ms:Q"],
        )
    )
    return Figure(data={"values": rows}, layer=[lines], width=480, height=220)
