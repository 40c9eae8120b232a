"""Every hint that an error or a note suggests leads to the right result."""

import ast
import io
import re
import warnings
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
import pytest
import xlsxwriter

from cerlab.core.errors import DataError
from cerlab.readers import read_gps, read_places, read_rfid, read_table, tables
from cerlab.readers.tables.hints import ROLES, SHARED
from tests.core.test_archives import zipped
from tests.readers.test_gps import START, drive

HINT = rf"\b({'|'.join([*SHARED, *ROLES, 'speed_unit', 'fuel_unit', 'drop_repeats'])})="
TEN = datetime(2024, 3, 15, 10)
ABSENT = object()


class Fix(NamedTuple):
    """With these `hints`, the last row has these `values`. Advice for another cause is tried on that cause's `file`."""

    hints: dict[str, Any]
    values: dict[str, Any]
    file: Any = None


def case(reader, file, said, *fixes, **given):
    return pytest.param(reader, file, given, said, fixes, id=said)


def workbook(**pages):
    with xlsxwriter.Workbook(buffer := io.BytesIO()) as book:
        for name, rows in pages.items():
            page = book.add_worksheet(name)
            for at, row in enumerate(rows):
                page.write_row(at, 0, row)
    return buffer.getvalue()


def near(value):
    return pytest.approx(value, abs=0.01)


ONE_FIX = [["time", "lat", "lon"], [str(TEN), 50.5, 7.5]]
PAIR = pl.concat([drive(), drive(vehicle="008", lon=9.0)]).rename({"vehicle": "who"})
STAGGERED = PAIR.with_columns(pl.col("time") + pl.duration(seconds=pl.col("lon").cast(int)))
MINUTES = drive().with_columns(pl.col("time").dt.truncate("1m"))
AUTUMN = "time,tag\n2024-10-27 02:40,a\n2024-10-27 02:00,a\n2024-10-27 02:20,latest\n"
BY_POSITIONS = Fix({"speed": False}, {"speed_kmh": ABSENT})
SUMMER = {"time": datetime.fromisoformat("2024-07-15 14:00Z")}
PLACE = {"lat": 51.5012, "lon": 7.2534}

# fmt: off
CASES = [
    # Files and layouts
    case(read_table, "time,site\n1,Юг\n".encode("utf-16-le"), "neither text nor",
         Fix({"encoding": "utf-16-le"}, {"site": "Юг"})),
    case(read_table, "time,site\n1,Юг\n".encode("cp1251"), "If letters look wrong",
         Fix({"encoding": "cp1251"}, {"site": "Юг"})),
    case(read_table, "time,site\n1,Юг\n".encode("cp1251"), "cannot be read with encoding",
         Fix({"encoding": "cp1251"}, {"site": "Юг"}), encoding="utf-8"),
    case(read_table, "time,a,b\n1,2,3\n2,3,4\n3,", "seems truncated", Fix({"allow_truncated": True}, {"b": 4})),
    case(read_table, "time,flow\n1,2,5\n2,3,5\n", "the header names 2 columns",
         Fix({"header": False, "names": ["time", "a", "b"]}, {"b": 5}, "1,2,5\n2,3,5\n"),
         Fix({"separator": "#"}, {"flow": 3.5}, "time#flow\n1#2,5\n2#3,5\n")),
    case(read_table, "1,2,3\n", "2 names for 3 columns", Fix({"names": ["time", "a", "b"]}, {"b": 3}),
         names=["time", "a"]),
    case(read_table, "time,a\n2024-03-15,1\n2024-03-16,2\n2024-03-17,3\n\ntime,b\n2024-03-15,7\n", "another table, ",
         Fix({"header": 6}, {"b": 7})),
    case(read_table, "time,b\n2024-03-15,6\n2024-03-16,7\n\ntime,a\n2024-03-15,1\n2024-03-16,2\n2024-03-17,3\n",
         "another table begins in row 1", Fix({"header": 1}, {"b": 7})),
    case(read_table, workbook(Flow=[["time", "flow"], [1, 2], [2, 3]], Rain=[["time", "mm"], [1, 9]]), "and not 'Rain'",
         Fix({"sheet": "Rain"}, {"mm": 9})),
    case(read_table, zipped({"flow.csv": "time,flow\n1,2\n2,3\n", "sites.csv": "id,name\n1,a\n"}), "different columns",
         Fix({"member": "flow.csv"}, {"flow": 3})),
    case(read_table, zipped({"flow.csv": "time,flow\n1,2\n2,3\n", "a.html": "<html>"}), "a web page",
         Fix({"member": "*.csv"}, {"flow": 3})),
    case(read_table, [f"time,n\n{TEN}Z,1\n", "time,n\n5,2\n"], "The files' times cannot be joined",
         Fix({"zone": "UTC"}, {"time": START}, [f"time,n\n{TEN}Z,1\n", f"time,n\n{TEN},2\n"]),
         Fix({"time_unit": "s"}, {"time": datetime.fromtimestamp(5, UTC)}),
         Fix({"time": "n"}, {"time": 2})),
    # Cells
    case(read_table, "time\tn\n1\t1,234\n", "decimals or for thousands",
         Fix({"decimal": ","}, {"n": 1.234}), Fix({"decimal": "."}, {"n": 1234})),
    case(read_table, 'time,a,b\n1,2.5,"3,5"\n', "seems no decimal mark", Fix({"decimal": ","}, {"a": 2.5, "b": 3.5})),
    case(read_table, "time,n\n1,Cal\n2,1.5\n3,Cal\n4,2.5\n", "If they are gaps", Fix({"missing": ["Cal"]}, {"n": 2.5})),
    case(read_table, "time,n\n1,3\n2,-999\n", "stands for no reading", Fix({"missing": []}, {"n": -999})),
    # Times
    case(read_table, "step,n\n1,2\n", "found no time column",
         Fix({"time": "step"}, {"time": 1}), Fix({"time": False}, {"step": 1})),
    case(read_table, "1,2\n", "has no header",
         Fix({"names": ["time", "n"]}, {"time": 1, "n": 2}), Fix({"time": "column_2"}, {"time": 2})),
    case(read_table, "time,step\n2024 day 075,4\n", "no time that can be read",
         Fix({"time_format": "%Y day %j"}, {"time": datetime(2024, 3, 15)}), Fix({"time": "step"}, {"time": 4})),
    case(read_table, "time,n\n2024 day 075,4\n", "cannot be used",
         Fix({"time_format": "%Y day %j"}, {"time": datetime(2024, 3, 15)}), time_format="%Y %M"),
    case(read_table, f"sent,received\n{TEN},2024-03-16 10:00\n", "Choose with time",
         Fix({"time": "received"}, {"time": TEN + timedelta(days=1)})),
    case(read_table, "date,time\n2024-03-15,1000\n", "no clock times that can be read",
         Fix({"time": "date"}, {"time": datetime(2024, 3, 15)}),
         Fix({"time": ["date", "time"], "time_format": "%Y-%m-%d %H%M"}, {"time": TEN})),
    case(read_table, "day,time\n240315,10:00\n", "without a date",
         Fix({"origin": "2024-03-15"}, {"time": TEN}),
         Fix({"time": ["day", "time"], "time_format": "%y%m%d %H:%M"}, {"time": TEN})),
    case(read_table, "time,n\n10:00,1\n", "takes a date such as", Fix({"origin": "2024-03-15"}, {"time": TEN}),
         origin="15.03.2024"),
    case(read_table, "time,n\n01/02/2024,1\n", "whether the day or the month comes first",
         Fix({"day_first": True}, {"time": datetime(2024, 2, 1)}),
         Fix({"day_first": False}, {"time": datetime(2024, 1, 2)})),
    case(read_table, "time,n\n13/02/2024,1\n02/13/2024,2\n", "the dates disagree", Fix({"day_first": True}, {"n": 1})),
    case(read_table, "time,n\n21-07-01,1\n21-07-02,2\n", "the year may come first or last",
         Fix({"day_first": True}, {"time": datetime(2002, 7, 21)}),
         Fix({"time_format": "%y-%m-%d"}, {"time": datetime(2021, 7, 2)})),
    case(read_table, "date,n\n240315,1\n", "in more than one way",
         Fix({"time_format": "%y%m%d"}, {"time": datetime(2024, 3, 15)}),
         Fix({"time_format": "%d%m%y"}, {"time": datetime(2015, 3, 24)}), Fix({"time_unit": "tick"}, {"time": 240315})),
    case(read_table, "time,n\n2403151000,1\n", "for seconds since 1970",
         Fix({"time_format": "%y%m%d%H%M"}, {"time": TEN}),
         Fix({"time_unit": "s"}, {"time": datetime.fromtimestamp(2403151000, UTC)})),
    case(read_table, "time,n\n45366.5,1\n", "numbers that are no dates",
         Fix({"time_unit": "excel"}, {"time": datetime(2024, 3, 15, 12)}),
         Fix({"time_unit": "s", "origin": TEN}, {"time": TEN + timedelta(seconds=45366.5)}),
         Fix({"time_unit": "tick"}, {"time": 45366.5}),
         Fix({"time_format": "%Y%m%d.%H"}, {"time": TEN}, "time,n\n20240315.10,1\n"),
         Fix({"time_format": "%H.%M", "origin": "2024-03-15"}, {"time": TEN.replace(hour=8)}, "time,n\n08.00,1\n")),
    case(read_table, "time,n\n45366.4166666667,1\n", "day numbers", Fix({"time_unit": "excel"}, {"time": TEN})),
    case(read_table, f"time,n\n{TEN}Z,1\n{TEN},2\n", "only some times have an offset",
         Fix({"zone": "Etc/GMT-1"}, {"time": START - timedelta(hours=1)})),
    case(read_table, f"time,n\n{TEN} IST,1\n", "may stand for several zones",
         Fix({"zone": "Asia/Kolkata"}, {"time": START - timedelta(hours=5.5)})),
    case(read_table, f"time,timezone\n{TEN},Asia/Tokyo\n", "local to the zone that 'timezone' states",
         Fix({"text": ["timezone"]}, {"time": TEN})),
    case(read_rfid, AUTUMN, "an hour occurs twice",
         Fix({"zone": "Europe/Berlin"}, {"tag": "latest"})),
    # Fixes
    case(read_gps, pl.DataFrame({"time": [timedelta(hours=10)]} | PLACE), "the times are durations",
         Fix({"origin": "2024-03-15"}, {"time": TEN})),
    case(read_gps, "time,lat,lon\n600,50.5,7.5\n", "the times are plain numbers",
         Fix({"time_unit": "min", "origin": "2024-03-15"}, {"time": TEN})),
    case(read_gps, MINUTES, "lost their seconds",
         Fix({"drop_repeats": True}, {"time": START + timedelta(minutes=4)}),
         Fix({"vehicle": "who"}, {"vehicle": "008"}, PAIR)),
    case(read_gps, STAGGERED, "jump like those of several vehicles",
         Fix({"vehicle": "who"}, {"vehicle": "008"}), Fix({"vehicle": False}, {"vehicle": "vehicle"})),
    case(read_gps, f"{TEN},a,51.5012,7.2534\n", "vehicle: no column",
         Fix({"vehicle": "column_2", "lat": "column_3", "lon": "column_4"}, {"vehicle": "a"} | PLACE)),
    case(read_gps, workbook(Monday=ONE_FIX, Tuesday=ONE_FIX), "the sheet is taken for one",
         Fix({"vehicle": False}, {"vehicle": "0"})),
    case(read_gps, drive(2, valid=False), "marks the fix as not valid", Fix({"valid": False}, {"vehicle": "007"})),
    case(read_gps, drive(speed=["1 mph", "2 kn"] * 30, v=72), "no speeds in one unit",
         Fix({"speed": "v"}, {"speed_kmh": 72}), BY_POSITIONS),
    case(read_gps, drive(speed=20), "takes one of", Fix({"speed_unit": "m/s"}, {"speed_kmh": 72}), speed_unit="c"),
    case(read_gps, drive(step=120, speed=44.74), "may be in mph or in knots",
         Fix({"speed_unit": "mph"}, {"speed_kmh": near(72)}), BY_POSITIONS),
    case(read_gps, drive(1, speed=20), "states no known unit",
         Fix({"speed_unit": "m/s"}, {"speed_kmh": 72}), BY_POSITIONS),
    case(read_gps, drive(speed=20), "states no unit and is read as m/s", Fix({"speed_unit": "m/s"}, {"speed_kmh": 72})),
    case(read_gps, drive(speed_kmh=20), "is labeled km/h", Fix({"speed_unit": "m/s"}, {"speed_kmh": 72}), BY_POSITIONS),
    case(read_gps, drive(speed=20), "is read as mph, but", Fix({"speed_unit": "m/s"}, {"speed_kmh": 72}),
         speed_unit="mph"),
    case(read_gps, drive(**{"fuel (OBD)": 40}), "no unit of a fuel level",
         Fix({"fuel_unit": "%"}, {"fuel_share": 0.4}), Fix({"fuel": False}, {"fuel": ABSENT, "fuel (OBD)": 40})),
    case(read_gps, drive(fuel_level=40), "may be in liters or in percent",
         Fix({"fuel_unit": "l"}, {"fuel": 40}), Fix({"fuel_unit": "%"}, {"fuel_share": 0.4})),
    # What a file says of its own zone and gaps
    case(read_table, "time,n\n1,5\n2,6\n3,999\n", "may stand for no reading", Fix({"missing": [999]}, {"n": None})),
    case(read_table, "Time (EST),n\n2024-07-15 10:00,1\n", "all year", Fix({"zone": "America/New_York"}, SUMMER)),
    case(read_table, "Time (CST),n\n2024-07-15 09:00,1\n", "does not tell their zone",
         Fix({"zone": "America/Chicago"}, SUMMER)),
    case(read_table, "time,utc_offset\n2024-07-15 10:00,77\n", "no clear offset",
         Fix({"zone": "America/New_York"}, SUMMER)),
    # Positions and tags
    case(read_places, "a,b\n51.5012,7.2534\n", "found no latitude column", Fix({"lat": "a", "lon": "b"}, PLACE)),
    case(read_places, "lat,b\n51.5012,7.2534\n", "found no longitude column", Fix({"lon": "b"}, PLACE)),
    case(read_places, "0.1234,51.5012,7.2534\n", "no certain latitude",
         Fix({"lat": "column_2", "lon": "column_3"}, PLACE), Fix({"names": ["n", "lat", "lon"]}, PLACE)),
    case(read_places, "lat,lon\n-122.4,37.7\n", "seem swapped",
         Fix({"lat": "lon", "lon": "lat"}, {"lat": 37.7, "lon": -122.4})),
    case(read_places, "x,y,a,b\nq,r,51.5012,7.2534\n", "hold no coordinates", Fix({"lat": "a", "lon": "b"}, PLACE)),
    case(read_places, "a,b\n51.5012,7.2534\n", "both name", Fix({"lat": "a", "lon": "b"}, PLACE), lat="a", lon="a"),
    case(read_rfid, "time,thing\n1,007\n", "found no tag column",
         Fix({"tag": "thing"}, {"tag": "007"}), Fix({"tag": False}, {"tag": ABSENT, "thing": "007"})),
]
# fmt: on


def load(reader, file, hints, folder):
    """The frame or None, and all that the reader said."""
    if not isinstance(file, pl.DataFrame):
        contents = file if isinstance(file, list) else [file]
        file = [folder / f"{at}.dat" for at in range(len(contents))]
        for path, content in zip(file, contents, strict=True):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
    with warnings.catch_warnings(record=True, action="always") as notes:
        try:
            return reader(file, **hints), "\n".join(str(note.message) for note in notes)
        except DataError as error:
            return None, str(error)


@pytest.mark.parametrize(("reader", "file", "given", "said", "fixes"), CASES)
def test_advice_works(tmp_path, reader, file, given, said, fixes):
    _, message = load(reader, file, given, tmp_path)
    assert said in message
    assert set(re.findall(HINT, message)) <= {hint for fix in fixes for hint in fix.hints}
    for fix in fixes:
        frame, message = load(reader, file if fix.file is None else fix.file, given | fix.hints, tmp_path)
        assert frame is not None, message
        last = frame.row(-1, named=True)
        assert {name: last.get(name, ABSENT) for name in fix.values} == fix.values


def suggestions():
    """Each piece of text in the readers' source that names a hint, but for the docstrings."""
    for path in Path(tables.__file__).parent.glob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        texts = [node.value for node in nodes if isinstance(node, ast.Constant) and node not in docstrings]
        yield from (text for text in texts if isinstance(text, str) and re.search(HINT, text))


def test_no_advice_is_untested(tmp_path):
    messages = "\n".join(load(*item.values[:3], tmp_path)[1] for item in CASES)
    pieces = list(suggestions())
    assert len(pieces) > 50
    assert [piece for piece in pieces if piece not in messages] == []
