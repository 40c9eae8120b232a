"""Made-up files in the layouts of real exports, each with its right value."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl
import pytest

from cerlab import fleet
from cerlab.core.errors import CerlabWarning, DataError
from cerlab.readers import load_report, read_gps, read_places, read_rfid, read_table
from tests.fleet.drives import IDLING

pytestmark = pytest.mark.filterwarnings("ignore::cerlab.core.errors.CerlabWarning")
INPUTS = Path(__file__).parent / "inputs"
EIGHT = datetime(2025, 1, 15, 8)
EIGHT_UTC = EIGHT.replace(tzinfo=UTC)


def every(first, count, **step):
    return [first + at * timedelta(**step) for at in range(count)]


def test_a_column_of_units_is_no_vehicle():
    fixes = read_gps(INPUTS / "unit-columns.csv")
    assert fixes.select("vehicle", "speed_kmh").rows() == [("car7", 36)] * 4
    assert load_report(fixes).notes == []


@pytest.mark.parametrize("hints", [{}, {"time": "MESS_DATUM"}, {"time_format": "%Y%m%d%H"}])
def test_digits_that_spell_a_date_and_an_hour(hints):
    table = read_table(INPUTS / "dwd-hour-stamp.txt", **hints)
    assert table["time"].to_list() == every(datetime(2025, 1, 15), 4, hours=1)
    assert table["TT_TU"].to_list() == [-1.5, -1.7, None, -2]


def test_six_digits_need_their_order():
    path = INPUTS / "compact-date-and-time.csv"
    with pytest.raises(DataError, match="time_format='%y%m%d %H%M%S' for 2025-01-15, or time_format='%d%m%y"):
        read_gps(path)
    fixes = read_gps(path, time_format="%y%m%d %H%M%S")
    assert fixes["time"].to_list() == every(EIGHT, 4, minutes=1)
    assert fixes.select("lat", "lon", "speed_kmh").row(0) == (50, 8, 60)


def test_a_value_and_its_flag_are_no_decimal():
    table = read_table(INPUTS / "isd-value-and-flag.csv")
    assert table.select("LATITUDE", "TMP", "SLP").row(0) == (40, "-0017,5", "10161,5")


def test_a_row_of_units_is_not_the_header():
    table = read_table(INPUTS / "toa5-units-as-names.dat")
    assert table.columns == ["time", "RECORD", "Inlet_T", "Outlet_T", "Flow", "Level", "Oxygen", "Battery"]
    assert table["time"].to_list() == every(EIGHT, 4, minutes=15)
    assert load_report(table).units.items() >= {"Inlet_T": "Deg C", "Flow": "l/s"}.items()


def test_a_block_above_the_table_states_its_zone():
    table = read_table(INPUTS / "open-meteo-two-blocks.csv")
    assert table.columns == ["time", "temperature_2m (°C)", "snowfall (cm)"]
    assert (table.height, table.row(0)) == (4, (datetime(2025, 1, 15, 4, tzinfo=UTC), -1, 0.14))


def test_a_header_with_another_separator():
    assert read_rfid(INPUTS / "itemtest-semicolons.csv")["rssi"].to_list() == [-51, -52.5, -60, -48.5]


def test_a_column_states_the_zone():
    table = read_table(INPUTS / "usgs-zone-column.rdb")
    assert table["time"].to_list() == every(datetime(2024, 3, 10, 6, 30, tzinfo=UTC), 4, minutes=15)


def test_the_unit_is_in_the_last_bracket():
    first = read_gps(INPUTS / "torque-two-brackets.csv").select("time", "fuel_share", "speed_kmh").row(0)
    assert first == (datetime(2025, 1, 15, tzinfo=UTC), 0.4, pytest.approx(100, abs=0.1))


def test_codes_for_an_unknown_speed_and_heading():
    fixes = read_gps(INPUTS / "ais-speed-unknown.csv")
    known = [(pytest.approx(18.52), 0.1)] * 3
    assert fixes.select("speed_kmh", "heading_deg").rows() == [*known, (None, None), *known]
    assert fleet.recognize(fixes)["highSpeed"].is_empty()


def test_rows_without_a_fix():
    fixes = read_gps(INPUTS / "no-fix-rows.csv")
    assert (fixes["lat"].to_list(), load_report(fixes).set_aside["row"].to_list()) == ([50, 50], [2, 3])


def test_knots_are_not_taken_for_miles():
    path = INPUTS / "traccar-knots-as-mph.csv"
    with pytest.raises(DataError, match=r"may be in mph or in knots.*speed_unit="):
        read_gps(path)
    assert read_gps(path, speed_unit="knots")["speed_kmh"][0] == pytest.approx(100, abs=0.01)


def test_percent_is_not_taken_for_liters():
    path = INPUTS / "traccar-fuel-percent.csv"
    with pytest.warns(CerlabWarning, match=r"no fuel level, as 'fuelLevel' may be in liters or in percent.*fuel_unit="):
        assert not {"fuel", "fuel_share"} & set(read_gps(path).columns)
    assert read_gps(path, fuel_unit="%")["fuel_share"].to_list() == [0.4] * 6


def test_a_sheet_for_each_vehicle():
    fixes = read_gps(INPUTS / "traccar-sheet-per-device.xlsx")
    assert fixes["vehicle"].to_list() == ["Van A"] * 6 + ["Van B"] * 6


def test_commas_in_an_address():
    fixes = read_gps(INPUTS / "traccar-address-commas.csv")
    assert fixes["address"].to_list() == ["1 Example Road, Sampletown, DE", None, None] * 2
    assert fixes["fuelLevel"].to_list() == [40] * 6


def test_an_area_among_points():
    stations = read_places(INPUTS / "overpass-out-geom.json")
    assert stations.select("lat", "lon").rows() == [(50, 8), pytest.approx((50.1002, 8.1002))]


def test_fuel_in_a_list_of_its_own():
    fixes = read_gps(INPUTS / "samsara-fuel-list.json")
    assert fixes["fuel_share"].to_list() == [0.4, None, 0.39, None] * 2
    assert fixes["name"].to_list() == ["Truck 1"] * 4 + ["Truck 2"] * 4


def test_started_and_finished():
    table = read_table(INPUTS / "started-finished.csv")
    assert (table["end"] - table["start"]).dt.total_minutes().to_list() == [30, 75]


def test_two_stops():
    result = fleet.recognize(read_gps(INPUTS / "two-stops.csv"), rules=IDLING)
    assert result["idle"].height == 2
    assert result.fixes["step_m"].sum() == pytest.approx(334, abs=0.5)


def test_a_compressed_file_is_as_if_unpacked():
    assert read_gps(INPUTS / "fixes.csv.gz").equals(read_gps(INPUTS / "two-stops.csv"))


@pytest.mark.parametrize("name", ["track.kml", "points.gpkg", "track.tcx", "owntracks.rec", "google-timeline.json"])
def test_three_fixes(name):
    fixes = read_gps(INPUTS / name)
    first = EIGHT_UTC - timedelta(hours="google" in name)
    assert fixes["time"].to_list() == every(first, 3, minutes=1)
    assert fixes["lat"].to_list() == pytest.approx([50, 50.009, 50.018], abs=1e-4)
    assert fixes.select("vehicle", "lon").unique().rows() == [(Path(name).stem, 8)]


def test_nmea_without_dates():
    fixes = read_gps(INPUTS / "gga-only.nmea", origin="2025-01-15")
    assert fixes["time"].to_list() == every(EIGHT_UTC, 3, seconds=1)
    assert fixes.select("lat", "lon").row(0) == (50, 8)


def test_a_log_parted_by_spaces():
    log = read_table(INPUTS / "casas-spaces.txt")
    assert (log.height, log.row(3)) == (7, (datetime(2025, 1, 15, 0, 30, 19), "T002", "20", None, None))
    assert log.row(5)[1:] == ("M001", "OFF", "Sleeping", "end")


def test_epcis_in_xml():
    reads = read_rfid(INPUTS / "epcis.xml")
    assert reads.select("time", pl.col("tag").str.tail(8)).rows() == [(EIGHT_UTC, "000001.1"), (EIGHT_UTC, "000001.2")]


def test_series_deep_in_json():
    table = read_table(INPUTS / "usgs-waterml.json")
    assert table.select("name", "value").rows() == [("gauge1", 10), ("gauge1", 11), ("gauge2", 10), ("gauge2", 11)]
    assert table["time"][0] == EIGHT_UTC + timedelta(hours=5)


def test_a_whole_trip_in_a_cell_is_refused_without_advice_that_cannot_work():
    with pytest.raises(DataError, match="each cell of 'POLYLINE' holds a whole line") as refusal:
        read_gps(INPUTS / "polyline-trips.csv")
    assert "=" not in str(refusal.value).removeprefix(str(INPUTS))
