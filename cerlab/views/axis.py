"""A time axis for every kind of time, which reads the same in every browser."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from typing import Any

import numpy as np
import polars as pl

from cerlab.core.errors import DataError
from cerlab.core.time import DECIMAL_PLACES, Clock
from cerlab.views.style import Spec

_PROBES = 50  # So many times, evenly spread, tell whether the clocks change.
_CALENDAR_LABELS = {
    "year": "%Y",
    "quarter": "%b %Y",
    "month": "%b %Y",
    "week": "%-d %b",
    "date": "%-d %b",
    "hours": "%H:%M",
    "minutes": "%H:%M",
    "seconds": "%H:%M:%S",
    "milliseconds": "%H:%M:%S.%L",
}
# The first tick has the whole date, and later ones name a day where it begins. So the dates follow any zoom.
_DATED_LABEL = (
    "datum.index > 0 ? datum.label"
    " : time(datum.value) % 86400000 ? [datum.label, utcFormat(datum.value, '%-d %b %Y')]"
    " : [utcFormat(datum.value, '%-d %b'), utcFormat(datum.value, '%Y')]"
)
# Vega has no format for durations. Its UTC scale puts ticks on round minutes and hours, and this labels them h:mm:ss.
_OFFSET_LABEL = (
    "(time(datum.value) < 0 ? '-' : '') + floor(abs(time(datum.value)) / 3600000)"
    " + utcFormat(abs(time(datum.value)), time(datum.value) % 1000 ? ':%M:%S.%L' : ':%M:%S')"
)
_STRETCHES = {
    "integer": "numbers",
    "decimal": "numbers",
    "timestamp": "timestamps such as '2026-01-12 08:00'",
    "duration": "durations such as '1m 30s'",
}


@dataclass(frozen=True)
class TimeAxis:
    """The x axis for a column of times. Numbers are drawn at themselves, and other times at their milliseconds.

    Browsers show timestamps in the viewer's zone. So the data's wall clock is drawn on a UTC scale, and tooltips
    get ready-made text. Across a change of clocks the axis keeps the first offset, so that lengths stay true.
    """

    clock: Clock
    title: str = "Time"
    shift_ms: float = 0
    shows_dates: bool = False

    @classmethod
    def of(cls, times: pl.Series) -> "TimeAxis":
        """The axis that suits these `times`. For timestamps it is titled with their zone."""
        known = times.drop_nulls()
        if known.is_empty() and not (times.dtype.is_numeric() or times.dtype.is_temporal()):
            return cls(Clock())
        clock = Clock.of(times, repr(times.name))
        if times.dtype == pl.Date:
            return cls(clock, "Date", shows_dates=True)
        if clock.kind == "duration":
            return cls(clock, "Time (h:mm:ss)")
        if clock.is_numeric or known.is_empty():
            return cls(clock)
        first = known.min()
        assert isinstance(first, datetime)
        zone = clock.zone or "no zone given"
        offset = first.utcoffset() or timedelta()
        if clock.zone and _clocks_change(known):
            zone = str(timezone(offset))
        return cls(clock, f"Time ({zone})", offset / timedelta(milliseconds=1))

    @property
    def field_type(self) -> str:
        """What Vega-Lite calls the positions."""
        return "quantitative" if self.clock.is_numeric else "temporal"

    def position(self, column: str) -> pl.Expr:
        """The numbers at which the times of a `column` are drawn."""
        times = pl.col(column)
        if self.clock.kind == "timestamp":
            return times.dt.epoch("us") / 1000 + self.shift_ms
        if self.clock.kind == "duration":
            return times.dt.total_microseconds() / 1000
        return times.cast(pl.Float64)

    def positions(self, times: Iterable[Any]) -> list[float]:
        """The numbers at which some `times` of the axis's own kind are drawn."""
        column = pl.Series("time", times, strict=False)
        return column.to_frame().select(self.position("time")).to_series().to_list()

    def locate(self, time: object, what: str) -> float:
        """The position of a `time` that a user gave, maybe as text or with no zone. `what` is its name in errors."""
        clock = Clock(pl.Float64()) if self.clock.is_numeric else self.clock  # A view may begin between two integers.
        return self.positions(clock.moment(time, what))[0]

    def locate_stretch(self, between: Any) -> tuple[float, float]:
        """The positions of the two times that a user gave as `between`."""
        problem = f"between= needs two {_STRETCHES[self.clock.kind]}, the earlier first; got {between!r}."
        try:
            first, last = between
            low, high = self.locate(first, "between="), self.locate(last, "between=")
        except (TypeError, ValueError):
            raise DataError(problem) from None
        except DataError as error:
            raise DataError(f"{problem} {error}") from None
        if low >= high:
            raise DataError(problem)
        return low, high

    def time(self, position: float) -> Any:
        """The time that is drawn at a `position`."""
        if self.clock.kind == "integer":
            return round(position)
        if self.clock.kind == "decimal":
            return round(float(position), DECIMAL_PLACES)
        milliseconds = round(position - self.shift_ms)
        if self.clock.kind == "duration":
            return timedelta(milliseconds=milliseconds)
        return pl.Series([milliseconds]).cast(pl.Datetime("ms", self.clock.zone)).item()

    def stretch(self, low: float, high: float) -> tuple[Any, Any]:
        """Two different times for the positions `low` and `high`, however close a zoom has brought them."""
        if self.time(low) == self.time(high):
            finest = 10**-DECIMAL_PLACES if self.clock.kind == "decimal" else 1
            low, high = low - finest, high + finest
        return self.time(low), self.time(high)

    def text(self, column: str) -> pl.Expr:
        """The times of a `column` as text for a tooltip, with their zone."""
        times = pl.col(column)
        if self.clock.is_numeric:
            return times.cast(pl.String)
        if self.clock.kind == "duration":
            return _offset_text(times)
        if self.shows_dates:
            return times.dt.to_string("%Y-%m-%d")
        return times.dt.to_string("%Y-%m-%d %H:%M:%S%.f" + (" %Z" if self.clock.zone else ""))

    def texts(self, times: Iterable[Any]) -> list[str]:
        """Some `times` as `text` writes them."""
        return pl.DataFrame({"time": times}).select(self.text("time")).to_series().to_list()

    def x(self, field: str, domain: Iterable[float] | None = None) -> Spec:
        """The x channel for a `field` made by `position`, over a `domain` of positions: `encode(x=axis.x("at"))`."""
        scale: Spec = {"zero": False, "nice": False} if self.clock.is_numeric else {"type": "utc"}
        if domain is not None:
            scale["domain"] = list(domain)
        axis: Spec = {"title": self.title, "labelFlush": True, "labelSeparation": 8}
        axis["tickCount"] = {"expr": "max(3, width / 80)"}
        if self.clock.kind == "duration":
            axis["labelExpr"] = _OFFSET_LABEL
            axis["tickCount"] = {"expr": "max(3, width / 120)"}  # These labels are long.
        elif self.clock.is_numeric:
            axis["format"] = "~f"
        else:
            axis |= {"format": _CALENDAR_LABELS, "labelExpr": _DATED_LABEL}
        if self.clock.kind == "integer":
            axis["tickMinStep"] = 1
        return {"field": field, "type": self.field_type, "scale": scale, "axis": axis}

    def length(self, span: pl.Expr) -> pl.Expr:
        """A `span` between two positions as text, such as "4 min 30 s"."""
        if self.clock.is_numeric:
            return span.round(DECIMAL_PLACES).cast(pl.String).str.strip_suffix(".0")
        seconds = (span / 1000).round().cast(pl.Int64)
        return (
            pl.when(seconds < 60)
            .then(pl.format("{} s", (span / 1000).round(3).cast(pl.String).str.strip_suffix(".0")))
            .when(seconds < 3600)
            .then(pl.format("{} min {} s", seconds // 60, seconds % 60))
            .when(seconds < 86400)
            .then(pl.format("{} h {} min", seconds // 3600, seconds // 60 % 60))
            .otherwise(pl.format("{} d {} h", seconds // 86400, seconds // 3600 % 24))
        )


def _clocks_change(times: pl.Series) -> bool:
    """Whether the offset from UTC changes between the first and the last of some `times`, which have a zone."""
    ticks = times.to_physical().to_numpy()
    probes = np.linspace(ticks.min(), ticks.max(), _PROBES).astype(np.int64)
    spread = pl.Series(probes).cast(times.dtype)
    return (spread.dt.base_utc_offset() + spread.dt.dst_offset()).n_unique() > 1


def _offset_text(offsets: pl.Expr) -> pl.Expr:
    """As in "1:02:03" and "-0:00:01.500"."""
    micros = offsets.dt.total_microseconds()
    sign = pl.when(micros < 0).then(pl.lit("-")).otherwise(pl.lit(""))
    hours = micros.abs() // 3_600_000_000
    rest = micros.abs().cast(pl.Datetime("us")).dt.to_string("%M:%S%.f")
    return pl.format("{}{}:{}", sign, hours, rest)


def in_one_type(frames: Mapping[str, pl.DataFrame], *columns: str) -> list[pl.DataFrame]:
    """The `frames`, given by their names in errors, with those of the time `columns` that they have in one type.

    The type is that of their shared clock, except that dates stay dates among themselves. NaN becomes null.
    """
    times = {
        f"The column {column!r} of {name}": frame[column]
        for name, frame in frames.items()
        for column in columns
        if column in frame.columns
    }
    clock = Clock.shared(times)
    if clock is None:
        typed = [column.dtype for column in times.values() if column.dtype.is_numeric() or column.dtype.is_temporal()]
        dtype = typed[0] if typed else Clock().dtype
    elif all(column.dtype == pl.Date for column in times.values() if column.count()):
        dtype = pl.Date()
    else:
        dtype = clock.dtype
    return [
        frame.with_columns(_in_type(frame[column], dtype) for column in columns if column in frame.columns)
        for frame in frames.values()
    ]


def _in_type(times: pl.Series, dtype: pl.DataType) -> pl.Series:
    if times.dtype == pl.Float32:
        times = times.cast(pl.String).cast(pl.Float64)  # By way of text, a 32-bit 100.1 stays 100.1.
    if times.dtype.is_float():
        times = times.fill_nan(None)
    if not times.count():
        return pl.Series(times.name, dtype=dtype).extend_constant(None, len(times))
    return times.cast(dtype)
