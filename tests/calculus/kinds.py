"""Every kind of time, as whole steps from an origin."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import polars as pl


@dataclass(frozen=True)
class Kind:
    name: str
    origin: object
    step: object
    dtype: pl.DataType

    def __str__(self):
        return self.name

    def column(self, steps):
        return pl.Series([self.origin + self.span(int(step)) for step in steps]).cast(self.dtype)

    def time(self, step):
        """As results give it: a date is the timestamp of its midnight."""
        return self.origin + self.span(step) if self.dtype == pl.Date else self.column([step]).item()

    def span(self, steps):
        return self.step * steps

    def seconds(self, steps):
        """As rules write a length."""
        span = self.span(steps)
        return span.total_seconds() if isinstance(span, timedelta) else span


SECOND = timedelta(seconds=1)
KINDS = [
    Kind("integers", 0, 1, pl.Int64),
    Kind("decimals", 1_700_000_000.1, 1.25, pl.Float64),
    Kind("durations", -10 * SECOND, 1.5 * SECOND, pl.Duration("ms")),
    Kind("dates", datetime(2026, 1, 1), timedelta(days=1), pl.Date),
    Kind("nanoseconds", datetime(2026, 3, 29, 0, 59, 30, tzinfo=UTC), SECOND, pl.Datetime("ns", "Europe/Athens")),
]
