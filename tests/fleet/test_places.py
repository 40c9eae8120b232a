import numpy as np
import polars as pl
import pytest

from cerlab import CerlabError, CerlabWarning, fleet
from tests.needs import real_data


def haversine(fixes, places):
    lat, lon = np.radians(fixes["lat"].to_numpy())[:, None], np.radians(fixes["lon"].to_numpy())[:, None]
    to_lat, to_lon = np.radians(places["lat"].to_numpy()), np.radians(places["lon"].to_numpy())
    half = np.sin((lat - to_lat) / 2) ** 2 + np.cos(lat) * np.cos(to_lat) * np.sin((lon - to_lon) / 2) ** 2
    return 2 * 6_371_008.8 * np.arcsin(np.sqrt(half))


def points(*pairs):
    return pl.DataFrame(pairs, schema={"lat": pl.Float64, "lon": pl.Float64}, orient="row")


BOXES = {
    "city": ((52.4, 52.6), (13.3, 13.5)),
    "180th meridian": ((-17.1, -16.9), (179.9, 180.1)),
    "north pole": ((89.9, 90), (-180, 180)),
    "south pole": ((-90, -89.95), (0, 360)),
    "null island": ((-0.1, 0.1), (-0.1, 0.1)),
    "globe": ((-90, 90), (-180, 180)),
}


@pytest.mark.parametrize("within_m", [40, 300, 5000, 900_000, float("inf")])
@pytest.mark.parametrize("box", BOXES)
def test_agrees_with_trying_every_pair(box, within_m):
    rng, (lats, lons) = np.random.default_rng(5), BOXES[box]
    fixes, places = (pl.DataFrame({"lat": rng.uniform(*lats, n), "lon": rng.uniform(*lons, n)}) for n in (600, 400))
    places = places.with_columns((pl.col("lon") + 180) % 360 - 180)
    distances = haversine(fixes, places)
    near = distances.min(axis=1) <= within_m
    found = fleet.add_places(fixes, places, within_m=within_m)
    assert found["place"].fill_null(-1).to_list() == np.where(near, distances.argmin(axis=1), -1).tolist()
    assert found["place_m"].drop_nulls().to_numpy() == pytest.approx(distances.min(axis=1)[near], abs=1e-4)
    assert found.select("lat", "lon").equals(fixes)


def test_many_fixes_keep_their_order_across_threads():
    place = np.random.default_rng(1).integers(0, 50, 600_000)
    places = pl.DataFrame({"lat": np.arange(50.0), "lon": 3.0})
    assert np.array_equal(fleet.add_places(places[place], places, within_m=10)["place"], place)


def test_the_distance_is_inclusive_and_the_first_of_equals_counts():
    places = points((1, 1), (0, 0.001), (0, 0.001))
    meters = fleet.add_places(points((0, 0)), places, within_m=200)["place_m"][0]
    assert fleet.add_places(points((0, 0)), places, within_m=meters)["place"][0] == 1
    assert fleet.add_places(points((0, 0)), places, within_m=meters - 1e-6)["place"][0] is None
    assert fleet.add_places(points((1, 1)), places, within_m=0).row(0) == (1, 1, 0, 0)


def test_missing_positions_match_nothing():
    fixes, places = points((None, 1), (1, 1), (float("nan"), 1)), points((None, None), (1, 1))
    assert fleet.add_places(fixes, places, within_m=100)["place"].to_list() == [None, 1, None]
    assert fleet.add_places(fixes, points(), within_m=100)["place_m"].null_count() == 3
    assert fleet.add_places(points(), places, within_m=100).columns == ["lat", "lon", "place", "place_m"]


@pytest.mark.parametrize(
    ("places", "within_m", "message"),
    [
        (points((1, 1)), -1, "0 or more"),
        (points((1, 1)), float("nan"), "0 or more"),
        (points((1, 1)), "300m", "number of meters"),
        (points((120, 1)), 300, "lat must be from -90 to 90.*120"),
        (points((1, 1)).rename({"lat": "y"}), 300, "no column 'lat'"),
        (pl.DataFrame({"lat": ["north"], "lon": [1.0]}), 300, "lat must be a number.*'north'"),
    ],
)
def test_bad_input_is_named(places, within_m, message):
    with pytest.raises(CerlabError, match=message):
        fleet.add_places(points((1, 1)), places, within_m=within_m)


def test_envirocar_rows_near_german_stations():
    rows = pl.read_csv(real_data("gps/envirocar/envirocar_points.csv"))
    with pytest.warns(CerlabWarning, match="latitude first"):
        stations = fleet.read_places(real_data("stations/Tankstellen.csv"))
    counts = [fleet.add_places(rows, stations, within_m=meters)["place"].count() for meters in (100, 300, 500)]
    assert counts == [190, 856, 1652]
    first = fleet.add_places(rows.head(1), stations, within_m=2000)
    assert first["place_m"][0] == pytest.approx(1685.7, abs=0.05)
    assert str(stations.row(first["place"][0])[2]) == "5851"
    elsewhere = fleet.read_places(real_data("stations/uganda_fuel_stations.geojson"))
    assert fleet.add_places(rows, elsewhere, within_m=300)["place"].count() == 0
