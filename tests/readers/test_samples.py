"""The sample fleet, saved again as spreadsheets and other locales save it, gives the same episodes."""

import polars as pl
import pytest

from cerlab import fleet
from cerlab.readers import read_table
from tests.needs import ROOT

SAMPLE = ROOT / "datasets" / "fleet"


def local_clock(frame, zone):
    return frame.with_columns(
        pl.col(pl.Datetime(time_zone="UTC")).dt.convert_time_zone(zone).dt.replace_time_zone(None)
    )


def german(frame, path):
    text = local_clock(frame, "Europe/Vienna").write_csv(
        separator=";", decimal_comma=True, datetime_format="%d.%m.%Y %H:%M:%S", line_terminator="\r\n"
    )
    path.write_bytes(("Export für Jänner\r\n\r\n" + text + ";;\r\n").encode("utf-8-sig"))
    return {"zone": "Europe/Vienna"}


def american(frame, path):
    text = local_clock(frame, "America/Chicago").write_csv(separator="\t", datetime_format="%-m/%-d/%Y %-I:%M:%S %p")
    path.write_bytes(text.encode("utf-16"))
    return {"zone": "America/Chicago"}


def workbook(frame, path):
    with path.open("wb") as file:
        local_clock(frame, "UTC").write_excel(file, position="B3")
    return {"zone": "UTC"}


def epoch_and_shuffled(frame, path):
    frame = frame.with_columns(pl.col(pl.Datetime(time_zone="UTC")).dt.epoch("ms"))
    frame = frame.sample(fraction=1, shuffle=True, seed=1) if "time" in frame.columns else frame
    frame.select(frame.columns[::-1]).write_csv(path, quote_style="always")
    return {}


def episodes(folder, **hints):
    result = fleet.recognize(
        fleet.read_gps(folder / "gps.csv", **hints),
        stations=fleet.read_places(folder / "stations.csv"),
        vehicles=read_table(folder / "vehicles.csv", time=False),
        weather=fleet.read_weather(SAMPLE / "weather.grib2"),
    )
    return result.intervals.with_columns(pl.col("start", "end").dt.convert_time_zone("UTC"))


@pytest.fixture(scope="module")
def original():
    return episodes(SAMPLE)


@pytest.mark.parametrize("save", [german, american, workbook, epoch_and_shuffled])
def test_same_episodes(save, tmp_path, original):
    for name in ("gps.csv", "stations.csv", "vehicles.csv"):
        hints = save(pl.read_csv(SAMPLE / name, try_parse_dates=True), tmp_path / name)
    assert {"dangerousDriving", "reFuelOpportunity"} <= set(original["fluent"])
    assert episodes(tmp_path, **hints).equals(original)
