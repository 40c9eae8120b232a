"""A result's events on their way to a monitor, some of them late."""

import itertools
import time
from typing import Any

import numpy as np
import polars as pl

from cerlab.calculus import Monitor, Result
from cerlab.core.errors import DataError
from cerlab.core.feeds import deliveries
from cerlab.core.spreadsheet import plain_column
from cerlab.core.time import Clock, Span


def replayable(result: object, view: str) -> Result:
    """The `result`, if it has rules and events that a monitor can take. Otherwise the error names the `view`."""
    if not isinstance(result, Result):
        raise DataError(
            f"{view} plays a run's events through its rules, so it needs the result of cerlab.recognize or "
            f"fleet.recognize, not {type(result).__name__}."
        )
    if result.start is None:
        raise DataError("A replay needs the result of recognize, with at least one event.")
    return result


class DelayedStream:
    """Feeds the events of a `result` to a monitor with this `window`, and queries it at every `step`.

    The share `delayed` of the events comes up to `window - step` late. `incremental` is as for `Monitor`.

    Attributes:
        window, step: Numbers where times are numbers, and otherwise timedeltas.
        seconds: How long the monitor took for the last query.
    """

    def __init__(self, result: Result, window: Span, step: Span, delayed: float, incremental: bool = True) -> None:
        self.clock = clock = (result.inputs.clock or Clock()).refined("us")
        self._window, self._step = clock.positive_length(window, "window"), clock.positive_length(step, "step")
        if self._step > self._window:
            raise DataError(f"The window ({window}) is shorter than the step ({step}), so events would be skipped.")
        if not isinstance(delayed, int | float) or not 0 <= delayed <= 1:
            raise DataError(f"delayed= is the share of the events that come late, from 0 to 1; got {delayed!r}.")
        self.window, self.step = clock.decode_lengths(pl.Series([self._window, self._step]))
        self._start, self._end = clock.instant(result.start, "start"), clock.instant(result.end, "end")
        self._now = self._origin()
        self.seconds = 0.0
        settings: dict[str, Any] = {"facts": result.facts, "params": result.params, "tick": result.tick}
        self.monitor = Monitor(result.rules, window=self.window, incremental=incremental, **settings)

        random = np.random.default_rng(0)
        self._frames = {name: result.inputs[name].drop("arrival", strict=False) for name in result.inputs.names}
        self._deliveries = {}
        self._batch: dict[str, pl.DataFrame] = {}
        self._last_arrival = self._end
        for name, frame in self._frames.items():
            times = clock.encode(frame["time" if "time" in frame.columns else "start"], name).to_numpy()
            delays = (random.random(frame.height) * (self._window - self._step)).astype(np.int64)
            arrivals = np.where(random.random(frame.height) < delayed, times + delays, times)
            self._deliveries[name] = deliveries(arrivals, itertools.count(self._now + self._step, self._step))
            self._last_arrival = int(arrivals.max(initial=self._last_arrival))

    def _origin(self) -> int:
        """The time before the first query, such that queries fall on round times."""
        if self.clock.kind == "integer":
            return self._start
        if self.clock.kind == "timestamp":
            return int(self.clock.decode(pl.Series([self._start])).dt.truncate(self.step).to_physical().item())
        return self._start // self._step * self._step

    def _time(self, ticks: int) -> Any:
        return self.clock.decode(pl.Series([ticks])).item()

    @property
    def now(self) -> Any:
        """The time of the last query."""
        return self._time(self._now)

    @property
    def in_view(self) -> tuple[Any, Any]:
        """The two ends of the last query's window."""
        return self._time(self._now - self._window), self.now

    @property
    def is_window_full(self) -> bool:
        """Whether the last query's window lies within the data."""
        return self._start <= self._now - self._window and self._now <= self._end

    @property
    def finished(self) -> bool:
        """Whether every event has arrived, and the queries have reached the end of the data."""
        return self._now >= self._last_arrival

    def late(self) -> pl.DataFrame:
        """The `name`, `args` and `time` of the last step's records that the query before should have had, by time."""
        schema = {"name": pl.String(), "args": pl.List(pl.String), "time": self.clock.dtype}
        parts = [pl.DataFrame(schema=schema)]
        for name, frame in self._batch.items():
            edges = ["time"] if "time" in frame.columns else ["start", "end"]
            frame = frame.filter(self.clock.encode(frame[edges[0]], name) <= self._now - self._step)
            texts = [pl.lit(_as_text(column)) for column in frame if column.name not in edges]
            args = pl.concat_list(texts) if texts else pl.lit([], pl.List(pl.String))
            parts.append(frame.select(time=edges[0]).with_columns(name=pl.lit(name), args=args))
        return pl.concat(part.select(list(schema)).cast(pl.Schema(schema)) for part in parts).sort("time")

    def advance(self) -> pl.DataFrame:
        """Delivers what arrives in the next step, and gives the changes that the monitor then reports."""
        self._now += self._step
        self._batch = {name: frame[next(self._deliveries[name])] for name, frame in self._frames.items()}
        now = self.now
        began = time.perf_counter()
        self.monitor.push(self._batch)
        changes = self.monitor.advance(now)
        self.seconds = time.perf_counter() - began
        return changes


def _as_text(column: pl.Series) -> pl.Series:
    return plain_column(column.round_sig_figs(6) if column.dtype.is_float() else column).cast(pl.String)
