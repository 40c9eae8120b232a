"""Encounters, by hand and against a check of every pair at every second."""

from datetime import datetime, timedelta
from itertools import combinations, pairwise

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from cerlab import fleet
from cerlab.core.errors import DataError, LimitError, unheard
from cerlab.fleet.encounters import near_spans
from cerlab.fleet.observed import observed_tracks
from cerlab.geo import encounters as geo_encounters
from cerlab.geo.sphere import EARTH_RADIUS
from tests.needs import real_data

METER = 180 / np.pi / EARTH_RADIUS  # in degrees, at the equator


def track(vehicle, times, east, north=0.0, lon=0.0):
    """Fixes at these seconds, so many meters from a point of the equator."""
    times = np.asarray(times, float)
    lon = (lon + np.broadcast_to(east, times.shape) * METER + 180) % 360 - 180
    return pl.DataFrame(
        {"vehicle": vehicle, "time": times, "lat": np.broadcast_to(north, times.shape) * METER, "lon": lon}
    )


def passing(lon=0.0):
    """Two that pass 60 m apart at second 100, at 10 m/s each, and never report at one instant or within 100 m."""
    a, b = np.arange(10, 200, 20), np.arange(15, 200, 35)
    return pl.concat([track("b", b, 10 * (100 - b), 60, lon), track("a", a, 10 * (a - 100), 0, lon)])


def by_brute_force(tracks, silent, within_m):
    """For each pair that is ever near, its distance at each whole second. Steps are short, so degrees interpolate."""
    fixes = tracks.fixes.with_columns(second=tracks.micros // 10**6, is_last=np.isin(range(len(tracks.fixes)), silent))
    fixes = fixes.with_columns(stretch=pl.col("is_last").shift(fill_value=False).cum_sum())
    fixes = fixes.filter(~pl.col("set_aside").is_in(["position jumps", "held position"]).fill_null(False))
    seconds = np.arange(fixes["second"].min(), fixes["second"].max() + 1)
    places = {name: np.full((2, len(seconds)), np.nan) for name in tracks.names}
    for stretch in fixes.partition_by("stretch"):
        heard = (seconds >= stretch["second"][0]) & (seconds <= stretch["second"][-1])
        for axis, degrees in zip(places[stretch["vehicle"][0]], stretch.select("lat", "lon"), strict=True):
            axis[heard] = np.radians(np.interp(seconds[heard], stretch["second"], degrees))
    distances = {}
    for (one, (lat, lon)), (other, (other_lat, other_lon)) in combinations(places.items(), 2):
        if (np.abs(lat - other_lat) < 2 * within_m / EARTH_RADIUS).any():
            distances[one, other] = EARTH_RADIUS * np.hypot(lat - other_lat, (lon - other_lon) * np.cos(lat))
    return seconds * 10**6, distances


def assert_equals_brute_force(fixes, within_m):
    tracks, silent = observed_tracks(fixes, None)
    times, distances = by_brute_force(tracks, silent, within_m)
    found = near_spans(tracks, silent, within_m).partition_by("vehicle", "other", as_dict=True)
    assert len(found) > 20 and found.keys() <= distances.keys()
    for pair, meters in distances.items():
        near = np.zeros(len(times), bool)
        for start, end, closest in found[pair].select("start", "end", "closest_m").rows() if pair in found else []:
            during = (times >= start) & (times <= end)
            near |= during
            assert not during.any() or -0.2 < meters[during].min() - closest < 20
        assert (np.abs(meters[near != (meters <= within_m)] - within_m) < 0.2).all(), pair


def wandering():
    """Thirty boats in a square kilometer, each with its own rhythm and some silences."""
    rng, tracks = np.random.default_rng(2), []
    for boat in range(30):
        times = rng.integers(100) + np.cumsum(rng.choice([1, 1, 1, 2, 20], 40) * rng.integers(3, 40))
        times = times[times < 1500]
        east, north = rng.uniform(0, 1000, (2, 1)) + np.cumsum(
            rng.normal(0, 2, (2, len(times))) * np.diff(times, prepend=0), 1
        )
        tracks.append(track(boat, times, east, north))
    return pl.concat(tracks)


@pytest.mark.parametrize("lon", [0, 90, 180])
def test_two_that_pass_between_their_fixes(lon):
    (found,) = fleet.encounters(passing(lon), within_m=100).to_dicts()
    assert (found.pop("lon") - lon + 180) % 360 - 180 == pytest.approx(0, abs=METER)
    expected = {
        "start": 96,
        "end": 104,
        "duration": 8,
        "closest_m": 60,
        "lat": 30 * METER,
    }
    assert (found.pop("vehicle"), found.pop("other")) == ("a", "b")
    assert found == pytest.approx(expected, rel=1e-4)
    assert fleet.encounters(passing(lon), within_m=59).is_empty()


def test_every_kind_of_time():
    fixes, midnight = passing(), datetime(2026, 1, 1)
    whole = fleet.encounters(fixes.cast({"time": pl.Int64}), within_m=90)
    assert whole.select("start", "end").row(0) == (96, 104)  # From 96.6 to 103.4.
    stamped = fixes.with_columns(time=(midnight + pl.duration(seconds="time")).dt.replace_time_zone("Asia/Tokyo"))
    found = fleet.encounters(stamped, within_m=100)
    assert found["start"].dtype == stamped["time"].dtype
    assert abs(found["duration"].item() - timedelta(seconds=8)) < timedelta(milliseconds=1)


def test_nothing_is_met_during_a_silence():
    times = np.r_[0:50:10, 400:450:10]
    fixes = pl.concat([track("boat", times, 5 * times), track("buoy", range(0, 450, 10), 1000)])
    assert fleet.encounters(fixes, within_m=100).is_empty()
    assert fleet.encounters(fixes, within_m=100, max_silence="10m")["start"].item() == pytest.approx(180)


def test_a_position_that_jumps_meets_nothing_and_parts_nothing():
    times = np.arange(0, 200, 10)
    jumping = track("a", times, 10 * times, np.where(times == 100, 3000, 0))
    fixes = pl.concat([jumping, track("beside", times, 10 * times, 20), track("far", times, 1000, 3000)])
    assert fleet.encounters(fixes, within_m=100).select("other", "start", "end").rows() == [("beside", 0, 190)]


def test_lone_fixes_at_one_instant():
    fixes = pl.concat([track("a", [5], 0), track("b", [5], 10), track("c", [6], 0)])
    assert fleet.encounters(fixes, within_m=20).select("vehicle", "other", "duration").rows() == [("a", "b", 0)]


def test_a_long_step_follows_the_surface():
    times = np.arange(0, 4) * 3600
    fixes = pl.concat([track("ferry", times, 20 * times), track("rock", times, 20 * 5400)])
    assert fleet.encounters(fixes, within_m=10)["closest_m"].item() < 0.2


def test_random_tracks_equal_a_brute_force_check(monkeypatch):
    monkeypatch.setattr(geo_encounters, "_CANDIDATES", 500)
    monkeypatch.setattr(geo_encounters, "_VISITS_AT_A_TIME", 50)
    assert_equals_brute_force(wandering(), 150)


@pytest.mark.slow
def test_new_york_harbor_equals_a_brute_force_check():
    with unheard():
        fixes = fleet.read_gps(real_data("gps/ais/NYHarbor_2020_06_30_first_hour.csv"))
    assert_equals_brute_force(fixes, 200)


def test_pieces_of_time_join_to_the_whole():
    tracks, silent = observed_tracks(wandering(), None)
    cuts = np.linspace(0, 1500e6, 12).astype(int)
    pieces = [near_spans(tracks, silent, 150, since=since, until=until) for since, until in pairwise(cuts)]
    assert_frame_equal(geo_encounters.joined(pl.concat(pieces)), near_spans(tracks, silent, 150))


def test_bad_input(monkeypatch):
    assert fleet.encounters(passing().clear(), within_m=10).is_empty()
    for within_m in (0, -1, float("nan"), "100"):
        with pytest.raises(DataError, match="number of meters above 0"):
            fleet.encounters(passing(), within_m=within_m)
    monkeypatch.setattr(geo_encounters, "_CANDIDATES", 100)
    monkeypatch.setattr(geo_encounters, "MAX_ENCOUNTERS", 10)
    with pytest.raises(LimitError, match="over 10 encounters"):
        fleet.encounters(wandering(), within_m=1e9)
