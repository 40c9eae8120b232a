import json
from datetime import UTC, datetime, timedelta
from functools import reduce

import polars as pl
import pytest

from cerlab.core.errors import CerlabWarning, DataError
from cerlab.readers import load_report, read_gps, read_places

START = datetime(2024, 3, 15, 10, tzinfo=UTC)


def drive(count=60, step=5, **columns):
    """One car going north at 72 km/h."""
    times = [START + timedelta(seconds=step * at) for at in range(count)]
    lats = [50 + step * at * 0.02 / 111.195 for at in range(count)]
    return pl.DataFrame({"vehicle": "007", "time": times, "lat": lats, "lon": 7.51234} | columns)


@pytest.mark.parametrize(
    "header",
    [
        "vehicle_id,timestamp,latitude,longitude,speed_kmh,bearing",
        "Device ID,GPS Time,GPS Latitude,GPS Longitude,Speed (km/h),Course",
        "PLATE,DATETIME,LAT,LNG,SPEEDKMH,HEADING",
        "vehicleId,recordedAt,position.lat,position.lon,speedKph,headingDeg",
        "Fahrzeug,Zeit,Breitengrad,Längengrad,Geschwindigkeit [km/h],Kurs [°]",
        "id,ts,lat_deg,long_deg,velocity_km_h,azimuth",
    ],
)
def test_usual_names(saved, header):
    expected = drive(speed_kmh=72.0, heading_deg=1.5)
    assert read_gps(saved(header + "\n" + expected.write_csv(include_header=False))).equals(expected)


def test_hints_name_other_columns():
    odd = drive(v=20.0).rename({"vehicle": "who", "lat": "a", "lon": "b"})
    with pytest.raises(DataError, match=r"no latitude column among: who, time, a, b, v. Name it with lat="):
        read_gps(odd)
    assert read_gps(odd, vehicle="WHO", lat="a", lon="b", speed="v", speed_unit="m/s").equals(drive(speed_kmh=72.0))


@pytest.mark.parametrize(("unit", "value"), [("km/h", 72), ("m/s", 20), ("mph", 44.7387), ("knots", 38.8769)])
def test_the_positions_tell_the_unit_of_speed(unit, value):
    with pytest.warns(CerlabWarning, match=f"states no unit and is read as {unit}"):
        assert read_gps(drive(speed=value))["speed_kmh"][0] == pytest.approx(72, abs=0.001)
    assert read_gps(drive(speed=f"{value} {unit}"))["speed_kmh"][0] == pytest.approx(72, abs=0.001)


def test_a_speed_that_the_positions_contradict():
    with pytest.raises(DataError, match=r"labeled km/h.*which means m/s. Give speed_unit="):
        read_gps(drive(speed_kmh=20.0))
    with pytest.warns(CerlabWarning, match=r"3.60 times the column"):
        assert read_gps(drive(speed_kmh=20.0), speed_unit="km/h")["speed_kmh"][0] == 20
    for unclear in (drive(speed=7.2), drive(1, speed=50)):
        with pytest.raises(DataError, match=r"states no known unit.*speed_unit="):
            read_gps(unclear)
    assert "speed_kmh" not in read_gps(drive(speed=7.2), speed=False).columns


def test_each_file_has_its_own_unit_and_overlaps_count_once(saved):
    files = [saved(drive(speed=20).write_csv(), "a.csv"), saved(drive(speed=72, count=70)[50:].write_csv(), "b.csv")]
    with pytest.warns(CerlabWarning, match="10 rows set aside: repeats a vehicle and time of another file"):
        assert read_gps(files)["speed_kmh"].to_list() == [72] * 70


def test_fuel():
    assert read_gps(drive(fuel_l=30))["fuel"][0] == 30
    assert read_gps(drive(fuel_gal=10))["fuel"][0] == pytest.approx(37.854, abs=0.001)
    assert read_gps(drive(fuel_level="40%"))["fuel_share"][0] == 0.4
    assert read_gps(drive(soc=40), fuel="soc", fuel_unit="%", tank_size=50)["fuel"][0] == 20
    with pytest.warns(CerlabWarning, match="read as a share of the tank"):
        assert read_gps(drive(fuel_level=0.4))["fuel_share"][0] == 0.4
    assert "fuel" not in read_gps(drive(fuel="diesel")).columns


def test_bad_rows_are_set_aside_and_counted(saved):
    good = drive(8)
    bad = [good[1], good[2].with_columns(lat=0.0, lon=0.0), good[3].with_columns(lat=91.0)]
    bad += [good[4].with_columns(lon=pl.lit(None, pl.Float64)), good[5].with_columns(vehicle=pl.lit(""))]
    with pytest.warns(CerlabWarning, match="1 row set aside: at 0,0"):
        fixes = read_gps(saved(pl.concat([good.reverse(), *bad]).write_csv()))
    assert fixes.equals(good)
    assert dict(load_report(fixes).set_aside.select("row", "reason").rows()) == {
        10: "repeats a vehicle and time",
        11: "at 0,0",
        12: "out of range",
        13: "no position",
        14: "no vehicle",
    }


def test_vehicles_are_not_mixed_up():
    two = pl.concat([drive(), drive(vehicle="008", lon=9.0)]).rename({"vehicle": "who"})
    with pytest.raises(DataError, match=r"second place at one time.*vehicle="):
        read_gps(two)
    with pytest.raises(DataError, match=r"several vehicles.*vehicle="):
        read_gps(two.with_columns(pl.col("time") + pl.duration(seconds=pl.col("lon").cast(int))))
    assert read_gps(two.sort("time"), vehicle="who")["vehicle"].to_list() == ["007"] * 60 + ["008"] * 60


def test_a_row_number_is_no_vehicle(saved):
    fixes = read_gps(saved(drive().drop("vehicle").with_row_index("id").write_csv(), "monday.csv"))
    assert fixes["vehicle"].unique().to_list() == ["monday"]


def test_times_that_lost_their_seconds(saved):
    with pytest.raises(DataError, match="lost their seconds"):
        read_gps(saved(drive().write_csv(datetime_format="%m/%d/%Y %H:%M")))


def test_a_clock_change_needs_the_zone():
    instants = drive(40, 300).with_columns(pl.col("time") + (datetime(2024, 10, 26, 23, 30, tzinfo=UTC) - START))
    local = instants.with_columns(pl.col("time").dt.convert_time_zone("Europe/Berlin"))
    bare = local.with_columns(pl.col("time").dt.replace_time_zone(None))
    with pytest.raises(DataError, match=r"an hour occurs twice. Give its zone"):
        read_gps(bare)
    assert read_gps(bare, zone="Europe/Berlin").equals(local)


@pytest.mark.parametrize(
    "text",
    [
        "lat;lon\n-33,5;-70,25",
        "Latitude,Longitude\n33.5 S,W70.25°",
        "E/W,lon,N/S,lat\nW,70.25,S,33.5",
        "lat,N/S,lon,E/W\n33.5,S,70.25,W",
        "lat\tlon\n33°30'00\"S\t70°15.0'W",
        "lat,lon\n-33.5,289.75",
        "WKT,name\nPOINT (-70.25 -33.5),a",
        "geom,name\nSRID=4326;POINT Z(-70.25 -33.5 9),a",
        '{"type": "Feature", "properties": {}, "geometry": {"type": "Point", "coordinates": [-70.25, -33.5, 9]}}',
        '<gpx version="1.1"><wpt lat="-33.5" lon="-70.25"><name>a</name></wpt></gpx>',
    ],
)
def test_positions(saved, text):
    assert read_places(saved(text + "\n")).select("lat", "lon").rows() == [(-33.5, -70.25)]


@pytest.mark.parametrize(
    ("text", "position", "said"),
    [
        ("1;Depot;51.5012;7.2534", (51.5012, 7.2534), "no header, so coordinates are read latitude first"),
        ("51.5,7.25", (51.5, 7.25), "latitude first"),
        ("-122.4194,37.7749,1.859", (37.7749, -122.4194), "longitude first"),
        ('name,where\na,"51.5, 7.25"', (51.5, 7.25), "latitude first"),
        ("X,Y\n7.25,51.5", (51.5, 7.25), "'X' as longitude"),
    ],
)
def test_an_assumed_order_is_said(saved, text, position, said):
    with pytest.warns(CerlabWarning, match=said):
        assert read_places(saved(text + "\n")).select("lat", "lon").rows() == [position]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("lat,lon\n515012,72534", "dropped their decimal points"),
        ("x,y\n404123.5,5757321.2", "projected"),
        ("lat,lon\n-122.4,37.7", "swapped"),
        ("0.1234,51.5012,7.2534", "names=.*lat= and lon="),
    ],
)
def test_coordinates_that_cannot_be_mapped(saved, text, cause):
    with pytest.raises(DataError, match=cause):
        read_places(saved(text + "\n"))


def test_places_may_share_a_position(saved):
    with pytest.warns(CerlabWarning, match="1 row set aside: repeats an earlier row"):
        places = read_places(saved("name,lat,lon,zip\na,1.5,2,01067\nb,1.5,2,01067\na,1.5,2,01067\n"))
    assert places.rows() == [(1.5, 2, "a", "01067"), (1.5, 2, "b", "01067")]


def test_an_area_is_read_as_its_center(saved):
    area = {"type": "Polygon", "coordinates": [[[7, 50], [9, 50], [9, 52], [7, 50]]]}
    features = [{"type": "Feature", "properties": {"name": "yard"}, "geometry": area}]
    with pytest.warns(CerlabWarning, match="center"):
        assert read_places(saved(json.dumps({"features": features}))).rows() == [(51, 8, "yard")]


def gpx(**tracks):
    point = '<trkpt lat="50" lon="7"><time>2024-03-15T{}</time></trkpt>'
    parts = (
        f"<trk><name>{name}</name><trkseg>{''.join(map(point.format, times))}</trkseg></trk>"
        for name, times in tracks.items()
    )
    return f'<?xml version="1.0"?><gpx version="1.1">{"".join(parts)}</gpx>'


def test_gpx_keeps_offsets_and_fractions(saved):
    fixes = read_gps(saved(gpx(ride=["10:00:00-05:00", "15:00:00.250Z", "15:00:01.123456789Z"])))
    assert [(time - START).total_seconds() for time in fixes["time"]] == [18000, 18000.25, 18001.123456]


def test_gpx_tracks_are_vehicles_only_if_they_overlap(saved):
    out = ["10:00:00Z", "10:02:00Z"]
    assert set(read_gps(saved(gpx(a=out, b=["10:01:00Z"])))["vehicle"]) == {"a", "b"}
    assert set(read_gps(saved(gpx(a=out, b=["11:00:00Z"]), "car.gpx"))["vehicle"]) == {"car"}


def rmc(clock, status="A"):
    body = f"GNRMC,{clock},{status},3330.000,S,07015.000,W,10.0,84.4,150324,,,A"
    return f"${body}*{reduce(int.__xor__, body.encode()):02X}\r\n"


def test_nmea(saved):
    log = rmc("100000.50") + rmc("100001", "V") + rmc("100002").replace("3330", "3331")
    with pytest.warns(CerlabWarning, match=r"(?s)wrong checksum.*had no fix"):
        fixes = read_gps(saved(log, "log.txt"))
    assert fixes.rows() == [("log", START + timedelta(seconds=0.5), -33.5, -70.25, 18.52, 84.4)]
    with pytest.raises(DataError, match="truncated"):
        read_gps(saved(log + rmc("100003")[:30]))


@pytest.mark.parametrize("source", ["vehicle,time,lat,lon,speed\n", drive(speed=1.0).clear()], ids=["file", "frame"])
def test_no_rows_give_an_empty_frame(saved, source):
    with pytest.warns(CerlabWarning, match="no rows"):
        fixes = read_gps(saved(source) if isinstance(source, str) else source)
    assert fixes.columns == ["vehicle", "time", "lat", "lon", "speed_kmh"]
    assert fixes.dtypes == [pl.String, pl.Datetime, pl.Float64, pl.Float64, pl.Float64]
    assert fixes.is_empty()


def test_a_timed_line_is_a_track(saved):
    line = {"type": "LineString", "coordinates": [[7, 50], [7, 50.001]]}
    times = {"coordTimes": ["2024-03-15T10:00:00Z", "2024-03-15T10:00:05Z"]}
    fixes = read_gps(saved(json.dumps({"type": "Feature", "properties": times, "geometry": line}), "car.json"))
    assert fixes.rows() == [("car", START, 50, 7), ("car", START + timedelta(seconds=5), 50.001, 7)]


def test_fixes_without_a_header(saved):
    fixes = pl.concat([drive(), drive(vehicle="008", lon=9.12345)])
    with pytest.warns(CerlabWarning, match=r"(?s)latitude first.*vehicle: from 'column_1'"):
        assert read_gps(saved(fixes.write_csv(include_header=False))).equals(fixes)


def test_long_runs_of_vehicles_are_put_in_order():
    def run(vehicle, first):
        seconds = pl.int_range(first, first + 2000, eager=True) + 1_700_000_000
        return pl.DataFrame({"vehicle": vehicle, "time": seconds, "lat": 50.5, "lon": 8.5, "n": range(2000)})

    given = pl.concat([run("b", 0), run("c", 0), run("a", 0), run("b", 2000)])
    assert read_gps(given).select("vehicle", "n").equals(given.sort("vehicle", "time").select("vehicle", "n"))
