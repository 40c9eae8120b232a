"""Vans drive east along one of two roads, with a fix every 100 m, and speed for one fix here and there."""

import json
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest

import cerlab
from cerlab import views
from tests.views.cases import oven, shown

FIXES = 200
DEGREES = 0.1 / 111.195  # 100 m on the equator
RULES = cerlab.Rules("""
initiatedAt(fast(V)=true, T) :- happensAt(fix(V, _, _, 1), T).
terminatedAt(fast(V)=true, T) :- happensAt(fix(V, _, _, 0), T).
""")


def trip(vehicle, road, fast_at, lon=0.0, day=0):
    step = np.arange(FIXES)
    place = {"lat": road / 10, "lon": (lon + step * DEGREES + 180) % 360 - 180}
    return pl.DataFrame(
        {"vehicle": vehicle, **place, "fast": np.isin(step, fast_at).astype(int), "time": 10.0 * step + 86_400 * day}
    )


def recognized(trips):
    return cerlab.recognize(RULES, {"fix": pl.concat(trips)})


def by_chance(rng, count):
    return rng.choice(FIXES, count, replace=False)


def traffic(seed, planted=(), lon=0.0):
    """A busy road with 150 vans and a quiet one with 10. Each van speeds at four random places."""
    rng = np.random.default_rng(seed)
    busy = [trip(f"busy {n}", 0, by_chance(rng, 4), lon) for n in range(150)]
    return recognized(busy + [trip(f"quiet {n}", 1, [*by_chance(rng, 4), *planted], lon) for n in range(10)])


@pytest.fixture(scope="module")
def found():
    return views.hotspots(traffic(0, planted=[100]))


def test_a_quiet_road_where_all_speed_beats_a_busy_one_with_more_episodes(found):
    first, second = found.table.head(2).iter_rows(named=True)
    assert (first["lat"], first["vehicles"], first["significant"]) == (0.1, 10, True)
    assert first["lon"] == pytest.approx(100 * DEGREES, abs=2.5 * DEGREES)
    assert first["distance_km"] == pytest.approx(10 * 0.5, rel=0.21)
    assert first["per_100km"] == pytest.approx(100 * first["episodes"] / first["distance_km"])
    assert second["episodes"] > first["episodes"] and found.table["significant"].sum() == 1


@pytest.mark.parametrize("seed", range(3))
def test_episodes_that_follow_the_traffic_make_no_hotspot(seed):
    assert not views.hotspots(traffic(seed)).table["significant"].any()


def test_the_street_of_a_driver_who_speeds_everywhere_is_no_hotspot():
    rng = np.random.default_rng(1)
    calm = [trip(f"calm {n}", 0, by_chance(rng, 1)) for n in range(100)]
    wild = [trip("wild", 1, by_chance(rng, 15), day=day) for day in range(15)]
    assert not views.hotspots(recognized(calm + wild)).table["significant"].any()


def test_many_episodes_on_one_visit_count_once_and_on_many_visits_count():
    others = [trip(f"van {n}", 0, [7 * n]) for n in range(20)]
    once = views.hotspots(recognized([*others, trip("one", 1, [100, 102])]))
    assert once.table.filter(lat=0.1).is_empty()
    daily = views.hotspots(recognized(others + [trip("one", 1, [100, 102], day=day) for day in range(8)]))
    assert daily.table.select("episodes", "visits", "vehicles", "significant").row(0) == (16, 8, 1, True)


def test_a_hotspot_on_the_180th_meridian_is_one_place():
    trips = [trip(f"van {n}", 0, [99 + 2 * (n % 2)], lon=180 - 100 * DEGREES) for n in range(10)]
    assert views.hotspots(recognized(trips)).table["episodes"].to_list() == [10]


def test_time_can_be_the_measure_and_filters_narrow_it():
    result = recognized([trip(f"van {n}", 0, [100]) for n in range(6)])
    [place] = views.hotspots(result, per="hour", entities=["van 0", "van 1", "van 2"]).table.iter_rows(named=True)
    assert (place["episodes"], place["hours"]) == (3, pytest.approx(3 * 50 / 3600))
    assert views.hotspots(result, between=(0, 500)).table.is_empty()


def test_an_input_event_of_a_fleet_can_be_searched(sample):
    table = views.hotspots(sample, "closeToGas", radius_m=500).table
    stations = sample.stations.select("lat", "lon").to_numpy()
    assert table["significant"][0] and set(table["fluent"]) == {"closeToGas"}
    assert all(np.abs(stations - place).max(axis=1).min() < 0.01 for place in table.select("lat", "lon").rows())


def test_it_is_saved_as_a_map_and_as_a_table(found, tmp_path):
    assert {"1", "hotspot of fast", "fast, could be chance"} <= set(shown(found))
    assert views.save(found, tmp_path / "a.pdf").read_bytes().startswith(b"%PDF")
    assert pl.read_parquet(views.save(found, tmp_path / "a.parquet")).equals(found.table)
    assert pl.read_csv(views.save(found, tmp_path / "a.csv"))["rank"].to_list() == list(range(1, 11))
    first = json.loads(views.save(found, tmp_path / "a.geojson").read_text())["features"][0]
    assert first["geometry"]["coordinates"] == list(found.table.select("lon", "lat").row(0))


def test_with_no_episodes_the_map_says_so():
    found = views.hotspots(recognized([trip("van", 0, [])]))
    assert found.table.is_empty() and "No place of 250 m radius" in " ".join(shown(found))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fluents": "fsat"}, "Did you mean 'fast'"),
        ({"per": "mile"}, "per="),
        ({"radius_m": 0}, "radius_m="),
        ({"top": 0}, "top="),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(cerlab.CerlabError, match=message):
        views.hotspots(recognized([trip("van", 0, [1])]), **options)


def test_without_routes_it_says_what_to_pass():
    with pytest.raises(cerlab.CerlabError, match="fixes="):
        views.hotspots(oven(20, 40))


def test_the_map_is_of_the_places_and_each_has_its_rank_in_its_ring():
    spots = views.hotspots(recognized([trip(f"van {n}", 0, range(60, 140, 10)) for n in range(5)]))
    svg = ElementTree.fromstring(spots.to_svg(320))
    ranks = {text.text: float(text.get("x")) for text in svg.findall(".//{*}text") if text.text.isdigit()}
    marks = [path.get("transform", "") for path in svg.findall(".//{*}path")]
    assert len(ranks) == len(spots.table) == 8 and max(ranks.values()) - min(ranks.values()) > 200
    assert all(any(mark.startswith(f"translate({x:.1f} ") for mark in marks) for x in ranks.values())
