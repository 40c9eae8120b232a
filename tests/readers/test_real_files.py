"""Public files, against values measured with other readers."""
# ruff: noqa: E501

from datetime import datetime

import polars as pl
import pytest

from cerlab.core.errors import CerlabWarning, DataError
from cerlab.readers import load_report, read_gps, read_places, read_rfid, read_table
from tests.needs import real_data

pytestmark = pytest.mark.filterwarnings("ignore::cerlab.core.errors.CerlabWarning")
MPH, KNOTS = 1.609344, 1.852

# rows, repeats, vehicles, first and last time, box, top speed in km/h
ENVIROCAR = (4492, 2, 8, "2018-09-23 20:24:28", "2020-03-25 17:02:42", (50.7930, 53.1179, 6.5709, 12.9605), 135.37)
GPS = {
    "envirocar/envirocar_points.csv": ENVIROCAR,
    "envirocar/tracks/*.json": ENVIROCAR,
    "driveplotr/nds_data.csv": (23187, 0, 28, "2019-05-23 20:54:11", "2019-06-20 02:02:44", (41.2248, 42.0093, -96.0945, -93.4963), 84.47 * MPH),
    "capmetro/2016-03-22.csv": (34030, 12244, 195, "2016-03-23 00:24:35", "2016-03-23 04:59:48", (30.1405, 30.5935, -97.8853, -97.6236), 48.73 * 3.6),
    "shapes/capmetro_2015-03-08.csv": (12354, 6, 140, "2015-03-08 07:40:54", "2015-03-09 04:59:43", (30.1543, 30.4819, -97.8771, -97.6264), 70 * MPH),
    "shapes/around-visnjan-with-car.gpx": (104, 0, 1, "2020-12-18 06:15:50", "2020-12-18 06:24:24", (45.2725, 45.2809, 13.7115, 13.7224), None),
    "shapes/20100403_Z205_Switzerland_short.txt": (226, 0, 1, "2010-04-03 13:10:32", "2010-04-03 13:14:16", (46.3142, 46.3162, 6.9355, 6.9410), 24.29 * KNOTS),
    "shapes/twizy_T1_07_01_2021.csv": (4535, 0, 1, "2021-07-01 10:34:36", "2021-07-01 11:50:10", (33.9769, 34.0318, -6.8662, -6.7250), 79.03),
    "shapes/liverpool_route14_outbound.csv": (1533, 0, 8, "2026-01-26 15:55:12", "2026-01-26 18:19:36", (53.4067, 53.4623, -2.9849, -2.8937), None),
    "shapes/mtk_logger_m241.csv": (1199, 78, 1, "2008-05-04 12:52:47", "2008-05-04 13:22:35", (41.7979, 41.8070, 12.6792, 12.7086), 66.34),
    "shapes/envirocar_2013_track.json": (1101, 0, 1, "2013-08-02 09:16:37", "2013-08-02 11:09:13", (49.9394, 51.0639, 11.9622, 13.6817), 165),
}  # fmt: skip

HINTS = {
    "shapes/twizy_T1_07_01_2021.csv": {"day_first": False},
    "shapes/capmetro_2015-03-08.csv": {"speed_unit": "mph"},
}


def span(frame):
    return f"{frame['time'].min():%Y-%m-%d %H:%M:%S}", f"{frame['time'].max():%Y-%m-%d %H:%M:%S}"


def box(frame):
    return frame["lat"].min(), frame["lat"].max(), frame["lon"].min(), frame["lon"].max()


def close(value):
    return pytest.approx(value, abs=1e-4)


@pytest.mark.parametrize("name", GPS)
def test_gps(name):
    rows, repeats, vehicles, first, last, corners, top = GPS[name]
    fixes = read_gps(real_data("gps") / name, **HINTS.get(name, {}))
    assert (fixes.height, load_report(fixes).set_aside.height) == (rows - repeats, repeats)
    assert (fixes["vehicle"].n_unique(), span(fixes)) == (vehicles, (first, last))
    assert box(fixes) == close(corners)
    assert (fixes["speed_kmh"].max() if "speed_kmh" in fixes.columns else None) == pytest.approx(top, abs=0.02)
    assert not {"fuel", "fuel_share"} & set(fixes.columns)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("shapes/twizy_T1_07_01_2021.csv", "day_first="),
        ("shapes/capmetro_2015-03-08.csv", "may be in mph or in knots.*speed_unit="),
        ("no-licence-seen/19drivers.csv", "times in 'TIME' were rounded, as a spreadsheet.*only 14 distinct"),
        ("no-licence-seen/19drivers.xlsx", "dropped their decimal points"),
    ],
)
def test_gps_that_is_refused(name, cause):
    with pytest.raises(DataError, match=cause):
        read_gps(real_data(f"gps/{name}"))


def test_stations():
    with pytest.warns(CerlabWarning, match="no header, so coordinates are read latitude first"):
        german = read_places(real_data("stations/Tankstellen.csv"))
    assert (german.height, box(german)) == (15226, (47.399458, 55.01589, 5.90102, 14.983898))
    assert (german["column_6"].str.len_chars() == 4).sum() == 1009
    ugandan = read_places(real_data("stations/uganda_fuel_stations.geojson"))
    assert (ugandan.height, box(ugandan)) == (18, close((3.00678, 3.03663, 30.91097, 30.91451)))


# rows, first and last time, and for some columns: count of numbers, mean, maximum
WATER = {
    "wwdata/201301.txt": (8640, "2013-01-01 00:05:00", "2013-01-31 00:00:00", {"Flow_total": (8594, 6618.7524, 30411.55273), "NH4_infl": (8591, 25.3938, None)}),
    "gecco2018/1_gecco2018_water_quality.csv": (139566, "2016-08-03 11:49:00", "2016-11-08 08:54:00", {"pH": (138522, 8.3664, None), "Leit": (138522, None, 646), "EVENT": (139566, 1726 / 139566, None)}),
    "dhi/wwtp.csv": (9868, "2023-11-07 09:00:00", "2025-02-18 00:00:00", {"flow": (9868, 1519.6272, 9152.8687)}),
    "dhi/dmi.csv": (11257, "2023-11-07 00:00:00", "2025-02-18 00:00:00", {"acc_precip": (11257, 1307.1 / 11257, 17.0)}),
    "pileaute/*.par": (4381, "2020-01-31 21:44:00", "2020-02-03 22:44:00", {}),
    "pileaute/2020-01-31_21-44-00.par": (1096, "2020-01-31 21:44:00", "2020-02-01 15:59:00", {"pH [pH]12.00-2.00_2": (1096, 7.6569, None), "NH4-N [ppm]19.80-0.10_2": (1096, 45.2701, None)}),
    "canary/Tutorial_Station_B.csv": (7200, "2006-02-21 00:00:00", "2006-05-31 23:40:00", {"B_PH_VAL": (7197, 7.2901, None), "B_COND_VAL": (None, None, 263.0)}),
    "kwb/example_NIVUS_PCM4.TXT": (904, "2014-03-27 10:04:00", "2014-03-28 16:16:00", {"Durchfluss [l/s]": (878, 0.8778, 6.682), "Füllstand [m]": (None, None, 0.073)}),
    "kwb/example_Ori_MLog_1.csv": (1570, "2013-05-08 11:50:00", "2013-05-14 00:20:00", {"Conduct [uS/cm]": (1570, 1.8587, 17.3), "Temp [C]": (1570, 16.3101, None)}),
}  # fmt: skip


@pytest.mark.parametrize("name", WATER)
def test_water(name):
    rows, first, last, signals = WATER[name]
    table = read_table(real_data("wastewater") / name)
    assert (table.height, span(table)) == (rows, (first, last))
    for signal, figures in signals.items():
        for read, right in zip(
            (table[signal].count(), table[signal].mean(), table[signal].max()), figures, strict=True
        ):
            assert right is None or read == close(right)


def test_every_bad_cell_is_a_missing_number():
    table = read_table(real_data("wastewater/wwdata/201301.txt"))
    assert table.null_count().sum_horizontal().item() == 156934
    assert all(dtype.is_numeric() for dtype in table.drop("time").dtypes)
    assert table.top_k(1, by="Flow_total")["time"].item() == datetime(2013, 1, 30, 14, 25)


def test_a_zone_untangles_the_repeated_hour():
    path = real_data("wastewater/gecco2018/1_gecco2018_water_quality.csv")
    with pytest.warns(CerlabWarning, match="an hour occurs twice"):
        assert read_table(path)["time"].n_unique() == 139566 - 60
    assert read_table(path, zone="Europe/Berlin")["time"].diff().dt.total_seconds().unique().to_list() == [None, 60]


@pytest.mark.parametrize(
    ("home", "firings", "activities", "last", "sensor", "count"),
    [
        ("D", (2772, 72), (295, 22), "2003-04-11 22:24:05", 68, 169),
        ("A", (1229, 14), (259, 8), "2008-03-23 19:04:46", 6, 240),
        ("C", (22700, 21), (234, 8), "2008-12-08 08:13:23", 5, 18717),
    ],
)
def test_homes(home, firings, activities, last, sensor, count):
    for kind, names, size in [("activities", "activity_names", activities), ("sensors", "sensor_names", firings)]:
        log = read_table(real_data(f"rfid/houses/house{home}.{kind}"), names=["start", "duration", "id"])
        assert (log.height, log["id"].n_unique()) == size
        path = real_data(f"rfid/houses/house{home}.{names}")
        assert read_table(path, names=["id", "name"], time=False).height == len(path.read_bytes().splitlines())
    assert (span(log)[1], (log["id"] == sensor).sum()) == (last, count)


def test_columns_aligned_with_tabs():
    sensors = read_table(real_data("rfid/ordonez/OrdonezA_Sensors.txt"))
    assert (sensors.height, (sensors["Location"] == "Seat").sum()) == (409, 81)
    with pytest.warns(CerlabWarning, match=r"3 row\(s\) end before they start.*row 72"):
        activities = read_table(real_data("rfid/ordonez/OrdonezA_ADLs.txt"))
    assert (activities.height, (activities["Activity"] == "Spare_Time/TV").sum()) == (248, 77)
    with pytest.raises(DataError, match="OrdonezA_Description"):
        read_table(real_data("rfid/ordonez/OrdonezA_Description.txt"))


def counts(column):
    return column.value_counts().sort(column.name)["count"].to_list()


def test_reader_logs():
    circle = read_rfid(real_data("rfid/reader/CircleTest0-1.csv"))
    assert (counts(circle["antenna"]), circle["rssi"].mean()) == ([156, 144, 97, 104], close(-62.0998))
    assert span(circle) == ("2025-05-19 19:10:42", "2025-05-19 19:11:11")
    assert circle["tag"].str.contains("^[0-9a-f]{24}$").all()
    names = ["folder", "epc", "time", "doppler", "rssi", "phase", "activity"]
    tags = read_rfid(real_data("rfid/reader/cwnu_0000_100_1.txt"), names=names)
    assert (tags.height, (tags["tag"] == "0015").sum(), tags["rssi"].mean()) == (376, 38, close(-66.4056))
    assert span(tags) == ("2022-06-19 09:13:11", "2022-06-19 09:13:16")
    names = ["time", "front", "up", "side", "antenna", "rssi", "phase", "frequency", "label"]
    worn = read_table(real_data("rfid/batteryless/d1p01M"), names=names, time_unit="s")
    assert (counts(worn["label"]), worn["rssi"].mean()) == ([114, 60, 220, 7], close(-57.4065))


def test_epcis():
    moves = read_rfid(real_data("rfid/epcis/Example_9.6.1-ObjectEvent.jsonld"))
    assert moves["bizStep"].to_list() == ["shipping", "shipping", "receiving"]
    assert span(moves) == ("2005-04-04 02:33:31", "2005-04-05 02:33:31")
    inspection = read_rfid(real_data("rfid/epcis/SensorDataExample1.jsonld"))
    assert inspection.select(pl.col("time").dt.hour(), pl.col("sensorReport").list.len()).rows() == [(14, 12)]
