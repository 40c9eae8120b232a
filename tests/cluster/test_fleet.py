import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from cerlab import CerlabError, CerlabWarning, cluster, fleet, views
from tests.cluster.support import a_worker_dies, assert_same
from tests.fleet.test_in_space import CROSSINGS, MEETING
from tests.fleet.test_monitor import PARAMS, RULES, STATIONS, rough_fixes
from tests.fleet.test_signals import OPEN_DOOR, above
from tests.needs import ROOT

SAMPLE = ROOT / "datasets" / "fleet"
LATE = """
initially(asleep(V)=true) :- ownSpeedLimit(V, _).
terminatedAt(asleep(V)=true, T) :- happensAt(abruptCornering(V), T).
initiatedAt(state(V)=lost, T) :- happensAt(signalLost(V), T).
initiatedAt(state(V)=back, T) :- happensAt(moving(V, _), T).
fi(state(V)=lost, state(V)=gone, 60).
"""


@pytest.fixture(scope="module")
def fixes():
    return fleet.read_gps(SAMPLE / "gps.csv").with_columns(pl.col("fuel").clip(0, 60))


@pytest.fixture(scope="module")
def context():
    return {"stations": fleet.read_places(SAMPLE / "stations.csv"), "weather": fleet.read_weather(SAMPLE / "*.grib2")}


@pytest.fixture(scope="module")
def vehicles():
    return pl.read_csv(SAMPLE / "vehicles.csv")


def test_equals_one_process_when_a_worker_is_killed(client, tmp_path, fixes, context, vehicles):
    hourly = fixes.with_columns(hour=pl.col("time").dt.hour()).sort("time")
    hourly.write_parquet(tmp_path / "fixes", partition_by="hour")
    options = {**context, "vehicles": vehicles, "params": {"speedLimit": 85}}
    with a_worker_dies(client, "regroup", tmp_path):
        found = cluster.recognize_fleet(client, tmp_path / "fixes", rows_per_part=2000, **options)
    assert_same(found, fleet.recognize(fixes, **options))
    assert set(found.intervals["fluent"]) == {"highSpeed", "dangerousDriving", "reFuelOpportunity"}
    assert views.timeline(found).to_dict()
    one = found.load(vehicle := found["dangerousDriving"]["vehicle"][0])
    assert_frame_equal(one["dangerousDriving"], found["dangerousDriving"].filter(vehicle=vehicle))
    with pytest.raises(CerlabError, match="no rows of 'bus-1'"):
        found.load("bus-1")


def test_own_rules_see_the_bounds_of_the_whole_fleet(client, fixes, vehicles):
    options = {"rules": fleet.RULES.read_text() + LATE, "vehicles": vehicles}
    found = cluster.recognize_fleet(client, fixes.lazy(), rows_per_part=4000, **options)
    assert_same(found, fleet.recognize(fixes, **options))
    assert "gone" in found["state"]["value"]


@pytest.mark.parametrize("seed", range(3))
def test_rough_tracks_give_the_same_measures_coverage_and_notes(client, seed):
    fixes = rough_fixes(np.random.default_rng(seed), "abcde")
    fixes = pl.concat([fixes, fixes.sample(5, seed=seed).with_columns(lat=None)], how="vertical_relaxed")
    options = {"stations": STATIONS, "rules": RULES, "params": PARAMS}
    found = cluster.recognize_fleet(client, fixes.lazy(), rows_per_part=200, **options)
    expected = fleet.recognize(fixes, **options)
    assert_same(found, expected)
    assert_frame_equal(found.coverage, expected.coverage)
    assert sorted(found.notes) == sorted(expected.notes)


def test_notes_are_about_the_whole_fleet(client, fixes, context):
    first, last = pl.col("vehicle") == fixes["vehicle"][0], pl.col("vehicle") == fixes["vehicle"][-1]
    flawed = pl.concat([fixes, fixes.gather_every(10)]).with_columns(
        fuel=pl.when(last).then("fuel"), lat=pl.col("lat") + 5 * (first | last)
    )
    found = cluster.recognize_fleet(client, flawed.lazy(), weather=context["weather"], rows_per_part=3000)
    notes = "\n".join(found.notes)
    assert f"repeat a vehicle and time: {len(fixes.gather_every(10)):,}." in notes
    assert f"Ice is unknown at {len(fixes.filter(first | last)):,} of {len(fixes):,} fixes" in notes
    assert found.notes[-1] == "reFuelOpportunity is empty. The run has no stations, which affects reFuelOpportunity."


def test_a_part_with_little_fuel_is_still_in_liters(client, fixes, context):
    nearly_dry = fixes.with_columns(fuel=pl.when(pl.col("vehicle") == fixes["vehicle"][0]).then(50).otherwise(0.9))
    found = cluster.recognize_fleet(client, nearly_dry.lazy(), rows_per_part=4000, **context)
    assert len(found["reFuelOpportunity"])
    assert_same(found, fleet.recognize(nearly_dry, **context))


def test_enrichment_with_roads_and_zones(client, tmp_path, fixes):
    space = {"roads": fleet.read_roads(SAMPLE / "roads.geojson"), "zones": fleet.read_zones(SAMPLE / "zones.geojson")}
    paths = cluster.enrich(client, fixes.lazy(), tmp_path / "out", rows_per_part=4000, **space)
    enriched = pl.read_parquet(paths)
    assert len(paths) > 1 and enriched["zone_rows"].count() and enriched["road_limit_kmh"].count()
    assert_frame_equal(enriched, fleet.recognize(fixes, **space).fixes, check_column_order=False)


def test_enrichment_from_folders_named_for_vehicles(client, tmp_path, fixes, context):
    fixes = fixes.with_columns(pl.col("vehicle").str.slice(-2))
    pl.concat([fixes, fixes[:3]]).to_pandas().to_parquet(tmp_path / "fixes", partition_cols=["vehicle"])
    (tmp_path / "fixes" / "_SUCCESS").touch()
    with pytest.warns(CerlabWarning, match="3 rows were left out"):
        paths = cluster.enrich(client, tmp_path / "fixes", tmp_path / "out", rows_per_part=4000, **context)
    assert sorted((tmp_path / "out").iterdir()) == paths
    assert_frame_equal(pl.read_parquet(paths), fleet.recognize(fixes, **context).fixes, check_column_order=False)
    with pytest.raises(CerlabError, match="nothing is overwritten"):
        cluster.enrich(client, tmp_path / "out", tmp_path / "out")


def test_mistakes_are_explained(client, fixes):
    convoy = "happensAt(convoy(V), T) :- happensAt(moving(V, S), T), happensAt(moving(W, S), T), V \\= W."
    for source, options, cause in [
        (fixes.drop("lat"), {}, "no column 'lat'"),
        (fixes, {"params": {"speedlimit": 3}}, "Did you mean 'speedLimit'"),
        (fixes, {"rules": convoy}, "cannot be split"),
        (fixes, {"rows_per_part": 0}, "rows_per_part"),
        (fixes.sort("time"), {"rows_per_part": 2000, "scratch": SAMPLE / "none"}, "scratch must be a folder"),
    ]:
        with pytest.raises(CerlabError, match=cause):
            cluster.recognize_fleet(client, source.lazy(), **options)


def test_a_sweep_is_the_same_on_the_cluster(client, fixes, context):
    result, values = fleet.recognize(fixes, **context), {"speedLimit": [70, 90], "stationRadius": [50, 900]}
    swept = views.sweep(result, client=client, **values)
    assert swept.identical(views.sweep(result, **values))
    assert len(set(swept["episodes"].values.ravel())) > 3


def test_weather_needs_times_with_a_zone(client, tmp_path, fixes, context):
    fixes.with_columns(pl.col("time").dt.replace_time_zone(None)).write_parquet(tmp_path / "local.parquet")
    with pytest.raises(CerlabError, match="zone"):
        cluster.recognize_fleet(client, tmp_path / "local.parquet", **context)
    with pytest.raises(CerlabError, match="zone"):
        cluster.enrich(client, tmp_path / "local.parquet", tmp_path / "enriched", **context)


def test_signals_events_zones_and_roads_equal_one_process(client, tmp_path, fixes, vehicles):
    fixes = fixes.with_columns((pl.col("speed_kmh") * 40).alias("Engine RPM"))
    doors = fixes[::300].select("time", truck="vehicle")
    doors.write_parquet(tmp_path / "doors.parquet")
    rules = fleet.RULES.read_text(encoding="utf-8") + CROSSINGS + above("engineRpm", 4000) + OPEN_DOOR
    rules += "hurried when mean(speed, 1m) > limit and not inZone for 20s. parked when stopped for 1m."
    rules += "\nhappensAt(later(V), T) :- happensAt(enterZone(V, _), T0), T is T0 + 3600."
    options = {"rules": rules, "vehicles": vehicles, "zones": fleet.read_zones(SAMPLE / "zones.geojson")}
    options["roads"] = fleet.read_roads(SAMPLE / "roads.geojson")
    events = {"door": tmp_path / "doors.parquet"}
    found = cluster.recognize_fleet(client, fixes.lazy(), events=events, rows_per_part=8000, **options)
    expected = fleet.recognize(fixes, events={"door": doors}, **options)
    assert_same(found, expected)
    assert_frame_equal(found.coverage, expected.coverage)
    assert all(expected.counts()[name] for name in ("inZone", "entered", "high", "risk", "hurried", "parked", "later"))
    summaries = {"summaries": {"Engine RPM": "max"}, "at_least": "1m"}
    assert_frame_equal(found.episodes("inZone", **summaries), expected.episodes("inZone", **summaries))


@pytest.mark.parametrize(
    ("rules", "reason"),
    [
        (MEETING, "near relates two vehicles"),
        ("happensAt(visited(Z), T) :- happensAt(atZone(_, Z), T).", "cannot be split"),
    ],
)
def test_rules_across_vehicles_are_refused_with_the_reason(client, fixes, rules, reason):
    with pytest.raises(CerlabError, match=reason):
        cluster.recognize_fleet(client, fixes.lazy(), rules=rules, zones=fleet.read_zones(SAMPLE / "zones.geojson"))
