"""Other files of the kinds that `test_inputs` has one of each."""

import gzip
import json
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import pyogrio.raw
import pytest
import shapely
import xlsxwriter

from cerlab.core.errors import CerlabNote, CerlabWarning, DataError
from cerlab.readers import load_report, read_gps, read_places, read_rfid, read_table
from tests.core.test_archives import zipped
from tests.needs import real_data
from tests.readers.test_advice import workbook
from tests.readers.test_gps import START, drive

pytestmark = pytest.mark.filterwarnings("ignore::cerlab.core.errors.CerlabWarning")
TEN = datetime(2024, 3, 15, 10)


@pytest.mark.parametrize(
    "others",
    [{"unit": "km/h"}, {"oil.unit": "x"}, {"engine.id": 4}, {"wind.speed": 3.0}, {"wind.direction": range(60)}],
)
def test_a_part_of_a_name_gives_no_role(others):
    fixes = read_gps(drive(**others).drop("vehicle"))
    assert (fixes.columns, fixes["vehicle"][0]) == (["vehicle", "time", "lat", "lon", *others], "vehicle")


def test_a_unit_in_a_column_of_its_own():
    assert read_gps(drive(1, speed=20, speed_unit="m/s"))["speed_kmh"].item() == 72
    with pytest.raises(DataError, match="in m/s and in km/h"):
        read_gps(drive(2, speed=[20, 72], speed_unit=["m/s", "km/h"]))


@pytest.mark.parametrize("name", ["Fuel Tank Level (l)", "Tank (l)", "fuel_volume_liters", "Fuel (l) (CAN)"])
def test_names_of_fuel(name):
    assert read_gps(drive(2, **{name: 30}))["fuel"].to_list() == [30, 30]


@pytest.mark.parametrize(
    ("header", "cell"),
    [("stamp", "2024031510"), ("MESS_DATUM", "2024031510:00"), ("time", "20240315100000000"), ("Date", "202403151000")],
)
def test_digits_with_the_year_first(saved, header, cell):
    assert read_table(saved(f"{header};n\n{cell};1\n"))["time"].to_list() == [TEN]


@pytest.mark.parametrize(
    ("text", "form"),
    [
        ("date,time\n150324,10:00:00\n", "%d%m%y %H:%M:%S"),
        ("date,time\n15032024,100000\n", "%d%m%Y %H%M%S"),
        ("timestamp,n\n240315090000,1\n240315100000,1\n", "%y%m%d%H%M%S"),
    ],
)
def test_other_digits_are_asked_about(saved, text, form):
    with pytest.raises(DataError, match=f"time_format='{form}' for 2024-03-15"):
        read_table(saved(text))
    assert read_table(saved(text), time_format=form)["time"][-1] == TEN


def test_leading_zeros_that_a_spreadsheet_dropped(saved):
    table = read_table(saved("date,time\n50324,12000\n"), time=["date", "time"], time_format="%d%m%y %H%M%S")
    assert table["time"].item() == datetime(2024, 3, 5, 1, 20)


def test_a_date_named_by_its_form_beside_a_temperature(saved):
    assert read_table(saved("YYYYMMDD,HH,T\n20240315,10,31\n")).rows() == [(TEN, 31)]


def test_a_format_with_a_zones_name(saved):
    assert read_table(saved("time,n\n075/2024 05:00 EST,1\n"), time_format="%j/%Y %H:%M %Z")["time"].item() == START


def test_places_keep_their_timed_lists_as_attributes(saved):
    station = {"position": {"lat": 1, "lon": 2}, "prices": [{"time": str(TEN)}] * 2}
    assert read_places(saved(json.dumps([station]))).select("lat", "lon").rows() == [(1, 2)]


def test_epochs_that_happen_to_spell_a_date(saved):
    assert read_table(saved("time,n\n1710101000,1\n1710101010,1\n"))["time"][0].year == 2024


@pytest.mark.parametrize(
    "text",
    [
        "time,tz\n2024-03-15 11:00,CET\n",
        "time,Time Zone\n2024-03-15 19:00,Asia/Tokyo\n",
        "time,utc_offset\n2024-03-15 15:30,5.5\n",
        "time,utc_offset\n2024-03-15 05:00,-05:00\n",
        "time,utc_offset\n2024-03-15 05:00,-0500\n",
        "time;utc_offset\n2024-03-15 06:00;−14 400\n",
        "time;utc_offset\n2024-03-15 11:00;+3600\n",
        "time,tz_cd\n2024-03-15 05:00,CDT\n2024-03-15 04:00,CST\n",
        "# Time zone: UTC+1\ntime,n\n2024-03-15 11:00,1\n",
        "Timezone,Europe/Berlin\ntime,a,b\n2024-03-15 11:00,1,2\n",
        "time,n\nFri Mar 15 11:00:00 CET 2024,1\n",
        '{"utc_offset_seconds": 3600, "hourly": {"time": ["2024-03-15T11:00"], "n": [1]}}',
    ],
)
def test_the_file_states_its_zone(saved, text):
    assert set(read_table(saved(text))["time"]) == {START}


@pytest.mark.parametrize("cell", ["EAST", "WEST", "3", "Depot"])
def test_an_area_is_no_time_zone(saved, cell):
    assert read_table(saved(f"time,zone\n{TEN},{cell}\n"))["time"].to_list() == [TEN]


def test_a_loggers_title_that_is_wider_than_its_table(saved):
    text = f'"TOA5","Site","CR300","7","Std.10","CPU:a","2","T"\nTIMESTAMP,RECORD,pH\nTS,RN,\n,,Smp\n{TEN},0,7.1\n'
    table = read_table(saved(text))
    assert (table.columns, table.rows()) == (["time", "RECORD", "pH"], [(TEN, 0, 7.1)])


def test_a_second_table_far_below_the_first(saved):
    hours = "".join(f"{TEN + timedelta(hours=at)},1.5,2\n" for at in range(400))
    path = saved(f"time,temperature,rain\n{hours}\ntime,sunshine\n2024-03-15,9.5\n2024-03-16,8.5\n")
    with pytest.warns(CerlabWarning, match="another table, which header=403 reads"):
        assert read_table(path)["temperature"].to_list() == [1.5] * 400
    assert read_table(path, header=403)["sunshine"].to_list() == [9.5, 8.5]


def test_commas_in_every_address(saved):
    table = read_table(saved("time,driver,address,n\n1,Ann,1 High St, Leeds,5\n2,Bob,Mill, 2 Low St, York,6\n"))
    assert table.drop("time").rows() == [("Ann", "1 High St, Leeds", 5), ("Bob", "Mill, 2 Low St, York", 6)]


def test_a_comma_that_may_be_in_either_column_is_not_guessed(saved):
    table = read_table(saved("time,from,via\n1,a,b\n2,a,b,c\n3,a,b\n"))
    assert load_report(table).set_aside["row"].to_list() == [3]


@pytest.mark.parametrize(
    ("name", "marks"),
    [("valid", [True, False]), ("Fix Quality", [1, 0]), ("status", ["A", "V"]), ("gps_status", ["3D", "No\xa0fix"])],
)
def test_marks_for_not_valid(name, marks):
    assert read_gps(drive(2, **{name: marks}))["time"].to_list() == [START]


def test_marks_about_something_else():
    assert read_gps(drive(status=[0, 1] * 30, fix=range(60))).height == 60


def test_a_code_is_a_speed_where_others_come_near():
    assert read_gps(drive(3, speed_kmh=[72, 255, 72]))["speed_kmh"].to_list() == [72, None, 72]
    assert read_gps(drive(3, speed_kmh=[250, 255, 250]))["speed_kmh"].to_list() == [250, 255, 250]
    assert read_gps(drive(3, speed_kmh=[72.0, 102.3, 72.0]))["speed_kmh"].to_list() == [72, 102.3, 72]


def test_readings_between_fixes_go_to_the_next(saved):
    fixes = json.loads(drive(3, step=30).drop("vehicle").write_json())
    levels = [{"at": 1, "timestamp": str(START + timedelta(seconds=at)), "value": 50 - at} for at in range(1, 45, 4)]
    read = read_gps(saved(json.dumps({"points": fixes, "fuel_liters": levels})))
    assert read["fuel"].to_list() == [None, 21, 9]


def test_ways_that_name_their_nodes(saved):
    corners = [{"type": "node", "id": at, "lat": at, "lon": 2 * at} for at in (1, 3)]
    way = {"type": "way", "id": 9, "nodes": [1, 3], "tags": {"name": "B"}}
    assert read_places(saved(json.dumps({"elements": [way, *corners]}))).select("lat", "lon").rows() == [(2, 4)]


def test_sheets_of_one_table_are_joined(saved):
    book = workbook(About=[["Flows"]], March=[["time", "flow"], [1, 2], [2, 3]], April=[["Time", "Flow"], [3, 4]])
    assert read_table(saved(book)).rows() == [(1, 2, "March"), (2, 3, "March"), (3, 4, "April")]


def test_day_numbers_in_a_1904_workbook(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "mac.xlsx", {"date_1904": True}) as book:
        page = book.add_worksheet()
        page.write_row(0, 0, ["time", "flow"])
        page.write_row(1, 0, [45366 - 1462 + 10 / 24, 1])
    for hints in ({}, {"time_unit": "excel"}):
        assert read_table(tmp_path / "mac.xlsx", **hints)["time"].item() == TEN


def test_a_thousand_columns(saved):
    names = [f"signal_{at}" for at in range(1000)]
    table = read_table(saved(f"time,{','.join(names)}\n1{',2.5' * 1000}\n\nTotal{',2.5' * 1000}\n"))
    assert (table.columns, table.rows()) == (["time", *names], [(1, *[2.5] * 1000)])


def test_decimals_in_parquet(tmp_path):
    columns = {"lat": [Decimal("50.100001")], "lon": [Decimal("7.5")], "cost": [Decimal("0.10")], "n": [Decimal(3)]}
    pl.DataFrame({"time": [TEN], "vehicle": [Decimal(10**20)]} | columns).write_parquet(tmp_path / "a.parquet")
    assert read_gps(tmp_path / "a.parquet").rows() == [(str(10**20), TEN, 50.100001, 7.5, 0.1, 3)]


def test_sparse_fixes_that_lost_their_seconds(saved):
    fixes = read_gps(real_data("gps/capmetro/2016-03-22.csv"))
    with pytest.raises(DataError, match="lost their seconds"):
        read_gps(saved(fixes.write_csv(datetime_format="%m/%d/%Y %H:%M")))


def test_a_few_fixes_in_one_minute_show_lost_seconds(saved):
    with pytest.raises(DataError, match=r"10 of 60 rows.*lost their seconds"):
        read_gps(saved(drive(step=50).write_csv(datetime_format="%m/%d/%Y %H:%M")))


def test_an_archive_of_tracks(saved):
    track = drive(2).drop("vehicle").write_csv()
    files = {"README.md": "Two vans", "vans/a.csv": track, "vans/b.csv.gz": gzip.compress(track.encode())}
    assert read_gps(saved(zipped(files), "vans.zip"))["vehicle"].to_list() == list("aabb")
    with pytest.raises(DataError, match=r"vans\.zip/vans/a\.csv: there is no column 'x'"):
        read_gps(saved(zipped(files), "vans.zip"), lat="x")


def test_a_projected_shapefile_in_an_archive(saved, tmp_path):
    geometries = shapely.to_wkb([shapely.box(499_990, 5_538_620, 500_010, 5_538_640)])
    names = [np.array(["yard"], object)]
    pyogrio.raw.write(tmp_path / "a.shp", geometries, names, ["name"], crs="EPSG:25832", geometry_type="Polygon")
    archive = saved(zipped({file.name: file.read_bytes() for file in tmp_path.glob("a.*")}), "places.zip")
    assert read_places(archive).rows() == [(pytest.approx(50, abs=1e-4), pytest.approx(9), "yard")]
    with pytest.raises(DataError, match=r"places\.zip/a\.shp: it holds lines or areas"):
        read_gps(archive)


def test_placemarks_with_times(saved):
    mark = "<Placemark><name>{0}</name><TimeStamp><when>2024-03-15T10:0{0}:00Z</when></TimeStamp>{1}</Placemark>"
    marks = [mark.format(at, f"<Point><coordinates>7.5,50.00{at}</coordinates></Point>") for at in (0, 1)]
    path = saved(zipped({"doc.kml": f"<kml><Document>{''.join(marks)}</Document></kml>"}), "van.kmz")
    assert read_gps(path).select("time", "lat").rows() == [(START, 50), (START + timedelta(minutes=1), 50.001)]


def test_records_in_any_xml(saved):
    fix = f'<fix time="{TEN}"><pos lat="50.5" lon="7.5"/><value name="rpm">900</value></fix>'
    fixes = read_gps(saved(f'<fleet><truck id="a">{fix}</truck><truck id="b">{fix}</truck></fleet>'))
    assert (fixes.columns[4:], fixes.rows()) == (["rpm"], [(name, TEN, 50.5, 7.5, 900) for name in "ab"])
    with pytest.raises(DataError, match="declares entities"):
        read_table(saved('<!DOCTYPE a [<!ENTITY b "c">]><a time="1">&b;</a>'))


def test_further_values_in_gpx(saved):
    point = f'<trkpt lat="50" lon="7"><time>{TEN}Z</time><extensions><rpm>900</rpm></extensions></trkpt>'
    assert read_gps(saved(f'<gpx version="1.1"><trk><trkseg>{point}</trkseg></trk></gpx>'))["rpm"].count() == 1


EVENT = {"type": "ObjectEvent", "eventTime": f"{TEN}Z", "epcList": ["a"], "action": "OBSERVE"}


@pytest.mark.parametrize("identity", [{}, {"eventID": "urn:uuid:1"}])
def test_a_withdrawn_epcis_event(saved, identity):
    declaration = EVENT | identity | {"errorDeclaration": {"declarationTime": "2024-03-16T10:00:00Z"}}
    events = [EVENT | identity, EVENT | {"epcList": ["b"]}, declaration]
    reads = read_rfid(saved(json.dumps({"epcisBody": {"eventList": events}})))
    assert reads["tag"].to_list() == ["b"]
    assert load_report(reads).set_aside["row"].to_list() == [1, 3]


def test_every_value_of_an_epcis_sensor(saved):
    report = {"type": "Temperature", "minValue": 1, "maxValue": 3.5, "meanValue": 2, "booleanValue": False}
    in_json = json.dumps(EVENT | {"sensorElementList": [{"sensorReport": [report]}]})
    attributes = " ".join(f'{key}="{json.dumps(value).strip(chr(34))}"' for key, value in report.items())
    in_xml = (
        f"<EPCISDocument><ObjectEvent><eventTime>{TEN}Z</eventTime><epcList><epc>a</epc></epcList><sensorElementList>"
        f"<sensorElement><sensorReport {attributes}/></sensorElement></sensorElementList></ObjectEvent></EPCISDocument>"
    )
    for text in (in_json, in_xml):
        reads = read_rfid(saved(text))
        assert reads["time"].item() == TEN.replace(tzinfo=UTC)
        assert reads["sensorReport"].to_list() == [[report | dict.fromkeys(["time", "value", "uom"])]]


def test_an_epcis_event_withdrawn_in_a_later_file(saved):
    first = saved(json.dumps([EVENT, EVENT | {"epcList": ["b"]}]), "monday.json")
    second = saved(json.dumps([EVENT | {"errorDeclaration": {"reason": "did_not_occur"}}]), "tuesday.json")
    assert read_rfid([first, second])["tag"].to_list() == ["b"]


@pytest.mark.parametrize(
    ("head", "hints", "hour"),
    [
        ("Time (EST)", {}, 15),
        ("Time (EST)", {"zone": "UTC"}, 15),
        ("Time (EST)", {"zone": "America/New_York"}, 14),
        ("Time (CST)", {"zone": "America/Chicago"}, 15),
        ("time_pst", {}, 18),
        ("Time (UTC+1)", {}, 9),
        ("Time (UTC − 2)", {}, 12),
        ("Time [GMT+5.5]", {}, 4.5),
        ("Timestamp (Europe/Berlin)", {}, 8),
        ("# All times are in UTC\ntime", {}, 10),
    ],
)
def test_a_zone_in_the_header(saved, head, hints, hour):
    table = read_table(saved(f"{head},n\n2024-07-15 10:00,1\n"), **hints)
    assert table["time"].item() == datetime(2024, 7, 15, tzinfo=UTC) + timedelta(hours=hour)


@pytest.mark.parametrize("header", ["Time (CST)", "Time (CET/CEST)"])
def test_a_header_that_leaves_the_zone_open(saved, header):
    with pytest.warns(CerlabWarning, match="Give zone="):
        assert read_table(saved(f"{header},n\n{TEN},1\n"))["time"].item() == TEN


@pytest.mark.parametrize(
    ("offset", "hours"), [("-14.400", -4), ("-14,400", -4), ("-1,44E+04", -4), ("3.600", 1), ("9.000", 2.5)]
)
def test_an_offset_as_a_spreadsheet_saves_it(saved, offset, hours):
    title = f"latitude;utc_offset_seconds;timezone\n40,5;{offset};America/New_York\n\n"
    table = read_table(saved(f"{title}time;t\n2025-01-15T10:00;1,5\n2025-01-15T11:00;2,5\n"))
    assert table["time"][0] == datetime(2025, 1, 15, 10, tzinfo=UTC) - timedelta(hours=hours)


def test_names_and_units_in_two_rows_of_comments(saved):
    path = saved(
        "#YY  MM DD hh mm WDIR WSPD GST  WVHT   DPD   APD MWD   PRES  ATMP  VIS  TIDE\n"
        "#yr  mo dy hr mn degT m/s  m/s     m   sec   sec degT   hPa  degC  nmi    ft\n"
        "2024 03 15 10 00  270 5.0  6.0  1.20  8.00  5.10 260 1013.0   3.1  9.0  1.00\n"
        "2024 03 15 10 10  999 5.1  6.0  1.20  8.00  5.10 260 1013.0   3.2  9.0  1.00\n"
        "2024 03 15 10 20  280 5.1  6.0  1.20  8.00  5.10 260 1013.0   3.2  9.0  1.00\n"
    )
    with pytest.warns(CerlabWarning, match="999 in 'WDIR' stands for no reading"):
        table = read_table(path)
    assert table.select("time", "WDIR", "WSPD").row(1) == (TEN + timedelta(minutes=10), None, 5.1)
    assert load_report(table).units["ATMP"] == "degC"


@pytest.mark.parametrize(
    ("text", "hints"),
    [
        ("YEAR,DOY,HR,t\n2024,75,10,1\n", {}),
        ("year,month,day,hour,mm\n2024,3,15,10,4\n", {}),
        ("date,time\n2024075,10:00\n", {"time_format": "%Y%j %H:%M"}),
        ("Date,Time\n20240315,1000\n", {"time": ["Date", "Time"], "time_format": "%Y%m%d %H%M"}),
    ],
)
def test_other_calendars(saved, text, hints):
    assert read_table(saved(text), **hints)["time"].item() == TEN


def test_a_year_and_its_day_are_no_plain_number(saved):
    with pytest.raises(DataError, match="time_format='%Y%j' for 2024-03-15"):
        read_table(saved("date,n\n2024075,1\n2024076,1\n"))


def test_codes_for_an_unknown_heading_and_level():
    fixes = read_gps(drive(3, course=[10, -1, 350], fuel_percent=[40, 255, 101]))
    assert fixes.select("heading_deg", "fuel_share").rows() == [(10, 0.4), (None, None), (350, 1.01)]
    assert read_gps(drive(2, course=[-1, -90]))["heading_deg"].to_list() == [359, 270]


def test_a_speed_in_a_rare_unit():
    assert read_gps(drive(**{"speed (cm/s)": 2000}))["speed_kmh"][0] == pytest.approx(72)


def test_two_speakers_in_one_cue(saved):
    cues = read_table(saved("WEBVTT\n\n00:01.000 --> 00:02.000\n<v Ann>Hi</v>\n<v Bo>Yo\n"))
    assert cues.select("speaker", "text").rows() == [("Ann", "Hi"), ("Bo", "Yo")]


def test_only_a_load_that_loses_nothing_gives_a_quiet_note():
    with pytest.warns(CerlabNote, match="read as km/h"):
        read_gps(drive(speed=72))
    with pytest.warns(CerlabWarning, match="^the frame: there is no fuel") as caught:
        read_gps(drive(speed=72, fuelLevel=40))
    assert [warning.category for warning in caught] == [CerlabWarning]


def test_one_value_with_a_flag_gives_away_the_others(saved):
    table = read_table(saved(f'time,SLP,TMP\n{TEN},"10161,1","+0017,1"\n'))
    assert table.row(0) == (TEN, "10161,1", "+0017,1")
