"""What every view shares: colors, type, and a time axis that reads the same in every browser."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone
from typing import Any, TypeAlias

import polars as pl

from cerlab.core.errors import DataError

Spec: TypeAlias = dict[str, Any]

# Okabe and Ito's color-blind safe set, then darker hues from Paul Tol's.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#332288", "#999933", "#882255", "#666666")
FLEET_COLORS = {"highSpeed": "#E69F00", "dangerousDriving": "#B2182B", "reFuelOpportunity": "#0072B2"}
INK, MUTED, GRID = "#222222", "#666666", "#E6E6E6"
FONT = "Helvetica, Arial, Liberation Sans, sans-serif"
WIDTH = 640

# Symbols as SVG paths around the origin, about two units wide.
_PLUS = "M-1,-.33H-.33V-1H.33V-.33H1V.33H.33V1H-.33V.33H-1Z"
_CROSS = "M-.95,-.5L-.5,-.95L0,-.45L.5,-.95L.95,-.5L.45,0L.95,.5L.5,.95L0,.45L-.5,.95L-.95,.5L-.45,0Z"
DIAMOND = "M0,-1.1L1.1,0L0,1.1L-1.1,0Z"
MARKS = {
    "still open": "M-.87,-1L.87,0L-.87,1Z",
    "gained": _PLUS,
    "added": _PLUS,
    "changed": DIAMOND + "M0,-.7L-.7,0L0,.7L.7,0Z",
    "lost": _CROSS,
    "withdrawn": _CROSS,
}
GONE = ["lost", "withdrawn"]

CONFIG: Spec = {
    "font": FONT,
    "background": "white",
    "view": {"stroke": None},
    "range": {"category": list(PALETTE)},
    "mark": {"color": PALETTE[0]},
    "title": {"anchor": "start", "fontSize": 13, "color": INK, "subtitleColor": MUTED},
    "axis": {
        "labelFontSize": 11,
        "titleFontSize": 11,
        "titleFontWeight": "normal",
        "titlePadding": 8,
        "labelColor": INK,
        "titleColor": INK,
        "gridColor": GRID,
        "domainColor": MUTED,
        "tickColor": MUTED,
    },
    "legend": {"labelFontSize": 11, "titleFontSize": 11, "titleFontWeight": "normal", "labelColor": INK},
}

_TICKS = {
    "year": "%Y",
    "quarter": "%b %Y",
    "month": "%b %Y",
    "week": "%-d %b",
    "date": "%-d %b",
    "hours": "%H:%M",
    "minutes": "%H:%M",
    "seconds": "%H:%M:%S",
    "milliseconds": "%M:%S.%L",
}


def colors(names: Iterable[str]) -> dict[str, str]:
    """A color for each name, in order. The fleet's fluents always get their own."""
    unique = list(dict.fromkeys(names))
    free = [color for color in PALETTE if color not in {FLEET_COLORS.get(name) for name in unique}]
    others = {name: free[i % len(free)] for i, name in enumerate(n for n in unique if n not in FLEET_COLORS)}
    return {name: FLEET_COLORS.get(name) or others[name] for name in unique}


def color_scale(names: Iterable[str]) -> Spec:
    """`colors` as the `scale=` of an Altair color channel."""
    chosen = colors(names)
    return {"domain": list(chosen), "range": list(chosen.values())}


def legend(labels: Sequence[str]) -> Spec:
    """A legend above the plot that wraps to its width."""
    entry = 30 + 5.6 * max(map(len, labels), default=0)
    columns = {"expr": f"max(1, floor(width / {entry:.0f}))"}
    return {"title": None, "orient": "top", "offset": 8, "columns": columns, "labelLimit": 260, "symbolLimit": 40}


@dataclass(frozen=True)
class TimeAxis:
    """The x axis for a column of times.

    Browsers show timestamps in the viewer's zone. So the data's wall clock is drawn on a UTC scale, and tooltips
    get ready-made text. Across a change of clocks the axis keeps the first offset, so that lengths stay true.
    """

    dtype: pl.DataType
    title: str = "Time"
    shift_ms: float = 0

    @classmethod
    def of(cls, times: pl.Series) -> "TimeAxis":
        """The axis that suits these times, titled with their first day and their zone."""
        dtype, known = times.dtype, times.drop_nulls()
        if not (dtype.is_numeric() or dtype in (pl.Datetime, pl.Date) or known.is_empty()):
            raise DataError(f"{times.name!r} must hold timestamps or numbers to be drawn, not {dtype}.")
        if dtype.is_numeric() or known.is_empty():
            return cls(dtype)
        if not isinstance(dtype, pl.Datetime):
            return cls(dtype, "Date")
        first, last = known.min(), known.max()
        assert isinstance(first, datetime) and isinstance(last, datetime)
        zone, offset = dtype.time_zone or "no zone given", first.utcoffset() or timedelta()
        if dtype.time_zone and known.dt.dst_offset().n_unique() > 1:
            zone = str(timezone(offset))
        day = f"{'on' if first.date() == last.date() else 'from'} {first.day} {first:%b %Y}"
        return cls(dtype, f"Time {day} ({zone})", offset / timedelta(milliseconds=1))

    @property
    def dated(self) -> bool:
        return self.dtype in (pl.Datetime, pl.Date)

    def position(self, column: str | pl.Expr) -> pl.Expr:
        """The numbers to draw the column at."""
        times = pl.col(column) if isinstance(column, str) else column
        return times.dt.epoch("us") / 1000 + self.shift_ms if self.dated else times.cast(pl.Float64)

    def positions(self, times: Iterable[Any]) -> list[float]:
        return pl.DataFrame({"time": times}).select(self.position("time")).to_series().to_list()

    def time(self, position: float) -> Any:
        """The time that is drawn at a position."""
        if not self.dated:
            return round(position) if self.dtype.is_integer() else position
        instant = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=round(position - self.shift_ms))
        return pl.Series([instant]).cast(self.dtype).item()

    def text(self, column: str) -> pl.Expr:
        """The column as text for a tooltip, with its zone."""
        if not isinstance(self.dtype, pl.Datetime):
            return pl.col(column).cast(pl.String)
        return pl.col(column).dt.to_string("%Y-%m-%d %H:%M:%S%.f" + (" %Z" if self.dtype.time_zone else ""))

    def x(self, field: str, domain: Iterable[float] | None = None) -> Spec:
        """The x channel for a field made by `position`: `chart.encode(x=axis.x("at"))`."""
        scale: Spec = {"type": "utc"} if self.dated else {"zero": False, "nice": False}
        axis: Spec = {"format": _TICKS} if self.dated else {"format": "~f"}
        axis |= {"tickCount": {"expr": "max(3, width / 80)"}, "labelFlush": True, "labelSeparation": 8}
        if self.dtype.is_integer():
            axis["tickMinStep"] = 1
        return {
            "field": field,
            "type": "temporal" if self.dated else "quantitative",
            "scale": scale if domain is None else scale | {"domain": list(domain)},
            "axis": axis | {"title": self.title},
        }

    def length(self, span: pl.Expr) -> pl.Expr:
        """A difference of positions as text, such as "4 min 30 s"."""
        if not self.dated:
            return span.cast(pl.String).str.strip_suffix(".0")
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
