"""A path works wherever a frame of fixes, stations, vehicles, zones or roads is expected."""

import json

import pytest

from cerlab import CerlabError, fleet
from tests.readers.test_gps import drive


def features(name, geometry_type, coordinates):
    geometry = {"type": geometry_type, "coordinates": coordinates}
    feature = {"type": "Feature", "properties": {"name": name, "maxspeed": "50"}, "geometry": geometry}
    return json.dumps({"type": "FeatureCollection", "features": [feature]})


@pytest.fixture
def paths(tmp_path):
    contents = {
        "fixes": drive(speed_kmh=72.0, fuel_l=[20.0] * 30 + [60.0] * 30).rename({"lat": "Latitude"}).write_csv(),
        "stations": "Name;Latitude;Longitude\nEsso;50,01;7,51234\n",
        "vehicles": "vehicle,tankSize\n007,80\n",
        "zones": features("town", "Polygon", [[[7, 49], [8, 49], [8, 50.02], [7, 50.02], [7, 49]]]),
        "roads": features("High Street", "LineString", [[7.51234, 49.9], [7.51234, 50.1]]),
    }
    for name, text in contents.items():
        (tmp_path / name).write_text(text)
    return {name: str(tmp_path / name) for name in contents}


def test_recognize_and_monitor(paths):
    result = fleet.recognize(**paths)
    assert result["highSpeed"].select("vehicle", "limit_kmh").rows() == [("007", 50)]
    assert result["inZone"]["zone"].to_list() == ["town"]
    assert result.fixes["place"].count() > 0
    monitor = fleet.Monitor(**{name: path for name, path in paths.items() if name != "fixes"}, window="1h")
    monitor.push(paths["fixes"])
    assert "highSpeed" in monitor.close()["fluent"]


def test_the_other_functions(paths):
    path, fixes = paths["fixes"], fleet.read_gps(paths["fixes"])
    for function in (fleet.refuelings, fleet.fuel_spent, fleet.trips):
        assert function(path).height == 1
        assert function(path).equals(function(fixes))
    assert fleet.encounters(path, within_m=10).is_empty()
    assert fleet.add_places(path, paths["stations"], within_m=60)["place"].count() == 1
    assert fleet.add_roads(path, paths["roads"])["road_limit_kmh"].to_list() == [50] * 60
    with pytest.raises(CerlabError, match=r"no file missing\.csv\. The folder searched was"):
        fleet.recognize("missing.csv")


def test_the_note_on_missing_fuel_leads_to_it():
    fixes = drive(Diesel=30)
    assert "give fuel= and fuel_unit= to fleet.read_gps" in "".join(fleet.recognize(fixes).notes)
    assert "fuel=" not in "".join(fleet.recognize(fleet.read_gps(fixes, fuel="Diesel", fuel_unit="l")).notes)
