"""Numbers that stand for no reading, and cells that only pad a table."""

from datetime import UTC, datetime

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
