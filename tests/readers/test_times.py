from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pandas as pd
import polars as pl
import pytest

from cerlab.core.errors import CerlabWarning, DataError
from cerlab.readers import read_gps, read_table

LOCAL = datetime(2024, 3, 15, 14, 5)
INSTANT = LOCAL.replace(tzinfo=UTC)


def times(saved, *cells, header="time", **hints):
    return read_table(saved(f"{header};n\n" + "".join(f"{cell};1\n" for cell in cells)), **hints)["time"].to_list()


@pytest.mark.parametrize(
    "cell",
    [
        *["2024-03-15T14:05:00", "2024-03-15 14:05", "2024/3/15 14:05:00", "2024.03.15  14:05:00", "15.03.2024 14:05"],
        *["15/03/2024 14.05.00", "3/15/24 2:05 PM", "15-Mar-24 14:05", "March 15, 2024 2:05 p.m.", "20240315140500"],
        *["Fri, 15 Mar 2024 14:05:00", "20240315T1405", "Friday 15 March 2024, 14:05"],
    ],
)
def test_without_a_zone(saved, cell):
    assert times(saved, cell) == [LOCAL]


@pytest.mark.parametrize(
    "cell",
    [
        *["2024-03-15T14:05:00Z", "2024-03-15T19:35:00+05:30", "2024-03-15 09:05-0500", "2024-03-15 14:05:00 UTC"],
        *["15.03.2024 15:05 CET", "3/15/2024 9:05 AM GMT-5", "20240315T140500Z", "1710511500", "1710511500000"],
        *["1710511500000000", "1710511500000000000", "1710511500,0", "1.7105115e9"],
    ],
)
def test_instants(saved, cell):
    assert times(saved, cell) == [INSTANT]


def test_fractions_of_a_second_are_kept(saved):
    assert times(saved, "1710511500.000001", "1710511500.25") == [
        INSTANT + timedelta(microseconds=1),
        INSTANT + timedelta(seconds=0.25),
    ]
    assert times(saved, "15.03.2024 14:05:00,5") == [LOCAL + timedelta(seconds=0.5)]


def test_twelve_and_twenty_four_o_clock(saved):
    read = times(saved, "3/15/2024 12:00 AM", "3/15/2024 12:00 PM", "3/15/2024 24:00")
    assert read == [datetime(2024, 3, 15), datetime(2024, 3, 15, 12), datetime(2024, 3, 16)]


@pytest.mark.parametrize(("header", "hours"), [("time_utc", 0), ("Time (UTC+01:00)", 1), ("Date Time, GMT-05:00", -5)])
def test_a_header_can_state_the_zone(saved, header, hours):
    assert times(saved, "2024-03-15 14:05", header=header) == [INSTANT - timedelta(hours=hours)]


def test_zones_are_kept_or_chosen(saved):
    frame = pl.DataFrame({"time": [LOCAL.replace(tzinfo=ZoneInfo("Asia/Tokyo"))]})
    assert read_table(frame)["time"].dtype.time_zone == "Asia/Tokyo"
    assert str(times(saved, "2024-03-15T14:05Z", zone="Europe/Berlin")[0]) == "2024-03-15 15:05:00+01:00"


def test_offsets_on_some_cells_only(saved):
    cells = "2024-03-15T14:05Z", "2024-03-15 15:05"
    with pytest.raises(DataError, match=r"row 3 has none. Give zone="):
        times(saved, *cells)
    assert times(saved, *cells, zone="Europe/Berlin") == [INSTANT, INSTANT]


def test_files_with_and_without_a_zone_are_not_mixed(saved):
    files = [saved("time,n\n2024-03-15T14:05Z,1\n", "a.csv"), saved("time,n\n2024-03-15 14:05,1\n", "b.csv")]
    with pytest.raises(DataError, match=r"b\.csv has no zone"):
        read_table(files)
    assert read_table(files, zone="UTC")["time"].to_list() == [INSTANT, INSTANT]


def test_day_and_month_are_never_guessed(saved):
    with pytest.raises(DataError, match=r"'01/02/2024 10:00' in row 2. Give day_first=True or day_first=False"):
        times(saved, "01/02/2024 10:00", "02/02/2024 10:00")
    assert times(saved, "01/02/2024", day_first=True) == [datetime(2024, 2, 1)]
    assert times(saved, "01/02/2024", day_first=False) == [datetime(2024, 1, 2)]
    assert times(saved, "02/02/2024") == [datetime(2024, 2, 2)]
    assert times(saved, *["01/02/2024"] * 500, "13/02/2024")[0] == datetime(2024, 2, 1)
    with pytest.raises(DataError, match="the dates disagree"):
        times(saved, "13/02/2024", "02/13/2024")


def test_a_two_digit_year_is_not_taken_for_the_day(saved):
    with pytest.raises(DataError, match="the year may come first or last"):
        times(saved, "21-07-01", "21-07-02")
    assert times(saved, "21-07-02", time_format="%y-%m-%d") == [datetime(2021, 7, 2)]
    assert times(saved, "21-07-01", "22-07-01") == [datetime(2001, 7, 21), datetime(2001, 7, 22)]


def test_one_file_settles_the_day_order_for_the_others(saved):
    files = [saved("time,n\n03/12/2024,1\n", "a.csv"), saved("time,n\n03/13/2024,1\n", "b.csv")]
    assert read_table(files)["time"].to_list() == [datetime(2024, 3, 12), datetime(2024, 3, 13)]


def test_date_and_clock_in_two_columns(saved):
    assert times(saved, "14:05;15.03.2024", header="Uhrzeit;Datum") == [LOCAL]
    assert times(saved, "20240315;14:05:00", header="DATE;TIME") == [LOCAL]
    with pytest.raises(DataError, match="'time' holds no clock times"):
        times(saved, "2024-03-15;1405", header="date;time")
    hints = {"time": ["date", "time"], "time_format": "%Y-%m-%d %H%M"}
    assert times(saved, "2024-03-15;1405", header="date;time", **hints) == [LOCAL]


def test_a_clock_alone_needs_its_day(saved):
    with pytest.raises(DataError, match=r"without a date.*origin="):
        times(saved, "23:59:00", "00:01:00")
    assert times(saved, "23:59:00", "00:01:00", origin="2024-03-15")[1] == datetime(2024, 3, 16, 0, 1)


def test_numbers_that_are_no_epochs(saved):
    assert times(saved, "10", "20") == [10, 20]
    with pytest.raises(DataError, match="time_unit='excel'"):
        times(saved, "45366.5")
    with pytest.warns(CerlabWarning, match="day numbers"):
        assert times(saved, "45366.5868055556") == [LOCAL]
    assert times(saved, "45366.5868055556", time_unit="excel") == [LOCAL]
    assert times(saved, "0.5", time_unit="min", origin=LOCAL) == [LOCAL + timedelta(seconds=30)]
    assert times(saved, "1710511500", time_unit="tick") == [1710511500]


@pytest.mark.parametrize("cell", ["1,71051E+12", "1.71051E+09", "1710520000000"])
def test_times_that_a_spreadsheet_rounded(saved, cell):
    with pytest.raises(DataError, match=r"spreadsheet.*cannot be recovered"):
        times(saved, *[cell] * 200)


def test_rows_without_a_time_are_set_aside(saved):
    with pytest.warns(CerlabWarning, match=r"2 rows set aside: no readable time \(first in row 3\)"):
        assert times(saved, "2024-03-15 14:05", "2024-02-30 10:00", "2024-03-15 14:05", "Total") == [LOCAL, LOCAL]


def test_two_columns_that_may_be_the_time(saved):
    with pytest.warns(CerlabWarning, match="took 'sent' as the time, not 'received'"):
        assert times(saved, "2024-03-15 14:05;2024-03-15 14:09", header="sent;received") == [LOCAL]


@pytest.mark.parametrize("step", [20, 60])
@pytest.mark.parametrize("order", [1, -1])
def test_the_hour_that_occurs_twice(saved, step, order):
    instants = [datetime(2024, 10, 26, 23, tzinfo=UTC) + timedelta(minutes=at) for at in range(0, 240, step)][::order]
    cells = [f"{instant.astimezone(ZoneInfo('Europe/Berlin')):%Y-%m-%d %H:%M}" for instant in instants]
    assert [time.astimezone(UTC) for time in times(saved, *cells, zone="Europe/Berlin")] == instants


def test_clock_changes_that_cannot_be_settled_are_said(saved):
    with pytest.warns(CerlabWarning, match=r"an hour occurs twice. Give its zone"):
        times(saved, "2024-10-27 02:40", "2024-10-27 02:00", "2024-10-27 02:20")
    with pytest.warns(CerlabWarning, match="The first pass was taken"):
        times(saved, "2024-10-27 02:20", zone="Europe/Berlin")
    with pytest.warns(CerlabWarning, match="do not exist in Europe/Berlin"):
        assert len(times(saved, "2024-03-31 01:30", "2024-03-31 02:30", zone="Europe/Berlin")) == 1


def test_one_day_with_a_two_digit_year(saved):
    with pytest.warns(CerlabWarning, match="the year is taken to come last"):
        assert times(saved, "15.03.24 14:05") == [LOCAL]


def test_a_duration_is_no_clock(saved):
    assert times(saved, "2024-03-15;00:05:00", header="date;duration") == [datetime(2024, 3, 15)]


def test_decimal_numbers_stay_decimal_times(saved):
    assert times(saved, "0.04", "1", "12.5") == [0.04, 1.0, 12.5]
    assert times(saved, "0,5;a", "1,25;b", header="time;who") == [0.5, 1.25]
    assert times(saved, "45366.5", time_unit="tick") == [45366.5]
    narrow = pl.DataFrame({"time": [100.1]}, {"time": pl.Float32})
    assert read_table(narrow)["time"].to_list() == [100.1]
    with pytest.warns(CerlabWarning, match="no readable time"):
        assert read_table(pl.DataFrame({"time": [0.5, 1.5, 2.5, float("inf"), float("nan")]})).height == 3


@pytest.mark.parametrize(
    ("header", "cell"), [("date", "15.03"), ("time", "08.30"), ("time", "081530.25"), ("time", "20240315.5")]
)
def test_decimals_that_may_be_dates_or_clock_times_need_a_hint(saved, header, cell):
    with pytest.raises(DataError, match="time_unit='tick'"):
        times(saved, cell, header=header)


@pytest.mark.parametrize(("start", "end"), [(1, 2.5), (0.5, 2)])
def test_one_decimal_edge_makes_both_decimal(saved, start, end):
    table = read_table(saved(f"start,end,who\n{start},{end},a\n"))
    assert table.select("time", "start", "end").rows() == [(start, start, end)]
    assert table.select("time", "start", "end").dtypes == [pl.Float64] * 3


def test_durations_stay_durations_unless_they_have_an_origin():
    start, end = [timedelta(seconds=-1.5), timedelta(days=2)], [timedelta(seconds=4), None]
    track = pl.DataFrame({"start": start, "end": end, "who": "a"}).cast({"start": pl.Duration("ms")})
    table = read_table(track)
    assert (table["time"].to_list(), table["start"].to_list(), table["end"].to_list()) == (start, start, end)
    dated = read_table(track, origin=LOCAL)
    assert dated.select("start", "end").rows() == [(LOCAL + start[0], LOCAL + end[0]), (LOCAL + start[1], None)]
    assert read_table(pd.DataFrame({"level": [1, 2]}, index=start))["time"].to_list() == start
    with pytest.raises(DataError, match="origin="):
        read_gps(pl.DataFrame({"time": start, "lat": 50.5, "lon": 7.5}))
