"""The calendar of the data's zone. Times are the engine's: nanoseconds since 1970."""

from datetime import time, timedelta

import numpy as np
import polars as pl

from cerlab.calculus.columns.cells import Cells

MINUTE = 60 * 10**9
HOUR = 60 * MINUTE
DAY = 24 * HOUR
_QUARTER = 15 * MINUTE  # Zones are whole quarters of an hour apart, and change their clocks at one.
_THURSDAY = 4  # The weekday of 1 January 1970.


def on_the_wall(times: Cells, zone: str | None) -> Cells:
    """What a clock in the zone shows at each time, counted as if it never changed."""
    if zone is None:
        return times
    shown = pl.Series(times).cast(pl.Datetime("ns", zone)).dt.replace_time_zone(None)
    return shown.to_physical().to_numpy(writable=True)


def from_the_wall(shown: Cells, zone: str | None) -> Cells:
    """The first time at which the clock shows that or later. So a time that is skipped comes with the clock change."""
    if zone is None:
        return shown
    naive = pl.Series(shown).cast(pl.Datetime("ns"))
    found = naive.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
    times: Cells = found.to_physical().fill_null(0).to_numpy(writable=True)
    if len(skipped := found.is_null().arg_true().to_numpy()):
        times[skipped] = from_the_wall((shown[skipped] // _QUARTER + 1) * _QUARTER, zone)
    return times


def hours(times: Cells, zone: str | None) -> Cells:
    """From 0 to 23."""
    return on_the_wall(times, zone) % DAY // HOUR


def weekdays(times: Cells, zone: str | None) -> Cells:
    """From 1 for Monday to 7."""
    return (on_the_wall(times, zone) // DAY + _THURSDAY - 1) % 7 + 1


def each_day(of_day: time, first: int, last: int, zone: str | None) -> Cells:
    """The times from `first` to `last` at which the clock first reaches a time of day."""
    since_midnight = timedelta(hours=of_day.hour, minutes=of_day.minute, seconds=of_day.second)
    days = np.arange(first // DAY - 2, last // DAY + 2)  # A zone's day may lie to either side of the engine's.
    times = np.unique(from_the_wall(days * DAY + since_midnight // timedelta(seconds=1) * 10**9, zone))
    return times[(times >= first) & (times <= last)]


def each_hour(first: int, last: int, zone: str | None) -> Cells:
    """The times from `first` to `last` at which the clock's hour changes."""
    quarters = np.arange(-(-first // _QUARTER), last // _QUARTER + 1) * _QUARTER
    changes: Cells = quarters[hours(quarters, zone) != hours(quarters - 1, zone)]
    return changes


def days_before(times: Cells, days: int, zone: str | None) -> Cells:
    """The same time of day, so many days earlier."""
    return from_the_wall(on_the_wall(times, zone) - days * DAY, zone)
