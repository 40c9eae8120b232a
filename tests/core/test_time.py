from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import pytest

from cerlab import CerlabError
from cerlab.core.time import Clock, to_timedelta

DECIMALS, OFFSETS = Clock(pl.Float64()), Clock(pl.Duration("ms"))
VIENNA = Clock(pl.Datetime("us", "Europe/Vienna"))


@pytest.mark.parametrize(("text", "seconds"), [("5m", 300), ("-4s 500ms", -4.5), ("1.5 Hours", 5400), ("0", 0)])
def test_durations(text, seconds):
    assert to_timedelta(text) == timedelta(seconds=seconds)


@pytest.mark.parametrize("text", [5, "5", "1mo", "", "9" * 18 + "w"])
def test_a_duration_needs_a_known_unit(text):
    with pytest.raises(CerlabError, match="window"):
        to_timedelta(text, "window")


@pytest.mark.parametrize(
    "times",
    [
        [3, None, -(2**61)],
        [0.1, None, 1_767_000_000.123456],
        [datetime(2026, 1, 1, 0, 0, 0, 1, UTC), None],
        [timedelta(milliseconds=40), None],
    ],
)
def test_times_come_back_as_they_were(times):
    clock = Clock.of(pl.Series(times), "time")
    assert clock.decode(clock.encode(pl.Series(times), "time")).to_list() == times


@pytest.mark.parametrize(
    ("one", "other", "dtype"),
    [
        ([1], [2.0, None], pl.Int64),
        ([1], [2.5], pl.Float64),
        ([1.0], [2.0], pl.Float64),
        ([Decimal("1.5")], [None], pl.Float64),
        ([date(2026, 1, 1)], pl.Series([1]).cast(pl.Datetime("ns")), pl.Datetime("ns")),
        (pl.Series([1]).cast(pl.Datetime("ms", "Asia/Tokyo")), [datetime.now(UTC)], pl.Datetime("us", "Asia/Tokyo")),
    ],
)
def test_columns_share_the_finer_tick_and_the_first_zone(one, other, dtype):
    assert Clock.shared({"one": pl.Series(one), "other": pl.Series(other)}).dtype == dtype


@pytest.mark.parametrize("other", [1, timedelta(1), datetime(2026, 1, 1)])
def test_times_of_another_kind_are_refused(other):
    with pytest.raises(CerlabError, match="but the rest has timestamps in Europe/Vienna"):
        VIENNA.encode(pl.Series([other]), "time")


@pytest.mark.parametrize(
    ("clock", "time", "ticks"),
    [
        (Clock(), np.int32(5), 5),
        (Clock(), 5.0, 5),
        (DECIMALS, 2, 2_000_000),
        (OFFSETS, "1m 30s", 90_000),
        (OFFSETS, "1:00:05.25", 3_605_250),
        (OFFSETS, np.timedelta64(2, "s"), 2000),
        (VIENNA, "1970-01-01 01:00", 0),
        (VIENNA, date(1970, 1, 2), 23 * 3600 * 10**6),
    ],
)
def test_one_time_is_read_on_the_clock(clock, time, ticks):
    assert clock.instant(time, "at") == ticks


@pytest.mark.parametrize(
    ("clock", "time", "message"),
    [
        (Clock(), 5.5, "an integer"),
        (Clock(), True, "an integer"),
        (DECIMALS, float("nan"), "a number"),
        (OFFSETS, 5, "a timedelta"),
        (VIENNA, "noon", "a datetime"),
        (VIENNA, "2026-10-25 02:30", "clock change"),
    ],
)
def test_one_time_of_another_kind_is_refused(clock, time, message):
    with pytest.raises(CerlabError, match=f"at .*{message}"):
        clock.instant(time, "at")


def test_lengths_are_exact():
    assert (DECIMALS.length(0.1, "gap"), OFFSETS.length("-1500us", "gap"), VIENNA.length(0, "gap")) == (10**5, -1.5, 0)
    for clock, length in [(Clock(), 0.5), (Clock(), "5s"), (VIENNA, 5), (OFFSETS, "1us"), (DECIMALS, -1)]:
        with pytest.raises(CerlabError, match="step"):
            clock.positive_length(length, "step")


def test_decimals_that_rounding_would_merge_are_refused():
    assert DECIMALS.encode(pl.Series([0.1 + 0.2, 0.3, 0.3]), "time").to_list() == [300_000] * 3
    with pytest.raises(CerlabError, match="Scale them up"):
        DECIMALS.encode(pl.Series([1e-9, 2e-9, 3e-9]), "time")
