import gzip
import io
import random
import subprocess
import sys
import zipfile

import polars as pl
import pytest
import xlsxwriter

from cerlab.core.errors import CerlabError, DataError
from cerlab.readers import read_gps, read_places, read_rfid, read_table
from tests.core.test_archives import zipped
from tests.needs import need
from tests.readers.test_gps import drive, gpx, rmc

FIXES = drive(20, tag="a, b", speed_kmh=72.0).with_columns(pl.col("time").dt.replace_time_zone(None))


def binary(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


WHOLE = {
    "csv": FIXES.write_csv().encode(),
    "json": FIXES.write_json().encode(),
    "jsonl": FIXES.write_ndjson().encode(),
    "parquet": binary(FIXES.write_parquet),
    "xlsx": binary(FIXES.write_excel),
    "gpx": gpx(ride=["10:00:00Z", "10:00:05Z"]).encode(),
    "nmea": (rmc("100000") + rmc("100001")).encode(),
}
WRONG = {kind: content[:-20] for kind, content in WHOLE.items()} | {
    "empty": b"",
    "blank": b"\xef\xbb\xbf \r\n\r\n",
    "separators": b",,\n,,\n",
    "open quote": b'time,lat,lon,tag\n1,2,3,"a\n2,2,3,b\n',
    "prose": b"Dear colleague,\nthe data will follow next week.\n",
    "html": b"<!DOCTYPE html><html>Not found</html>",
    "grib": b"GRIB\0\0\0\2",
    "png": b"\x89PNG\r\n\x1a\n",
    "gzip": gzip.compress(WHOLE["csv"])[:-20],
    "zip": binary(lambda buffer: zipfile.ZipFile(buffer, "w").close()),
    "noise": random.Random(1).randbytes(2000),
    "other json": b'{"error": "quota"}',
    "json numbers": b"[[1, 2], [3]]",
    "deep json": b"[" * 100_000,
}


@pytest.mark.parametrize("content", WRONG.values(), ids=WRONG)
def test_the_error_is_ours_and_names_the_file(saved, content):
    for read in (read_table, read_gps, read_places, read_rfid):
        with pytest.raises(DataError, match=r"trips\.csv"):
            read(saved(content, "trips.csv"))


def test_the_lines_before_a_cut_can_be_had(saved):
    with pytest.raises(DataError, match=r"truncated: it stops within line 21.*allow_truncated=True"):
        read_gps(saved(WRONG["csv"]))
    with pytest.warns(UserWarning, match="1 row set aside: cut short"):
        assert read_gps(saved(WRONG["csv"]), allow_truncated=True).equals(FIXES.select(read_gps(FIXES).columns)[:19])


@pytest.mark.filterwarnings("ignore::cerlab.core.errors.CerlabWarning")
@pytest.mark.parametrize("kind", WHOLE)
def test_damage_never_leaks_a_library_error(saved, kind):
    chance = random.Random(kind)
    for _ in range(15):
        content = bytearray(WHOLE[kind])
        for _ in range(chance.randint(1, 6)):
            at = chance.randrange(len(content))
            content[at : at + chance.choice([0, 1, 40])] = chance.choice([b"", b'"', b",", b"\n", b"\xff", b"9", b"{"])
        try:
            assert read_gps(saved(bytes(content)))["lat"].abs().max() <= 90
        except CerlabError as error:
            assert "data.csv" in str(error)


def test_a_missing_file_or_column_is_named(saved, tmp_path):
    path = saved(WHOLE["csv"], "trips.csv")
    with pytest.raises(DataError, match=r"no file .*trip\.csv\. Did you mean 'trips\.csv'"):
        read_gps(tmp_path / "trip.csv")
    with pytest.raises(DataError, match="is a folder"):
        read_gps(tmp_path)
    with pytest.raises(DataError, match=r"no column 'vehicel'. Did you mean 'vehicle'"):
        read_gps(path, vehicle="vehicel")
    for column, word in {"time": "time", "lat": "latitude", "lon": "longitude"}.items():
        with pytest.raises(DataError, match=f"no {word} column among: vehicle, "):
            read_gps(FIXES.drop(column))


@pytest.mark.parametrize(
    "hint",
    [{"dayfirst": True}, {"zone": "Berlin"}, {"separator": ";;"}, {"lat": 3}, {"encoding": "x"}, {"speed_unit": "c"}],
)
def test_a_wrong_hint_is_named(saved, hint):
    with pytest.raises(DataError, match=next(iter(hint))):
        read_gps(saved(WHOLE["csv"]), **hint)


UNDER_A_CAP = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
from cerlab.core.errors import LimitError
from cerlab.readers import read_table
for path in sys.argv[1:]:
    try:
        read_table(path)
    except LimitError as error:
        print(error)
"""


def claiming(archive, size):
    """A ZIP of one file whose directory gives it this unpacked `size`."""
    at = archive.rindex(b"PK\x01\x02") + 24
    return archive[:at] + size.to_bytes(4, "little") + archive[at + 4 :]


def test_input_past_a_limit_is_refused_under_a_cap_on_memory(saved, tmp_path):
    need(sys.platform == "linux", "Linux, for the cap on memory")
    limits = {
        saved(WHOLE["csv"] * 20, "long.csv"): "bytes in one load",
        saved(WHOLE["json"] * 20, "long.json"): "bytes of JSON",
        saved("a," * 6000 + "\n" + "1," * 6000 + "\n", "wide.csv"): "columns",
        saved("a" * 2_000_000, "line.csv"): "first line",
        # Of 4 GB each. Only the ZIP says so beforehand.
        saved(gzip.compress(b"1,2\n" * 1_000_000, 9) * 1000, "bomb.csv.gz"): "unpacked bytes",
        saved(claiming(zipped({"a.csv": WHOLE["csv"]}), 4_000_000_000), "bomb.zip"): "unpacked bytes",
        tmp_path / "far.xlsx": "cells in a sheet",
        tmp_path / "tall.parquet": "cells",
    }
    for name, size in {"long.csv": 3_100_000_000, "long.json": 1_500_000_000}.items():
        with (tmp_path / name).open("r+b") as file:
            file.truncate(size)
    with xlsxwriter.Workbook(tmp_path / "far.xlsx") as book:
        page = book.add_worksheet()
        page.write("A1", "time")
        page.write("XFD20000", 1)
    tall = pl.select(pl.repeat(None, 6_000_000, dtype=pl.Boolean).alias("a")).to_series()
    pl.DataFrame({f"{at}": tall for at in range(90)}).write_parquet(tmp_path / "tall.parquet", statistics=False)
    run = subprocess.run([sys.executable, "-c", UNDER_A_CAP, *limits], capture_output=True, text=True, timeout=120)
    assert run.returncode == 0, run.stderr
    for (path, limit), line in zip(limits.items(), run.stdout.splitlines(), strict=True):
        assert path.name in line
        assert limit in line
