import math
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
import shapely
from polars.testing import assert_frame_equal

from cerlab import fleet
from cerlab.core.errors import DataError, LimitError
from cerlab.fleet.fixes import Tracks, check_fixes
from cerlab.fleet.motion import add_motion
from cerlab.fleet.roads import ROAD_REACH, match_roads
from cerlab.geo.roads import lines, matching
from cerlab.geo.roads.network import Network
from cerlab.simulate.drives import drives
from cerlab.simulate.tracker import Tracker
from tests.fleet.streets import network, road, town, track
from tests.needs import real_data

STREET = network(road((0, 0), (1000, 0), maxspeed="50"))


def found(fixes, roads):
    """The roads and limits of the fixes, each once, in the order of driving."""
    return fleet.add_roads(fixes, roads).select("road", "road_limit_kmh").unique(maintain_order=True).rows()


def speeding(fixes, roads):
    return fleet.recognize(fixes, roads=roads)["highSpeed"]


def motorway_and_street(**street):
    motorway = road((0, 0), (4000, 0), highway="motorway", maxspeed="120")
    return network(motorway, road((1500, 300), (1500, 20), (2500, 20), (2500, 300), highway="residential", **street))


@pytest.mark.parametrize("every", [1, 5, 20])
@pytest.mark.parametrize("street", [{"maxspeed": "30"}, {}])
def test_a_motorway_is_not_taken_for_the_nearer_street_beside_it(every, street):
    fixes = track((0, 13), (4000, 13), kmh=110, every=every)
    assert found(fixes, motorway_and_street(**street)) == [(0, 120)]
    assert speeding(fixes, motorway_and_street(**street)).is_empty()


def test_speeding_in_the_street_beside_a_motorway_is_found():
    fixes = track((1500, 300), (1500, 8), (2500, 8), (2500, 300), kmh=60, every=3)
    roads = motorway_and_street(maxspeed="30")
    assert found(fixes, roads) == [(1, 30)]
    assert speeding(fixes, roads)["limit_kmh"].to_list() == [30]


def test_one_way_streets_tell_two_carriageways_apart():
    roads = network(
        road((0, 0), (900, 0), oneway="yes", maxspeed="50"), road((0, 14), (900, 14), oneway="-1", maxspeed="70")
    )
    assert found(track((0, 10), (900, 10)), roads) == [(0, 50)]
    assert found(track((900, 4), (0, 4)), roads) == [(1, 70)]


def test_each_direction_has_its_own_limit():
    roads = network(road((0, 0), (900, 0), maxspeed__forward="70", maxspeed__backward="30"))
    assert found(track((0, 0), (900, 0)), roads) == [(0, 70)]
    assert found(track((900, 0), (0, 0)), roads) == [(0, 30)]


@pytest.mark.parametrize(("heading", "limit"), [(90, 30), (1, 50)])
def test_a_heading_decides_a_lone_fix_at_a_crossing(heading, limit):
    roads = network(road((-99, 0), (99, 0), maxspeed="30"), road((0, -99), (0, 99), maxspeed="50"))
    fix = track((0, 0), (1, 0), kmh=30).with_columns(heading_deg=heading)
    assert fleet.add_roads(fix, roads)["road_limit_kmh"].to_list() == [limit]


@pytest.mark.parametrize(("other", "limit"), [("70", 70), ("none", math.inf), (None, None)])
def test_in_doubt_the_higher_limit_counts(other, limit):
    roads = network(road((0, 0), (900, 0), maxspeed="50"), road((0, 8), (900, 8), maxspeed=other))
    fixes = track((0, 3), (900, 3), kmh=65)
    assert fleet.add_roads(fixes, roads)["road_limit_kmh"].unique().to_list() == [limit]
    assert speeding(fixes, roads).is_empty()


def test_doubt_about_an_untagged_road_does_not_hold_a_fast_road_to_the_default():
    roads = network(road((0, 0), (2000, 0), maxspeed="120"), road((0, 8), (2000, 8)))
    assert speeding(track((0, 4), (2000, 4), kmh=110), roads).is_empty()
    assert speeding(track((0, 4), (2000, 4), kmh=130), roads)["limit_kmh"].to_list() == [120]


def test_no_limit_is_not_an_unknown_one():
    fixes = track((0, 0), (2000, 0), kmh=180)
    assert speeding(fixes, network(road((0, 0), (2000, 0), maxspeed="none"))).is_empty()
    assert speeding(fixes, network(road((0, 0), (2000, 0))))["limit_kmh"].to_list() == [90]


@pytest.mark.parametrize("every", [1, 10])
def test_a_vehicle_may_turn_around_anywhere(every):
    assert found(track((0, 0), (600, 0), (0, 0), every=every), STREET) == [(0, 50)]


def test_speeding_against_a_one_way_street_is_found():
    roads = network(road((0, 0), (1000, 0), maxspeed="30", oneway="yes"))
    assert speeding(track((1000, 0), (0, 0)), roads)["duration"].sum() > 50


def test_a_footway_is_never_matched():
    roads = network(road((0, 9), (900, 9), highway="footway"), road((0, 0), (900, 0), highway="primary", maxspeed="50"))
    assert found(track((0, 9), (900, 9), kmh=20), roads) == [(1, 50)]


def test_a_track_leaves_the_network_and_returns():
    matched = fleet.add_roads(track((0, 0), (300, 0), (300, 200), (700, 200), (700, 0), (1000, 0)), STREET)
    assert matched.filter(pl.col("north") > 60).select("road", "road_limit_kmh").unique().rows() == [(None, None)]
    assert matched.filter(pl.col("north") == 0).select("road", "road_limit_kmh").unique().rows() == [(0, 50)]


def test_a_stray_fix_on_a_fast_road_is_not_held_to_the_default():
    fixes = track((0, 0), (2000, 0), kmh=110, every=5)
    fixes = fixes.with_columns(pl.col("lat") + 0.001 * (pl.col("time") == 30))
    assert speeding(fixes, network(road((0, 0), (2000, 0), maxspeed="120"))).is_empty()


@pytest.mark.parametrize("every", [8, 20])
def test_a_speed_from_positions_is_no_offense_at_either_end_of_a_village(every):
    village = road((2400, 0), (3600, 0), maxspeed="50")
    roads = network(road((0, 0), (2400, 0), maxspeed="100"), village, road((3600, 0), (6000, 0), maxspeed="100"))
    legs = [track((0, 0), (2400, 0), kmh=96), track((2400, 0), (3600, 0), kmh=48), track((3600, 0), (6000, 0), kmh=96)]
    drive = pl.concat(leg.head(90) for leg in legs).with_columns(time=pl.int_range(pl.len())).drop("speed_kmh")
    sparse = drive.filter(pl.col("time") % every == 5)
    result = fleet.recognize(sparse, roads=roads)
    assert result.fixes.filter(road_limit_kmh=50)["sure_kmh"].max() > 55
    assert result["highSpeed"].is_empty()


def matched(fixes, prepared):
    tracks = Tracks.of(check_fixes(fixes))
    return tracks.fixes.with_columns(match_roads(tracks, prepared, add_motion(tracks).fixes["looks_ahead"]))


@pytest.mark.parametrize(("kmh", "noise_m", "in_doubt"), [(28, 10, True), (42, 10, False), (31, 0, False)])
def test_noisy_positions_must_show_a_clear_excess(kmh, noise_m, in_doubt):
    fixes = Tracker(every=15, noise_m=noise_m, readings=False).report(track((0, 0), (20_000, 0), kmh=kmh))
    roads = Network.of(network(road((0, 0), (20_000, 0), maxspeed="30")))
    doubts = matched(fixes, roads)["way_in_doubt"]
    assert (doubts == in_doubt).mean() > 0.95


def can_turn(roads):
    """Whether the network leads from the first road onto the last."""
    prepared = Network.of(roads)
    of_turn = np.repeat(prepared.edges["road"], prepared.edges["last_turn"] - prepared.edges["first_turn"])
    return bool(((of_turn == 0) & (prepared.edges["road"][prepared.turns["onto"]] == len(roads) - 1)).any())


@pytest.mark.parametrize(
    ("other", "meets"),
    [
        (road((510, 0), (510, 300)), True),
        (road((510, 3), (510, 300)), True),
        (road((510, 300), (510, -2)), True),
        (road((1002, 1), (1500, 0)), True),
        (road((510, -300), (510, 300)), True),
        (road((510, 12), (510, 300)), False),
        (road((510, -300), (510, 300), bridge="yes"), False),
        (road((510, -300), (510, 300), layer="-1"), False),
        (road((510, -300), (510, 300), highway="motorway"), False),
        (road((510, -300), (510, 300), osm_id="2"), False),
    ],
)
def test_lines_meet_without_sharing_a_vertex(other, meets):
    assert can_turn(network(road((0, 0), (1000, 0)), other)) is meets


@pytest.mark.parametrize("home", [(179.999, -17.0), (15.0, 89.0), (0.0, 0.0)])
def test_no_place_on_earth_is_special(home):
    roads = network(
        road((0, 0), (500, 0), maxspeed="50", home=home), road((500, 0), (500, 500), maxspeed="70", home=home)
    )
    assert found(track((0, 0), (500, 0), (500, 500), every=10, home=home), roads) == [(0, 50), (1, 70)]


@pytest.fixture(scope="module")
def traffic():
    """Noisy fixes of several vehicles in a town, at all kinds of steps."""
    trips = drives(town(), trips=24, pace=1.2, seed=1)
    long_days = trips.with_columns(vehicle=pl.col("vehicle") % 3).with_columns(
        time=pl.int_range(pl.len()).over("vehicle")
    )
    trackers = [
        Tracker(noise_m=8),
        Tracker(every=4, noise_m=10, readings=False),
        Tracker(every=50, noise_m=10, readings=False),
    ]
    reports = [tracker.report(long_days.filter(vehicle=number)) for number, tracker in enumerate(trackers)]
    return pl.concat(reports, how="diagonal").drop("true_road", "true_limit_kmh")


def test_the_order_of_rows_is_kept_and_does_not_matter(traffic):
    whole = fleet.add_roads(traffic, town())
    assert_frame_equal(whole.drop("road", "road_limit_kmh"), traffic)
    order = np.random.default_rng(0).permutation(len(traffic))
    assert_frame_equal(fleet.add_roads(traffic[order], town()), whole[order])


def test_an_answer_depends_only_on_the_fixes_within_reach(traffic, monkeypatch):
    prepared = Network.of(town())

    def answers(fixes):
        return matched(fixes, prepared)

    whole = answers(traffic)
    for middle in range(ROAD_REACH, traffic["time"].max(), 23):
        part = answers(traffic.filter(pl.col("time").is_between(middle - ROAD_REACH, middle + 10 + ROAD_REACH)))
        inner = pl.col("time").is_between(middle, middle + 10)
        assert_frame_equal(part.filter(inner), whole.filter(inner), check_exact=True)
    monkeypatch.setattr(matching, "_CHUNK", 97)
    assert_frame_equal(answers(traffic), whole, check_exact=True)


def test_a_monitor_equals_the_batch_run_through_a_checkpoint(traffic, tmp_path):
    batch = fleet.recognize(traffic, roads=town())
    assert set(batch["highSpeed"]["limit_kmh"]) == {30, 50}
    monitor = fleet.Monitor(window=600, roads=town())
    for begins in range(0, traffic["time"].max() + 1, 130):
        monitor.push(traffic.filter(pl.col("time").is_between(begins, begins + 129)))
        monitor.advance(begins + 129)
        if begins == 390:
            monitor.save(tmp_path / "checkpoint")
            monitor = fleet.Monitor.load(tmp_path / "checkpoint")
    monitor.close()
    assert_frame_equal(monitor.result["highSpeed"], batch["highSpeed"])


def test_incomplete_and_repeated_rows_are_kept():
    noon = datetime(2024, 5, 1, 12, tzinfo=UTC)
    fixes = track((0, 0), (30, 0)).with_columns(time=noon + pl.duration(seconds="time"))
    lacking = [fixes[:1].with_columns(pl.lit(None).alias(name)) for name in ("vehicle", "time", "lat")]
    matched = fleet.add_roads(pl.concat([*lacking, fixes, fixes[:1]], how="vertical_relaxed"), STREET)
    assert matched["road"].to_list() == [None, None, None, 0, 0, 0, 0]
    assert fleet.add_roads(fixes.clear(), STREET).schema["road_limit_kmh"] == pl.Float64


@pytest.mark.parametrize(
    ("roads", "message"),
    [
        (pl.DataFrame({"road": [1], "lat": [50.0], "lon": [11.0]}), "needs a column geometry"),
        (pl.DataFrame({"geometry": [b"rubbish"]}), "not WKB"),
        (pl.DataFrame({"geometry": [shapely.Point(11, 50).wkb]}), "row 0 .* is a Point"),
        (pl.DataFrame({"geometry": [shapely.LineString([(6e5, 5e6), (6e5, 6e6)]).wkb]}), "must be in degrees"),
        (STREET.clear(), "no line that a motor vehicle can use"),
    ],
)
def test_unusable_roads_are_refused(roads, message):
    with pytest.raises(DataError, match=message):
        fleet.add_roads(track((0, 0), (100, 0)), roads)


def test_too_large_a_network_is_refused(monkeypatch):
    monkeypatch.setattr(lines, "MOST_PIECES", 10)
    with pytest.raises(LimitError, match="Cut out the area"):
        Network.of(STREET)


def test_simulated_drivers_keep_the_limits_and_the_one_way_streets():
    roads = town()
    trips = drives(roads, trips=8, seed=2)
    assert_frame_equal(trips, drives(roads, trips=8, seed=2))
    assert 0.94 < (trips["speed_kmh"] / trips["true_limit_kmh"]).max() <= 0.951
    on_road = shapely.from_wkb(roads["geometry"].gather(trips["true_road"]).to_numpy())
    assert shapely.distance(on_road, shapely.points(trips["lon"], trips["lat"])).max() < 1e-6
    is_one_way = roads["oneway"].gather(trips["true_road"]) == "yes"
    assert is_one_way.any()
    assert trips.filter(is_one_way & (pl.col("heading_deg") - 180).abs().lt(45)).is_empty()


@pytest.mark.parametrize("step", [5, 30])
def test_noisy_readings_with_exact_positions_are_no_speeding_on_short_streets(step):
    from benchmarks.bench_roads import flagged

    roads = town()
    trips = drives(roads, trips=20, seed=3)
    assert flagged(trips, Tracker(every=step, noise_kmh=1).report(trips), roads)["flagged"].mean() < 0.002


@pytest.mark.parametrize(("reading", "true", "episodes"), [(52, 49, 0), (52, 52, 1), (55, 49, 1)])
def test_a_reading_just_over_the_limit_must_be_borne_out_by_the_way(reading, true, episodes):
    fixes = track((0, 0), (1000, 0), kmh=true, every=5).with_columns(speed_kmh=float(reading))
    assert len(fleet.recognize(fixes, roads=STREET)["highSpeed"]) == episodes


@pytest.mark.parametrize("readings", [True, False])
@pytest.mark.parametrize("file", ["north-bayreuth.osm.gz", "baltimore.osm.pbf", "helsinki.osm.pbf"])
def test_real_networks_beat_the_nearest_road_and_give_little_false_speeding(file, readings):
    from benchmarks.bench_roads import Plane, flagged, wrong

    roads = fleet.read_roads(real_data(f"roads/{file}"))
    trips = drives(roads, trips=10, seed=3)
    fixes = Tracker(every=5, noise_m=10, readings=readings).report(trips)
    ours = wrong(fleet.add_roads(fixes, roads)["road_limit_kmh"], fixes["true_limit_kmh"])
    assert ours <= wrong(Plane(roads).nearest_limits(fixes), fixes["true_limit_kmh"]) / 2
    assert flagged(trips, fixes, roads)["flagged"].mean() < 0.005
