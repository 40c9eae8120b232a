"""Numbers that stand for no reading, and cells that only pad a table."""

from datetime import UTC, datetime

import polars as pl
import pytest

from cerlab import read_table
from cerlab.core.errors import CerlabWarning

BUOY = "#YY MM DD hh mm WDIR WSPD WVHT PRES ATMP\n#yr mo dy hr mn degT m/s m hPa degC\n"


def values(table):
    return table.drop("time").rows()


def test_a_buoy_has_a_code_for_each_column(saved):
    path = saved(f"{BUOY}2024 03 15 10 00 99 99.0 99.00 999.0 999.0\n2024 03 15 10 10 999 55.0 99.00 9999.0 3.2\n")
    with pytest.warns(CerlabWarning, match="99 in 'WVHT' stands for no reading"):
        assert values(read_table(path)) == [(99, None, None, 999, None), (None, 55, None, None, 3.2)]
    assert values(read_table(path, missing=[]))[0] == (99, 99, 99, 999, 999)


def test_a_buoys_recent_files_write_mm(saved):
    path = saved(f"{BUOY}2024 03 15 10 00 MM 5.0 MM 1013.0 MM\n2024 03 15 10 10 270 MM MM 1012.0 3.2\n")
    assert values(read_table(path)) == [(None, 5, None, 1013, None), (270, None, None, 1012, 3.2)]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("1,999,1\n2,5,2\n3,999,3", [(None, 1), (5, 2), (None, 3)]),
        ("1,-99.9,1\n2,5,9999", [(None, 1), (5, None)]),
        ("1,999.9,1.25\n2,5.5,99.00\n3,999.9,1.5", [(None, 1.25), (5.5, None), (None, 1.5)]),
        ("1,9999,9999\n2,5,9999\n3,9999,9999", [(None, None), (5, None), (None, None)]),
    ],
)
def test_a_code_that_comes_again_is_no_reading(saved, rows, expected):
    with pytest.warns(CerlabWarning, match="stands for no reading"):
        assert values(read_table(saved(f"time,a,b\n{rows}\n"))) == expected


@pytest.mark.parametrize(("name", "cells"), [("kmh", [30, 99, 99]), ("hPa", [990, 999, 999]), ("price", [5, 999, 999])])
def test_nines_that_are_readings_stay(saved, name, cells):
    rows = "".join(f"{time},{cell},99\n" for time, cell in enumerate(cells))
    assert values(read_table(saved(f"time,{name},battery\n{rows}"))) == [(cell, 99) for cell in cells]


@pytest.mark.filterwarnings("ignore::cerlab.core.errors.CerlabNote")
def test_a_wider_block_above_a_table_gives_it_no_columns(saved):
    title = "timezone,utc_offset_seconds,elevation,longitude,latitude\nGMT,0,30.0,-75.0,40.0\n\n"
    table = read_table(saved(f"{title},,snow,,time\n,,0.14,7,2025-01-15T00:00\n,,0.15,,2025-01-15T01:00\n"))
    assert table.columns == ["time", "snow", "column_4"]


@pytest.mark.filterwarnings("ignore::cerlab.core.errors.CerlabNote")
@pytest.mark.parametrize(("offset", "name", "hour"), [("", "GMT-4", 4), ("#DIV/0!", "EDT", 4), ("", "", 5)])
def test_a_titles_abbreviation_stands_in_for_its_offset(saved, offset, name, hour):
    title = "latitude,longitude,utc_offset_seconds,timezone,timezone_abbreviation\n"
    title += f"40.0,-75.0,{offset},America/New_York,{name}"
    table = read_table(saved(f"{title}\n\ntime,snow\n2025-01-15T00:00,0.14\n2025-01-15T01:00,0.15\n"))
    assert table["time"][0] == datetime(2025, 1, 15, hour, tzinfo=UTC)


@pytest.mark.parametrize("case", [str.lower, str.upper])
def test_a_buoys_header_in_another_letter_case(saved, case):
    header = case(BUOY.splitlines()[0])
    path = saved(f"{header}\n2024 03 15 10 20 99 5.0 99.00 999.0 3.1\n2024 03 15 10 50 90 5.5 99.00 998.0 3.2\n")
    with pytest.warns(CerlabWarning, match="stands for no reading"):
        table = read_table(path)
    assert table.row(1) == (datetime(2024, 3, 15, 10, 50), 90, 5.5, None, 998, 3.2)


def test_one_column_cut_from_a_buoys_file(saved):
    with pytest.warns(CerlabWarning, match="stands for no reading"):
        assert values(read_table(saved("time,WVHT\n1,1.20\n2,99.00\n"))) == [(1.2,), (None,)]
    with pytest.warns(CerlabWarning, match=r"99\.0 in 'waves' may stand for no reading"):
        assert values(read_table(saved("time,waves\n1,1.20\n2,99.00\n"))) == [(1.2,), (99,)]


def test_the_users_codes_add_to_the_usual_ones(saved):
    with pytest.warns(CerlabWarning, match="-9999 in 'a' stands for no reading"):
        table = read_table(saved("time,a,b\n1,-9999,Calib\n2,5,1.5\n"), missing=["Calib"])
    assert values(table) == [(None, None), (5, 1.5)]


@pytest.mark.filterwarnings("ignore::cerlab.core.errors.CerlabNote")
@pytest.mark.parametrize("units", [",,,-", "deg,deg,m,s", "[°],[°],[m],[s]"])
def test_a_block_above_a_table_may_have_a_row_of_units(saved, units):
    title = f"latitude,longitude,elevation,utc_offset_seconds\n{units}\n40.0,-75.0,30.0,-14400\n\n"
    table = read_table(saved(f"{title}time,snow\n,cm\n2025-01-15T00:00,0.14\n2025-01-15T01:00,0.15\n"))
    assert table.rows() == [(datetime(2025, 1, 15, 4, tzinfo=UTC), 0.14), (datetime(2025, 1, 15, 5, tzinfo=UTC), 0.15)]


def test_a_storm_on_land_is_no_buoys_code(saved):
    assert values(read_table(saved("time,wdir,wspd,pres\n1,200,80.5,990\n2,210,99.0,985\n")))[1] == (210, 99, 985)


def test_json_has_the_certain_codes_too_and_a_frame_has_none(saved, tmp_path):
    frame = pl.DataFrame({"time": [1, 2, 3], "a": [-9999, 5, 6], "b": [999, 5, 999]})
    with pytest.warns(CerlabWarning, match="-9999 in 'a' stands for no reading"):
        assert values(read_table(saved(frame.write_json()))) == [(None, 999), (5, 5), (6, 999)]
    frame.write_parquet(tmp_path / "saved.parquet")
    assert read_table(frame).equals(frame) and read_table(tmp_path / "saved.parquet").equals(frame)
