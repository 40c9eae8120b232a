import polars as pl
import pytest

from cerlab import fleet
from cerlab.simulate.fleet import FLUENTS, simulate
from tests.needs import ROOT

SAMPLE = ROOT / "datasets" / "fleet"


def recognize(folder):
    return fleet.recognize(
        fleet.read_gps(folder / "gps.csv"),
        stations=fleet.read_places(folder / "stations.csv"),
        weather=fleet.read_weather(folder / "weather.grib2"),
        vehicles=pl.read_csv(folder / "vehicles.csv"),
    )


def assert_found_as_planted(result, folder):
    """The same episodes, and no others. Noise may move the start or end by a fix or two."""
    planted = pl.read_csv(folder / "planted.csv", try_parse_dates=True)
    assert set(planted["cause"]) == {"speeding", "braking", "bend", "snow", "station"}
    for fluent in FLUENTS:
        expected, found = planted.filter(fluent=fluent), result[fluent].sort("vehicle", "start")
        assert found["vehicle"].to_list() == expected["vehicle"].to_list()
        for edge in "start", "end":
            assert (found[edge] - expected[edge]).dt.total_seconds().abs().max() <= 10


def test_the_sample_gives_the_planted_episodes():
    result = recognize(SAMPLE)
    assert_found_as_planted(result, SAMPLE)
    assert set(result.fixes["set_aside"].drop_nulls()) >= {"position jumps", "wrong speed", "wrong heading"}


def test_the_sample_gives_the_planted_episodes_with_its_zones_and_limits():
    result = fleet.recognize(
        fleet.read_gps(SAMPLE / "gps.csv"),
        vehicles=pl.read_csv(SAMPLE / "vehicles.csv"),
        zones=fleet.read_zones(SAMPLE / "zones.geojson"),
        roads=fleet.read_roads(SAMPLE / "roads.geojson"),
    )
    planted = pl.read_csv(SAMPLE / "planted_with_limits.csv", try_parse_dates=True)
    assert result["inZone"].sort("vehicle", "start")["zone"].equals(planted.filter(fluent="inZone")["cause"])
    for fluent in ("inZone", "highSpeed"):
        expected, found = planted.filter(fluent=fluent), result[fluent].sort("vehicle", "start")
        assert found["vehicle"].to_list() == expected["vehicle"].to_list()
        for edge in "start", "end":
            assert (found[edge] - expected[edge]).dt.total_seconds().abs().max() <= 10


@pytest.mark.parametrize("seed", [2, 3, 4])
def test_other_fleets_give_their_planted_episodes(seed, tmp_path):
    simulate(16, 1500, seed=seed).write(tmp_path)
    assert_found_as_planted(recognize(tmp_path), tmp_path)


def test_the_sample_is_what_the_simulator_writes(simulated, tmp_path):
    simulated.write(tmp_path)
    for table in tmp_path.glob("*.csv"):
        assert pl.read_csv(table).equals(pl.read_csv(SAMPLE / table.name))
    for name in ("zones.geojson", "roads.geojson"):
        assert (tmp_path / name).read_text() == (SAMPLE / name).read_text()
    assert sum(file.stat().st_size for file in SAMPLE.iterdir()) < 1_500_000


def test_vehicles_keep_to_the_roads_and_refuel_at_stations(simulated):
    believed = fleet.recognize(simulated.fixes, vehicles=simulated.vehicles).fixes.filter(~pl.col("stray"))
    assert fleet.add_places(believed, simulated.roads, within_m=80)["place"].null_count() == 0
    filling = fleet.refuelings(simulated.fixes).join(
        simulated.fixes, left_on=["vehicle", "end"], right_on=["vehicle", "time"]
    )
    assert len(filling) >= 3
    assert fleet.add_places(filling, simulated.stations, within_m=80)["place"].null_count() == 0
