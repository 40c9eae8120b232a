"""Intervals, times in several columns, and JSON of other shapes."""

import json
from datetime import UTC, datetime, timedelta

import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from cerlab.core.errors import CerlabWarning, DataError
from cerlab.core.intervals import Timed
from cerlab.readers import read_gps, read_places, read_rfid, read_table
from tests.readers.test_gps import drive

TEN = datetime(2024, 3, 15, 10)
HOUR = timedelta(hours=1)
POINTS = [{"time": f"2024-03-15T{hour}:00", "lat": 50.5, "lon": 7.5} for hour in (10, 11)]


@pytest.mark.parametrize(
    "times",
    [
        {"start": [TEN, TEN], "end": [TEN + HOUR, None]},
        {"start": [TEN.replace(tzinfo=UTC)] * 2, "end": pl.Series([None] * 2, dtype=pl.Datetime("us", "UTC"))},
        {"start": [TEN, TEN], "peak": [TEN, TEN + HOUR], "end": [TEN + HOUR] * 2},
        {"start": [1, 7], "end": [5, None]},
    ],
)
def test_saved_intervals_come_back_as_intervals(saved, times):
    intervals = pl.DataFrame({"pump": ["a", "b"]} | times)
    for source in (saved(intervals.write_csv()), saved(intervals.write_ndjson(), "a.jsonl"), intervals.to_pandas()):
        table = read_table(source)
        assert table["time"].equals(intervals["start"])
        assert_frame_equal(Timed.of(table, "table").frame, intervals)
    assert read_table(intervals, time="start").columns[0] == "time"


def test_ends_are_read_as_the_starts_are(saved):
    dated = read_table(saved("start,end\n01/03/2024 10:00,02/03/2024 10:00\n15/03/2024 10:00,\n"))
    assert dated["end"][0] == datetime(2024, 3, 2, 10)
    counted = read_table(saved("start,end\n0.5,1.5\n"), time_unit="h", origin="2024-03-15 09:30")
    assert counted.rows() == [(TEN, TEN, TEN + HOUR)]


@pytest.mark.parametrize(
    ("text", "rest"),
    [
        ("year,month,day,hour,x\n2024,3,15,10,1\n", ["x"]),
        ("Year,Month,Day,Hour,Min,x\n2024,3,15,10,0,1\n", ["x"]),
        ("year,month,day,hour,min,max\n2024,3,15,10,12,15\n", ["min", "max"]),
        ("year,month,day,time\n2024,3,15,10:00\n", []),
        ("date,hour,x\n15.03.2024,10,1\n", ["x"]),
        ("date,time\n20240315,100000\n", []),
        ("at,year,month,day,hour\n2024-03-15 10:00,1,2,3,4\n", ["year", "month", "day", "hour"]),
    ],
)
def test_a_time_in_several_columns(saved, text, rest):
    table = read_table(saved(text))
    assert (table["time"].to_list(), table.columns[1:]) == ([TEN], rest)


def test_the_index_of_a_pandas_frame():
    table = read_table(pd.DataFrame({"x": [1]}, index=pd.DatetimeIndex([TEN], tz="Asia/Tokyo")))
    assert table.schema == {"time": pl.Datetime("us", "Asia/Tokyo"), "x": pl.Int64}


def test_files_in_different_units_are_not_joined(saved):
    files = [saved(f"time,flow\n,{unit}\n{TEN},1\n", f"{at}.csv") for at, unit in enumerate(["l/s", "L/s", "m3/h"])]
    assert read_table(files[:2]).height == 2
    with pytest.raises(DataError, match=r"flow.*has l/s, but .*2\.csv has m3/h"):
        read_table(files)


@pytest.mark.parametrize(
    "document",
    [
        {"0": POINTS[0], "1": POINTS[1]},
        {"-Nx1": POINTS[0], "-Nx2": POINTS[1]},
        {"status": "ok", "result": {"points": POINTS}},
        {"units": {"lat": "deg"}, "hourly": {key: [point[key] for point in POINTS] for key in POINTS[0]}},
        {
            "type": "Feature",
            "geometry": {"type": "MultiLineString", "coordinates": [[[7.5, 50.5]], [[7.5, 50.5]]]},
            "properties": {"coordinateProperties": {"times": [[point["time"]] for point in POINTS]}},
        },
    ],
)
def test_records_wherever_json_holds_them(saved, document):
    fixes = read_gps(saved(json.dumps(document)))
    assert fixes.select("time", "lat", "lon").rows() == [(TEN, 50.5, 7.5), (TEN + HOUR, 50.5, 7.5)]


@pytest.mark.parametrize("document", [{"a": POINTS, "b": POINTS}, [{"car": car, "points": POINTS} for car in "ab"]])
def test_a_list_for_each_vehicle(saved, document):
    assert read_gps(saved(json.dumps(document)))["vehicle"].to_list() == list("aabb")


def test_a_list_that_is_not_read_is_named(saved):
    with pytest.warns(CerlabWarning, match="'points', and not 'alarms'"):
        assert read_table(saved(json.dumps({"points": POINTS, "alarms": [{"code": 1}]}))).height == 2


@pytest.mark.parametrize(
    "document",
    [
        {"type": "Feature", "properties": {}, "geometry": {"type": "MultiPoint", "coordinates": [[2, 1], [4, 3]]}},
        {"elements": [{"type": "node", "lat": 1, "lon": 2}, {"type": "way", "center": {"lat": 3, "lon": 4}}]},
    ],
)
def test_every_place_is_kept(saved, document):
    assert read_places(saved(json.dumps(document))).select("lat", "lon").rows() == [(1, 2), (3, 4)]


def test_one_epcis_event(saved):
    event = {"eventTime": f"{TEN}Z", "epcList": ["a", "b"], "quantityList": None, "sourceList": [{"type": "x"}]}
    assert read_rfid(saved(json.dumps(event)))["tag"].to_list() == ["a", "b"]


def test_vehicles_near_each_other_are_not_taken_for_one():
    one = drive(step=10).rename({"vehicle": "courier"})
    other = one.with_columns(pl.col("time") + timedelta(seconds=5), pl.col("lat") + 0.01, courier=pl.lit("008"))
    with pytest.raises(DataError, match="vehicle='courier'"):
        read_gps(pl.concat([one, other]))
    flight = one.with_columns(pl.col("lat") * 10 - 450, courier=pl.int_range(60) // 20)
    assert read_gps(flight).height == 60


def test_whole_number_degrees_and_an_unknown_heading(saved):
    with pytest.warns(CerlabWarning, match="not an angle"):
        fixes = read_gps(saved(f"time,latitudeE7,longitudeE7,heading\n{TEN},505000000,75000000,511\n"))
    assert fixes.select("lat", "lon", "heading_deg").row(0) == (pytest.approx(50.5), pytest.approx(7.5), None)


def test_what_only_looks_like_a_time_or_a_table_is_left_alone(saved):
    assert read_table(saved("date,hr\n2024-03-15,72\n")).columns == ["time", "hr"]
    described = pd.DataFrame({"time": [TEN], "x": [1.5]}).to_json(orient="table", index=False)
    assert read_table(saved(described)).rows() == [(TEN, 1.5)]
    assert read_places(saved(json.dumps([{"lat": 1, "lon": 2, "visits": POINTS}])))["lat"].to_list() == [1]
